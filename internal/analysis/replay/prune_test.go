package replay_test

import (
	"slices"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/replay"
	"longpole/internal/format/otf2"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// pathsWithout gives the critical path of a run without each of its call paths in turn.
func pathsWithout(t *testing.T, tr trace.Trace, memory int64) []replay.Stretch {
	t.Helper()
	j := analysistest.Analyse(t, tr, 1, memory)
	var scenarios []replay.Scenario
	for path := range min(len(j.Tree), replay.MaxScenarios) {
		scenarios = append(scenarios, replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: []int{path}}}, Traced: true})
	}
	_, stretches := analysistest.Replay(t, j, scenarios...)
	return stretches
}

func TestPruningKeepsTheCriticalPaths(t *testing.T) {
	// With room for fewer jumps than there are ranks, none is pruned.
	const ranks, tooLittle = 24, 8 << 10
	for _, pattern := range sim.Patterns {
		t.Run(pattern.Name, func(t *testing.T) {
			program, err := sim.Build(pattern.Name, sim.Size{Ranks: ranks, Events: 60_000, Seed: 1})
			if err != nil {
				t.Fatal(err)
			}
			truth, err := sim.Run(program, t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			tr, err := otf2.Open(truth.Trace)
			if err != nil {
				t.Fatal(err)
			}
			want := pathsWithout(t, tr, tooLittle)
			for _, memory := range []int64{128 << 10, 16 << 20} {
				if got := pathsWithout(t, tr, memory); len(want) == 0 || !slices.Equal(got, want) {
					t.Errorf("in %d bytes the paths are %v, want %v", memory, got, want)
				}
			}
		})
	}
}
