package diagnosis_test

import (
	"slices"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func slowOn(rank int, r *sim.Rank, i int) { work(r, refine, pick(r.ID() == rank, 30*ms, 10*ms), i) }

// passToken runs output on one rank after another.
func passToken(r *sim.Rank, i int) {
	if r.ID() > 0 {
		r.Recv(sim.Message{Peer: r.ID() - 1})
	}
	work(r, output, 10*ms, i)
	if r.ID() < r.Size()-1 {
		r.Send(sim.Message{Peer: r.ID() + 1, Bytes: 4})
	}
}

// sendThenWork has even ranks send before their work, and odd ones receive after theirs.
func sendThenWork(sender, receiver trace.Ticks) sim.Program {
	return reducing(4, 20, func(r *sim.Rank, i int) {
		if r.ID()%2 == 0 {
			r.Ssend(sim.Message{Peer: r.ID() + 1, Bytes: 8})
			work(r, relax, sender, i)
		} else {
			work(r, smooth, receiver, i)
			r.Recv(sim.Message{Peer: r.ID() - 1})
		}
	})
}

// Each program resembles one of another kind, or shows its one cause in two ways.
var lookalikes = map[string]struct {
	program sim.Program
	want    want
}{
	"a load that rises with the rank": {reducing(16, 20, func(r *sim.Rank, i int) {
		work(r, refine, ms+trace.Ticks(r.ID())*200*us, i)
	}), want{"load-imbalance", "refine", []int{11, 12, 13, 14, 15}}},
	"a rank that is slow now and then": {reducing(6, 40, func(r *sim.Rank, i int) {
		work(r, refine, pick(r.ID() == 2 && i%5 == 0, 40*ms, 10*ms), i)
	}), want{"load-imbalance", "refine", []int{2}}},
	"the slower of two coupled codes": {coupled(5*ms, 5400*us), want{"load-imbalance", "smooth", []int{4, 5, 6, 7}}},
	"a slow rank that moves slowly": {reducing(4, 40, func(r *sim.Rank, i int) {
		slowOn(i/10, r, i)
	}), want{"moving-imbalance", "refine", []int{0, 1, 2, 3}}},
	"a moving load with only neighbours to wait": {steps(8, 40, func(r *sim.Rank, i int) {
		slowOn(i*3%8, r, i)
		swap(r, 100, ring(r)...)
	}), want{"moving-imbalance", "refine", nil}},
	"extra work on another rank in each step": {reducing(8, 24, func(r *sim.Rank, i int) {
		work(r, relax, 10*ms, i)
		if r.ID() == i%8 {
			work(r, refine, 30*ms, i)
		}
	}), want{"moving-imbalance", "refine", nil}},
	"checkpoints in turn, every tenth step": {reducing(8, 30, func(r *sim.Rank, i int) {
		work(r, relax, 10*ms, i)
		if i%10 == 9 {
			passToken(r, i)
		}
	}), want{"serialization", "output", nil}},
	"extra work on one rank": {reducing(8, 20, func(r *sim.Rank, i int) {
		work(r, relax, 10*ms, i)
		if r.ID() == 5 {
			work(r, refine, 10*ms, i)
		}
	}), want{"load-imbalance", "refine", []int{5}}},
	"a serial section in a kernel that all ranks use": {reducing(8, 20, func(r *sim.Rank, i int) {
		work(r, relax, 30*ms, i)
		if r.Barrier(sim.World); r.ID() == 0 {
			r.Enter(output)
			work(r, relax, 20*ms, i)
			r.Leave()
		}
	}), want{"serialization", "relax", []int{0}}},
	"a stage that is a tenth slower": {pipelineOf([]int{0, 1, 2, 3}, 100, 512, map[int]trace.Ticks{2: 1100 * us}), want{"pipeline-stage", "refine", []int{2}}},
	"one wait for many small messages": {reducing(4, 5, func(r *sim.Rank, i int) {
		work(r, relax, 200*us, i)
		swap(r, 16, slices.Repeat(ring(r), 200)...)
	}), want{"small-messages", "MPI_Isend", nil}},
	"two workers and a slow master": {eagerFarm(3, 40, 15*ms, about(5*ms, 0)), want{"master-bottleneck", "prepare", []int{0}}},
	"tasks that grow": {eagerFarm(8, 24, us, func(task int) trace.Ticks { return ms * trace.Ticks(1+task*task/4) }),
		want{"uneven-tasks", "process", nil}},
	"a receiver with more work than its sender": {sendThenWork(10*ms, 20*ms), want{"late-receiver", "MPI_Ssend", []int{0, 2}}},
	"a sender with more work than its receiver": {sendThenWork(20*ms, 12*ms), want{"late-receiver", "MPI_Ssend", []int{0, 2}}},
	"large sends that ripple along a line": {reducing(16, 20, func(r *sim.Rank, i int) {
		work(r, relax, 2*ms, i)
		if r.ID() < 15 {
			r.Send(sim.Message{Peer: r.ID() + 1, Bytes: 4 << 20})
		}
		if r.ID() > 0 {
			r.Recv(sim.Message{Peer: r.ID() - 1})
		}
	}), want{"late-receiver", "MPI_Send", nil}},
	"imbalances that a barrier keeps from cancelling": {reducing(8, 20, func(r *sim.Rank, i int) {
		work(r, relax, pick(r.ID() < 4, 10*ms, 2*ms), i)
		r.Barrier(sim.World)
		work(r, smooth, pick(r.ID() < 4, 2*ms, 10*ms), i)
	}), want{"needless-barrier", "MPI_Barrier", nil}},
}

func TestOneCauseGivesOneFinding(t *testing.T) {
	for name, c := range lookalikes {
		t.Run(name, func(t *testing.T) {
			expect(t, run(t, job.Request{Trace: record(t, c.program), Shards: 1}), c.want)
		})
	}
}

func TestTwoWaysToOneGainAreMarked(t *testing.T) {
	s := analyse(t, steps(8, 60, func(r *sim.Rank, i int) {
		r.Work(relax, r.Jitter(10*ms, 0.8, i))
		r.Barrier(sim.World)
	}))
	expect(t, s, want{"moving-imbalance", "relax", nil}, want{"needless-barrier", "MPI_Barrier", nil})
	mentions(t, s.Findings[1].Evidence, "another way to win the time of finding 1")
}

func TestSlowRankOnANodeOfItsOwn(t *testing.T) {
	p := reducing(8, 20, func(r *sim.Rank, i int) {
		slowOn(2, r, i)
		work(r, relax, pick(r.ID() == 2, 9*ms, 3*ms), i)
	})
	p.RanksPerNode = 1
	s := analyse(t, p)
	expect(t, s, want{"load-imbalance", "refine", []int{2}})
	mentions(t, s.Findings[0].Advice, "suspect the machine")
}
