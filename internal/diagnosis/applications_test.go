package diagnosis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

func TestABalancedHotSpot(t *testing.T) {
	p := reducing(4, 10, func(r *sim.Rank, i int) {
		work(r, output, 8*ms, i)
		work(r, relax, 2*ms, i)
		work(r, smooth, ms/2, i)
	})
	s := analyse(t, p)
	if expectFirst(t, s, want{"hot-spot", "output", []int{0, 1, 2, 3}}, want{"hot-spot", "relax", nil}); len(s.Findings) != 2 {
		t.Errorf("there are %d findings", len(s.Findings))
	}
	gainsAs(t, s, p, job.WhatIf{Speedups: []job.Speedup{{Region: "output", Factor: 2}}})
	words := report.Brief(s, text.Style{})
	if verdict := strings.Index(words, "healthy as a parallel program"); verdict < 0 || verdict > strings.Index(words, "is a hot spot") {
		t.Errorf("the verdict does not come first:\n%s", words)
	}
}

func TestAHotSpotWithTwoCallersSaysThatItsGainIsOfBoth(t *testing.T) {
	s := analyse(t, reducing(4, 10, func(r *sim.Rank, i int) {
		for _, caller := range []*sim.Func{refine, smooth} {
			r.Enter(caller)
			work(r, relax, 5*ms, i)
			r.Leave()
		}
	}))
	expectFirst(t, s, want{"hot-spot", "relax", nil})
	mentions(t, s.Findings[0].Fix, "for all its callers")
}

func TestAHotSpotComesAfterASmallerFault(t *testing.T) {
	s := analyse(t, reducing(4, 10, func(r *sim.Rank, i int) {
		work(r, relax, 10*ms, i)
		work(r, refine, pick(r.ID() == 1, 2*ms, ms), i)
	}))
	if expectFirst(t, s, want{"load-imbalance", "refine", []int{1}}, want{"hot-spot", "relax", nil}); s.Verdict != "" || s.Findings[1].Gain < s.Findings[0].Gain {
		t.Errorf("the verdict is %q", s.Verdict)
	}
}

func predicted(t *testing.T, trace string, changes job.WhatIf) float64 {
	t.Helper()
	return run(t, job.Request{Trace: trace, WhatIf: &changes}).Predicted
}

// In each step both ranks do one item, then rank 0 a second one, and then both do equal work in the same function.
func twoItemsAgainstOne(meet func(r *sim.Rank), second func(r *sim.Rank)) sim.Program {
	return steps(2, 10, func(r *sim.Rank, _ int) {
		r.Work(relax, 4*ms)
		meet(r)
		second(r)
		meet(r)
		r.Work(relax, ms)
		meet(r)
	})
}

func TestBalanceBetweenSynchronisations(t *testing.T) {
	for name, meet := range map[string]func(r *sim.Rank){
		"barriers": func(r *sim.Rank) { r.Barrier(sim.World) },
		"messages": func(r *sim.Rank) { swap(r, 8, 1-r.ID()) },
	} {
		uneven := record(t, twoItemsAgainstOne(meet, func(r *sim.Rank) {
			if r.ID() == 0 {
				r.Work(relax, 4*ms)
			}
		}))
		even := runtimeOf(t, twoItemsAgainstOne(meet, func(r *sim.Rank) { r.Work(relax, 2*ms) }), job.WhatIf{})
		for _, region := range []string{"relax", "main"} {
			near(t, name+": "+region+" balanced", predicted(t, uneven, job.WhatIf{Balance: []string{region}}), even, 0.005)
		}
		expectFirst(t, run(t, job.Request{Trace: uneven}), want{"load-imbalance", "relax", []int{0}})
	}
}

func TestExcessThatIsScatteredGoesToTheCaller(t *testing.T) {
	solve := sim.Function("solve", "solver.c", 200)
	s := analyse(t, reducing(4, 10, func(r *sim.Rank, i int) {
		work(r, relax, 3*ms, i)
		r.Enter(solve)
		for n := range trace.Ticks(5) {
			work(r, flat[n], pick(r.ID() == 2, 2*ms, 2*ms/(2+n*n)), i)
		}
		r.Leave()
	}))
	expect(t, s, want{"load-imbalance", "solve", []int{2}})
	mentions(t, s.Findings[0].Evidence, "with all that it calls")
}

