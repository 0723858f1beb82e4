package usermetric

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/job"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// perStep means the steps of the main loop, unless the run has a probe, or a region with real visits, of that name.
// If the trace marks its steps, it always does: a training program's optimiser has a step too.
var perStep = axis{cut: fromMark, name: "step"}

// NeedsLoop reports whether the file goes by the steps of the main loop. That is an error unless one was found.
func (f *File) NeedsLoop(defs *trace.Definitions, regions []trace.Region, found bool) (bool, error) {
	i := slices.IndexFunc(f.mentions, func(m mention) bool { return m.perStep })
	if i < 0 || !slices.Contains(f.axes, perStep) || (defs.StepRegion == "" || !found) && f.mentions[i].find(defs.Counters, regions) == nil {
		return false, nil
	}
	if !found {
		return false, &Error{f.mentions[i].line, "no main loop was found in the run, so it has no steps",
			"write per end of CALL for an MPI call that ends each step, or per 100ms, or mark the steps with longpole.h"}
	}
	return true, nil
}

// UseLoop makes "per step" go by what each Meter is given to Follow. If only some steps are wanted, it measures
// those whole, as a rank's own steps begin and end a little apart from the job's scope.
func (b *Binding) UseLoop(wanted *job.StepRange) {
	a := slices.Index(b.file.axes, perStep)
	if a < 0 {
		return
	}
	if b.cuts[a], b.wanted = (boundAxis{cut: byLoop}), wanted; wanted == nil {
		return
	}
	for _, sources := range append(b.bound[:], b.byAxis[a]) {
		for i := range sources {
			if s := &sources[i]; s.axis == a {
				s.window = analysis.Scope{From: b.ticks(s.from), To: b.ticks(s.to)}
			}
		}
	}
}

// loopSteps is a Meter's place among the steps of the main loop.
type loopSteps struct {
	bounds    *table.Cursor[trace.Ticks]
	nextBound trace.Ticks
	loopStep  int64
	// outlasts is set once the main thread has ended while its queues still have steps to finish.
	outlasts bool
}

// Follow takes the times at which the rank's steps begin, and then that at which the last ends. It comes before any event.
func (m *Meter) Follow(bounds *table.Cursor[trace.Ticks]) {
	if first := bounds.Peek(); first != nil && slices.ContainsFunc(m.cuts, func(c boundAxis) bool { return c.cut == byLoop }) {
		m.bounds, m.nextBound = bounds, *first
	}
}

// cutLoop passes the bounds before a time. One at that very time waits for the next call, as what ends then is of the step before.
func (m *Meter) cutLoop(before trace.Ticks) {
	for (m.running || m.outlasts) && m.nextBound < before {
		a := slices.IndexFunc(m.cuts, func(c boundAxis) bool { return c.cut == byLoop })
		m.now = max(m.now, m.nextBound)
		m.bounds.Next()
		m.closeStep(a)
		if next := m.bounds.Peek(); next == nil {
			m.nextBound = math.MaxInt64
		} else if m.nextBound, m.loopStep = *next, m.loopStep+1; m.wanted == nil || m.wanted.Holds(m.loopStep) {
			m.openStep(a, m.loopStep)
		}
	}
}
