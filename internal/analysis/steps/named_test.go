package steps_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

// profiled writes the PyTorch profiler's file for each rank. In each step, which takes the host 1 ms, rank r launches a kernel of 10(r+1) ms.
func profiled(t *testing.T, steps ...int) string {
	dir := t.TempDir()
	for rank, count := range steps {
		var records []string
		add := func(category, name string, pid, tid, start, length, correlation int) {
			records = append(records, fmt.Sprintf(`{"ph":"X","cat":%q,"name":%q,"pid":%d,"tid":%d,"ts":%d,"dur":%d,"args":{"correlation":%d,"device":0,"stream":7}}`,
				category, name, pid, tid, 1_000_000+start, length, correlation))
		}
		for step := range count {
			add("user_annotation", fmt.Sprint("ProfilerStep#", 5+step), 100, 100, 1000*step, 1000, 0)
			add("cuda_runtime", "cudaLaunchKernel", 100, 100, 1000*step+10, 5, 1+step)
			add("kernel", "gemm", 0, 7, 20+10_000*(rank+1)*step, 10_000*(rank+1), 1+step)
		}
		text := fmt.Sprintf(`{"schemaVersion":1,"distributedInfo":{"rank":%d,"world_size":%d},"traceEvents":[%s]}`, rank, len(steps), strings.Join(records, ","))
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("rank%d.pt.trace.json", rank)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestANamedStepLastsUntilItsKernelsAreDone(t *testing.T) {
	for _, counts := range [][]int{{1}, {2}, {3, 3}, {2, 5, 5}} {
		s := run(t, job.Request{Trace: profiled(t, counts...)})
		ranks := len(counts)
		if count(s) != int64(counts[ranks-1]) || s.Steps.Marker.CallPath[0] != "ProfilerStep" {
			t.Fatalf("%v: the steps are %+v", counts, s.Steps)
		}
		near(t, "a step", s.Steps.Typical, 0.01*float64(ranks), 0.01)
		near(t, "all steps", s.Steps.Time, s.Runtime, 1e-6)
		if b := s.Steps.Imbalance; ranks > 1 && (b.Kind != result.SameRank || b.Rank != ranks-1) {
			t.Errorf("%v: the imbalance is %+v", counts, b)
		}
	}
	near(t, "two of four steps", run(t, job.Request{Trace: profiled(t, 4), Steps: &job.StepRange{First: 2, Last: 3}}).Runtime, 0.02, 0.001)
}

func TestTheBusiestRankOfATrainingRun(t *testing.T) {
	for name, rank := range map[string]int{"sim-slow-gpu": 5, "sim-slow-loader": 3, "gloo-slow-stage": 2, "gloo-two-groups": 3, "sim-healthy": -1} {
		s := run(t, job.Request{Trace: testenv.Shared(t, "traces", "pytorch", name), Shards: 3})
		near(t, "the steps of "+name, s.Steps.Time, s.Runtime, 0.001)
		if b := s.Steps.Imbalance; rank < 0 && b.Kind != result.Even || rank >= 0 && (b.Rank != rank || b.RankSteps != s.Steps.Count) {
			t.Errorf("%s: the imbalance is %+v", name, b)
		}
	}
}

// The host is steps ahead, so the kernel runs while that is in other regions, or none.
func TestMetricsFindAKernelInTheRegionOfItsLaunch(t *testing.T) {
	s := run(t, job.Request{Trace: profiled(t, 3), Metrics: "per run\npath = critical_path.inside(\"ProfilerStep\")"})
	near(t, "the critical path in steps", *s.Metrics[0].Value, 0.03, 0.01)
	s = run(t, job.Request{Trace: profiled(t, 3), Metrics: "per step\npath = critical_path"})
	if near(t, "the critical path of a step", s.Metrics[0].Lowest.Value, 0.01, 0.01); s.Metrics[0].Count != 3 {
		t.Errorf("%d steps are measured", s.Metrics[0].Count)
	}
}

func TestMetricsCountTheWaitsOfStreams(t *testing.T) {
	s := run(t, job.Request{Trace: testenv.Shared(t, "traces", "pytorch", "sim-slow-gpu"), Metrics: "per step\nlost = waiting"})
	near(t, "the waiting", *s.Metrics[0].Value*8*4, s.Totals["wait_nxn"], 0.001)
}
