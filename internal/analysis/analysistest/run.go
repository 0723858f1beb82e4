package analysistest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Cells holds a metric's values under keys such as "Recv@1": the innermost region and the rank. Thread 2 of that is "1.2".
type Cells map[string]float64

// Expect fails the test unless each of the given metrics has exactly those cells, in one shard, in two, and in one for each rank.
func (t *Trace) Expect(tb testing.TB, want map[metric.ID]Cells) {
	tb.Helper()
	for _, shards := range slices.Compact([]int{1, min(2, len(t.events)), len(t.events)}) {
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

// Analyse runs a job as far as its cells.
func Analyse(tb testing.TB, tr trace.Trace, shards int, memory int64) *pipeline.Job {
	tb.Helper()
	j := pipeline.NewLocalJob(tr, shards, memory)
	check(tb, j.ReadTrace(tb.Context()))
	check(tb, j.FindDependencies(tb.Context()))
	check(tb, j.Explain(tb.Context(), j.RankInfos))
	return j
}

// Replay returns when the run would end under each scenario and strength, and what the traced ones' paths run through.
func Replay(tb testing.TB, j *pipeline.Job, scenarios ...replay.Scenario) ([][]float64, [][]replay.PathShare) {
	tb.Helper()
	e := &replay.Experiment{Scenarios: scenarios, Network: j.Network, Events: j.Events}
	_, err := pipeline.Compile.Run(tb.Context(), j, e)
	check(tb, err)
	ends, err := pipeline.Replay.Run(tb.Context(), j, e)
	check(tb, err)
	paths, err := j.PredictedPaths(tb.Context(), e)
	check(tb, err)
	return replay.Latest(ends), paths
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (t *Trace) analyse(tb testing.TB, shards int) (cells [metric.Count]Cells) {
	tb.Helper()
	check(tb, Analyse(tb, t, shards, 1<<20).WithProfile(tb.Context(), func(p *profile.Profile) error {
		p.Each(func(m metric.ID, c result.Cell) {
			if cells[m] == nil {
				cells[m] = Cells{}
			}
			cells[m][strings.TrimSuffix(fmt.Sprintf("%s@%d.%d", p.Tree[c.Path].Name, c.Rank, c.Thread), ".0")] += c.Value
		})
		return nil
	}))
	return cells
}