func TestOneOffCosts(t *testing.T) {
	for _, c := range []struct {
		function *sim.Func
		says     string
	}{
		{refine, "before the first step"},
		{sim.Function("fftw_plan_dft_3d", "plan.c", 3), "FFT planning"},
		{sim.Function("cuDevicePrimaryCtxRetain", "cuda.c", 3), "GPU runtime's start-up"},
		{sim.Function("pvm_spawn", "pvm.c", 3), "starting of processes"},
	} {
		p := reducing(4, 20, func(r *sim.Rank, i int) { work(r, relax, 5*ms, i) })
		loop := p.Main
		p.Main = func(r *sim.Rank) {
			r.Work(c.function, pick(r.ID() == 3, 60*ms, 10*ms))
			r.Barrier(sim.World)
			loop(r)
		}
		s := analyse(t, p)
		expectFirst(t, s, want{"load-imbalance", c.function.Name(), []int{3}})
		f := s.Findings[0]
		if mentions(t, f.Title+f.Evidence, "one-off", c.says); !f.OneOff || strings.Contains(f.Advice, "partition") {
			t.Errorf("the finding is %+v", f)
		}
		if at := slices.IndexFunc(s.Findings, func(f result.Finding) bool { return slices.Contains(f.CallPath, "relax") }); at < 0 || s.Findings[at].OneOff {
			t.Errorf("the steps' own work is not a plain hot spot in %+v", s.Findings)
		}
	}
}

// twoModels has an ocean on the first ranks and an atmosphere on the rest, each with fixed work in all.
func twoModels(ranks, oceans int) sim.Program {
	return reducing(ranks, 10, func(r *sim.Rank, i int) {
		if r.ID() < oceans {
			work(r, relax, 36*ms/trace.Ticks(oceans), i)
		} else {
			work(r, smooth, 12*ms/trace.Ticks(ranks-oceans), i)
		}
	})
}

func TestGroupsGetASplitOfTheRanks(t *testing.T) {
	s := analyse(t, twoModels(8, 4))
	expect(t, s, want{"load-imbalance", "relax", []int{0, 1, 2, 3}})
	mentions(t, s.Findings[0].Advice, "relax 6 ranks instead of 4", "smooth 2 ranks instead of 4")
	gainsAs(t, s, twoModels(8, 6), job.WhatIf{})
	expect(t, analyse(t, twoModels(8, 6)))
	mentions(t, analyse(t, twoModels(2, 1)).Findings[0].Advice, "No split of 2 ranks fits", "75%")
}

func TestCountersTellMoreWorkFromSlowerWork(t *testing.T) {
	// Rank 1 takes twice as long. Its instructions and cycles are so many times rank 0's.
	for says, factors := range map[string][2]float64{"more work": {2, 2}, "0.50 a cycle against 1.00": {1, 2}, "in about as many cycles": {1, 1}} {
		s := run(t, job.Request{Trace: onPaper(t, 2, 1, func(a *otf2write.Archive) {
			region, counters := a.AddRegion(otf2write.Function("update", "cells.c", 3)), [2]trace.CounterID{a.AddCounter(trace.InstructionsCounter), a.AddCounter(trace.CyclesCounter)}
			for rank, factors := range [][2]float64{{1, 1}, factors} {
				out, end := a.Stream(trace.Rank(rank), 0), trace.Ticks(100+100*rank)
				for _, e := range []trace.Event{{Kind: trace.Enter, Region: region}, {Time: end, Kind: trace.Leave, Region: region}} {
					for i, counter := range counters {
						out.Write(new(trace.NewSample(e.Time, counter, float64(min(1, e.Time))*1e9*factors[i], trace.NoStep)))
					}
					out.Write(&e)
				}
			}
		})})
		expect(t, s, want{"load-imbalance", "update", []int{1}})
		if mentions(t, s.Findings[0].Evidence, says); strings.Contains(s.Findings[0].Advice, "Move work") != (says == "more work") {
			t.Errorf("%s: the advice is %q", says, s.Findings[0].Advice)
		}
	}
}

func TestSmallCollectivesAreNotBlamedForMessages(t *testing.T) {
	s := analyse(t, steps(2, 10, func(r *sim.Rank, _ int) {
		for range 25 {
			r.Allreduce(sim.World, 8)
		}
		r.Enter(smooth)
		for range 20 {
			for range 10 {
				swap(r, 8, 1-r.ID())
			}
		}
		r.Leave()
	}))
	if f := s.Findings[0]; f.Kind != "small-messages" || !slices.Contains(f.CallPath, "smooth") || strings.Contains(fmt.Sprint(f.WhatIf), "Allreduce") {
		t.Errorf("the finding is %+v", f)
	}
}

func TestRanksOnOneNodeAreNotToldToShareOne(t *testing.T) {
	p := steps(4, 5, func(r *sim.Rank, _ int) { swap(r, 8<<20, ring(r)...) })
	for _, p.RanksPerNode = range []int{2, 4} {
		if advice := analyse(t, p).Findings[0].Advice; strings.Contains(advice, "same node") != (p.RanksPerNode == 2) {
			t.Errorf("with %d ranks a node the advice is %q", p.RanksPerNode, advice)
		}
	}
}
