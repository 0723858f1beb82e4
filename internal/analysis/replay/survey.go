package replay

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// SurveyReads is the topics that SurveyShard reads.
var SurveyReads = analysis.Timelines.Set() | analysis.LocalPaths.Set() | analysis.Runs.Set()

// MaxRounds bounds a survey's size: a region with more visits than this is balanced several visits at a time.
const MaxRounds = 1 << 16

// Survey is how the work of a Balance change is spread. Merging is commutative and associative.
type Survey struct {
	// Stride is the number of visits in a round. It is given, and the rest is found.
	Stride int64
	// Ranks counts the ranks that the change covers, and Runners those that visit its paths.
	Ranks, Runners int64
	// FewestVisits and MostVisits are among the runners.
	FewestVisits, MostVisits int64
	Work                     trace.Ticks
	Rounds                   []Round
}

// Round is the same visits on all runners.
type Round struct{ Start, Work trace.Ticks }

// Merge adds the survey of other ranks.
func (s *Survey) Merge(other *Survey) {
	if other.Runners > 0 && (s.Runners == 0 || other.FewestVisits < s.FewestVisits) {
		s.FewestVisits = other.FewestVisits
	}
	s.Ranks, s.Runners, s.Work = s.Ranks+other.Ranks, s.Runners+other.Runners, sum(s.Work, other.Work)
	s.MostVisits = max(s.MostVisits, other.MostVisits)
	for i, round := range other.Rounds {
		if i == len(s.Rounds) {
			s.Rounds = append(s.Rounds, Round{Start: round.Start})
		}
		s.Rounds[i] = Round{min(s.Rounds[i].Start, round.Start), sum(s.Rounds[i].Work, round.Work)}
	}
}

// sum adds work, and stops at the most that ticks can count.
func sum(a, b trace.Ticks) trace.Ticks { return min(a, math.MaxInt64-b) + b }

// inStep reports whether the runners agree on the number of visits. Then each round is evened out; otherwise only their totals are.
func (s *Survey) inStep() bool { return s.FewestVisits == s.MostVisits }

// sharers is how many ranks the work is spread over. What most ranks run is evened out among
// those, which leaves a master alone. What only a few run is shared out to all.
func (s *Survey) sharers() int64 {
	if 2*s.Runners > s.Ranks {
		return s.Runners
	}
	return s.Ranks
}

// SurveyShard surveys the scenarios' Balance changes on the shard's ranks, in order, and stores each rank's own rounds.
func SurveyShard(s *analysis.Shard, scenarios []Scenario) []Survey {
	levers, views, out := newLevers(s, scenarios), newRankViews(s), ownRounds.Writer(s.Out, s.Own())
	var surveys []Survey
	for i := range levers {
		surveys = append(surveys, make([]Survey, levers[i].balances)...)
	}
	meters := make([]meter, len(surveys))
	var active []*meter
	for _, rank := range s.Ranks {
		view := views.open(rank)
		active = active[:0]
		// No work is handed to a rank that was not recorded.
		for i := 0; i < len(levers) && view.run.Recorded != 0; i++ {
			levers[i].choose(view)
			for _, b := range levers[i].active {
				meters[b.number].start(b, view, levers[i].effects)
				active = append(active, &meters[b.number])
			}
		}
		analysis.Timelines.EachBlock(s.In, int64(rank), func(rows []analysis.Change) {
			for _, m := range active {
				m.consume(rows, &view.scope)
			}
		})
		out.Start(int64(rank))
		for _, m := range active {
			m.FewestVisits, m.Runners = m.MostVisits, min(1, m.MostVisits)
			for _, round := range m.Rounds {
				*out.Add(), m.Work = ownRound{m.number, round}, sum(m.Work, round.Work)
			}
			surveys[m.number].Merge(&m.Survey)
		}
	}
	return surveys
}

// meter measures one rank's visits of the paths of a Balance change, as scaled. A visit lasts until the rank is in another path.
type meter struct {
	Survey
	number int64
	// weights is indexed by local path: what a tick there counts as, or unmarked.
	weights []float64
	// weight is that of the path which the rank entered at since.
	weight float64
	since  trace.Ticks
}

const unmarked = -1

func (m *meter) start(b *balancer, v *rankView, effects []effect) {
	*m = meter{Survey: Survey{Stride: b.all.Stride, Ranks: 1, Rounds: m.Rounds[:0]}, number: b.number, weights: m.weights[:0], weight: unmarked}
	for local, path := range v.paths {
		weight := effects[local].keep
		if !b.marked[path] {
			weight = unmarked
		} else if v.kinds[local] != workPath {
			weight = 0
		}
		m.weights = append(m.weights, weight)
	}
}

func (m *meter) consume(rows []analysis.Change, scope *analysis.Scope) {
	weights, weight, since := m.weights, m.weight, m.since
	for _, row := range rows {
		next := weights[row.Path]
		if weight > 0 {
			work := scope.Overlap(since, row.Time)
			if weight != 1 {
				work = trace.Ticks(min(float64(work)*weight+0.5, float64(trace.MaxTicks)))
			}
			round := &m.Rounds[len(m.Rounds)-1]
			round.Work = sum(round.Work, work)
		} else if weight < 0 && next >= 0 {
			if m.MostVisits == int64(len(m.Rounds))*m.Stride && len(m.Rounds) < MaxRounds {
				m.Rounds = append(m.Rounds, Round{Start: row.Time})
			}
			m.MostVisits++
		}
		weight, since = next, row.Time
	}
	m.weight, m.since = weight, since
}
