package replay

import (
	"math"
	"slices"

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

// SurveyShard surveys the scenarios' Balance changes on the shard's ranks, in order.
func SurveyShard(s *analysis.Shard, scenarios []Scenario) []Survey {
	var surveys []Survey
	views := newRankViews(s)
	for i := range scenarios {
		if !slices.ContainsFunc(scenarios[i].Changes, func(c Change) bool { return c.Kind == Balance }) {
			continue
		}
		l, sums := newLever(s, &scenarios[i]), make([]Survey, len(scenarios[i].Changes))
		for _, rank := range s.Ranks {
			l.start(views.open(rank))
			for j := range l.changes {
				if change := &l.changes[j]; change.Kind == Balance && change.covers(rank) {
					sums[j].Merge(&l.balancers[j].own)
				}
			}
		}
		for j, change := range l.changes {
			if change.Kind == Balance {
				surveys = append(surveys, sums[j])
			}
		}
	}
	return surveys
}

// balancer gives one rank its share of a Balance change. It is asked about ascending times.
type balancer struct {
	marked []bool
	// path stands for the region on ranks that did no work in it.
	path analysis.PathID
	all  *Survey
	own  Survey
	// round is the own round at the time last asked about, and taken counts the rounds that takeOn has passed.
	round, taken int
}

// start measures the rank's visits of the marked paths, as scaled. A visit lasts until the rank is in an unmarked one.
func (b *balancer) start(v *rankView, effects []effect) {
	b.own, b.round, b.taken = Survey{Ranks: 1, Rounds: b.own.Rounds[:0]}, 0, 0
	own, inside := &b.own, false
	var previous analysis.Change
	analysis.Timelines.EachBlock(v.shard.In, int64(v.rank), func(rows []analysis.Change) {
		for _, row := range rows {
			if inside && v.kinds[previous.Path] == workPath {
				work := v.scope.Overlap(previous.Time, row.Time)
				if keep := effects[previous.Path].keep; keep != 1 {
					work = trace.Ticks(min(float64(work)*keep+0.5, float64(trace.MaxTicks)))
				}
				round := &own.Rounds[len(own.Rounds)-1]
				round.Work, own.Work = sum(round.Work, work), sum(own.Work, work)
			}
			entered := b.marked[v.paths[row.Path]]
			if entered && !inside {
				if own.MostVisits%b.all.Stride == 0 && len(own.Rounds) < MaxRounds {
					own.Rounds = append(own.Rounds, Round{Start: row.Time})
				}
				own.MostVisits++
			}
			inside, previous = entered, row
		}
	})
	own.FewestVisits, own.Runners = own.MostVisits, min(1, own.MostVisits)
}

// factor scales the rank's work in the region at a time.
func (b *balancer) factor(at trace.Ticks) float64 {
	all, own := b.all.Work, b.own.Work
	if b.all.inStep() && own > 0 {
		for b.round+1 < len(b.own.Rounds) && b.own.Rounds[b.round+1].Start <= at {
			b.round++
		}
		all, own = b.all.Rounds[b.round].Work, b.own.Rounds[b.round].Work
	}
	if own == 0 {
		return 1
	}
	return float64(all) / float64(b.all.sharers()) / float64(own)
}

// mayTakeOn is false if takeOn would always return 0.
func (b *balancer) mayTakeOn() bool {
	return b.own.Work == 0 || b.all.inStep() && slices.ContainsFunc(b.own.Rounds, func(r Round) bool { return r.Work == 0 })
}

// takeOn returns the rank's share of the rounds before a time in which it has no work that factor could scale.
func (b *balancer) takeOn(until trace.Ticks) float64 {
	visits := b.own.Runners > 0 && b.all.inStep()
	if !visits && b.own.Work > 0 || b.own.Runners == 0 && b.all.sharers() == b.all.Runners {
		return 0
	}
	var work float64
	for ; b.taken < len(b.all.Rounds); b.taken++ {
		round := &b.all.Rounds[b.taken]
		// Ranks leave a collective at different times, so a round's very start could put it before the one that it follows.
		due := round.Start + round.Work/trace.Ticks(2*b.all.Runners)
		if visits {
			due = b.own.Rounds[b.taken].Start
		}
		if due >= until && until < trace.MaxTicks {
			break
		}
		if !visits || b.own.Rounds[b.taken].Work == 0 {
			work += float64(round.Work)
		}
	}
	return work / float64(b.all.sharers())
}
