package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func TestUnevenTasks(t *testing.T) {
	f := farm{ranks: 9, tasks: 160, masters: []int{3}, service: 5 * us, size: tail(160, 15*ms)}
	s := analyse(t, f.program())
	expect(t, s, want{"uneven-tasks", "process", nil})
	if found := s.Findings[0]; len(found.Ranks) != 1 || found.Cost < 7*10e-3 || s.Structure.Farm.Limit != "longest-task" {
		t.Errorf("ranks %v, cost %g, limit %s", found.Ranks, found.Cost, s.Structure.Farm.Limit)
	}
	f.size = about(trace.Ticks(s.Structure.Farm.MeanTask*1e9), 0)
	gainsAs(t, s, f.program(), job.WhatIf{})
}

func TestUnevenTasksInEachRound(t *testing.T) {
	expect(t, analyse(t, farm{ranks: 5, tasks: 24, rounds: 60, size: tail(24, 4*ms)}.program()), want{"uneven-tasks", "process", nil})
}

func TestLongTaskThatComesFirstDoesNoHarm(t *testing.T) {
	first := func(task int) trace.Ticks { return pick(task == 0, 15*ms, ms) }
	expect(t, analyse(t, farm{ranks: 9, tasks: 800, size: first}.program()))
}

func TestSlowWorkerWithFixedShareIsLoadImbalance(t *testing.T) {
	s := analyse(t, steps(6, 12, func(r *sim.Rank, i int) {
		if r.ID() > 0 {
			r.Recv(sim.Message{})
			work(r, process, pick(r.ID() == 4, 3*ms, ms), i)
		}
		for worker := 1; worker < r.Size() && r.ID() == 0; worker++ {
			r.Send(sim.Message{Peer: worker, Bytes: 64})
		}
		gather(r, 0)
	}))
	expect(t, s, want{"load-imbalance", "process", []int{4}})
}
