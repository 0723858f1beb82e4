package clocks

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// system is a least-squares problem in each clock's shift at the middle of its run, and its drift over the longest run.
// Wishes always count, and limits only while they are broken.
type system struct {
	middles []trace.Ticks
	span    float64
	// own and pull are the matrix and the right-hand side of the wishes that concern one clock.
	own    []matrix
	pull   []vector
	edges  []edge
	shifts []vector
}

// difference is the time from a moment on a pair's low clock to one on its high clock. low and high weigh the clocks' unknowns.
type difference struct {
	low, high vector
	measured  float64
}

// limit demands that a difference, times sign, is at least margin.
type limit struct {
	difference
	sign, margin float64
}

// edge is all that concerns two clocks.
type edge struct {
	Pair
	wishes []wish
	limits []limit
}

// wish would have a difference be 0.
type wish struct {
	difference
	weight float64
}

func (e *edge) wish(d difference, weight float64) { e.wishes = append(e.wishes, wish{d, weight}) }

// each visits what counts under some shifts, with how far it is from being met.
func (e *edge) each(shifts []vector, stiffness float64, visit func(d *difference, miss, weight float64)) {
	low, high := shifts[e.Low], shifts[e.High]
	for i := range e.wishes {
		w := &e.wishes[i]
		visit(&w.difference, w.shifted(low, high), w.weight)
	}
	for i := range e.limits {
		l := &e.limits[i]
		if miss := l.shifted(low, high) - l.sign*l.margin; miss*l.sign < 0 {
			visit(&l.difference, miss, stiffness)
		}
	}
}

func (d *difference) shifted(low, high vector) float64 {
	return d.measured + d.high.dot(high) - d.low.dot(low)
}

// newSystem starts with the wish that no clock moves by much more than some clock is known to be wrong.
func newSystem(l Layout, facts []analysis.Facts, fault float64) *system {
	s := &system{middles: make([]trace.Ticks, l.Count), span: 1, own: make([]matrix, l.Count), pull: make([]vector, l.Count), shifts: make([]vector, l.Count)}
	for rank, f := range facts {
		if f.Recorded {
			s.middles[l.Of[rank]], s.span = (f.First+f.Last)/2, max(s.span, float64(f.Last-f.First))
		}
	}
	offset, drift := fault/2, min(fault, s.span/20)
	for clock := range s.own {
		s.own[clock] = matrix{{1 / (offset * offset), 0}, {0, 1 / (drift * drift)}}
	}
	return s
}

// place weighs a clock's unknowns to give its shift at some ticks after a time.
func (s *system) place(clock Clock, t trace.Ticks, after float64) vector {
	return vector{1, (float64(t-s.middles[clock]) + after) / s.span}
}

// settle makes the limits ever stiffer until none is broken, and reports whether it came to that.
func (s *system) settle(fault, margin float64) bool {
	const stepsPerStiffness, growth = 20, 10
	for stiffness := 100 / (fault * fault); stiffness*margin*margin < 1e3; stiffness *= growth {
		for range stepsPerStiffness {
			if !s.step(stiffness) {
				break
			}
		}
		if s.keepsLimits() {
			return true
		}
	}
	return false
}

func (s *system) keepsLimits() bool {
	for i := range s.edges {
		e := &s.edges[i]
		for j := range e.limits {
			// A quarter of a tick is lost in rounding.
			if l := &e.limits[j]; l.sign*l.shifted(s.shifts[e.Low], s.shifts[e.High]) < l.margin/2-0.25 {
				return false
			}
		}
	}
	return true
}

// step takes one step of Newton's method, and reports whether that lowered the cost by much.
func (s *system) step(stiffness float64) bool {
	a := sparse{diagonal: make([]matrix, len(s.own)), couplings: make([]coupling, 0, len(s.edges))}
	downhill := make([]vector, len(s.own))
	for clock, own := range s.own {
		a.diagonal[clock], downhill[clock] = own, s.pull[clock].plus(own.times(s.shifts[clock]), -1)
	}
	for i := range s.edges {
		c := coupling{Pair: s.edges[i].Pair}
		s.edges[i].each(s.shifts, stiffness, func(d *difference, miss, weight float64) {
			a.diagonal[c.Low] = a.diagonal[c.Low].plus(outer(d.low, d.low), weight)
			a.diagonal[c.High] = a.diagonal[c.High].plus(outer(d.high, d.high), weight)
			c.block = c.block.plus(outer(d.low, d.high), -weight)
			downhill[c.Low], downhill[c.High] = downhill[c.Low].plus(d.low, weight*miss), downhill[c.High].plus(d.high, -weight*miss)
		})
		if c.block[0][0] != 0 {
			a.couplings = append(a.couplings, c)
		}
	}
	move := a.solve(downhill)
	if move == nil {
		return false
	}
	// The step is halved while it runs too far into limits that were not broken before it.
	const halvings = 20
	trial, before := make([]vector, len(s.own)), s.cost(s.shifts, stiffness)
	for halved := range halvings {
		for clock, m := range move {
			trial[clock] = s.shifts[clock].plus(m, 1/float64(int(1)<<halved))
		}
		if after := s.cost(trial, stiffness); after < before {
			s.shifts = trial
			return before-after > negligible
		}
	}
	return false
}

// negligible is a change in cost that does not matter. A wish that is missed by as much as it is in doubt costs 1.
const negligible = 1e-3

func (s *system) cost(shifts []vector, stiffness float64) (cost float64) {
	for clock, x := range shifts {
		cost += x.dot(s.own[clock].times(x).plus(s.pull[clock], -2))
	}
	for i := range s.edges {
		s.edges[i].each(shifts, stiffness, func(_ *difference, miss, weight float64) { cost += weight * miss * miss })
	}
	return cost
}
