package conformance

import (
	"slices"
	"sort"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// An explanation is what a wait's cause did since the two last met.
type explanation struct {
	delay map[cell]trace.Ticks
	inner []*wait
	// innerSum is the length of inner, and sum that plus all of delay.
	innerSum, sum trace.Ticks
	// short is the wait's own length per tick of sum.
	short float64
}

// A stretch is the part of an interval that lies on one thread.
type stretch struct {
	thread *thread
	work   map[*callPath]trace.Ticks
	inner  []*wait
}

// stretchBetween starts at a point, or if that is nil at the first record. The point may be a worker's when the end is on thread 0.
func stretchBetween(since, to *point) stretch {
	th := to.at.thread
	from, earlier := th.start(), th.points[:to.index]
	switch {
	case since == nil:
	case since.at.thread == th:
		from, earlier = since.enter, earlier[since.index+1:]
	default:
		from = min(max(since.enter+since.skip, th.start()), th.end())
		earlier = filter(earlier, func(p *point) bool { return p.follows(since) })
	}
	s := stretch{thread: th, work: th.busy(from, to.enter)}
	for _, p := range earlier {
		if v := p.wait; v != nil {
			s.inner = append(s.inner, v)
			s.work[p.path] = max(0, s.work[p.path]-v.length())
		}
	}
	if since != nil && since.at.thread == th && th.isBusyIn(since.path) {
		s.work[since.path] = max(0, s.work[since.path]-since.skip)
	}
	return s
}

// lastBefore finds the thread's latest wanted point before a point of its rank, or nil.
func (th *thread) lastBefore(limit *point, wanted func(*point) bool) *point {
	n := sort.Search(len(th.points), func(i int) bool { return !limit.follows(th.points[i]) })
	for _, p := range slices.Backward(th.points[:n]) {
		if wanted(p) {
			return p
		}
	}
	return nil
}

// lastSettled is the rank's last meeting with another before thread 0's latest fork or join before a point, or nil.
func (p *process) lastSettled(before *point, meets func(*point) bool) (last *point) {
	settling := p.main().lastBefore(before, func(pt *point) bool { return pt.role == forks || pt.role == joins })
	for _, th := range p.threads {
		if settling != nil && (th.number == 0 || th.isWorker) {
			last = later(last, th.lastBefore(settling, func(pt *point) bool { return pt.role != starts && meets(pt) }))
		}
	}
	return last
}

// interval returns the stretches between a point and the last meeting with another thread. Thread 0's comes first.
func (r *reference) interval(to *point, other *thread) []stretch {
	th, p := to.at.thread, r.ranks[to.at.thread.rank]
	meets := func(pt *point) bool {
		return pt.role == starts || pt.role == isForked && other.rank == th.rank || slices.Contains(pt.partners, th.partner(other))
	}
	since := th.lastBefore(to, meets)
	if other.rank == th.rank {
		return []stretch{stretchBetween(since, to)}
	}
	settled := p.lastSettled(to, meets)
	if th.number == 0 {
		return []stretch{stretchBetween(later(since, settled), to)}
	}
	forked := th.lastBefore(to, func(pt *point) bool { return pt.role == isForked })
	own := stretchBetween(later(since, forked), to)
	fork := p.main().lastBefore(to, func(pt *point) bool { return pt.role == forks })
	if later(since, forked) == since || fork == nil || later(settled, fork) == settled {
		return []stretch{own}
	}
	return []stretch{stretchBetween(settled, fork), own}
}

func (r *reference) explain(u *wait) explanation {
	if u.causing == nil || u.kind == metric.WaitFinalize {
		return explanation{}
	}
	waiters := map[*callPath]trace.Ticks{}
	for _, s := range r.interval(u.own, u.cause.thread) {
		for path, work := range s.work {
			waiters[path] += work
		}
	}
	e := explanation{delay: map[cell]trace.Ticks{}}
	for _, s := range r.interval(u.causing, u.at.thread) {
		for path, work := range s.work {
			delay := max(0, work-waiters[path])
			e.delay[s.thread.cell(path)], e.sum = delay, e.sum+delay
			waiters[path] = max(0, waiters[path]-work)
		}
		e.inner = append(e.inner, s.inner...)
	}
	for _, v := range e.inner {
		e.innerSum += v.length()
	}
	e.sum += e.innerSum
	e.short = ratio(float64(u.lost()), float64(e.sum))
	if isSplit(u) || slices.Contains([]metric.ID{
		metric.WaitProbe, metric.WaitNeighbour, metric.WaitCritical, metric.WaitLock, metric.WaitMutex, metric.WaitThreadBarrier, metric.WaitTasks,
		metric.LatePost, metric.EarlyWait, metric.WaitWindowLock, metric.WaitProgress,
	}, u.kind) {
		e.short = min(1, e.short)
	}
	return e
}

func isSplit(w *wait) bool { return w.kind == metric.LateSender || w.kind == metric.LateReceiver }

type explanations map[*wait]explanation

// inherits reports whether u passes cost to its inner wait v.
func (all explanations) inherits(u, v *wait) bool {
	return v.stop < u.stop || v.stop == u.stop && !all.leadsTo(v, u, map[*wait]bool{})
}

// leadsTo looks for a chain of inner waits that all stop when goal does.
func (all explanations) leadsTo(from, goal *wait, seen map[*wait]bool) bool {
	seen[from] = true
	return from == goal || slices.ContainsFunc(all[from].inner, func(next *wait) bool {
		return next.stop == goal.stop && !seen[next] && all.leadsTo(next, goal, seen)
	})
}

func (r *reference) delayCosts() {
	all := explanations{}
	for _, u := range r.waits {
		all[u] = r.explain(u)
	}
	givers := map[*wait][]*wait{}
	for _, u := range r.waits {
		for _, v := range all[u].inner {
			if all.inherits(u, v) {
				givers[v] = append(givers[v], u)
			}
		}
	}
	// Recursion finds the order in which to handle the waits.
	known := map[*wait]float64{}
	var inherited func(*wait) float64
	long := func(u *wait) float64 { return ratio(inherited(u), float64(all[u].sum)) }
	inherited = func(v *wait) float64 {
		cost, ok := known[v]
		if !ok {
			for _, u := range givers[v] {
				cost += (all[u].short + long(u)) * float64(v.length())
			}
			known[v] = cost
		}
		return cost
	}
	for _, u := range r.waits {
		e := all[u]
		for at, delay := range e.delay {
			r.values.add(metric.DelayShortTerm.Name(), at, e.short*float64(delay))
			r.values.add(metric.DelayLongTerm.Name(), at, long(u)*float64(delay))
		}
		explained := e.sum
		for _, v := range e.inner {
			if !all.inherits(u, v) {
				explained -= v.length()
			}
		}
		rest := float64(u.lost()) + inherited(u) - (e.short+long(u))*float64(explained)
		r.values.add(metric.DelayUnexplained.Name(), u.at.thread.cell(u.own.path), max(0, rest))
	}
	r.split(all)
}

func (r *reference) split(all explanations) {
	waits := filter(r.waits, isSplit)
	passedOn := map[*wait]float64{}
	for _, u := range waits {
		for _, v := range all[u].inner {
			passedOn[v] = max(passedOn[v], all[u].short)
		}
	}
	for _, u := range waits {
		length := float64(u.length())
		indirect, propagating := all[u].short*float64(all[u].innerSum), length*passedOn[u]
		r.charge(metric.WaitIndirect, u.at.call, indirect)
		r.charge(metric.WaitDirect, u.at.call, max(0, length-indirect))
		r.charge(metric.WaitPropagating, u.at.call, propagating)
		r.charge(metric.WaitTerminal, u.at.call, length-propagating)
	}
}
