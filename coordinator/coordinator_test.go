package coordinator

import (
	"context"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"longpole/internal/analysis/analysistest"

	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/trace"
)

type discardedPages struct{}

func (discardedPages) PutPage(string, []byte, []byte) error { return nil }

// runLocally takes a job from plan to commit with no bus and no store.
func runLocally(t *testing.T, tr trace.Trace, request job.Request) (*result.Summary, error) {
	t.Helper()
	r := &run{Job: pipeline.NewLocalJob(tr, 1, 1<<20), request: request, summary: &result.Summary{Request: request}, config: Config{
		Log: zap.NewNop(), Slots: 2, Open: func(context.Context, source.Location) (trace.Trace, error) { return tr, nil },
		Commit: func(_ context.Context, _ *result.Summary, fill func(result.PageWriter) error) error {
			return fill(discardedPages{})
		},
	}}
	return r.summary, r.do(t.Context())
}

func TestEveryStageThatRunsIsAccountedFor(t *testing.T) {
	s, err := runLocally(t, analysistest.Chain(), job.NewRequest("chain"))
	var names []string
	for _, cost := range s.Stages {
		names = append(names, cost.Stage)
	}
	for _, name := range []string{"plan", "scan", "stitch", "sweep", "summarise", "diagnose", "replay", "commit"} {
		if err != nil || !slices.Contains(names, name) {
			t.Errorf("%s is not among %v: %v", name, names, err)
		}
	}
	if slices.Contains(names, "bound") {
		t.Error("good clocks were fitted")
	}
}

func TestClassicWaitsLeaveThreadsOut(t *testing.T) {
	for waits, want := range map[string]float64{job.AllWaits: 55, job.ClassicWaits: 70} {
		whatIf := &job.WhatIf{Speedups: []job.Speedup{{Region: "extra", Factor: 2}}}
		s, err := runLocally(t, analysistest.SlowWorker(), job.Request{Waits: waits, WhatIf: whatIf})
		if err != nil || s.Predicted != want || (s.Teams != nil) != (waits == job.AllWaits) {
			t.Errorf("%s waits give %+v, %v; want %g", waits, s.Prediction, err, want)
		}
	}
}

func TestARequestThatCannotBeMetSaysWhy(t *testing.T) {
	for words, request := range map[string]job.Request{
		"nearest names are work": {Phase: "worc"},
		"the window starts at":   {Window: &job.Window{From: 80}},
		"there is no rank 3":     {WhatIf: &job.WhatIf{Speedups: []job.Speedup{{Region: "work", Factor: 2, Ranks: []job.RankRange{{First: 3, Last: 3}}}}}},
	} {
		if _, err := runLocally(t, analysistest.Chain(), request); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("the error is %v, want %q", err, words)
		}
	}
}
