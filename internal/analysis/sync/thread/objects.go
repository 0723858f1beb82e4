package thread

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// step is an operation on an object.
type step struct {
	// Object has the id, and below it the class.
	Object int64
	Record analysis.RecordKey
	Action action
	analysis.Call
	Path analysis.LocalPath
}

func (s *step) lane() trace.Lane { return s.Record.Lane() }
func (s *step) class() int64     { return s.Object & (1<<classBits - 1) }
func (s *step) isKnown() bool    { return s.Object>>classBits != 0 }

// edge says that an operation cannot be passed before another. Ready is as in analysis.Dependency.
type edge struct {
	Cause, Reader analysis.RecordKey
	Ready         trace.Ticks
}

// latest has the last step of each of the three lanes that took one last, the latest first. So it has two of others for any lane.
type latest []step

func (l *latest) add(s *step) {
	*l = slices.DeleteFunc(*l, func(old step) bool { return old.lane() == s.lane() })
	*l = slices.Insert((*l)[:min(len(*l), 2)], 0, *s)
}

// during returns the last step that another lane took during a call, and whether no third lane took one.
func (l latest) during(call *step) (last *step, alone bool) {
	for i := range l {
		if s := &l[i]; s.lane() != call.lane() && s.Enter > call.Enter {
			if last != nil {
				return last, false
			}
			last = s
		}
	}
	return last, true
}

// objectState is the part of a unit that starts afresh with each object.
type objectState struct {
	object         int64
	gives, signals latest
	// unpaired are the calls that returned at the latest tick, at which their cause may still come.
	unpaired []step
	// arrivals are those at the barrier that the lanes are leaving.
	arrivals []step
}

// settle finds the rank's dependencies and waits. An object's steps come in the order of their times.
func (u *unit) settle() {
	u.steps.Drain(func(s *step) {
		if s.Object != u.object {
			u.endObject()
			u.object = s.Object
		}
		if len(u.unpaired) > 0 && u.unpaired[0].Leave() < s.Leave() {
			u.leaveUnpaired()
		}
		u.takeStep(s)
	})
	u.endObject()

	var readers []edge
	depend := func() {
		for i, e := range readers {
			if i == 0 {
				u.Depend(e.Cause, e.Cause, analysis.Role(0).With(1, 0))
			}
			u.Depend(e.Reader, e.Cause, analysis.Role(0).With(0, len(readers))).Ready = e.Ready
		}
		readers = readers[:0]
	}
	u.edges.Drain(func(e *edge) {
		if len(readers) > 0 && readers[0].Cause != e.Cause {
			depend()
		}
		readers = append(readers, *e)
	})
	depend()
}

func (u *unit) takeStep(s *step) {
	switch s.Action {
	case await, begin:
		if !u.pair(s) {
			u.unpaired = append(u.unpaired, *s)
		}
		return
	case take:
		u.queue.take(s)
		return
	case arrive:
		u.arrive(s)
		return
	case signal:
		u.signals.add(s)
	case give:
		u.queue.give(s)
		u.gives.add(s)
	case lend:
		u.gives.add(s)
	}
	u.unpaired = slices.DeleteFunc(u.unpaired, func(call step) bool { return u.pair(&call) })
}

func (u *unit) endObject() {
	u.leaveUnpaired()
	u.endBarrier()
	u.queue.end(u.edges)
	u.gives, u.signals = u.gives[:0], u.signals[:0]
}

// cause is the step that let a call return, or nil. Without the object's id, it must be the only one possible.
func (u *unit) cause(call *step, construct trace.Construct) *step {
	last, alone := u.gives.during(call)
	switch {
	case call.class() >= creations && call.isKnown():
		if len(u.gives) > 0 && u.gives[0].lane() != call.lane() {
			return &u.gives[0]
		}
		return nil
	case construct == trace.ThreadJoin, call.class() == tasks:
		return last // These return when the last thing that they need is there, whatever came before.
	case construct == trace.ConditionWait:
		// It needs a signal, and then its mutex.
		signal, signalsAlone := u.signals.during(call)
		if signal == nil || last == nil || last.Enter < signal.Enter || !call.isKnown() && last.lane() != signal.lane() {
			last = signal
		}
		alone = signalsAlone
	}
	if !alone && !call.isKnown() {
		return nil
	}
	return last
}

// pair has a call wait for its cause, and reports whether it has one.
func (u *unit) pair(call *step) bool {
	construct := u.Paths.Region(call.Path).Construct
	cause := u.cause(call, construct)
	if cause == nil {
		return false
	}
	*u.edges.Add() = edge{cause.Record, call.Record, cause.Enter - call.Enter}
	switch {
	case call.Action == begin:
		u.meet(call, cause, metric.None)
	case construct == trace.MutexLock:
		u.meet(call, cause, metric.WaitMutex)
		u.explain(call)
	case call.class() == tasks:
		u.meet(call, cause, metric.WaitTasks)
		u.explain(call)
	default:
		u.meet(call, cause, metric.None)
		u.idle(call)
		u.queue.link(call, cause)
	}
	return true
}

// leaveUnpaired takes a lane other than the main one for idle even so, as one of a pool is when it gets no more work.
func (u *unit) leaveUnpaired() {
	for i := range u.unpaired {
		call := &u.unpaired[i]
		if call.Action == await && call.lane() != u.Main && call.class() != tasks && u.Paths.Region(call.Path).Construct != trace.MutexLock {
			u.idle(call)
		}
	}
	u.unpaired = u.unpaired[:0]
}

func (u *unit) meet(call, cause *step, m metric.ID) {
	stop := max(call.Enter, min(cause.Enter, call.Leave()))
	u.Meet(&analysis.Meeting{
		Own:   analysis.Site{Record: call.Record, Row: call.Row, Enter: call.Enter, Skip: stop - call.Enter},
		Cause: analysis.Site{Record: cause.Record, Row: cause.Row, Enter: cause.Enter},
		Start: call.Enter, Stop: stop, Metric: m, Path: u.Paths.ID(call.Path),
	})
}

func (u *unit) idle(call *step) {
	u.AddTicks(analysis.CellAt(call.lane(), u.Paths.ID(call.Path)), metric.ThreadIdle, u.Shard.Scope.Overlap(call.Enter, call.Leave()))
	u.explain(call)
}

func (u *unit) explain(call *step) {
	if u.Paths.InPhase(call.Path) {
		u.Info.Teams.Explained += u.Shard.Scope.Overlap(call.Enter, call.Leave())
	}
}

// arrive takes the lanes as they leave a barrier. Those that had entered when the first left were in it together.
func (u *unit) arrive(s *step) {
	if len(u.arrivals) > 0 && (s.Enter > u.arrivals[0].Leave() || slices.ContainsFunc(u.arrivals, func(a step) bool { return a.lane() == s.lane() })) {
		u.endBarrier()
	}
	u.arrivals = append(u.arrivals, *s)
}

func (u *unit) endBarrier() {
	group := u.arrivals
	if u.arrivals = u.arrivals[:0]; len(group) < 2 {
		return
	}
	last := &group[0]
	for i := range group {
		if a := &group[i]; a.Enter > last.Enter || a.Enter == last.Enter && a.Record < last.Record {
			last = a
		}
	}
	for i := range group {
		a := &group[i]
		u.Depend(a.Record, last.Record, analysis.Role(0).With(len(group), len(group))).Ready = last.Enter - a.Enter
		if u.explain(a); a != last {
			u.meet(a, last, metric.WaitThreadBarrier)
		}
	}
}
