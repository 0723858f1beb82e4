package usermetric

import (
	"math"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// The limits on what a result holds, as it is part of the job's summary.
const (
	maxPoints     = 1000
	maxFilePoints = 8000
	maxCases      = 100
)

// A series collects the values of an output, in a space that does not grow with their number.
type series struct {
	*output
	// points is the most that the steps, or the ranks, may have.
	points, size int
	collected
}

type collected struct {
	all             pool
	lowest, highest place
	// steps has pools of stride steps each, and filled counts those in the last.
	steps          []pool
	stride, filled int
	ranks          []pool

	fired  int64
	cases  []place
	latest place
}

type place struct {
	step  int64
	rank  trace.Rank
	value float64
}

// A pool sums up the values of neighbouring steps or ranks.
type pool struct {
	first, last, count int64
	sum, least, most   float64
}

func (p *pool) merge(q pool) {
	if p.count == 0 {
		*p = q
		return
	}
	*p = pool{min(p.first, q.first), max(p.last, q.last), p.count + q.count, p.sum + q.sum, min(p.least, q.least), max(p.most, q.most)}
}

func (p *pool) add(at int64, value float64) { p.merge(pool{at, at, 1, value, value, value}) }

func (p *pool) mean() float64 { return min(max(p.sum/float64(p.count), p.least), p.most) }

func newSeries(out *output, outputs, ranks int) *series {
	// An even number, so that pools pair up.
	s := &series{output: out, points: min(maxPoints, maxFilePoints/outputs) &^ 1, size: ranks}
	s.reset()
	return s
}

func (s *series) reset() {
	s.collected = collected{stride: 1}
	if s.ByRank && s.shown == nil {
		s.ranks = make([]pool, min(s.points, s.size))
	}
}

func (s *series) addValue(at place) {
	if math.IsNaN(at.value) {
		return
	}
	if s.all.count == 0 || at.value < s.lowest.value {
		s.lowest = at
	}
	if s.all.count == 0 || at.value > s.highest.value {
		s.highest = at
	}
	s.all.add(0, at.value)
	if s.ByRank {
		perPool := (s.size + len(s.ranks) - 1) / len(s.ranks)
		s.ranks[int(at.rank)/perPool].add(int64(at.rank), at.value)
	}
	if s.root.byStep {
		s.poolOf(at.step).add(at.step, at.value)
	}
}

// poolOf returns the last pool, or starts one. When they are too many, neighbours merge.
func (s *series) poolOf(step int64) *pool {
	n := len(s.steps)
	if n > 0 && s.steps[n-1].last == step {
		return &s.steps[n-1]
	}
	if n > 0 && s.filled < s.stride {
		s.filled++
		return &s.steps[n-1]
	}
	if n == s.points {
		for i := range n / 2 {
			s.steps[i] = s.steps[2*i]
			s.steps[i].merge(s.steps[2*i+1])
		}
		s.steps, s.stride = s.steps[:n/2], 2*s.stride
	}
	s.steps, s.filled = append(s.steps, pool{}), 1
	return &s.steps[len(s.steps)-1]
}

func (s *series) addVerdict(at place, shown float64) {
	if math.IsNaN(at.value) {
		return
	}
	if s.all.count++; at.value == 0 {
		return
	}
	if !math.IsNaN(shown) {
		at.value = shown
	}
	if s.fired, s.latest = s.fired+1, at; len(s.cases) < maxCases {
		s.cases = append(s.cases, at)
	}
}

func (s *series) describe(at place) *result.UserValue {
	value := &result.UserValue{Value: at.value}
	if s.root.byStep {
		value.Step = &at.step
	}
	if s.ByRank {
		value.Rank = new(int64(at.rank))
	}
	return value
}

func points(pools []pool) (points []result.UserPoint) {
	for _, p := range pools {
		if p.count > 0 {
			points = append(points, result.UserPoint{First: p.first, Last: p.last, Value: p.mean(), Min: p.least, Max: p.most})
		}
	}
	return points
}

// report adds the series to results, which then share nothing with it.
func (s *series) report(results *result.UserMetrics) {
	if s.shown != nil {
		alert := result.UserAlert{UserDefinition: s.UserDefinition, Checked: s.all.count, Fired: s.fired}
		for _, at := range s.cases {
			alert.Cases = append(alert.Cases, *s.describe(at))
		}
		if s.fired > 0 {
			alert.Latest = s.describe(s.latest)
		}
		results.Alerts = append(results.Alerts, alert)
		return
	}
	m := result.UserMetric{UserDefinition: s.UserDefinition, Count: s.all.count, Steps: points(s.steps), Ranks: points(s.ranks)}
	if m.Count > 0 {
		m.Value, m.Lowest, m.Highest = new(s.all.mean()), s.describe(s.lowest), s.describe(s.highest)
	}
	results.Metrics = append(results.Metrics, m)
}
