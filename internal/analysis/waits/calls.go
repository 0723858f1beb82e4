package waits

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

	lateSender, lateReceiver, probe, collective candidate
	// awaitsPosting is set for a probe until its thread posts a receive. probeEnd is its Leave's operation.
	awaitsPosting bool
	probeEnd      int64
}

// candidate is a wait that starts at the call's Enter. It is absent while length is 0.
type candidate struct {
	length trace.Ticks
	metric metric.ID
	// number is the waiting operation.
	number         int64
	cause          analysis.RecordKey
	causeCall      analysis.Call
	causeOffThread bool
	// sent is the time of the cause's record, and standard is set for a send that is neither synchronous nor buffered.
	sent     trace.Ticks
	bytes    int64
	standard bool
}

// losesTo is the order among candidates: the longest, then the lowest causing rank, then the earliest record.
func (c *candidate) losesTo(length trace.Ticks, cause trace.Rank) bool {
	return length > c.length || length == c.length && length > 0 && cause < c.cause.Rank()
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
	c.Call, c.thread, c.at = op.Call, op.Thread, analysis.CellAt(r.rank, op.Thread, r.paths[op.Path])
	c.lateSender.length, c.lateReceiver.length, c.probe.length, c.collective.length = 0, 0, 0, 0
	c.awaitsPosting = false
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

// winner picks the call's one wait, or nil.
func (c *call) winner() *candidate {
	best := &c.lateSender
	if best.length == 0 {
		best = &c.lateReceiver
	}
	if c.probe.length > 0 && best.losesTo(c.probe.length, c.probe.cause.Rank()) {
		best = &c.probe
		best.number = c.probeEnd
	}
	if c.collective.length > best.length {
		best = &c.collective
	}
	if best.length == 0 {
		return nil
	}
	return best
}

func (r *resolver) settle(c *call) {
	w := c.winner()
	r.observe(c, w)
	if w == nil {
		return
	}
	stop, linked := c.Enter+w.length, c.thread == 0 && !w.causeOffThread
	r.charge(c.at, w.metric, c.Enter, stop, linked)
	if w.metric == metric.LateSender {
		r.rememberOrder(c, w)
	}
	if !linked {
		return
	}
	parting := min(c.Leave(), w.causeCall.Leave())
	own := analysis.KeyOf(r.rank, w.number)
	*r.points.Add(r.shard.Tray(r.rank)) = analysis.Point{
		Record: own | 1, Flags: analysis.Waited | analysis.MeetsPartner, Partner: w.cause,
		Row: c.Row, Skip: parting - c.Enter, Stop: stop, Length: w.length, Metric: w.metric,
	}
	*r.points.Add(r.shard.Tray(w.cause.Rank())) = analysis.Point{
		Record: w.cause, Flags: analysis.Caused | analysis.MeetsPartner, Partner: own,
		Row: w.causeCall.Row, Skip: parting - w.causeCall.Enter, Stop: stop,
	}
}

// observe notes what a call shows of the network.
func (r *resolver) observe(c *call, w *candidate) {
	evidence := &r.summary.Network
	if w != nil && w.metric.IsSplit() {
		if w.length < c.Length {
			evidence.ObserveFlight(w.bytes, c.Length-w.length, w.standard)
		}
		if w.standard {
			evidence.Of(w.bytes).Blocked++
		}
	}
}
