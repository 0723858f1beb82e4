package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// bounds is the run of an excerpt, as far as the main lane has yet to pass it.
type bounds struct {
	trace.Span
	starts, ends bool
}

// pass starts or ends the run if an event that is due lies beyond that.
func (l *Lane) pass(due trace.Ticks) {
	b := &l.bounds
	if b.starts && due > b.From {
		at := max(b.From, l.Latest())
		l.change(at, l.Path)
		b.starts, l.own.InitEnter, l.own.Start = false, at, at
		l.activeBefore, l.spentBefore = l.Paths.elapsed()
	}
	if b.ends && !b.starts && due > b.To {
		at := max(b.To, l.Latest(), l.own.Start)
		l.change(at, l.Path)
		b.ends, l.ended = false, true
		l.endRun(at)
	}
}

// missRun gives a main lane whose records end before the run starts no part in that.
func (l *Lane) missRun() {
	f, at := l.own, l.bounds.From
	f.InitEnter, f.Start, f.End, f.Active, f.Useful, l.spent = at, at, at, 0, 0, analysis.Spent{}
}

// EndsAt makes a lane other than the main one a part of the run up to a time.
func (e *Env) EndsAt(thread int64, at trace.Ticks) { e.ends[thread] = at }

// Operates notes that the calls at a path are known to wait for something.
func (e *Env) Operates(path analysis.LocalPath) { e.Paths.tree.Paths[e.Paths.ID(path)].Operates = true }
