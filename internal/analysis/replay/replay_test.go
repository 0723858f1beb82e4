package replay_test

import (
	"slices"
	"testing"

	. "longpole/internal/analysis/analysistest" //nolint:revive // The tests read better.
	"longpole/internal/analysis/replay"
	"longpole/internal/result"
)

// Each run is replayed unchanged, with a function twice as fast, and without it.
func TestAGainEndsWhereAnotherLaneTakesOver(t *testing.T) {
	for name, c := range map[string]struct {
		run      *Trace
		function string
		ends     []float64
	}{
		"a sender":             {Chain(), "work", []float64{70, 45, 28}},
		"a worker":             {SlowWorker(), "extra", []float64{70, 55, 40}},
		"code before the fork": {SlowWorker(), "setup", []float64{70, 65, 60}},
		"a lock's holder":      {Lock(), "update", []float64{45, 25, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			j := Analyse(t, c.run, len(c.run.Definitions().Processes), 1<<20)
			path := slices.IndexFunc(j.Tree, func(p result.CallPath) bool { return p.Name == c.function })
			ends, _ := Replay(t, j, replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: []int{path}}}, Strengths: []float64{0, 0.5, 1}})
			if !slices.Equal(ends[0], c.ends) {
				t.Errorf("the run ends at %v, want %v", ends[0], c.ends)
			}
		})
	}
}
