package diagnosis_test

import (
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
)

func TestHeavyTransfers(t *testing.T) {
	p := steps(8, 10, func(r *sim.Rank, i int) {
		work(r, relax, ms, i)
		swap(r, 8<<20, ring(r)...)
	})
	s := analyse(t, p)
	expect(t, s, want{"time-in-mpi", "step", nil})
	mentions(t, s.Findings[0].Title, "Moving data")
	gainsAs(t, s, p, job.WhatIf{IdealNetwork: true})
}

func TestRanksThatSharedCores(t *testing.T) {
	for name, pattern := range map[string]string{
		"npb-lu-16": "grid-2d", "npb-lu-16-skewed": "grid-2d", "npb-bt-9": "grid-2d", "npb-cg-16": "irregular",
		"npb-ft-32": "collectives", "npb-mg-64": "grid-3d", "lulesh-27": "grid-3d", "comd-8": "grid-3d",
	} {
		t.Run(name, func(t *testing.T) {
			s := run(t, job.Request{Trace: testenv.Shared(t, "traces", "recorded", name)})
			if len(s.Faults()) != 1 || s.Findings[0].Kind != "time-in-mpi" || s.Structure.Pattern != pattern {
				t.Fatalf("got %d findings and the pattern %s", len(s.Faults()), s.Structure.Pattern)
			}
			f := s.Findings[0]
			mentions(t, f.Title+f.Advice, "inside MPI calls", "shared cores")
			mentions(t, f.Evidence, "Of the program's own code")
			if strings.HasPrefix(f.CallPath[len(f.CallPath)-1], "MPI_") {
				t.Errorf("the finding blames %v", f.CallPath)
			}
		})
	}
}

func TestCommunicationCanTakeOver(t *testing.T) {
	curve := analyse(t, reducing(3, 10, func(r *sim.Rank, i int) {
		if r.ID() == 0 {
			work(r, relax, 4*ms, i)
		} else {
			swap(r, 30<<20, 3-r.ID())
		}
	})).NearCritical[0]
	if next := curve.TakesOver; next == nil || next.CallPath[0] != "(all communication)" {
		t.Errorf("%+v takes over from work that hid a transfer of 3 ms", next)
	}
}

// The run's MPI calls have 168 ms of the critical path, and its threads' barriers far more.
func TestThreadsMeetingsDoNotPassForCommunication(t *testing.T) {
	s := run(t, job.Request{Trace: testenv.Shared(t, "traces", "recorded", "lulesh-omp-8x2")})
	if next := s.NearCritical[2].TakesOver; next == nil || next.Seconds < 0.5 || next.CallPath[0] != "(all communication and synchronisation)" {
		t.Errorf("%+v takes over", next)
	}
}
