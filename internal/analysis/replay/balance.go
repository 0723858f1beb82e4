package replay

import (
	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// SurveyReads is the topics that SurveyShard reads.
var SurveyReads = analysis.Timelines.Set() | analysis.LocalPaths.Set() | analysis.Runs.Set()

// MaxRounds bounds a survey's size: a region with more visits than this is balanced several visits at a time.
const MaxRounds = 1 << 15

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
	s.Ranks, s.Runners, s.Work = s.Ranks+other.Ranks, s.Runners+other.Runners, s.Work+other.Work
	s.MostVisits = max(s.MostVisits, other.MostVisits)
	for i, round := range other.Rounds {
		if i == len(s.Rounds) {
			s.Rounds = append(s.Rounds, Round{Start: round.Start})
		}
		s.Rounds[i] = Round{min(s.Rounds[i].Start, round.Start), s.Rounds[i].Work + round.Work}
	}
}

// sharers is how many ranks the work is spread over. What most ranks run is evened out among
// those, which leaves a master alone. What only a few run is shared out to all.
func (s *Survey) sharers() int64 {
	if 2*s.Runners > s.Ranks {
		return s.Runners
	}
	return s.Ranks
}

// SurveyShard surveys each of the changes on the shard's ranks.
func SurveyShard(s *analysis.Shard, changes []Change) []Survey {
	surveys, views := make([]Survey, len(changes)), newRankViews(s)
	marks := make([][]bool, len(changes))
	for i := range changes {
		marks[i] = changes[i].marks(len(s.Tree))
	}
	var own Survey
	for _, rank := range s.Ranks {
		view := views.open(rank)
		for i := range changes {
			if changes[i].covers(rank) {
				view.survey(marks[i], changes[i].Survey.Stride, &own)
				surveys[i].Merge(&own)
			}
		}
	}
	return surveys
}

// survey measures the rank's visits of the marked paths. A visit lasts until the rank is in an unmarked one.
func (v *rankView) survey(marked []bool, stride int64, into *Survey) {
	*into = Survey{Ranks: 1, Rounds: into.Rounds[:0]}
	inside := false
	var previous analysis.Change
	analysis.Timelines.EachBlock(v.shard.In, int64(v.rank), func(rows []analysis.Change) {
		for _, row := range rows {
			if inside && v.kinds[previous.Path] == workPath {
				work := v.scope.Overlap(previous.Time, row.Time)
				into.Rounds[len(into.Rounds)-1].Work += work
				into.Work += work
			}
			entered := marked[v.paths[row.Path]]
			if entered && !inside {
				if into.MostVisits%stride == 0 && len(into.Rounds) < 2*MaxRounds {
					into.Rounds = append(into.Rounds, Round{Start: row.Time})
				}
				into.MostVisits++
			}
			inside, previous = entered, row
		}
	})
	into.FewestVisits, into.Runners = into.MostVisits, min(1, into.MostVisits)
}

// balancer gives one rank its share of a Balance change. It is asked about ascending times.
type balancer struct {
	marked []bool
	// path stands for the region on ranks that did not visit it.
	path analysis.PathID
	all  *Survey
	own  Survey
	// round is the own round at the time last asked about, or for a rank without visits, the next to take on.
	round int
}

func (b *balancer) start(v *rankView) {
	v.survey(b.marked, b.all.Stride, &b.own)
	b.round = 0
}

// factor scales the rank's work in the region at a time.
// If the runners agree on the number of visits, each round is evened out; otherwise only their totals are.
func (b *balancer) factor(at trace.Ticks) float64 {
	all, own := b.all.Work, b.own.Work
	if b.all.FewestVisits == b.all.MostVisits {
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

// takeOn returns the work that a rank without visits gets from the rounds that have begun by a time.
func (b *balancer) takeOn(until trace.Ticks) float64 {
	if b.own.Runners > 0 || b.all.sharers() == b.all.Runners {
		return 0
	}
	var work trace.Ticks
	for ; b.round < len(b.all.Rounds) && b.all.Rounds[b.round].Start <= until; b.round++ {
		work += b.all.Rounds[b.round].Work
	}
	return float64(work) / float64(b.all.sharers())
}
