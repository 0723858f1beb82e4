package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestLoadImbalance(t *testing.T) {
	p := reducing(16, 20, func(r *sim.Rank, i int) {
		work(r, relax, 2*ms, i)
		work(r, refine, pick(r.ID() == 5, 2900*us, ms), i)
		swap(r, 4096, ring(r)...)
	})
	s := analyse(t, p)
	expect(t, s, want{"load-imbalance", "refine", []int{5}})
	gainsAs(t, s, p, job.WhatIf{Balance: []string{"refine"}})
	f := s.Findings[0]
	mentions(t, f.Title, "refine (solver.c:88) on rank 5 takes 2.9 times as long as elsewhere")
	mentions(t, f.Evidence, "most of it in MPI_Allreduce on ranks that exchange no messages with rank 5")
	near(t, "the cost", f.Cost, 15*20*1.9e-3, 0.03)
}

func TestLoadImbalanceInOtherForms(t *testing.T) {
	for name, c := range map[string]struct {
		program sim.Program
		want    []want
	}{
		"one function reached in two ways": {reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, refine, pick(r.ID() == 1, 3*ms, ms), i)
			r.Enter(relax)
			work(r, refine, pick(r.ID() == 1, 2*ms, ms), i)
			r.Leave()
		}), []want{{"load-imbalance", "refine", []int{1}}}},
		"parent and child": {reducing(8, 10, func(r *sim.Rank, i int) {
			r.Enter(relax)
			r.Compute(pick(r.ID() == 6, 2*ms, ms))
			work(r, refine, pick(r.ID() == 6, 5*ms, ms), i)
			r.Leave()
		}), []want{{"load-imbalance", "refine", []int{6}}}},
		"more data in every function": {reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, relax, pick(r.ID() < 2, 6*ms, 4*ms), i)
			work(r, refine, pick(r.ID() < 2, 3*ms, 2*ms), i)
			work(r, smooth, pick(r.ID() < 2, 1500*us, ms), i)
		}), []want{{"load-imbalance", "relax", []int{0, 1}}}},
		"two causes": {reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, smooth, pick(r.ID() == 7, 2*ms, ms), i)
			r.Allreduce(sim.World, 8)
			work(r, refine, pick(r.ID() == 3, 4*ms, ms), i)
		}), []want{{"load-imbalance", "refine", []int{3}}, {"load-imbalance", "smooth", []int{7}}}},
		"most ranks are slow": {reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, relax, pick(r.ID() < 6, 4*ms, ms), i)
		}), []want{{"load-imbalance", "relax", []int{0, 1, 2, 3, 4, 5}}}},
		"two ranks": {reducing(2, 10, func(r *sim.Rank, i int) {
			work(r, relax, pick(r.ID() == 1, 4*ms, 3*ms), i)
		}), []want{{"load-imbalance", "relax", []int{1}}}},
		"no synchronisation before the end": {steps(8, 5, func(r *sim.Rank, i int) {
			work(r, relax, pick(r.ID() == 4, 4*ms, 2*ms), i)
		}), []want{{"load-imbalance", "relax", []int{4}}}},
		"a decoy that ends in time": {reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, refine, pick(r.ID() == 2, 9*ms, ms), i)
			work(r, output, pick(r.ID() == 0, 5*ms, 0), i)
		}), []want{{"load-imbalance", "refine", []int{2}}}},
		"rendezvous sends and a barrier are symptoms": {steps(8, 10, func(r *sim.Rank, i int) {
			work(r, refine, pick(r.ID() == 2, 9*ms, 3*ms), i)
			r.Irecv(sim.Message{Peer: ring(r)[1]})
			r.Send(sim.Message{Peer: ring(r)[0], Bytes: 1 << 17})
			r.Waitall()
			r.Barrier(sim.World)
		}), []want{{"load-imbalance", "refine", []int{2}}}},
		"a gather in rank order is a symptom": {reducing(8, 10, func(r *sim.Rank, i int) {
			work(r, refine, pick(r.ID() == 1, 9*ms, 3*ms), i)
			gather(r, 0)
		}), []want{{"load-imbalance", "refine", []int{1}}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, c.program)
			expect(t, s, c.want...)
			if s.Findings[0].Cost <= 0 {
				t.Error("the finding has no cost")
			}
		})
	}
}

// gather sends to a root, which receives in the order of the ranks.
func gather(r *sim.Rank, root int) {
	if r.ID() != root {
		r.Send(sim.Message{Peer: root, Tag: 9, Bytes: 2048})
		return
	}
	for peer := range r.Size() {
		if peer != root {
			r.Recv(sim.Message{Peer: peer, Tag: 9})
		}
	}
}

func TestMoreCallsAreNamed(t *testing.T) {
	s := analyse(t, reducing(4, 5, func(r *sim.Rank, i int) {
		for range pick(r.ID() == 3, 30, 10) {
			work(r, refine, 100*us, i)
		}
	}))
	expect(t, s, want{"load-imbalance", "refine", []int{3}})
	mentions(t, s.Findings[0].Advice, "150 times on rank 3 and 50 times elsewhere")
}

func TestCausesThatHideEachOther(t *testing.T) {
	p := reducing(32, 10, func(r *sim.Rank, _ int) {
		r.Work(refine, pick(r.ID() == 2, 5*ms, ms))
		r.Work(smooth, pick(r.ID() == 6, 4990*us, ms))
	})
	s := analyse(t, p)
	expect(t, s, want{"load-imbalance", "refine", []int{2}})
	mentions(t, s.Findings[0].Evidence, "smooth (solver.c:120) on rank 6")
	gainsAs(t, s, p, job.WhatIf{Balance: []string{"refine", "smooth"}})
}

func TestImbalanceThatCostsNothing(t *testing.T) {
	expectAllClear(t, analyse(t, reducing(8, 10, func(r *sim.Rank, i int) {
		work(r, relax, pick(r.ID()%2 == 0, 3*ms, ms), i)
		work(r, smooth, pick(r.ID()%2 == 0, ms, 3*ms), i)
	})))
}
