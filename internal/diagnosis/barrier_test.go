package diagnosis_test

import (
	"slices"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
)

func TestNeedlessBarrier(t *testing.T) {
	program := func(between func(*sim.Rank)) sim.Program {
		return reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, relax, pick(r.ID()%2 == 0, 3*ms, ms), i)
			between(r)
			work(r, smooth, pick(r.ID()%2 == 0, ms, 3*ms), i)
		})
	}
	s := analyse(t, program(func(r *sim.Rank) { r.Barrier(sim.World) }))
	expectFirst(t, s, want{"needless-barrier", "MPI_Barrier", nil})
	gainsAs(t, s, program(func(*sim.Rank) {}), job.WhatIf{})

	// It may guard one-sided access, whether or not that is analysed.
	put := sim.Function("MPI_Put", "", 0)
	expectNo(t, analyse(t, program(func(r *sim.Rank) {
		r.Work(put, us)
		r.Barrier(sim.World)
	})), "needless-barrier")

	// The reduction holds the ranks back just the same.
	expectNo(t, analyse(t, program(func(r *sim.Rank) {
		r.Barrier(sim.World)
		r.Allreduce(sim.World, 8)
	})), "needless-barrier")
}

func TestBarriersThatCostByTheirNumber(t *testing.T) {
	p := steps(8, 300, func(r *sim.Rank, i int) {
		work(r, relax, 100*us, i)
		r.Barrier(sim.World)
	})
	p.Network = &sim.Network{Overhead: us, Latency: 50 * us}
	expect(t, analyse(t, p), want{"needless-barrier", "MPI_Barrier", nil})
}

func TestBarriersThatCoverForEachOther(t *testing.T) {
	s := analyse(t, steps(4, 20, func(r *sim.Rank, i int) {
		work(r, relax, pick(r.ID() == i%4, 3*ms, ms), i)
		r.Barrier(sim.World)
		r.Enter(output)
		r.Barrier(sim.World)
		r.Leave()
	}))
	at := slices.IndexFunc(s.Findings, func(f result.Finding) bool { return f.Kind == "needless-barrier" })
	if at < 0 {
		t.Fatal("there is no finding of the barriers")
	}
	mentions(t, s.Findings[at].Fix, "1 other barrier")
}
