package main

import (
	"reflect"
	"slices"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/cluster/scratch"
	"longpole/internal/format/split/splittest"
	"longpole/internal/job"
	"longpole/internal/result"
)

func TestRelayedMailGivesTheSameAnswer(t *testing.T) {
	const ranks = 70
	truth, err := generate(allPairs{ranks, 3}, t.TempDir())
	splittest.Must(t, err)
	want := splittest.Analyse(t, job.Request{Trace: truth.Trace, Shards: 2})
	got, err := local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: scratch.JetStream, Workers: 2}, job.Request{Trace: truth.Trace, Shards: ranks})
	splittest.Must(t, err)
	if wrong := disagreements(got, truth); wrong != nil || truth.Messages != 3*ranks*(ranks-1) {
		t.Error(truth.Messages, wrong)
	}
	if !reflect.DeepEqual(got.Totals, want.Totals) || !reflect.DeepEqual(got.Findings, want.Findings) {
		t.Errorf("%d shards give\n%v %+v\nand 2 give\n%v %+v", ranks, got.Totals, got.Findings, want.Totals, want.Findings)
	}
	if !slices.ContainsFunc(got.Stages, func(c result.StageCost) bool { return c.Stage == "scan-relay" && c.Tasks == 32 }) {
		t.Errorf("the scan's mail was not relayed: %+v", got.Stages)
	}
}
