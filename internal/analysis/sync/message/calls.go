package message

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// call collects the waits that a call could hold. It keeps only one of them.
type call struct {
	analysis.Call
	thread int64
	at     analysis.CellKey
	// polled is set for a loop of polls, whose end says nothing of the network.
	polled bool

	lateSender, lateReceiver, probe, offered candidate
	// awaitsPosting is set for a probe until its thread posts a receive. probeEnd is its Leave's operation.
	awaitsPosting bool
	probeEnd      int64
	// seen is the send that a probe has found, or analysis.NoNode. Its call began at seenAt.
	seen   analysis.RecordKey
	seenAt trace.Ticks
}

// candidate is a wait that starts at the call's Enter. It is absent while length is 0.
type candidate struct {
	length trace.Ticks
	metric metric.ID
	// number is the waiting operation.
	number    int64
	causeRank trace.Rank
	cause     analysis.RecordKey
	causeCall analysis.Call
	// sent is the time of the cause's record, and standard is set for a send that is neither synchronous nor buffered.
	sent     trace.Ticks
	bytes    int64
	standard bool
}

// losesTo is the order among candidates: the longest, then the lowest causing rank, then the earliest record.
func (c *candidate) losesTo(length trace.Ticks, cause trace.Rank) bool {
	return length > c.length || length == c.length && length > 0 && cause < c.causeRank
}

// waitUntil is how long the call waits for something that happens at t.
func (c *call) waitUntil(t trace.Ticks) trace.Ticks { return min(t-c.Enter, c.Length) }

func (r *resolver) find(op *analysis.Op) int {
	i := len(r.open) - 1
	for i >= 0 && (r.open[i].Row != op.Row || r.open[i].thread != op.Thread) {
		i--
	}
	return i
}

func (r *resolver) callOf(op *analysis.Op) *call {
	if i := r.find(op); i >= 0 {
		return &r.open[i]
	}
	// The candidates are large, and a length of 0 is enough to clear one.
	r.open = slices.Grow(r.open, 1)[:len(r.open)+1]
	c := &r.open[len(r.open)-1]
	c.Call, c.thread, c.at = op.Call, op.Thread, r.cellOf(op)
	c.lateSender.length, c.lateReceiver.length, c.probe.length, c.offered.length = 0, 0, 0, 0
	c.awaitsPosting, c.seen, c.polled = false, analysis.NoNode, op.Flags.Has(analysis.Polled)
	return c
}

func (r *resolver) close(op *analysis.Op) {
	i := r.find(op)
	if i < 0 {
		return
	}
	if c := &r.open[i]; c.awaitsPosting {
		r.probes = append(r.probes, *c)
	} else {
		r.settle(c)
	}
	r.open = r.open[:i+copy(r.open[i:], r.open[i+1:])]
}

// request takes a request of another kind, and lets the call that completes it wait for what that kind has offered.
func (r *resolver) request(number int64, op *analysis.Op) {
	var offer *analysis.Offer
	if !op.Flags.Has(analysis.Starts) {
		offer = r.offered.Complete(op)
	} else if next := r.offers.Peek(); next != nil && next.Order == analysis.KeyOf(r.main, number) {
		offer = next
		r.offers.Next()
	}
	if !op.Flags.Has(analysis.Completes) {
		r.offered.Start(op, offer)
	} else if offer != nil && offer.Metric != metric.None && !op.Flags.Has(analysis.Polls) {
		c, rank := r.callOf(op), r.shard.Lanes.Rank(offer.Cause.Lane())
		if length := c.waitUntil(offer.Time); c.offered.losesTo(length, rank) {
			c.offered = candidate{length: length, metric: offer.Metric, number: number, causeRank: rank, cause: offer.Cause, causeCall: offer.CauseCall}
		}
	}
}

// winner picks the call's one wait.
func (c *call) winner() *candidate {
	best := &c.lateSender
	if best.length == 0 {
		best = &c.lateReceiver
	}
	if c.probe.length > 0 && best.losesTo(c.probe.length, c.probe.causeRank) {
		best = &c.probe
		best.number = c.probeEnd
	}
	if c.offered.length > best.length {
		best = &c.offered
	}
	return best
}

func (r *resolver) settle(c *call) {
	if c.seen != analysis.NoNode {
		role := analysis.Receiving | analysis.Flies | analysis.Peeks
		r.Depend(analysis.KeyOf(c.at.Lane(), c.probeEnd), c.seen, role).Ready = c.seenAt - c.Enter
	}
	w := c.winner()
	if w.length == 0 {
		return
	}
	if w.metric.IsSplit() {
		r.observe(c, w)
	}
	if w.metric == metric.LateSender {
		r.rememberOrder(c, w)
	}
	parting := min(c.Leave(), w.causeCall.Leave())
	r.Meet(&analysis.Meeting{
		Own:   analysis.Site{Record: analysis.KeyOf(c.at.Lane(), w.number), Row: c.Row, Enter: c.Enter, Skip: parting - c.Enter},
		Cause: analysis.Site{Record: w.cause, Row: w.causeCall.Row, Enter: w.causeCall.Enter, Skip: parting - w.causeCall.Enter},
		Start: c.Enter, Stop: c.Enter + w.length, Metric: w.metric, Path: c.at.Path(),
	})
}

// observe notes what a wait for a message shows of the network.
func (r *resolver) observe(c *call, w *candidate) {
	if w.length < c.Length && !c.polled {
		r.summary.Network.ObserveFlight(w.bytes, c.Length-w.length, w.standard)
	}
	if w.standard {
		r.summary.Network.Of(w.bytes).Blocked++
	}
}
