package clocks

import (
	"math"
	"slices"
)

// negligible is a change in cost that does not matter. A target that is missed by as much as it is in doubt costs 1.
const negligible = 1e-4

// settle solves the system, and reports whether the limits could be kept. If not, they
// count for about as much as a loose target, so that tight corridors outvote them.
func (s *system) settle(fault, margin float64) bool {
	// Each round wins back digits that a very large fault has cost.
	for range 3 {
		s.advance(s.direction(nil), 1)
	}
	wished := slices.Clone(s.shifts)
	if s.press(margin * margin / 1e3) {
		return true
	}
	s.shifts = wished
	s.press(fault * fault / 100)
	return false
}

// press brings the shifts within the limits, each of which yields by give times its force. It is a
// primal-dual interior-point method, whose number of steps hardly grows with the number of limits.
func (s *system) press(give float64) bool {
	const mostSteps, firstBarrier, shrink = 60, 100, 0.1
	worst := s.worstBreach()
	if worst == 0 {
		return true
	}
	s.eachLimit(func(l *limit, low, high vector) {
		l.slack = max(0, l.room(low, high)) + 2*worst
		l.force = firstBarrier / l.slack
	})
	for range mostSteps {
		var barrier, count float64
		s.eachLimit(func(l *limit, _, _ vector) { barrier, count = barrier+l.slack*l.force, count+1 })
		if barrier /= count; barrier < negligible && s.worstBreach() == 0 {
			return true
		}
		if barrier < negligible/100 || !s.step(shrink*barrier, give) {
			break
		}
	}
	return s.worstBreach() == 0
}

func (s *system) eachLimit(visit func(l *limit, low, high vector)) {
	for i := range s.edges {
		e := &s.edges[i]
		for j := range e.limits {
			visit(&e.limits[j], s.shifts[e.Low], s.shifts[e.High])
		}
	}
}

// worstBreach leaves out breaches that the margin or rounding to ticks makes harmless.
func (s *system) worstBreach() (worst float64) {
	s.eachLimit(func(l *limit, low, high vector) {
		if breach := -l.room(low, high); breach > l.margin/2+0.25 {
			worst = max(worst, breach)
		}
	})
	return worst
}

// spring says how a limit acts in a step: with some force, less stiffness times the room that the step adds.
type spring func(l *limit, low, high vector) (force, stiffness float64)

// step moves towards the point at which each limit's slack times its force is barrier, and reports whether it could.
func (s *system) step(barrier, give float64) bool {
	act := func(l *limit, low, high vector) (force, stiffness float64) {
		stiffness = 1 / (give + l.slack/l.force)
		return l.force + stiffness*(barrier/l.force-l.room(low, high)-give*l.force), stiffness
	}
	move := s.direction(act)
	each := func(visit func(l *limit, slack, force float64)) {
		for i := range s.edges {
			e := &s.edges[i]
			for j := range e.limits {
				l := &e.limits[j]
				force, stiffness := act(l, s.shifts[e.Low], s.shifts[e.High])
				force -= l.force + stiffness*l.sign*(l.high.dot(move[e.High])-l.low.dot(move[e.Low]))
				visit(l, (barrier-l.slack*(l.force+force))/l.force, force)
			}
		}
	}
	const shortOfZero = 0.99
	longest := 1.0
	each(func(l *limit, slack, force float64) {
		longest = max(longest, -slack/l.slack/shortOfZero, -force/l.force/shortOfZero)
	})
	if math.IsNaN(longest) || math.IsInf(longest, 0) {
		return false
	}
	each(func(l *limit, slack, force float64) { l.slack, l.force = l.slack+slack/longest, l.force+force/longest })
	s.advance(move, 1/longest)
	return true
}

// direction is Newton's step for the targets, and for the limits unless act is nil.
func (s *system) direction(act spring) []vector {
	a := sparse{diagonal: slices.Clone(s.own), couplings: make([]coupling, 0, len(s.edges))}
	forces := make([]vector, len(s.own))
	for clock, own := range s.own {
		forces[clock] = s.pull[clock].plus(own.times(s.shifts[clock]), -1)
	}
	for i := range s.edges {
		e := &s.edges[i]
		c, low, high := coupling{Pair: e.Pair}, s.shifts[e.Low], s.shifts[e.High]
		add := func(d *difference, force, stiffness float64) {
			a.diagonal[e.Low] = a.diagonal[e.Low].plus(outer(d.low, d.low), stiffness)
			a.diagonal[e.High] = a.diagonal[e.High].plus(outer(d.high, d.high), stiffness)
			c.block = c.block.plus(outer(d.low, d.high), -stiffness)
			forces[e.Low], forces[e.High] = forces[e.Low].plus(d.low, -force), forces[e.High].plus(d.high, force)
		}
		for j := range e.targets {
			w := &e.targets[j]
			add(&w.difference, -w.weight*w.shifted(low, high), w.weight)
		}
		for j := 0; act != nil && j < len(e.limits); j++ {
			force, stiffness := act(&e.limits[j], low, high)
			add(&e.limits[j].difference, e.limits[j].sign*force, stiffness)
		}
		if c.block[0][0] != 0 {
			a.couplings = append(a.couplings, c)
		}
	}
	return a.solve(forces)
}

// advance takes a share of a move, unless rounding has made nonsense of it.
func (s *system) advance(move []vector, share float64) {
	if size := dot(move, move); math.IsNaN(size) || math.IsInf(size, 0) {
		return
	}
	for clock, m := range move {
		s.shifts[clock] = s.shifts[clock].plus(m, share)
	}
}
