package queue

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// explainStalls looks at the works that started long after all that they are known to need.
func (u *unit) explainStalls() {
	for number := range u.works.Len() {
		w := *u.works.At(number)
		if !u.queues[w.Thread].isStream() {
			continue
		}
		begin := *u.sites.At(w.Begin)
		ready := u.ready(&begin)
		if w.Start-ready <= u.latency || u.followStall(&w, ready) {
			continue
		}
		if w.Launch >= 0 {
			ready = max(ready, u.slowLaunch(&w))
		}
		if w.Start-ready > u.latency && (number > u.queues[w.Thread].first || begin.Needs > 0) {
			u.charge(w.Thread, w.Path, metric.GPUUnexplained, ready, w.Start)
		}
	}
}

// ready is when a site could have been passed.
func (u *unit) ready(s *site) trace.Ticks {
	if s.Cause == none {
		return s.Enter
	}
	return max(s.Enter, u.sites.At(s.Cause).Signal)
}

// drains reports whether a work is as good as done at a time.
func (w *work) drains(at trace.Ticks) bool {
	const timesTheRest = 10
	return (at-w.Start)/timesTheRest > w.Stop-at
}

// followStall makes a work need the one on another stream that ended just before it, and reports whether there is one.
func (u *unit) followStall(w *work, ready trace.Ticks) bool {
	last := u.lastToEnd(max(ready, w.Start-u.latency-1), w.Start, func(number int64) bool { return u.works.At(number).Thread != w.Thread })
	if last == none {
		// A kernel that queues for a full device starts as the one before it drains.
		last = u.lastToEnd(w.Start, w.Start+u.longCall, func(number int64) bool {
			return u.works.At(number).Thread != w.Thread && u.works.At(number).drains(w.Start)
		})
	}
	if last != none {
		u.need(w.Begin, u.works.At(last).End)
	}
	return last != none
}

// slowLaunch leaves the time of a long launch, as one that loads its kernel, with the host. It returns when the work was submitted.
func (u *unit) slowLaunch(w *work) trace.Ticks {
	launch := *u.calls.At(w.Launch)
	if launch.Waits != none && u.sites.At(launch.Waits).Needs > 0 {
		return launch.Time
	}
	submitted := launch.Returns
	for sibling := launch.First; sibling != none; sibling = u.works.At(sibling).Sibling {
		submitted = min(submitted, u.works.At(sibling).Start)
	}
	s := u.sites.Edit(launch.Site)
	if submitted -= u.latency; submitted > s.Enter {
		s.Signal = submitted
	}
	// Later works of the same call then do not look again.
	u.calls.Edit(w.Launch).First = none
	u.calls.Edit(w.Launch).Returns = launch.Time
	return u.sites.At(launch.Site).Signal
}

// findWaits gives each site its cause, now that all signals are known, and charges the host's waiting.
func (u *unit) findWaits() {
	for i := range u.edges.Len() {
		e := *u.edges.At(i)
		if signal, known := u.sites.At(e.Cause).Signal, u.sites.At(e.Reader).Cause; signal > u.sites.At(known).Signal {
			u.sites.Edit(e.Reader).Cause = e.Cause
		}
	}
	for number := range u.sites.Len() {
		s := *u.sites.At(number)
		ready := u.ready(&s)
		if ready > s.Enter {
			u.chain.wait(s.Thread, s.Enter, ready, u.sites.At(s.Cause).Thread)
		} else if s.Queued != 0 && s.Cause != none {
			u.chain.follows(s.Thread, u.sites.At(s.Cause).Signal, u.sites.At(s.Cause).Thread)
		}
		if s.Path == 0 || s.Length == 0 {
			continue
		}
		if s.Needs > 0 {
			u.Operates(s.Path)
		}
		if s.Needs > 0 && u.stream(u.sites.At(s.Cause).Thread) != nil {
			u.charge(s.Thread, s.Path, metric.GPUSynchronisation, s.Enter, ready)
		}
	}
	for i := range u.calls.Len() {
		c := *u.calls.At(i)
		if c.Kind != trace.Synchronise || c.Waits == none {
			continue
		}
		if s := u.sites.Edit(c.Waits); s.Kept == 0 {
			s.Kept = 1
			if call := *s; call.Leave()-u.ready(&call) > u.longCall && u.Paths.Region(call.Path).Paradigm == trace.GPU && u.mayHide(&call) {
				u.charge(call.Thread, call.Path, metric.GPUUnexplained, u.ready(&call), call.Leave())
			}
		}
	}
}

// restartAtKernels tells the chain of the streams' communication.
func (u *unit) restartAtKernels() {
	for number := range u.works.Len() {
		if w := u.works.At(number); w.Overlapped != 0 {
			u.chain.restart(w.Start, none)
		} else if w.Activity == communicating {
			u.chain.restart(w.Start, w.Thread)
		}
	}
}

// mayHide reports whether the rest of a synchronising call may be waiting. After a thread's work, it is that thread's last steps.
func (u *unit) mayHide(s *site) bool {
	return s.Cause == none || u.stream(u.sites.At(s.Cause).Thread) != nil
}

func (u *unit) charge(thread int64, path analysis.LocalPath, m metric.ID, from, to trace.Ticks) {
	u.AddTicks(analysis.CellAt(u.Main+trace.Lane(thread), u.Paths.ID(path)), m, u.Shard.Scope.Overlap(from, to))
}

// record writes the dependencies and the waits, once the sites have their operations.
func (u *unit) record() {
	for i := range u.edges.Len() {
		e := *u.edges.At(i)
		cause, reader := *u.sites.At(e.Cause), u.sites.Edit(e.Reader)
		reader.Keyed--
		role := analysis.Role(0)
		if reader.Path != 0 && u.stream(cause.Thread) != nil {
			role = analysis.Synchronising
		}
		u.Depend(reader.Key+analysis.KeyOf(0, reader.Keyed), cause.Key, role.With(0, int(cause.Readers))).Ready = cause.Signal - reader.Enter
	}
	for number := range u.sites.Len() {
		s := *u.sites.At(number)
		if s.Readers > 0 {
			u.Depend(s.Key, s.Key, analysis.Role(0).With(1, 0)).Begin = s.Signal - s.Enter
		}
		if ready := u.ready(&s); ready > s.Enter {
			u.Idle(s.Key, u.sites.At(s.Cause).Key, u.Paths.ID(s.Path), s.Enter, ready)
		}
	}
}
