package waits

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// offer lets the call wait for the Enter of the call at the other end of a message.
func (c *call) offer(slot *candidate, m metric.ID, number int64, op *analysis.Op, other *analysis.Half) {
	if length := c.waitUntil(other.Enter); slot.losesTo(length, op.Peer) {
		slot.length, slot.metric, slot.number = length, m, number
		slot.cause, slot.causeCall, slot.causeOffThread = analysis.KeyOf(op.Peer, other.Number), other.Call, other.Flags.Has(analysis.OffThread)
		slot.sent, slot.bytes, slot.standard = other.Time(), op.Bytes, m == metric.LateReceiver && isStandard(op)
	}
}

func isStandard(send *analysis.Op) bool {
	return !send.Flags.Has(analysis.Synchronous | analysis.Buffered)
}

// send finds late receivers: a call that completes a send waits until the receive is posted, if it is still running then.
func (r *resolver) send(number int64, op *analysis.Op, posting *analysis.Half) {
	switch {
	case posting == nil:
		if op.Flags.Has(analysis.Starts) {
			r.count(op, metric.UnmatchedSends)
		}
	case !op.Flags.Has(analysis.Completes) || posting.Enter <= op.Enter:
	case posting.Enter >= op.Leave():
		if isStandard(op) {
			r.summary.Network.Of(op.Bytes).Overtook++
		}
	case op.Flags.Has(analysis.AwaitsReceiver):
		c := r.callOf(op)
		c.offer(&c.lateReceiver, metric.LateReceiver, number, op, posting)
	}
}

// receive finds late senders: a call that completes a receive, and does not just poll, waits until the send starts.
func (r *resolver) receive(number int64, op *analysis.Op, send *analysis.Half) {
	if op.Flags.Has(analysis.Starts) && len(r.probes)+len(r.open) > 0 {
		r.answerProbes(op, send)
	}
	if !op.Flags.Has(analysis.Completes) {
		return
	}
	if send == nil {
		r.count(op, metric.UnmatchedReceives)
		return
	}
	if early := send.Time() - op.Time(); early > 0 && r.count(op, metric.ClockViolations) {
		r.summary.Violations.Add(early)
	}
	r.checkOrder(op.Thread, send.Time())
	if !op.Flags.Has(analysis.Polls) {
		c := r.callOf(op)
		c.offer(&c.lateSender, metric.LateSender, number, op, send)
	}
}

// probe notes the two ends of a probe, whose message is that of the next receive that its thread posts.
func (r *resolver) probe(number int64, op *analysis.Op) {
	if c := r.callOf(op); op.Flags.Has(analysis.Starts) {
		c.awaitsPosting = true
	} else {
		c.probeEnd = number
	}
}

// answerProbes finds waits in probes: each waits until the send starts, if it is still running then.
func (r *resolver) answerProbes(posting *analysis.Op, send *analysis.Half) {
	answer := func(c *call) bool {
		if !c.awaitsPosting || c.thread != posting.Thread {
			return false
		}
		if c.awaitsPosting = false; send != nil && send.Enter <= c.Leave() {
			c.offer(&c.probe, metric.WaitProbe, 0, posting, send)
		}
		return true
	}
	for i := range r.open {
		answer(&r.open[i])
	}
	waiting := r.probes[:0]
	for i := range r.probes {
		if c := &r.probes[i]; answer(c) {
			r.coupleProbe(c, posting, send)
			r.settle(c)
		} else {
			waiting = append(waiting, *c)
		}
	}
	r.probes = waiting
}

// coupleProbe tells a replay which send a probe depends on, even if that had begun already.
func (r *resolver) coupleProbe(c *call, posting *analysis.Op, send *analysis.Half) {
	if send != nil && send.Enter <= c.Leave() && c.thread == 0 && !send.Flags.Has(analysis.OffThread) && posting.Flags.Has(analysis.Finishes) {
		*r.couplings.Add(r.shard.Tray(r.rank)) = analysis.Coupling{
			Record: analysis.KeyOf(r.rank, c.probeEnd), Node: analysis.KeyOf(posting.Peer, send.Number), Ready: send.Enter,
		}
	}
}

// lateSender is a wait that is in the wrong order if its thread later receives something sent earlier.
type lateSender struct {
	sent, charged trace.Ticks
	at            analysis.CellKey
}

// rememberOrder stacks a late sender. The stack ascends by sent, as the wait's own receive has removed any later one.
func (r *resolver) rememberOrder(c *call, w *candidate) {
	for int(c.thread) >= len(r.inOrder) {
		r.inOrder = append(r.inOrder, nil)
	}
	if r.inOrder[c.thread] == nil {
		r.inOrder[c.thread] = table.NewSpill[lateSender](r.shard.WS)
	}
	*r.inOrder[c.thread].Add() = lateSender{w.sent, r.shard.InScope(c.at.Path(), c.Enter, c.Enter+w.length), c.at}
}

func (r *resolver) checkOrder(thread int64, sent trace.Ticks) {
	if int(thread) >= len(r.inOrder) || r.inOrder[thread] == nil {
		return
	}
	for stack := r.inOrder[thread]; stack.Len() > 0; stack.Pop() {
		top := stack.At(stack.Len() - 1)
		if top.sent <= sent {
			return
		}
		r.ledger.AddTicks(top.at, metric.LateSenderWrongOrder, top.charged)
	}
}
