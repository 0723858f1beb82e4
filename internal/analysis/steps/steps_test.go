package steps_test

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"longpole/internal/analysis/analysistest"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/steps"
	"longpole/internal/cluster/local"
	"longpole/internal/format"
	"longpole/internal/job"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

const us, ms = sim.Microsecond, sim.Millisecond

func try(t *testing.T, request job.Request) (*result.Summary, error) {
	t.Helper()
	return local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}, request)
}

func run(t *testing.T, request job.Request) *result.Summary {
	t.Helper()
	s, err := try(t, request)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// code is a rank of a program that is recorded with its functions, or with MPI's calls alone.
type code struct {
	*sim.Rank
	bare bool
}

func record(t *testing.T, bare bool, main func(code)) string {
	t.Helper()
	truth, err := sim.Run(sim.Program{Ranks: 4, Seed: 3, Instrumentation: 20, Main: func(r *sim.Rank) { main(code{r, bare}) }}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return truth.Trace
}

var functions = map[string]*sim.Func{}

func (c code) in(name string, body func()) {
	if !c.bare {
		if functions[name] == nil {
			functions[name] = sim.Function(name, "app.c", 1+len(functions))
		}
		c.Enter(functions[name])
		defer c.Leave()
	}
	body()
}

func (c code) work(name string, d trace.Ticks, keys ...int) {
	c.in(name, func() { c.Compute(c.Jitter(d, 0.01, keys...)) })
}

func (c code) exchange(name string) {
	c.in(name, func() {
		peers := []int{(c.ID() + 1) % c.Size(), (c.ID() + c.Size() - 1) % c.Size()}
		for _, peer := range peers {
			c.Irecv(sim.Message{Peer: peer})
		}
		for _, peer := range peers {
			c.Isend(sim.Message{Peer: peer, Bytes: 1000})
		}
		c.Waitall()
	})
}

func (c code) sum(name string) { c.in(name, func() { c.Allreduce(sim.World, 8) }) }

func (c code) solve(iterations int) {
	c.in("solve", func() {
		for i := range iterations {
			c.exchange("halo")
			c.work("multiply", 200*us, i)
			c.sum("dot")
		}
	})
}

// plain is 40 steps of 2 ms, between 30 ms of start-up and 10 ms of shut-down.
func plain(c code) {
	c.work("read", 29*ms)
	c.in("distribute", func() {
		for range 25 {
			c.Compute(40 * us)
			c.Bcast(sim.World, 0, 8)
		}
	})
	for step := range 40 {
		c.work("relax", 2*ms, step)
		c.exchange("halo")
		c.sum("norm")
	}
	c.in("finish", func() { c.Barrier(sim.World) })
	c.work("write", 10*ms)
}

func TestCountsAreThePrograms(t *testing.T) {
	for name, p := range map[string]struct {
		steps int64
		main  func(code)
		// needsFunctions marks what MPI's calls alone cannot show.
		needsFunctions bool
	}{
		"with a loop in start-up": {steps: 40, main: plain},
		"rebuilding every 10th, output every 50th": {steps: 200, main: func(c code) {
			for step := 1; step <= 200; step++ {
				if step%10 == 0 {
					c.in("migrate", func() { c.Alltoall(sim.World, 64) })
					c.work("neighbours", 3*ms, step)
				} else {
					c.exchange("forward")
				}
				c.work("forces", ms, step)
				c.exchange("reverse")
				if step%50 == 0 {
					c.in("output", func() { c.Reduce(sim.World, 0, 4096) })
					c.work("write", 20*ms, step)
				}
			}
		}, needsFunctions: true},
		"rebuilding when it must": {steps: 150, main: func(c code) {
			next := 7
			for step := range 150 {
				c.sum("check")
				if step == next {
					c.exchange("borders")
					next += 6 + step%7
				} else {
					c.exchange("forward")
				}
				c.work("forces", ms, step)
			}
		}, needsFunctions: true},
		"with output every 20th": {steps: 100, main: func(c code) {
			for step := 1; step <= 100; step++ {
				c.exchange("halo")
				c.work("sweep", 2*ms, step)
				if step%20 != 0 {
					continue
				}
				if c.Reduce(sim.World, 0, 4096); c.ID() == 0 {
					c.work("write", 900*ms, step)
				}
			}
		}},
		"with a solver whose iterations vary": {steps: 24, main: func(c code) {
			for step := range 24 {
				c.exchange("ghosts")
				c.work("assemble", ms, step)
				c.solve(8 + step*7%23)
			}
		}},
		"with a solver of ten iterations": {steps: 12, main: func(c code) {
			for step := range 12 {
				c.exchange("ghosts")
				c.work("assemble", ms, step)
				c.solve(10)
			}
		}, needsFunctions: true},
		"with three stages a step": {steps: 30, main: func(c code) {
			for step := range 30 {
				for stage := range 3 {
					c.exchange("halo")
					c.work("stage", ms, step, stage)
				}
				c.sum("dt")
			}
		}},
		"with an exchange for each of five fields": {steps: 30, main: func(c code) {
			for step := range 30 {
				for range 5 {
					c.exchange("halo")
				}
				c.work("relax", ms, step)
			}
		}},
		"after a first exchange, and a step to warm up": {steps: 20, main: func(c code) {
			c.exchange("halo")
			for step := -1; step < 20; step++ {
				c.work("relax", ms, step)
				c.exchange("halo")
				if c.sum("norm"); step < 0 {
					c.Barrier(sim.World)
				}
			}
		}},
		"whose ranks have different jobs": {steps: 50, main: func(c code) {
			for step := range 50 {
				if c.ID() < 3 {
					c.in("particles", func() {
						c.Send(sim.Message{Peer: 3, Bytes: 800})
						c.work("pairs", 2*ms, step)
						c.Recv(sim.Message{Peer: 3})
					})
					continue
				}
				c.in("mesh", func() {
					for peer := range 3 {
						c.Recv(sim.Message{Peer: peer})
					}
					c.work("fft", ms, step)
					for peer := range 3 {
						c.Send(sim.Message{Peer: peer, Bytes: 800})
					}
				})
			}
		}},
		"without a loop": {main: func(c code) {
			for part := range 12 {
				c.work(fmt.Sprint("part", part), trace.Ticks(1+part%5)*ms)
				c.exchange(fmt.Sprint("exchange", part))
			}
		}, needsFunctions: true},
		"of two loops, neither the main one": {main: func(c code) {
			for step := range 30 {
				c.work("relax", ms, step)
				c.exchange("halo")
			}
			for step := range 20 {
				c.work("sample", 2*ms, step)
				c.sum("mean")
			}
		}},
	} {
		for _, bare := range []bool{false, true} {
			if bare && p.needsFunctions {
				continue
			}
			t.Run(fmt.Sprintf("%s/bare=%t", name, bare), func(t *testing.T) {
				path := record(t, bare, p.main)
				s := run(t, job.Request{Trace: path, Shards: 1})
				if got := count(s); got != p.steps {
					t.Fatalf("found %d steps, want %d: %+v", got, p.steps, s.Steps)
				}
				if split := run(t, job.Request{Trace: path, Shards: 3}); !reflect.DeepEqual(split.Steps, s.Steps) {
					t.Errorf("three shards give %+v, and one %+v", split.Steps, s.Steps)
				}
			})
		}
	}
}

func count(s *result.Summary) int64 {
	if s.Steps == nil {
		return 0
	}
	return s.Steps.Count
}

func TestCountsOfThePatterns(t *testing.T) {
	for name, function := range map[string]string{"halo": "timestep", "wavefront": "sweep", "alltoall": "transform", "graph": "iterate", "ensemble": "advance"} {
		p, err := sim.Build(name, sim.Size{Ranks: 16, Events: 60_000, Seed: 1})
		if err != nil {
			t.Fatal(err)
		}
		truth, err := sim.Run(p, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		s := run(t, job.Request{Trace: truth.Trace, Metrics: fmt.Sprintf("steps_made = calls(%q).on(0)", function)})
		if want := int64(*s.Metrics[0].Value); count(s) != want {
			t.Errorf("%s has %d steps, and %d were found", name, want, count(s))
		}
	}
}

// The counts are those of the programs' sources and inputs.
func TestCountsOfRecordedRuns(t *testing.T) {
	for name, want := range map[string]int64{
		"recorded/lulesh-27": 20, "recorded/lulesh-omp-8x2": 3, "recorded/comd-8": 60, "recorded/npb-bt-9": 60, "recorded/npb-cg-16": 12,
		"recorded/npb-lu-16": 7, "recorded/npb-ft-32": 6, "recorded/hidden-cause-8": 10, "recorded/moving-imbalance-8": 16,
		"recorded/pipeline-8": 30, "pvm/collectives.sddf": 5, "pvm/ring.sddf": 10,
		"recorded/npb-mg-64": 0, "recorded/zoo-8": 0, "recorded/rma-8": 0, "recorded/master-bottleneck-8": 0, "pvm/balanced.sddf": 0,
	} {
		t.Run(name, func(t *testing.T) {
			if s := run(t, job.Request{Trace: testenv.Shared(t, filepath.Join("traces", name))}); count(s) != want || s.Structure.Kind == result.Groups {
				t.Errorf("found %d steps in a run that is %s, want %d", count(s), s.Structure.Kind, want)
			}
		})
	}
}

func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestStartUpStepsAndShutDown(t *testing.T) {
	for _, bare := range []bool{false, true} {
		s := run(t, job.Request{Trace: record(t, bare, plain)})
		near(t, "start-up", s.Steps.StartUp, 0.030, 0.02)
		near(t, "the steps' time", s.Steps.Time, 0.080, 0.02)
		near(t, "shut-down", s.Steps.ShutDown, 0.010, 0.02)
		near(t, "a typical step", s.Steps.Typical, 0.002, 0.02)
		near(t, "their sum", s.Steps.StartUp+s.Steps.Time+s.Steps.ShutDown, s.Runtime, 1e-9)
		if s.Steps.Imbalance.Kind != result.Even || s.Steps.Trend.Kind != result.NoTrend {
			t.Errorf("a steady run has %+v and %+v", s.Steps.Imbalance, s.Steps.Trend)
		}
	}
}

// reducing is 36 steps that work for some time, and then meet.
func reducing(length func(rank, step int) trace.Ticks) func(code) {
	return func(c code) {
		for step := 1; step <= 36; step++ {
			c.work("relax", length(c.ID(), step), step)
			c.sum("norm")
		}
	}
}

func slowIf(slow func(rank, step int) bool) func(code) {
	return reducing(func(rank, step int) trace.Ticks {
		if slow(rank, step) {
			return 3 * ms
		}
		return ms
	})
}

func TestSlowRanks(t *testing.T) {
	for kind, slow := range map[string]func(rank, step int) bool{
		result.SameRank:  func(rank, _ int) bool { return rank == 2 },
		result.SameRanks: func(rank, _ int) bool { return rank >= 2 },
		result.Moving:    func(rank, step int) bool { return rank == step%4 },
	} {
		s := run(t, job.Request{Trace: record(t, false, slowIf(slow))})
		if b := s.Steps.Imbalance; b.Kind != kind || b.Steps != 36 || kind == result.SameRank && (b.Rank != 2 || b.RankSteps != 36) || kind == result.Moving && b.RankSteps != 9 {
			t.Errorf("the imbalance is %+v, want %s", b, kind)
		}
		near(t, "the waiting", s.Steps.Waiting, s.Totals["wait_nxn"], 1e-3)
	}
}

func TestTrends(t *testing.T) {
	for kind, length := range map[string]func(_, step int) trace.Ticks{
		result.Slower:  func(_, step int) trace.Ticks { return ms + trace.Ticks(step)*20*us },
		result.Faster:  func(_, step int) trace.Ticks { return 2*ms - trace.Ticks(step)*20*us },
		result.NoTrend: func(_, step int) trace.Ticks { return ms + trace.Ticks(step/36)*9*ms },
	} {
		s := run(t, job.Request{Trace: record(t, true, reducing(length))}).Steps
		if s.Trend.Kind != kind {
			t.Errorf("the trend is %+v, want %s", s.Trend, kind)
		}
		near(t, "an early step", s.Trend.Early, float64(length(0, 6))/1e9, 0.03)
		near(t, "a late step", s.Trend.Late, float64(length(0, 30))/1e9, 0.03)
	}
}

func TestSomeSteps(t *testing.T) {
	path := record(t, false, slowIf(func(rank, step int) bool { return rank == 1 && step >= 10 && step <= 20 }))
	some := job.Request{Trace: path, Steps: &job.StepRange{First: 10, Last: 20}}
	s := run(t, some)
	near(t, "the run time", s.Runtime, 11*0.003, 0.01)
	near(t, "the waiting", s.Totals["wait_nxn"], 11*3*0.002, 0.02)
	if s.Steps.First != 10 || s.Steps.Count != 11 || s.Steps.Total != 36 || s.Steps.Imbalance.RankSteps != 11 || !slices.Equal(s.Findings[0].Ranks, []int{1}) {
		t.Errorf("the steps are %+v, and the findings %+v", s.Steps, s.Findings)
	}
	some.WhatIf = &job.WhatIf{Balance: []string{"relax"}}
	near(t, "the prediction", run(t, some).Predicted, 11*0.0015, 0.02)
	near(t, "the rest", run(t, job.Request{Trace: path, Steps: &job.StepRange{First: 21}}).Runtime, 16*0.001, 0.02)

	once := record(t, false, func(c code) { c.sum("norm") })
	for reason, request := range map[string]job.Request{
		"has steps 1 to 36":  {Trace: path, Steps: &job.StepRange{First: 30, Last: 37}},
		"counted from 1":     {Trace: path, Steps: &job.StepRange{}},
		"give only one":      {Trace: path, Steps: &job.StepRange{First: 1}, Window: &job.Window{From: 0.01}},
		"no steps to choose": {Trace: once, Steps: &job.StepRange{First: 1}},
		"line 1":             {Trace: once, Metrics: "per step\nx = time"},
	} {
		if _, err := try(t, request); !strings.Contains(fmt.Sprint(err), reason) {
			t.Errorf("got %v, want an error with %q", err, reason)
		}
	}
}

func TestMetricsPerStep(t *testing.T) {
	for _, bare := range []bool{false, true} {
		s := run(t, job.Request{Trace: record(t, bare, plain), Metrics: "per step\nsent = messages_sent\nsums = calls(\"MPI_Allreduce\")\nlength = time\nper 3ms\nslices = time"})
		for i, want := range []float64{2, 1, 0.002} {
			m := s.Metrics[i]
			if m.Count != 4*40 || m.Steps[0].First != 1 {
				t.Fatalf("%s has %d values from step %d on", m.Name, m.Count, m.Steps[0].First)
			}
			near(t, "the least of "+m.Name, m.Lowest.Value, want, 0.03)
			near(t, "the mean of "+m.Name, *m.Value, want, 0.02)
		}
	}
}

func TestMetricsOfSomeStepsCoverThoseWhole(t *testing.T) {
	path := record(t, false, func(c code) {
		for step := range 30 {
			c.exchange("halo")
			c.work("relax", trace.Ticks(1+c.ID())*ms, step)
		}
	})
	m := run(t, job.Request{Trace: path, Steps: &job.StepRange{First: 5, Last: 9}, Metrics: "per step\nsent = messages_sent"}).Metrics[0]
	if m.Count != 4*5 || m.Steps[0].First != 5 || m.Lowest.Value != 2 || m.Highest.Value != 2 {
		t.Errorf("there are %d values from %+v to %+v", m.Count, m.Lowest, m.Highest)
	}
}

func TestShareOutsideSteps(t *testing.T) {
	tr, err := format.Open(record(t, false, func(c code) {
		c.work("plan", 50*ms)
		c.work("relax", 10*ms)
		c.Barrier(sim.World)
		reducing(func(_, _ int) trace.Ticks { return ms })(c)
	}))
	if err != nil {
		t.Fatal(err)
	}
	j, witnesses := analysistest.Analyse(t, tr, 2, 1<<20), []trace.Rank{1}
	markers, err := pipeline.Loop.Run(t.Context(), j, witnesses)
	if err != nil {
		t.Fatal(err)
	}
	loop := steps.Agree(witnesses, slices.Concat(markers...))
	shards, err := pipeline.Cut.Run(t.Context(), j, loop)
	if err != nil {
		t.Fatal(err)
	}
	sums, err := pipeline.Steps.Run(t.Context(), j, steps.Totals{Count: loop.Count(), Ranks: shards[0].Ranks + shards[1].Ranks})
	if err != nil {
		t.Fatal(err)
	}
	err = j.WithProfile(t.Context(), func(p *profile.Profile) error {
		p.OutsideSteps = sums[0].Outside
		for name, want := range map[string]float64{"plan": 1, "relax": 10.0 / 46, "norm": 0} {
			path := slices.IndexFunc(p.Tree, func(c result.CallPath) bool { return c.Name == name })
			if got := p.ShareOutsideSteps(path); math.Abs(got-want) > 0.02 {
				t.Errorf("%g of %s lies outside the steps, want %g", got, name, want)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
