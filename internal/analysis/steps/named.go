package steps

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// eachNamedStep visits the steps of a rank that the trace's StepRegion marks, wherever that lies in the call tree.
func (p *localPaths) eachNamedStep(s *analysis.Shard, rank trace.Rank, visit func(path analysis.LocalPath, step trace.Span)) {
	inStep := make([]bool, len(p.ids))
	for path := 1; path < len(p.ids); path++ {
		inStep[path] = inStep[p.parent[path]] || s.Tree[p.ids[path]].Name == s.Defs.StepRegion
	}
	var entered, previous analysis.PathChange
	analysis.Timelines.Each(s.In, int64(s.Lanes.Main(rank)), func(now *analysis.PathChange) {
		if inStep[now.Path] && !inStep[previous.Path] {
			entered = *now
		} else if !inStep[now.Path] && inStep[previous.Path] {
			visit(entered.Path, trace.Span{From: entered.Time, To: now.Time})
		}
		previous = *now
	})
}

// findNamed marks the start of each of a witness's named steps, and then the end of the last. Without any, the marker has no Steps.
func findNamed(s *analysis.Shard, rank trace.Rank, out *table.Writer[mark]) Marker {
	m, paths := Marker{Rank: rank, Named: true, Table: int64(rank) * mostOffers}, newLocalPaths(s)
	paths.open(s, rank)
	var end trace.Ticks
	paths.eachNamedStep(s, rank, func(path analysis.LocalPath, step trace.Span) {
		if m.Steps == 0 {
			m.Path = paths.ids[path]
			out.Start(m.Table)
		}
		*out.Add() = mark{m.Steps, step.From}
		m.Steps, m.Visits, end = m.Steps+1, m.Visits+1, step.To
	})
	if m.Steps > 0 {
		*out.Add() = mark{m.Steps, end}
	}
	return m
}

// agreeOnNamed takes the count of named steps that most witnesses have. In a tie it takes the greater, as a file may be cut short.
func agreeOnNamed(found []Marker) *Loop {
	named := slices.DeleteFunc(slices.Clone(found), func(m Marker) bool { return !m.Named })
	if len(named) == 0 {
		return nil
	}
	votes := map[int64]int{}
	for _, m := range named {
		votes[m.Steps]++
	}
	return &Loop{Markers: []Marker{slices.MaxFunc(named, func(a, b Marker) int {
		return cmp.Or(votes[a.Steps]-votes[b.Steps], cmp.Compare(a.Steps, b.Steps), cmp.Compare(b.Rank, a.Rank))
	})}}
}

// followNamed finds the times of the bounds, and reports whether they are the rank's own. If it has another number of steps, they are the witness's.
func (c *cutter) followNamed(rank trace.Rank, m *Marker) bool {
	var end trace.Ticks
	c.eachNamedStep(c.shard, rank, func(_ analysis.LocalPath, step trace.Span) { *c.bounds.Add(), end = instant{Time: step.From}, step.To })
	if c.bounds.Len() == m.Steps {
		*c.bounds.Add() = instant{Time: end}
		return true
	}
	c.bounds.Reset()
	c.marks.Open(m.Table)
	for range m.Steps + 1 {
		*c.bounds.Add() = instant{Time: c.marks.Take(1)[0].Time}
	}
	return false
}
