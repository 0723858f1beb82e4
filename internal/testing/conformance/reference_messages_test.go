package conformance

import (
	"cmp"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// An operation is a send, a receive or one rank's part in a collective. Its
// start and done are the same record if it has only one, and done is nil if it never completes.
type operation struct {
	start, done *record
	cancelled   bool
	// other is the matching send or receive.
	other *operation
}

// operations lists each kind by rank, then in the order they started.
type operations struct {
	sends, receives, collectives []*operation
}

func (r *reference) pairRequests() operations {
	var all operations
	for _, p := range r.ranks {
		pending := map[uint64]*operation{}
		begin := func(list *[]*operation, rec *record) *operation {
			op := &operation{start: rec}
			*list = append(*list, op)
			return op
		}
		finish := func(rec *record, startedBy trace.Kind) bool {
			op := pending[rec.Request]
			if delete(pending, rec.Request); op == nil || op.start.Kind != startedBy {
				return false
			}
			op.done = rec
			return true
		}
		for _, rec := range p.records {
			switch rec.Kind {
			case trace.Send:
				begin(&all.sends, rec).done = rec
			case trace.Receive:
				begin(&all.receives, rec).done = rec
			case trace.CollectiveEnd:
				begin(&all.collectives, rec).done = rec
			case trace.SendStart:
				pending[rec.Request] = begin(&all.sends, rec)
			case trace.ReceivePost:
				pending[rec.Request] = begin(&all.receives, rec)
			case trace.CollectiveStart:
				pending[rec.Request] = begin(&all.collectives, rec)
			case trace.SendDone:
				finish(rec, trace.SendStart)
			case trace.ReceiveDone:
				if !finish(rec, trace.ReceivePost) {
					begin(&all.receives, rec).done = rec
				}
			case trace.CollectiveDone:
				if !finish(rec, trace.CollectiveStart) {
					begin(&all.collectives, rec).done = rec
				}
			case trace.Cancel:
				if op := pending[rec.Request]; op != nil {
					op.cancelled = true
					delete(pending, rec.Request)
				}
			}
		}
	}
	completed := func(op *operation) bool { return op.done != nil }
	return operations{
		sends:       filter(all.sends, func(op *operation) bool { return !op.cancelled }),
		receives:    filter(all.receives, completed),
		collectives: filter(all.collectives, completed),
	}
}

// match pairs sends with receives, and returns the receives of each thread in the order it posted them.
func (r *reference) match(ops operations) map[*thread][]*operation {
	type envelope struct {
		comm     trace.CommID
		from, to int
		tag      uint32
	}
	inFlight := map[envelope][]*operation{}
	for _, send := range ops.sends {
		e := envelope{send.start.Comm, send.start.thread.rank, int(send.start.Peer), send.start.Tag}
		inFlight[e] = append(inFlight[e], send)
	}
	posted := map[*thread][]*operation{}
	for _, receive := range ops.receives {
		posted[receive.start.thread] = append(posted[receive.start.thread], receive)
		e := envelope{receive.done.Comm, int(receive.done.Peer), receive.done.thread.rank, receive.done.Tag}
		if len(inFlight[e]) == 0 {
			r.charge(metric.UnmatchedReceives, receive.done.call, 1)
			continue
		}
		send := inFlight[e][0]
		inFlight[e] = inFlight[e][1:]
		send.other, receive.other = receive, send
		if receive.done.Time < send.start.Time {
			r.charge(metric.ClockViolations, receive.done.call, 1)
		}
	}
	for _, send := range ops.sends {
		if send.other == nil {
			r.charge(metric.UnmatchedSends, send.start.call, 1)
		}
	}
	return posted
}

// waitInCall is a wait from the start of at's call until a time, or until the call ends.
func waitInCall(kind metric.ID, at, cause *record, until trace.Ticks) *wait {
	return &wait{kind: kind, at: at, cause: cause, start: at.call.enter, stop: min(until, at.call.leave)}
}

// longest picks the one wait that a call holds, or nil.
func longest(candidates []*wait) *wait {
	return best(filter(candidates, func(w *wait) bool { return w.length() > 0 }), func(a, b *wait) int {
		return cmp.Or(
			cmp.Compare(b.length(), a.length()),
			cmp.Compare(a.cause.thread.rank, b.cause.thread.rank),
			cmp.Compare(a.at.position, b.at.position))
	})
}

// heldWaits is the one wait that each call holds, blocking collectives aside.
type heldWaits struct {
	byCall map[*call]*wait
	// received lists the matched receives that each thread completes.
	received map[*thread][]*operation
}

func (r *reference) messageWaits(posted map[*thread][]*operation) heldWaits {
	held := heldWaits{map[*call]*wait{}, map[*thread][]*operation{}}
	candidates := map[*call][]*wait{}
	offer := func(kind metric.ID, at, cause *record) {
		candidates[at.call] = append(candidates[at.call], waitInCall(kind, at, cause, cause.call.enter))
	}
	for th, receives := range posted {
		for _, receive := range receives {
			send := receive.other
			if send == nil {
				continue
			}
			held.received[receive.done.thread] = append(held.received[receive.done.thread], receive)
			if !receive.done.call.traits.Has(trace.Polls) {
				offer(r.waitForSend(send.start), receive.done, send.start)
			}
			if send.done != nil && send.done.call.traits.Has(trace.AwaitsReceiver) && receive.start.call.enter < send.done.call.leave {
				offer(metric.LateReceiver, send.done, receive.start)
			}
		}
		for _, probe := range filter(th.calls, func(c *call) bool { return c.traits.Has(trace.Probes) }) {
			next := slices.IndexFunc(receives, func(op *operation) bool { return op.start.position > probe.first.position })
			if next >= 0 && receives[next].other != nil && receives[next].other.start.call.enter <= probe.leave {
				offer(metric.WaitProbe, probe.last, receives[next].other.start)
			}
		}
	}
	for c, waits := range candidates {
		if slices.ContainsFunc(waits, func(w *wait) bool {
			return (w.kind == metric.LateSender || w.kind == metric.WaitNeighbour) && w.length() > 0
		}) {
			waits = filter(waits, func(w *wait) bool { return w.kind != metric.LateReceiver })
		}
		if w := longest(waits); w != nil {
			held.byCall[c] = w
		}
	}
	return held
}

func (h heldWaits) inWrongOrder(w *wait) bool {
	return w.kind == metric.LateSender && slices.ContainsFunc(h.received[w.at.thread], func(later *operation) bool {
		return later.done.position > w.at.call.last.position && later.other.start.Time < w.cause.Time
	})
}

// addHeld adds the waits that calls hold, and their points.
func (r *reference) addHeld(held heldWaits) {
	for _, p := range r.ranks {
		for _, rec := range p.records {
			w := held.byCall[rec.call]
			if w == nil || w.at != rec {
				continue
			}
			if held.inWrongOrder(w) {
				r.charge(metric.LateSenderWrongOrder, w.at.call, float64(w.length()))
			}
			parting := min(w.at.call.leave, w.cause.call.leave)
			w.own = pointInCall(w.at, parting-w.at.call.enter, rec.thread.partner(w.cause.thread))
			w.causing = pointInCall(w.cause, parting-w.cause.call.enter, w.cause.thread.partner(rec.thread))
			r.addWait(w)
		}
	}
}
