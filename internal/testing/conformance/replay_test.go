package conformance

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
)

func predict(t *testing.T, path, waits string, changes job.WhatIf) *result.Summary {
	t.Helper()
	summary, err := local.Run(t.Context(), options(t), job.Request{Trace: path, Shards: 3, Waits: waits, WhatIf: &changes})
	must(t, err)
	if summary.Prediction == nil {
		t.Fatal("the job made no prediction")
	}
	return summary
}

func predictsItself(t *testing.T, path, waits string, runtime float64) {
	t.Helper()
	if summary := predict(t, path, waits, job.WhatIf{}); summary.Predicted != summary.Runtime || !nearly(summary.Runtime, runtime) {
		t.Errorf("predicted %v s for a run of %v s; want both to be %v s", summary.Predicted, summary.Runtime, runtime)
	}
}

func TestReplayWithoutChangeGivesTheRuntime(t *testing.T) {
	eachTrace(t, anchorFile, func(t *testing.T, dir string) {
		predictsItself(t, dir, job.AllWaits, wholeRun(t, dir, job.AllWaits).runtime)
	})
	eachAwkwardCase(t, func(t *testing.T, c awkwardCase) {
		if c.Outcome != "error" {
			want, _ := referenceOf(t, open(t, c.Anchor), job.AllWaits)
			predictsItself(t, c.Anchor, job.AllWaits, want.runtime)
		}
	})
	eachProgram(t, *programs, func(t *testing.T, p *program, _ recipe) {
		anchor := p.write(t)
		inBothModes(t, func(t *testing.T, waits string) {
			want, _ := referenceOf(t, p, waits)
			predictsItself(t, anchor, waits, want.runtime)
		})
	})
}

func TestSpeedupNeverLengthensTheRun(t *testing.T) {
	eachProgram(t, *programs, func(t *testing.T, p *program, made recipe) {
		visits, _ := referenceOf(t, p, job.AllWaits)
		entered := filter([]string{"main", "solve", "pack", "io", "parallel", "update", "task"}, func(name string) bool {
			return slices.ContainsFunc(slices.Collect(maps.Keys(visits.cells[metric.Visits.Name()])), func(at cell) bool {
				return strings.HasSuffix(at.path, spell(name))
			})
		})
		if len(entered) == 0 {
			t.Skip("the program enters no function")
		}
		anchor, region, longest := p.write(t), entered[made.steps%len(entered)], visits.runtime
		for _, factor := range []float64{1.5, 100} {
			got := predict(t, anchor, job.AllWaits, job.WhatIf{Speedups: []job.Speedup{{Region: region, Factor: factor}}}).Predicted
			if !atMost(got, longest) {
				t.Errorf("with %s %v times as fast the run takes %v s, which is more than %v s", region, factor, got, longest)
			}
			longest = got
		}
	})
}
