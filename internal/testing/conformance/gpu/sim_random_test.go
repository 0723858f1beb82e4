package gpu

import (
	"flag"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/sim/gpusim"
	"longpole/internal/trace"
)

var simPrograms = flag.Int("gpu-programs", 60, "how many random programs each test simulates")

// simCell has the call path's names joined by slashes.
type simCell struct {
	path         string
	rank, thread int
}

// simCells holds ticks.
type simCells map[simCell]float64

func (c simCells) sum() (sum float64) {
	for _, value := range c {
		sum += value
	}
	return sum
}

func (c simCells) byRank() simCells {
	sums := simCells{}
	for at, value := range c {
		sums[simCell{rank: at.rank}] += value
	}
	return sums
}

type simOutcome struct {
	job     *pipeline.Job
	cells   map[metric.ID]simCells
	runtime float64
	// start is that of the run.
	start trace.Ticks
}

func simulate(t *testing.T, p gpusim.Program, speedups ...job.Speedup) *gpusim.Run {
	t.Helper()
	run, err := gpusim.Simulate(p, speedups...)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func analyseEvents(t *testing.T, tr trace.Trace, shards int, memory int64) *simOutcome {
	t.Helper()
	o := &simOutcome{job: analysistest.Analyse(t, tr, shards, memory), cells: map[metric.ID]simCells{}}
	err := o.job.WithProfile(t.Context(), func(p *profile.Profile) error {
		o.start, _ = p.Span()
		o.runtime = p.Runtime() * float64(sim.Second)
		p.Each(func(m metric.ID, c result.Cell) {
			if o.cells[m] == nil {
				o.cells[m] = simCells{}
			}
			o.cells[m][simCell{strings.Join(p.Tree.Names(int(c.Path)), "/"), int(c.Rank), int(c.Thread)}] += c.Value * float64(sim.Second)
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// enoughMemory spills nothing of a small trace.
const enoughMemory = 16 << 20

func sameTicks(a, b float64) bool { return math.Abs(a-b) < 0.01 }

func expectSimCells(t *testing.T, m metric.ID, got, want simCells) {
	t.Helper()
	for at, value := range want {
		if !sameTicks(got[at], value) {
			t.Errorf("%s at %v is %.0f ns, want %.0f", m.Name(), at, got[at], value)
		}
	}
	for at, value := range got {
		if _, wanted := want[at]; !wanted {
			t.Errorf("%s at %v is %.0f ns, want none", m.Name(), at, value)
		}
	}
}

func eachRandomProgram(t *testing.T, test func(*testing.T, gpusim.Program)) {
	for seed := range uint64(*simPrograms) {
		p := gpusim.Random(seed, gpusim.Features{HostQueue: seed%2 == 1, HostCalls: seed%3 != 0, Orders: true, UnevenTransfers: true})
		p.MPI = seed%3 == 1
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { test(t, p) })
	}
}

var (
	simWaits = []metric.ID{metric.LateSender, metric.LateReceiver, metric.WaitNxN, metric.WaitFinalize}
	gpuTimes = []metric.ID{metric.GPUCompute, metric.GPUExposedCommunication, metric.GPUExposedCopy, metric.GPUIdle}
)

func (o *simOutcome) sumOf(metrics ...metric.ID) (sum float64) {
	for _, m := range metrics {
		sum += o.cells[m].sum()
	}
	return sum
}

func (o *simOutcome) expectInvariants(t *testing.T) {
	t.Helper()
	if path := o.sumOf(metric.CriticalPath); !sameTicks(path, o.runtime) {
		t.Errorf("the critical path is %.0f ns long, and the run %.0f", path, o.runtime)
	}
	costs, waiting := o.sumOf(metric.DelayShortTerm, metric.DelayLongTerm, metric.DelayUnexplained), o.sumOf(simWaits...)
	if math.Abs(costs-waiting) > 1 {
		t.Errorf("the delay costs are %.0f ns, and the waiting %.0f", costs, waiting)
	}
}

func (o *simOutcome) expectTruth(t *testing.T, run *gpusim.Run, metrics ...metric.ID) {
	t.Helper()
	if !sameTicks(o.runtime, float64(run.Runtime)) {
		t.Errorf("the run takes %.0f ns, want %d", o.runtime, run.Runtime)
	}
	for _, m := range metrics {
		want := simCells{}
		for rank, waited := range run.Waits[m] {
			if waited > 0 {
				want[simCell{rank: rank}] = float64(waited)
			}
		}
		expectSimCells(t, m, o.cells[m].byRank(), want)
	}
}

func TestRandomProgramsMatchTheReference(t *testing.T) {
	eachRandomProgram(t, func(t *testing.T, p gpusim.Program) {
		for _, p.Unnamed = range []bool{false, true} {
			p.Stagger = trace.Ticks(p.Seed%5) * 2 * sim.Microsecond
			run := simulate(t, p)
			tr := run.Trace()
			got, want := analyseEvents(t, tr, 1, enoughMemory), referenceOf(tr)
			for _, m := range append([]metric.ID{metric.CriticalPath, metric.GPUSynchronisation, metric.GPUUnexplained}, simWaits...) {
				expectSimCells(t, m, got.cells[m], want.cells[m])
			}
			for _, m := range gpuTimes {
				expectSimCells(t, m, got.cells[m].byRank(), want.cells[m])
			}
			if got.expectTruth(t, run, simWaits...); !p.Unnamed {
				got.expectTruth(t, run, metric.GPUSynchronisation)
			}
			if got.expectInvariants(t); t.Failed() {
				t.Fatalf("Unnamed is %v", p.Unnamed)
			}
		}
	})
}

func TestSplitAndSpillsDoNotMatter(t *testing.T) {
	eachRandomProgram(t, func(t *testing.T, p gpusim.Program) {
		p.Unnamed, p.Stagger = p.Seed%4 < 2, 300*sim.Microsecond
		tr := simulate(t, p).Trace()
		whole := analyseEvents(t, tr, 1, enoughMemory)
		whole.expectInvariants(t)
		if shards := 2 + int(p.Seed)%(p.Ranks-1); !reflect.DeepEqual(analyseEvents(t, tr, shards, enoughMemory).cells, whole.cells) {
			t.Errorf("%d shards give other cells than one", shards)
		}
	})
	t.Run("spilled", func(t *testing.T) {
		tr := simulate(t, gpusim.Training{Ranks: 4, Tensor: 2, Steps: 30, Layers: 12}.Program(1)).Trace()
		if !reflect.DeepEqual(analyseEvents(t, tr, 3, 64<<10).cells, analyseEvents(t, tr, 1, enoughMemory).cells) {
			t.Error("little memory gives other cells")
		}
	})
}

// expectPredictions replays each speed-up, and no change, and compares that with simulating it.
func (o *simOutcome) expectPredictions(t *testing.T, p gpusim.Program, tolerance float64, speedups ...job.Speedup) {
	t.Helper()
	speedups = append(speedups, job.Speedup{Region: "nothing", Factor: 1})
	scenarios := make([]replay.Scenario, len(speedups))
	for i, s := range speedups {
		change := replay.Change{Kind: replay.ScaleWork, Ranks: s.Ranks, Keep: 1 / s.Factor}
		for path := range o.job.Tree {
			if slices.Contains(o.job.Tree.Names(path), s.Region) {
				change.Paths = append(change.Paths, path)
			}
		}
		scenarios[i].Changes = []replay.Change{change}
	}
	ends, _ := analysistest.Replay(t, o.job, scenarios...)
	for i, s := range speedups {
		if got, want := ends[i][0]-float64(o.start), float64(simulate(t, p, s).Runtime); math.Abs(got-want) > tolerance*want {
			t.Errorf("with %v the run is predicted to take %.0f ns, but takes %.0f; it took %.0f", s, got, want, o.runtime)
		}
	}
}

func TestPredictionsEqualSecondSimulations(t *testing.T) {
	eachRandomProgram(t, func(t *testing.T, p gpusim.Program) {
		var speedups []job.Speedup
		for _, name := range []string{"kernel 0", "work 1", "range 1", "main", gpusim.AllReduceKernel, gpusim.SendRecvKernel, gpusim.BlockingCopyName} {
			some := []job.RankRange{{First: int(p.Seed) % p.Ranks, Last: min(int(p.Seed)%p.Ranks+1, p.Ranks-1)}}
			speedups = append(speedups, job.Speedup{Region: name, Factor: 2}, job.Speedup{Region: name, Factor: 2, Ranks: some}, job.Speedup{Region: name, Factor: 0.25, Ranks: some})
		}
		analyseEvents(t, simulate(t, p).Trace(), 1+int(p.Seed%2), enoughMemory).expectPredictions(t, p, 0, speedups...)
		p.Unnamed, p.Stagger = true, 100*sim.Microsecond
		analyseEvents(t, simulate(t, p).Trace(), 1, enoughMemory).expectPredictions(t, p, 0)
	})
}

func TestARankThatEndsBeforeAnotherStarts(t *testing.T) {
	p := gpusim.Program{Ranks: 4, Streams: make([]gpusim.Stream, 1), Stagger: sim.Second, Main: func(h *gpusim.Host) {
		h.In("main", func() { h.Kernel(0, "kernel", sim.Millisecond) })
	}}
	run := simulate(t, p)
	o := analyseEvents(t, run.Trace(), 2, enoughMemory)
	o.expectTruth(t, run)
	o.expectInvariants(t)
	o.expectPredictions(t, p, 0)
}
