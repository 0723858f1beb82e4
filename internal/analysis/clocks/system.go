package clocks

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// system is a least-squares problem in each clock's shift at the middle of its run, and its drift over the longest run.
// It meets the targets as well as the limits allow.
type system struct {
	middles []trace.Ticks
	span    float64
	// own and pull are the matrix and the right-hand side of the targets that concern one clock.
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
	// slack and force are the solver's: the room that it means to leave, and how hard the limit pushes. Both stay positive.
	slack, force float64
}

// room is by how much the limit is kept.
func (l *limit) room(low, high vector) float64 { return l.sign*l.shifted(low, high) - l.margin }

// edge is all that concerns two clocks.
type edge struct {
	Pair
	targets []target
	limits  []limit
}

// target would have a difference be 0.
type target struct {
	difference
	weight float64
}

func (e *edge) target(d difference, weight float64) { e.targets = append(e.targets, target{d, weight}) }

func (d *difference) shifted(low, high vector) float64 {
	return d.measured + d.high.dot(high) - d.low.dot(low)
}

// newSystem starts with the target that no clock moves by much more than some clock is known to be wrong.
func newSystem(l Layout, infos []analysis.RankInfo, fault float64) *system {
	s := &system{middles: make([]trace.Ticks, l.Count), span: 1, own: make([]matrix, l.Count), pull: make([]vector, l.Count), shifts: make([]vector, l.Count)}
	for rank, f := range infos {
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
