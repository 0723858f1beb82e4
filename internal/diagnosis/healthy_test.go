package diagnosis_test

import (
	"fmt"
	"testing"

	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// eagerFarm hands out the first tasks unasked, and the next after each result.
func eagerFarm(ranks, tasks int, merge trace.Ticks, size func(task int) trace.Ticks) sim.Program {
	lead := func(r *sim.Rank) {
		hand := func(worker, task int) {
			r.Send(sim.Message{Peer: worker, Tag: int(pick(task < tasks, tagTask, tagStop)), Value: task, Bytes: 8})
		}
		for worker := 1; worker < ranks; worker++ {
			hand(worker, worker-1)
		}
		for done := range tasks {
			worker := r.Recv(sim.Message{Peer: sim.Any, Tag: tagAsk}).Peer
			r.Work(prepare, merge)
			hand(worker, ranks-1+done)
		}
	}
	return sim.Program{Ranks: ranks, Masters: 1, Main: func(r *sim.Rank) {
		r.Bcast(sim.World, 0, 100)
		if r.ID() == 0 {
			lead(r)
		} else {
			for m := r.Recv(sim.Message{Tag: sim.Any}); m.Tag == tagTask; m = r.Recv(sim.Message{Tag: sim.Any}) {
				r.Work(process, size(m.Value))
				r.Send(sim.Message{Tag: tagAsk, Bytes: 100})
			}
		}
		r.Barrier(sim.World)
	}}
}

// coupled runs one function on the lower half of the ranks, and another on the upper half.
func coupled(lower, upper trace.Ticks) sim.Program {
	return reducing(8, 20, func(r *sim.Rank, i int) {
		if r.ID() < 4 {
			work(r, relax, lower, i)
		} else {
			work(r, smooth, upper, i)
		}
	})
}

func TestHealthyRunsGetTheAllClear(t *testing.T) {
	for name, p := range map[string]sim.Program{
		"a barrier that costs little": steps(8, 50, func(r *sim.Rank, i int) {
			work(r, relax, 5*ms, i)
			r.Barrier(sim.World)
		}),
		"a farm with tasks of many sizes": eagerFarm(8, 300, us, about(5*ms, 0.5)),
		"a farm with few workers":         eagerFarm(5, 40, 100*us, about(20*ms, 0.05)),
		"two coupled codes":               coupled(5*ms, 5*ms),
	} {
		t.Run(name, func(t *testing.T) { expectAllClear(t, analyse(t, p)) })
	}
}

func TestNoiseIsANoteAndNoFinding(t *testing.T) {
	noisy := func(share float64) sim.Program {
		return reducing(32, 30, func(r *sim.Rank, i int) { r.Work(relax, r.Jitter(5*ms, share, i)) })
	}
	s := analyse(t, noisy(0.04))
	expectAllClear(t, s)
	mentions(t, fmt.Sprint(s.Caveats), "relax (solver.c:40) varies a little")
	expect(t, analyse(t, noisy(0.08)), want{"moving-imbalance", "relax", nil})
}

func TestLightEndsMakeNoSlowStages(t *testing.T) {
	expect(t, analyse(t, pipelineOf([]int{0, 1, 2, 3, 4, 5}, 100, 512, map[int]trace.Ticks{0: 100 * us, 5: 100 * us})))
}

func TestLossWithoutACulpritIsExplained(t *testing.T) {
	for words, p := range map[string]sim.Program{
		"30 tasks for 7 workers":                      eagerFarm(8, 30, us, about(20*ms, 0.02)),
		"draining the pipeline takes about 11% of it": pipelineOf([]int{0, 1, 2, 3, 4, 5}, 40, 512, nil),
	} {
		s := analyse(t, p)
		expect(t, s)
		mentions(t, s.Verdict, "not efficient", words)
	}
}
