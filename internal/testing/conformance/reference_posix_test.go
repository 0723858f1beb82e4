package conformance

import (
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// posixState is what a walk knows of POSIX threads.
type posixState struct {
	// counts is false if the calls are only regions.
	counts bool
	// named is the object of the next call, and mutex the last that the thread used.
	named, mutex uint64
	// below counts the calls that were open when the thread began.
	below int
}

// posixEvent relies on the threads being walked in order.
func (w *walk) posixEvent(e trace.Event) {
	c := w.top()
	switch e.Kind {
	case trace.Object:
		w.named = e.Request
	case trace.MutexAcquire, trace.MutexRelease:
		c.object, w.mutex = e.Request, e.Request
	case trace.ThreadWait:
		c.object = e.Request
	case trace.ThreadBegin:
		frame := &call{region: trace.NoRegion, path: w.root}
		if create := firstOf(w.process.records, trace.ThreadCreate); create != nil {
			frame.path = create.call.outer
		}
		w.below = len(w.open)
		w.push(frame, trace.Event{Kind: trace.Mark, Time: e.Time})
	case trace.ThreadEnd:
		w.closeDownTo(w.below, e.Time)
	}
	w.note(e, c)
}

func firstOf(records []*record, kind trace.Kind) *record {
	if i := slices.IndexFunc(records, func(rec *record) bool { return rec.Kind == kind }); i >= 0 {
		return records[i]
	}
	return nil
}

func (w *walk) enterPOSIX(c *call) {
	if c.object, w.named = w.named, 0; w.counts && c.construct.IsPOSIX() && !c.path.inMPI {
		w.posix = append(w.posix, c)
	}
}

func (w *walk) leavePOSIX(c *call) {
	switch {
	case c.construct == trace.MutexLock, c.construct == trace.MutexUnlock, c.construct == trace.ConditionWait:
		w.mutex = c.object
	case c.construct == trace.ConditionSignal && c.object == 0:
		c.object = w.mutex
	}
}

func hasPOSIXOrTasks(defs *trace.Definitions) bool {
	return slices.ContainsFunc(defs.Regions, func(r trace.Region) bool { return r.Construct.IsPOSIX() || r.Construct == trace.TaskCreate })
}

// trackTasks follows an Enter or a Leave of a thread that had been in a call since a record.
func (w *walk) trackTasks(from *call, since *record, entered bool) {
	to := w.top()
	runsTasks := func(c *call) bool { return c.construct.IsBarrier() || c.construct == trace.TaskWait }
	if w.counts && (entered && runsTasks(from) && to.construct == trace.NoConstruct || !entered && from.construct == trace.TaskWait) {
		w.awaitsTasks = append(w.awaitsTasks, &call{thread: w.thread, enter: since.Time, leave: w.changed.Time, first: since, last: w.changed})
	}
	if w.counts && (entered && to.construct == trace.TaskCreate || !entered && runsTasks(to) && from.construct == trace.NoConstruct) {
		w.givesTasks = append(w.givesTasks, w.changed)
	}
}

// lastDuring is the last of the records that other threads have from the start of a call up to a record, and whether only one thread has any.
func lastDuring(c *call, records []*record, upTo *record) (last *record, alone bool) {
	records = filter(records, func(rec *record) bool {
		return rec.thread != c.thread && rec.Time > c.enter && compareRecords(rec, upTo) <= 0
	})
	if len(records) == 0 {
		return nil, true
	}
	last = slices.MaxFunc(records, compareRecords)
	return last, !slices.ContainsFunc(records, func(rec *record) bool { return rec.thread != last.thread })
}

// causeOf finds what let a call return, among the records up to one.
func causeOf(c *call, entries func(...trace.Construct) []*record, upTo *record) *record {
	gives := entries(trace.MutexUnlock, trace.ConditionWait)
	if c.construct == trace.SemaphoreWait {
		gives = entries(trace.SemaphorePost)
	}
	cause, alone := lastDuring(c, gives, upTo)
	if c.construct == trace.ConditionWait {
		var signal *record
		signal, alone = lastDuring(c, entries(trace.ConditionSignal), upTo)
		if signal == nil || cause == nil || cause.Time < signal.Time || c.object == 0 && cause.thread != signal.thread {
			cause = signal
		}
	}
	if c.object == 0 && !alone {
		return nil
	}
	return cause
}

// handOver has a thread wait from one record until another's, and go on at a third.
func (r *reference) handOver(kind metric.ID, since, at, cause *record) {
	own := addPoint(at, since, plain, at.thread.partner(cause.thread))
	causing := addPoint(cause, cause, plain, cause.thread.partner(at.thread))
	r.waitAt(own, kind, since.Time, min(cause.Time, at.Time), causing)
}

// awaitCause allows for a cause that comes after the call's Leave on the same tick.
func (r *reference) awaitCause(p *process, c *call, kind metric.ID, find func(upTo *record) *record) {
	for _, upTo := range filter(p.records, func(rec *record) bool { return rec.Time == c.leave && compareRecords(rec, c.last) >= 0 }) {
		if cause := find(upTo); cause != nil {
			r.handOver(kind, c.first, c.last, cause)
			return
		}
	}
}

func (r *reference) posixWaits(p *process) {
	var calls, stretches []*call
	var tasks []*record
	for _, th := range p.threads {
		calls, stretches, tasks = append(calls, th.posix...), append(stretches, th.awaitsTasks...), append(tasks, th.givesTasks...)
	}
	for _, c := range stretches {
		r.awaitCause(p, c, metric.WaitTasks, func(upTo *record) *record {
			last, _ := lastDuring(c, tasks, upTo)
			return last
		})
	}
	slices.SortFunc(calls, func(a, b *call) int { return compareRecords(a.last, b.last) })
	for _, c := range calls {
		entries := func(constructs ...trace.Construct) (records []*record) {
			for _, other := range calls {
				if other.object == c.object && slices.Contains(constructs, other.construct) {
					records = append(records, other.first)
				}
			}
			return records
		}
		switch c.construct {
		case trace.MutexLock, trace.ConditionWait, trace.SemaphoreWait:
			kind := map[bool]metric.ID{true: metric.WaitMutex, false: metric.None}[c.construct == trace.MutexLock]
			r.awaitCause(p, c, kind, func(upTo *record) *record { return causeOf(c, entries, upTo) })
		case trace.ThreadJoin:
			if end := firstOf(p.records, trace.ThreadEnd); end != nil && end.Time <= c.leave {
				r.handOver(metric.None, c.first, c.last, end)
			}
		}
	}
	if create, begin := firstOf(p.records, trace.ThreadCreate), firstOf(p.records, trace.ThreadBegin); create != nil && begin != nil && create.Time <= begin.Time {
		r.handOver(metric.None, begin.thread.records[0], begin, create)
	}
	r.threadBarrierWaits(filter(calls, func(c *call) bool { return c.construct == trace.ThreadBarrier }))
}

// threadBarrierWaits takes the calls in the order in which they were left.
func (r *reference) threadBarrierWaits(calls []*call) {
	for len(calls) > 0 {
		n := 1
		for n < len(calls) && calls[n].enter <= calls[0].leave && !slices.ContainsFunc(calls[:n], func(c *call) bool { return c.thread == calls[n].thread }) {
			n++
		}
		last := slices.MaxFunc(calls[:n], func(a, b *call) int { return int(a.enter-b.enter)*trace.MaxRanks + b.thread.number - a.thread.number })
		for _, c := range filter(calls[:n], func(c *call) bool { return c != last }) {
			own := addPoint(c.last, c.first, plain, c.thread.partner(last.thread))
			r.waitAt(own, metric.WaitThreadBarrier, c.enter, last.enter, addPoint(last.last, last.first, plain, last.thread.partner(c.thread)))
		}
		calls = calls[n:]
	}
}
