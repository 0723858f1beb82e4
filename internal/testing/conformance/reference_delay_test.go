package conformance

import (
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// An explanation is what a wait's cause did since the two ranks last met.
type explanation struct {
	delay map[*callPath]trace.Ticks
	inner []*wait
	// innerSum is the length of inner, and sum that plus all of delay.
	innerSum, sum trace.Ticks
	// short is the wait's own length per tick of sum.
	short float64
}

// interval returns the work and the inner waits between a point and the last one shared with partner.
func (r *reference) interval(to *point, partner int) (work map[*callPath]trace.Ticks, inner []*wait) {
	th := to.at.thread
	var since *point
	from := th.start()
	for _, p := range slices.Backward(r.ranks[th.rank].points[:to.index]) {
		if slices.Contains(p.partners, partner) {
			since, from = p, p.at.call.enter
			break
		}
		if p.wait != nil {
			inner = append(inner, p.wait)
		}
	}
	work = th.exclusive(from, to.at.call.enter)
	for _, v := range inner {
		work[v.at.call.path] = max(0, work[v.at.call.path]-v.length())
	}
	if since != nil {
		work[since.at.call.path] = max(0, work[since.at.call.path]-since.skip)
	}
	return work, inner
}

func (r *reference) explain(u *wait) explanation {
	if !u.isLinked() || u.kind == metric.WaitFinalize {
		return explanation{}
	}
	var e explanation
	e.delay, e.inner = r.interval(u.causing, u.at.thread.rank)
	own, _ := r.interval(u.own, u.cause.thread.rank)
	for path, spent := range e.delay {
		e.delay[path] = max(0, spent-own[path])
		e.sum += e.delay[path]
	}
	for _, v := range e.inner {
		e.innerSum += v.length()
	}
	e.sum += e.innerSum
	e.short = ratio(float64(u.length()), float64(e.sum))
	if isSplit(u) || u.kind == metric.WaitProbe {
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
		for path, delay := range e.delay {
			at := cell{path.text, u.cause.thread.rank, 0}
			r.values.add(metric.DelayShortTerm.Name(), at, e.short*float64(delay))
			r.values.add(metric.DelayLongTerm.Name(), at, long(u)*float64(delay))
		}
		explained := e.sum
		for _, v := range e.inner {
			if !all.inherits(u, v) {
				explained -= v.length()
			}
		}
		rest := float64(u.length()) + inherited(u) - (e.short+long(u))*float64(explained)
		r.charge(metric.DelayUnexplained, u.at.call, max(0, rest))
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
