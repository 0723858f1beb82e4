package coordinator

import (
	"slices"
	"strings"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/cluster/machine"
	"longpole/internal/pipeline"
	"longpole/internal/trace"
)

func TestAJobBeyondItsBudgetIsRefusedWithTheOneThatItNeeds(t *testing.T) {
	defs := &trace.Definitions{Path: "wide.otf2", Processes: slices.Repeat([]trace.Process{{Threads: 2}}, 100_000)}
	check := func(memory int64) error {
		return (&run{Job: &pipeline.Job{Defs: defs}, config: Config{Budget: machine.Share(memory, 2, len(defs.Processes))}}).checkBudget()
	}
	const want = "wide.otf2 has 100,000 ranks, 200,000 threads and 0 regions, which do not fit the memory budget of 256MiB: use --memory 320MiB or more"
	if err := check(256 << 20); err == nil || err.Error() != want {
		t.Errorf("the error is %v", err)
	}
	if err := check(320 << 20); err != nil {
		t.Error(err)
	}
}

func TestTooManyCallPathsEndTheScan(t *testing.T) {
	r := &run{Job: pipeline.NewLocalJob(analysistest.Chain(), 1, 1<<20), config: Config{Budget: machine.Share(256<<20, 2, 3)}}
	if err := r.checkBudget(); err != nil || r.PathLimit.Most < 500_000 {
		t.Fatalf("the limit is %+v: %v", r.PathLimit, err)
	}
	r.PathLimit.Most = 2
	if err := r.ReadTrace(t.Context()); err == nil || !strings.Contains(err.Error(), "fit the memory budget of 256MiB: use --memory ") {
		t.Errorf("the error is %v", err)
	}
}
