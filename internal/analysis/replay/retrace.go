package replay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Stretch is the time that a scenario's critical path spends in a call path on a rank.
type Stretch struct {
	Scenario int
	Rank     trace.Rank
	Path     analysis.PathID
	Ticks    float64
}

// Retrace adds up the work in scope that the traced scenarios' critical paths run through on the shard's ranks.
func Retrace(s *analysis.Shard, e *Experiment) []Stretch {
	alterations := newAlterations(s, e.Scenarios)
	var stretches []Stretch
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
				stretches = append(stretches, Stretch{scenario, view.rank, view.paths[path], time})
			}
		}
		for i, time := range takenOn {
			if time > 0 {
				stretches = append(stretches, Stretch{scenario, view.rank, l.active[i].path, time})
			}
		}
	}
	return stretches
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
