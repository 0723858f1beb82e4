package conformance

import (
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
)

func predictsItself(t *testing.T, path string, runtime float64) {
	t.Helper()
	summary, err := local.Run(t.Context(), options(t), job.Request{Trace: path, Shards: 3, WhatIf: &job.WhatIf{}})
	must(t, err)
	if summary.Prediction == nil {
		t.Fatal("the job made no prediction")
	}
	if summary.Predicted != summary.Runtime || !nearly(summary.Runtime, runtime) {
		t.Errorf("predicted %v s for a run of %v s; want both to be %v s", summary.Predicted, summary.Runtime, runtime)
	}
}

func TestReplayWithoutChangeGivesTheRuntime(t *testing.T) {
	eachTrace(t, anchorFile, func(t *testing.T, dir string) { predictsItself(t, dir, wholeRun(t, dir).runtime) })
	eachAwkwardCase(t, func(t *testing.T, c awkwardCase) {
		if c.Outcome != "error" {
			want, _ := referenceOf(t, open(t, c.Anchor))
			predictsItself(t, c.Anchor, want.runtime)
		}
	})
	eachProgram(t, *programs, func(t *testing.T, p *program, _ recipe) {
		want, _ := referenceOf(t, p)
		predictsItself(t, p.write(t), want.runtime)
	})
}
