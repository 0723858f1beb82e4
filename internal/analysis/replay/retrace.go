package replay

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/profile"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// stretches is central, by shard.
const stretches table.Topic[stretch] = "predicted stretches"

// RetraceWrites is the topics that Retrace writes and SumPaths reads.
var RetraceWrites = table.Topics{stretches}

// stretch is time that a scenario's critical path spends in a call path on a rank.
type stretch struct {
	// order is left to SumPaths.
	order    int64
	scenario int64
	path     analysis.PathID
	rank     trace.Rank
	ticks    float64
}

// Retrace adds up the work in scope that the traced scenarios' critical paths run through on the shard's ranks.
func Retrace(s *analysis.Shard, e *Experiment) {
	alterations, out := newAlterations(s, e.Scenarios), stretches.Writer(s.Out, s.ToCentral())
	var times []float64
	views, timeline, sorted := newLaneView(s), analysis.Timelines.Table(s.In), segments.Sorted(s.In)
	for next := sorted.Peek(); next != nil; {
		lane, scenario := next.Order.Lane(), int(next.Scenario)
		view, l := views.open(lane), &alterations[scenario]
		strengths := e.Scenarios[scenario].strengths()
		strength := strengths[len(strengths)-1]
		l.start(view)
		timeline.Open(int64(lane))
		times = append(times[:0], make([]float64, len(view.paths))...)
		takenOn := make([]float64, len(l.active))
		for ; next != nil && next.Order.Lane() == lane && int(next.Scenario) == scenario; next = sorted.Peek() {
			analysis.EachSpan(timeline, next.From, next.To, func(path analysis.LocalPath, from, to trace.Ticks) {
				// The measured time of a queue that was idle, or of a call that waited for one, is no work.
				if idle := path == 0 && s.Lanes.IsQueue(lane) || view.awaitsQueue(path); view.kinds[path] == workPath && !idle {
					times[path] += float64(view.scope.Overlap(from, to)) * (1 + strength*(l.factor(path, from)-1))
				}
			})
			for i := 0; i < len(l.active) && view.isMain; i++ {
				b := l.active[i]
				b.takeOn(view.takenOnBy(timeline, next.From))
				takenOn[i] += strength * b.takeOn(view.takenOnBy(timeline, next.To))
			}
			sorted.Next()
		}
		for path, time := range times {
			if time > 0 {
				*out.Add() = stretch{0, int64(scenario), view.paths[path], view.rank, time}
			}
		}
		for i, time := range takenOn {
			if time > 0 {
				*out.Add() = stretch{0, int64(scenario), l.active[i].path, view.rank, time}
			}
		}
	}
}

// takenOnBy is how far a rank has taken on others' work at the edge of a segment. As in Compile, work done during a call comes before it.
func (v *laneView) takenOnBy(timeline *table.Table[analysis.PathChange], edge trace.Ticks) trace.Ticks {
	next := timeline.Search(int64(edge))
	switch {
	case edge >= v.End || next >= timeline.Len():
		return trace.MaxTicks
	case next > 0 && v.kinds[timeline.At(next-1).Path] != workPath:
		return timeline.At(next).Time
	}
	return edge
}

const (
	// MostShares is how many call paths of a predicted critical path are named. A further one has under a thousandth of it.
	MostShares = 1024
	// OtherPaths is the Path of a last share that has the time of all the rest, and no ranks.
	OtherPaths = -1
)

// SumPaths returns the Outcome.Path of each scenario that Retrace has run for.
func SumPaths(s *analysis.Shard, scenarios int) [][]PathShare {
	// Ordering by rank makes the sums the same for any split.
	sorted, owners := table.NewSorter[stretch](s.WS), s.Tree.Owners()
	for shard := range s.Count {
		stretches.Each(s.In, int64(shard), func(row *stretch) {
			row.path = analysis.PathID(owners[row.path])
			row.order = (row.scenario*analysis.MaxPaths+int64(row.path))*trace.MaxRanks + int64(row.rank)
			*sorted.Add() = *row
		})
	}
	sorted.Sort()
	lists := make([]shareList, scenarios)
	var ranks []trace.Rank
	var times []float64
	for next := sorted.Peek(); next != nil; {
		scenario, path := next.scenario, next.path
		for ranks, times = ranks[:0], times[:0]; next != nil && next.scenario == scenario && next.path == path; next = sorted.Peek() {
			if len(ranks) == 0 || ranks[len(ranks)-1] != next.rank {
				ranks, times = append(ranks, next.rank), append(times, 0)
			}
			times[len(times)-1] += next.ticks
			sorted.Next()
		}
		share := PathShare{Path: int(path)}
		for i := range times {
			times[i] /= float64(s.Defs.TicksPerSecond)
			share.Seconds += times[i]
		}
		share.Ranks = profile.Bearers(times)
		for i, bearer := range share.Ranks {
			share.Ranks[i] = int(ranks[bearer])
		}
		lists[scenario].add(share)
	}
	paths := make([][]PathShare, scenarios)
	for i := range lists {
		paths[i] = lists[i].finish()
	}
	return paths
}

// shareList keeps the largest shares, and the sum of the others.
type shareList struct {
	largest []PathShare
	others  float64
}

func (l *shareList) add(share PathShare) {
	if l.largest = append(l.largest, share); len(l.largest) == 2*MostShares {
		l.trim()
	}
}

func (l *shareList) trim() {
	slices.SortFunc(l.largest, func(a, b PathShare) int { return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), a.Path-b.Path) })
	kept := min(len(l.largest), MostShares)
	for _, share := range l.largest[kept:] {
		l.others += share.Seconds
	}
	l.largest = slices.Delete(l.largest, kept, len(l.largest))
}

func (l *shareList) finish() []PathShare {
	if l.trim(); l.others > 0 {
		return append(l.largest, PathShare{Path: OtherPaths, Seconds: l.others})
	}
	return l.largest
}
