package analysistest

import (
	"fmt"
	"math"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/analysis/inmemory"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Cells holds a metric's values under keys such as "Recv@1": the innermost region and the rank.
type Cells map[string]float64

// Expect fails the test unless each of the given metrics has exactly those cells, in one shard and in one for each rank.
func (t *Trace) Expect(tb testing.TB, want map[metric.ID]Cells) {
	tb.Helper()
	for _, shards := range []int{1, len(t.events)} {
		got := t.analyse(tb, shards)
		for m, cells := range want {
			same := len(got[m]) == len(cells)
			for key, value := range cells {
				same = same && math.Abs(got[m][key]-value) < 1e-9
			}
			if !same {
				tb.Errorf("%s in %d shards is %v, want %v", m.Name(), shards, got[m], cells)
			}
		}
	}
}

func (t *Trace) analyse(tb testing.TB, shards int) (cells [metric.Count]Cells) {
	j := inmemory.New(tb.Context(), t, shards, 1<<20)
	j.Scan()
	j.FindWaits()
	var disordered []trace.Rank
	j.Stage(func(s *analysis.Shard) { disordered = append(disordered, delay.Weigh(s)...) })
	j.Once(func(s *analysis.Shard) { delay.Sweep(s, disordered) })
	j.Stitch(j.Facts)
	for _, c := range j.Tally(critpath.Charge, delay.Charge) {
		if cells[c.Key.Metric()] == nil {
			cells[c.Key.Metric()] = Cells{}
		}
		cells[c.Key.Metric()][fmt.Sprintf("%s@%d", j.Tree[c.Key.Path()].Name, c.Key.Rank())] += c.Float()
	}
	return cells
}
