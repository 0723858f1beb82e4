package diagnosis_test

import (
	"fmt"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/text"
)

func TestAPhaseThatInheritsItsWaitingSaysSo(t *testing.T) {
	exchange := sim.Function("exchange", "halo.c", 7)
	path := record(t, steps(8, 10, func(r *sim.Rank, i int) {
		slowOn(5, r, i)
		r.Enter(exchange)
		r.Allreduce(sim.World, 8)
		r.Leave()
	}))
	const note = "has no cause inside it"
	mentions(t, fmt.Sprint(run(t, job.Request{Trace: path, Phase: "exchange"}).Caveats), note)
	if caveats := fmt.Sprint(run(t, job.Request{Trace: path, Phase: "step"}).Caveats); strings.Contains(caveats, note) {
		t.Errorf("a phase that holds the cause gets %s", caveats)
	}
}

func TestAReplayedFarmSaysThatItsTasksStay(t *testing.T) {
	path := record(t, farm{ranks: 8, tasks: 100, service: 500 * us, size: about(ms, 0.1)}.program())
	faster := job.WhatIf{Speedups: []job.Speedup{{Region: "prepare", Factor: 4}}}
	mentions(t, fmt.Sprint(run(t, job.Request{Trace: path, WhatIf: &faster}).Caveats), "--with-workers 7")
}

func TestAFarmHasOneUtilisation(t *testing.T) {
	s := run(t, job.Request{Trace: testenv.Shared(t, "traces", "pvm", "uneven-tail.sddf")})
	mentions(t, s.Findings[0].Evidence, "master is busy for "+text.Percent(s.Structure.Farm.MasterUtilisation))
}

func TestClockErrorsAreGivenAsMeasured(t *testing.T) {
	s := run(t, recorded(t, "eztrace-npb-cg-16"))
	mentions(t, fmt.Sprint(s.Caveats), "disagree by up to "+text.Seconds(s.Clocks.Worst), "as large as any gain")
}

func TestUnmatchedMessagesAreNotBlamedOnSharedCores(t *testing.T) {
	s := run(t, recorded(t, "eztrace-zoo-8"))
	mentions(t, fmt.Sprint(s.Findings), "119 unmatched messages")
	mentions(t, fmt.Sprint(s.Caveats), "The trace is incomplete")
}

// In each of its tests another rank is late, and between two barriers.
func TestAnImbalanceThatMovesBetweenCallers(t *testing.T) {
	expectFirst(t, run(t, recorded(t, "zoo-8")), want{"moving-imbalance", "lag", nil})
}

func TestAConstructGivesItsLineOnce(t *testing.T) {
	mentions(t, run(t, recorded(t, "lulesh-omp-8x2")).Findings[0].Evidence, "!$omp for @lulesh.cc:1009 is longest")
}

func TestStuckRanksAreNoImbalance(t *testing.T) {
	path := testenv.Shared(t, "traces", "awkward", "killed-run")
	s := run(t, job.Request{Trace: path})
	expect(t, s)
	mentions(t, s.Verdict, "may have hung", "ranks 0-3 in MPI calls that never returned", "1.48 ms before the end")
	mentions(t, fmt.Sprint(s.Caveats), "Left out for that reason: load-imbalance in main")
	if s = run(t, job.Request{Trace: path, Window: &job.Window{To: 0.004}}); strings.Contains(fmt.Sprint(s.Verdict, s.Caveats), "hung") {
		t.Errorf("the time before the end gets %s %s", s.Verdict, s.Caveats)
	}
}

func TestAPartWithoutMessagesDoesNotSpeakForTheRun(t *testing.T) {
	path := record(t, steps(4, 3, func(r *sim.Rank, i int) {
		work(r, refine, ms, i)
		swap(r, 64, ring(r)...)
	}))
	mentions(t, run(t, job.Request{Trace: path, Phase: "refine"}).Structure.Description, "no communication between the ranks in this part of the run")
}

func TestBarriersAndForksGetNoGainCurve(t *testing.T) {
	curves := run(t, recorded(t, "lulesh-omp-8x2")).NearCritical
	for _, c := range curves {
		if name := c.CallPath[len(c.CallPath)-1]; !strings.HasPrefix(name, "!$omp for") || c.Points[2].Gain == 0 {
			t.Errorf("%s has the curve %v", name, c.Points)
		}
	}
	if len(curves) == 0 {
		t.Error("the loops have no curve")
	}
}
