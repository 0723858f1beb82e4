package web

import (
	"fmt"
	"math"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
)

// measure is what the call tree shows: a metric, or the sum of some with one unit.
type measure struct {
	Name, Title, Phrase string
	parts               []metric.ID
}

// delayCost is the figure that a report gives a cause.
var delayCost = measure{"delay_cost", "delay cost", "waiting that a call path caused, directly or through other waits", []metric.ID{metric.DelayShortTerm, metric.DelayLongTerm}}

// measures lists all there are, in the order of the table of metrics.
func measures() (all []measure) {
	for m := range metric.All {
		if m == delayCost.parts[0] {
			all = append(all, delayCost)
		}
		all = append(all, measure{m.Name(), m.Info().Title, m.Info().Phrase, []metric.ID{m}})
	}
	return all
}

func (m *measure) word(value float64) string { return amount(m.parts[0], value) }

func (m *measure) isIn(s *result.Summary) bool {
	return slices.ContainsFunc(m.parts, func(part metric.ID) bool { return s.Totals[part.Name()] > 0 })
}

func (r *run) eachCell(m *measure, visit func(result.Cell)) error {
	for _, part := range m.parts {
		err := result.ReadRows(r.tables, result.CellTable(part.Name()), func(c result.Cell) error {
			if uint64(c.Path) >= uint64(len(r.Tree)) || uint64(c.Rank) >= uint64(r.Summary.Ranks) {
				return fmt.Errorf("job %s is damaged: its cells name a call path or a rank that it lacks", r.ID)
			}
			visit(c)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// totalsOf is indexed by call path. The rank with the most of a sum is not stored, so that is found from the cells.
func (r *run) totalsOf(m *measure) ([]result.Total, error) {
	if len(m.parts) == 1 {
		return r.totals(m.parts[0])
	}
	byRank := make([][]result.Cell, r.Summary.Ranks)
	err := r.eachCell(m, func(c result.Cell) { byRank[c.Rank] = append(byRank[c.Rank], c) })
	totals, onRank := make([]result.Total, len(r.Tree)), make([]float64, len(r.Tree))
	for _, cells := range byRank {
		for _, c := range cells {
			t := &totals[c.Path]
			t.Sum += c.Value
			if onRank[c.Path] += c.Value; onRank[c.Path] > t.Max {
				t.Max, t.MaxRank = onRank[c.Path], c.Rank
			}
		}
		for _, c := range cells {
			onRank[c.Path] = 0
		}
	}
	return totals, err
}

// What the spread of a call path includes. A report's lists count library code with its caller.
const (
	withNothing   = "nothing"
	withLibraries = "libraries"
	withCallees   = "callees"
)

var extentTitles = map[string]string{withNothing: "without its callees", withLibraries: "with the libraries that it calls", withCallees: "with all that it calls"}

// extents marks the call paths that each of those includes. One that adds nothing to withNothing is left out, but for withCallees.
func (r *run) extents(top int) map[string][]bool {
	alone, owned, under, owners := make([]bool, len(r.Tree)), make([]bool, len(r.Tree)), make([]bool, len(r.Tree)), r.Tree.Owners()
	alone[top] = true
	for path := top; path < len(under); path++ {
		owned[path], under[path] = path == top || owners[path] == top, path == top || under[r.Tree[path].Parent]
	}
	if slices.Equal(owned, alone) {
		return map[string][]bool{withNothing: alone, withCallees: under}
	}
	return map[string][]bool{withNothing: alone, withLibraries: owned, withCallees: under}
}

// spread is a measure over the ranks.
type spread struct {
	Sum, Least, Mean, Most string
	LeastRank, MostRank    int
	Chart                  columnChart
}

// spread sums a measure over some call paths, rank by rank.
func (r *run) spread(m *measure, included []bool) (spread, error) {
	byRank, sum := make([]float64, r.Summary.Ranks), 0.0
	err := r.eachCell(m, func(c result.Cell) {
		if included[c.Path] {
			byRank[c.Rank], sum = byRank[c.Rank]+c.Value, sum+c.Value
		}
	})
	// An unrecorded rank is not the one with the least.
	for _, rank := range r.Summary.Unrecorded {
		if uint(rank) < uint(len(byRank)) && r.Summary.Recorded() > 0 {
			byRank[rank] = math.NaN()
		}
	}
	least, most := extremes(byRank)
	mean := r.Summary.PerRank(sum)
	return spread{
		Sum: m.word(sum), Least: m.word(byRank[least]), Mean: m.word(mean), Most: m.word(byRank[most]), LeastRank: least, MostRank: most,
		Chart: newColumnChart(byRank, mean, m.word, func(rank int) (string, string) { return fmt.Sprint(r.Noun(), " ", rank), r.rankURL(rank) }),
	}, err
}
