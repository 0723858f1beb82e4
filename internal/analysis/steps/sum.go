package steps

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Totals is what Sum is told.
type Totals struct {
	Count int64
	// Wanted may be nil. It leaves out further steps beside those that are not wholly in scope.
	Wanted *job.StepRange
	// Ranks, MostWork and Work are those of the run's Cuts.
	Ranks          int
	MostWork, Work trace.Ticks
}

// Summary is of the steps that Sum keeps. The marker, waiting, start-up and shut-down are left to the coordinator.
type Summary struct {
	Steps    result.Steps
	From, To trace.Ticks
	// Outside has each call path's own seconds in scope before its rank's first step or after the last.
	Outside []float64
}

// unevenBy is how far the slowest rank of an uneven step is behind the mean, as a share of the step.
const unevenBy = 0.05

// Sum merges the shards' steps, and writes those that it keeps.
func Sum(s *analysis.Shard, totals Totals) (sum Summary) {
	out, lengths := rows.Writer(s.Out, table.Address{Shard: analysis.Everyone}), table.NewSorter[timed](s.WS)
	all, slowest := &sum.Steps, make([]int64, len(s.Defs.Processes))
	var longest trace.Ticks
	var behind float64
	eachStep(s, totals.Count, func(number int64, p *partial) {
		if p.From < s.Scope.From || p.To > s.Scope.To || totals.Wanted != nil && !totals.Wanted.Holds(number) {
			return
		}
		step := result.Step{Number: number, From: p.From, To: p.To, Slowest: p.Slowest, MostWork: p.MostWork, MeanWork: p.Work / trace.Ticks(totals.Ranks)}
		length := step.To - step.From
		if all.Count++; all.Count == 1 {
			all.First, sum.From = number, step.From
		}
		if all.Count == 1 || length > longest {
			all.Slowest.Step, longest = number, length
		}
		if lag := float64(step.MostWork - step.MeanWork); lag > unevenBy*float64(length) {
			slowest[step.Slowest]++
			all.Imbalance.Steps++
		}
		sum.To, behind = step.To, behind+float64(step.MostWork-step.MeanWork)
		*out.Add(), *lengths.Add() = step, timed{length, all.Count - 1}
	})
	if sum.Outside = sumOutside(s); all.Count == 0 {
		return sum
	}
	seconds := s.Defs.Seconds
	all.Total, all.From, all.To, all.Time = totals.Count, seconds(sum.From), seconds(sum.To), seconds(sum.To-sum.From)
	all.Slowest.Time = seconds(longest)
	describeLengths(all, lengths, s.Defs)
	describeImbalance(all, slowest, float64(totals.MostWork-totals.Work/trace.Ticks(totals.Ranks))/max(1, behind))
	return sum
}

func sumOutside(s *analysis.Shard) []float64 {
	ticks, seconds := make([]trace.Ticks, len(s.Tree)), make([]float64, len(s.Tree))
	for shard := range s.Count {
		outside.Each(s.In, int64(shard), func(row *pathTime) { ticks[row.Path] += row.Time })
	}
	for path, time := range ticks {
		seconds[path] = s.Defs.Seconds(time)
	}
	return seconds
}

func eachStep(s *analysis.Shard, count int64, visit func(number int64, p *partial)) {
	shards := openAbreast(s, partials)
	for i := range count {
		s.WS.Poll()
		step := noRanks
		shards.next(step.merge)
		visit(i+1, &step)
	}
}

// timed is a step's length, with its place among those that are kept.
type timed struct {
	Length trace.Ticks
	Place  int64
}

// describeLengths finds the median, and compares the first third of the steps with the last. For a trend their
// medians must differ by a tenth, their middle halves must not overlap, and the middle third must lie between.
func describeLengths(all *result.Steps, lengths *table.Sorter[timed], defs *trace.Definitions) {
	const fewestForTrend, leastChange, leastOfLoop = 9, 1.1, 0.04
	third := all.Count / 3
	sizes := [3]int64{third, all.Count - 2*third, third}
	var seen [3]int64
	var quartiles [3][3]float64
	lengths.Drain(func(t *timed) {
		if seen[0]+seen[1]+seen[2] == (all.Count-1)/2 {
			all.Typical = defs.Seconds(t.Length)
		}
		part := 1
		if t.Place < third {
			part = 0
		} else if t.Place >= all.Count-third {
			part = 2
		}
		for i, place := range [3]int64{sizes[part] / 4, (sizes[part] - 1) / 2, sizes[part] - 1 - sizes[part]/4} {
			if seen[part] == place {
				quartiles[part][i] = defs.Seconds(t.Length)
			}
		}
		seen[part]++
	})
	if all.Count < fewestForTrend {
		return
	}
	rises := func(low, high [3]float64) bool {
		middle := quartiles[1][1]
		// Where a few long steps make up the loop, how the others change is of no account.
		matters := (high[1]-low[1])*float64(all.Count) >= leastOfLoop*all.Time
		return matters && high[1] > leastChange*low[1] && high[0] > low[2] && middle >= low[0] && middle <= high[2]
	}
	all.Trend = &result.StepTrend{Kind: result.NoTrend, Early: quartiles[0][1], Late: quartiles[2][1]}
	if rises(quartiles[0], quartiles[2]) {
		all.Trend.Kind = result.Slower
	} else if rises(quartiles[2], quartiles[0]) {
		all.Trend.Kind = result.Faster
	}
}

// describeImbalance takes the number of uneven steps in which each rank is slowest, and the share of the steps' imbalance that the ranks' totals show.
func describeImbalance(all *result.Steps, slowest []int64, lasting float64) {
	b := &all.Imbalance
	b.RankSteps = slices.Max(slowest)
	b.Rank = slices.Index(slowest, b.RankSteps)
	switch {
	case b.Steps == 0:
		b.Kind = result.Even
	case 5*b.RankSteps >= 4*b.Steps:
		b.Kind = result.SameRank
	case lasting >= 2.0/3:
		b.Kind = result.SameRanks
	default:
		b.Kind = result.Moving
	}
}
