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
