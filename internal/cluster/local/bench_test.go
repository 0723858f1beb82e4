package local_test

import (
	"flag"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

var (
	benchTrace  = flag.String("trace", "", "the trace for BenchmarkAnalyze (default: a simulated halo exchange)")
	benchMemory = flag.Int64("memory", 0, "the budget for BenchmarkAnalyze in MiB")
	benchShards = flag.Int("shards", 0, "the shards for BenchmarkAnalyze")
)

// BenchmarkAnalyze is for profiling: it reports each stage's CPU time. The comparisons with peers are in loadtest.
func BenchmarkAnalyze(b *testing.B) {
	path := *benchTrace
	if path == "" {
		program, err := sim.Build("halo", sim.Size{Ranks: 64, Events: 2_000_000, Seed: 1})
		if err != nil {
			b.Fatal(err)
		}
		truth, err := sim.Run(program, b.TempDir())
		if err != nil {
			b.Fatal(err)
		}
		path = truth.Trace
	}
	cpu := map[string]float64{}
	for b.Loop() {
		summary, err := local.Run(b.Context(), local.Options{Store: b.TempDir(), Memory: *benchMemory << 20}, job.Request{Trace: path, Shards: *benchShards})
		if err != nil {
			b.Fatal(err)
		}
		for _, stage := range summary.Stages {
			cpu[stage.Stage] += stage.CPU
		}
	}
	for stage, seconds := range cpu {
		b.ReportMetric(1000*seconds/float64(b.N), stage+"-ms")
	}
}
