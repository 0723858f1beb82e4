package measure_test

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

func analyse(t testing.TB, request job.Request, taskMemory int64) *result.Summary {
	t.Helper()
	summary, err := local.Run(t.Context(), local.Options{Store: t.TempDir(), Workers: 2, TaskMemory: taskMemory}, request)
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

// totals has each built-in metric summed over the run, and if it can be, over slices of time too.
func totals() string {
	var whole, sliced strings.Builder
	for id := range metric.Common {
		if id == metric.CriticalPathImbalance {
			fmt.Fprintf(&whole, "whole_%s = %[1]s\n", id.Name())
			continue
		}
		fmt.Fprintf(&whole, "whole_%s = sum(%[1]s, ranks)\n", id.Name())
		if id.IsWait() || id.Is(metric.Measured) || id == metric.CriticalPath {
			fmt.Fprintf(&sliced, "sliced_%s = sum(%[1]s, ranks, steps)\n", id.Name())
		}
	}
	return whole.String() + "per 7ms\n" + sliced.String()
}

func TestSumsAreTheReportsTotals(t *testing.T) {
	for _, c := range []struct {
		trace string
		job.Request
	}{
		{trace: "recorded/zoo-8"}, {trace: "recorded/eztrace-zoo-8"}, {trace: "pvm/slow-master.sddf"},
		{trace: "awkward/cancelled-request"}, {trace: "awkward/killed-run"}, {trace: "awkward/empty-rank"}, {trace: "awkward/probe-wait"},
		{"awkward/clock-skew", job.Request{CorrectClocks: true}},
		{"recorded/hidden-cause-8", job.Request{Phase: "relay_boundary", Window: &job.Window{From: 1, To: 3}}},
	} {
		t.Run(c.trace, func(t *testing.T) {
			request := c.Request
			request.Trace, request.Shards, request.Metrics = testenv.Shared(t, "traces", c.trace), 3, totals()
			summary := analyse(t, request, 0)
			if len(summary.Metrics) <= len(slices.Collect(metric.Common)) {
				t.Fatalf("only %d metrics", len(summary.Metrics))
			}
			for _, m := range summary.Metrics {
				_, name, _ := strings.Cut(m.Name, "_")
				if want := summary.Totals[name]; m.Value == nil || math.Abs(*m.Value-want) > 1e-9*want {
					t.Errorf("%s is %+v, and the report's total %v", m.Name, m.Lowest, want)
				}
			}
		})
	}
}

func TestWaitsThatAreLeftOutAreReported(t *testing.T) {
	for trace, want := range map[string]bool{"awkward/thread-multiple": true, "awkward/late-sender": false} {
		summary := analyse(t, job.Request{Trace: testenv.Shared(t, "traces", trace), Metrics: "w = sum(waiting, ranks)"}, 0)
		warned := slices.ContainsFunc(summary.Warnings, func(w result.Warning) bool { return w.Kind == "waits-not-measured" })
		if short := *summary.Metrics[0].Value < 0.999*metric.Waiting(summary.Totals); warned != want || short != want {
			t.Errorf("%s has %v of %v s, and the warnings %v", trace, *summary.Metrics[0].Value, metric.Waiting(summary.Totals), summary.Warnings)
		}
	}
}

func TestAHybridRunsWaitsCountOnceAndItsPathIsInTheWorkersRegions(t *testing.T) {
	program, err := sim.Build("hybrid", sim.Size{Ranks: 3, Events: 6000, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	truth, err := sim.Run(program, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	summary := analyse(t, job.Request{Trace: truth.Trace, Metrics: `
all = sum(waiting + omp_wait_implicit_barrier, ranks)
worker = sum(critical_path.inside("rebuild_lists").inside("timestep"), ranks)
per timestep
stepped = sum(critical_path.inside("rebuild_lists"), ranks, steps)
forces = sum(critical_path.inside("pair_forces"), ranks, steps)
`}, 0)
	onPath := map[string]float64{}
	for _, h := range summary.CriticalPath {
		if n := len(h.CallPath); n > 0 {
			onPath[h.CallPath[n-1]] = h.Seconds
		}
	}
	for i, want := range []float64{metric.Waiting(summary.Totals), onPath["rebuild_lists"], onPath["rebuild_lists"], onPath["pair_forces"]} {
		if m := summary.Metrics[i]; want == 0 || math.Abs(*m.Value-want) > 1e-9*want {
			t.Errorf("%s is %v, and %v in the report", m.Name, *m.Value, want)
		}
	}
	if len(summary.Warnings) > 0 {
		t.Errorf("the warnings are %v", summary.Warnings)
	}
}

const manyKinds = `
gap = at("MPI_Waitall") - at("MPI_Waitall").on(rank - 1)
per end of MPI_Waitall
let share = waiting / time
spread = stddev(share, ranks)
unusual = share / mean(share, ranks, steps)
alert high = unusual > 1.5
per 1ms
rate = sum(bytes_sent.partner(rank + 1), ranks) / max(time, ranks)
`

func simulate(t testing.TB, ranks int, events int64) string {
	t.Helper()
	program, err := sim.Build("halo", sim.Size{Ranks: ranks, Events: events, Seed: 1})
	if err != nil {
		t.Fatal(err)
	}
	truth, err := sim.Run(program, filepath.Join(t.TempDir(), "run"))
	if err != nil {
		t.Fatal(err)
	}
	return truth.Trace
}

func TestResultsDoNotDependOnTheSplitOrTheMemory(t *testing.T) {
	request := job.Request{Trace: simulate(t, 12, 150_000), Shards: 1, Metrics: manyKinds}
	want := analyse(t, request, 0).UserMetrics
	for _, m := range want.Metrics {
		if m.Count < 10 {
			t.Fatalf("%s has only %d values", m.Name, m.Count)
		}
	}
	for _, request.Shards = range []int{1, 5, 12} {
		if got := analyse(t, request, 1<<20).UserMetrics; !reflect.DeepEqual(got, want) {
			t.Errorf("%d shards give another result", request.Shards)
		}
	}
}

// BenchmarkCost reports the processor time of the two stages as a share of that of all others.
func BenchmarkCost(b *testing.B) {
	for _, events := range []int64{1e6, 1e7} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			request, cpu := job.Request{Trace: simulate(b, 64, events), Metrics: manyKinds}, map[string]float64{}
			for b.Loop() {
				for _, stage := range analyse(b, request, 0).Stages {
					if stage.Stage != "measure" && stage.Stage != "evaluate" {
						stage.Stage = "others"
					}
					cpu[stage.Stage] += stage.CPU
				}
			}
			b.ReportMetric(cpu["measure"]/cpu["others"], "measure/others")
			b.ReportMetric(cpu["evaluate"]/cpu["others"], "evaluate/others")
		})
	}
}
