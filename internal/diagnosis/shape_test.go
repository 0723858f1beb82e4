package diagnosis_test

import (
	"fmt"
	"slices"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// lockstep is a master that hands each worker one task, and collects all before the next.
type lockstep struct {
	workers, tasks int
	// before is the master's time for each round, each that for each task and each answer, and beside its time while the workers work.
	before, each, beside trace.Ticks
	size                 func(task int) trace.Ticks
	// bare leaves the functions unrecorded, and meets begins each round with a broadcast.
	bare, meets bool
}

func (l lockstep) program() sim.Program {
	return sim.Program{Ranks: l.workers + 1, Masters: 1, Instrumentation: 20, Main: func(r *sim.Rank) {
		do := func(f *sim.Func, d trace.Ticks) {
			if l.bare {
				r.Compute(d)
			} else if d > 0 {
				r.Work(f, d)
			}
		}
		workers := r.Size() - 1
		for first := 0; first < l.tasks; first += workers {
			if l.meets {
				r.Bcast(sim.World, 0, 8)
			}
			if r.ID() > 0 {
				do(process, l.size(r.Recv(sim.Message{Peer: 0, Tag: tagTask}).Value))
				r.Send(sim.Message{Peer: 0, Tag: tagAsk, Bytes: 64})
				continue
			}
			do(output, l.before)
			for worker := range workers {
				do(prepare, l.each)
				r.Send(sim.Message{Peer: 1 + worker, Tag: tagTask, Bytes: 64, Value: first + worker})
			}
			do(process, l.beside)
			for range workers {
				r.Recv(sim.Message{Peer: sim.Any, Tag: tagAsk})
				do(smooth, l.each)
			}
		}
	}}
}

func TestRounds(t *testing.T) {
	for name, l := range map[string]lockstep{
		"plain":                 {each: 20 * us},
		"with a broadcast":      {each: 20 * us, meets: true},
		"with only MPI's calls": {each: 50 * us, before: ms, bare: true},
	} {
		t.Run(name, func(t *testing.T) {
			l.workers, l.tasks, l.size = 4, 96, about(2*ms, 0.5)
			path := record(t, l.program())
			s := run(t, job.Request{Trace: path})
			f := s.Structure.Farm
			if f == nil || f.Rounds != 24 || f.Tasks != 96 || f.Workers != 4 || s.Steps == nil || s.Steps.Count != 24 {
				t.Fatalf("the structure is %+v with %+v, and the steps are %+v", s.Structure, f, s.Steps)
			}
			near(t, "the mean task", f.MeanTask, 2e-3, 0.05)
			for _, workers := range []int{2, 4, 12} {
				changes := job.WhatIf{Workers: workers}
				predicted := run(t, job.Request{Trace: path, WhatIf: &changes})
				near(t, fmt.Sprint("the prediction for ", workers), predicted.Predicted, runtimeOf(t, l.program(), changes), 0.02)
			}
		})
	}
}

func TestFindingsInRounds(t *testing.T) {
	l := lockstep{workers: 4, tasks: 96, each: 10 * us, size: about(2*ms, 0.8)}
	s := analyse(t, l.program())
	expect(t, s, want{"uneven-tasks", "process", nil})
	mentions(t, s.Findings[0].Advice, "Each round lasts as long as its longest task")
	l.size = func(int) trace.Ticks { return trace.Ticks(s.Structure.Farm.MeanTask * 1e9) }
	gainsAs(t, s, l.program(), job.WhatIf{})

	l.size = func(task int) trace.Ticks { return pick(task%4 == 2, 4*ms, 2*ms) }
	expect(t, analyse(t, l.program()), want{"load-imbalance", "process", []int{3}})

	l.size, l.each = about(ms, 0.01), ms
	s = analyse(t, l.program())
	if s.Findings[0].Kind != "master-bottleneck" || s.Structure.Farm.Limit != "master" {
		t.Errorf("a slow master gives %+v", s.Findings)
	}
}

func TestACentreThatWorksBesideTheOthersIsNoMaster(t *testing.T) {
	for _, bare := range []bool{false, true} {
		if s := analyse(t, lockstep{workers: 4, tasks: 96, beside: 2 * ms, size: about(2*ms, 0.01), bare: bare}.program()); s.Structure.Kind != result.SPMD {
			t.Errorf("the structure is %+v", s.Structure)
		}
	}
}

func TestGroups(t *testing.T) {
	ocean, air := sim.Function("ocean", "ocean.c", 1), sim.Function("air", "air.c", 1)
	s := analyse(t, reducing(6, 20, func(r *sim.Rank, i int) {
		if r.ID()%3 == 2 {
			r.Enter(air)
			work(r, relax, ms, i)
		} else {
			r.Enter(ocean)
			work(r, relax, 2*ms, i)
			work(r, smooth, ms, i)
		}
		r.Leave()
		work(r, refine, 100*us, i)
	}))
	g := s.Structure.Groups
	if s.Structure.Kind != result.Groups || len(g) != 2 || g[0].Function != "ocean" || g[1].Function != "air" ||
		!slices.Equal(g[0].Ranks, []int{0, 1, 3, 4}) || !slices.Equal(g[1].Ranks, []int{2, 5}) {
		t.Fatalf("the structure is %+v", s.Structure)
	}
	near(t, "the ocean's time", g[0].Busy, 20*3.1e-3, 0.01)
	near(t, "the air's time", g[1].Busy, 20*1.1e-3, 0.01)
}

func TestWhatLooksLikeGroups(t *testing.T) {
	for name, p := range map[string]sim.Program{
		"rank 0 also writes": reducing(2, 10, func(r *sim.Rank, i int) {
			if work(r, relax, ms, i); r.ID() == 0 {
				work(r, output, 20*ms, i)
			}
		}),
		"rank 0 only writes": reducing(4, 10, func(r *sim.Rank, i int) {
			work(r, []*sim.Func{output, relax}[min(1, r.ID())], ms, i)
		}),
		"a serial section": reducing(4, 10, func(r *sim.Rank, i int) {
			if r.ID() == 3 {
				work(r, refine, ms, i)
			}
			if r.Bcast(sim.World, 3, 8); r.ID() != 3 {
				work(r, relax, ms, i)
			}
		}),
		"half of the ranks do more": reducing(4, 10, func(r *sim.Rank, i int) {
			if work(r, relax, ms, i); r.ID() < 2 {
				work(r, refine, 9*ms, i)
			}
		}),
	} {
		if s := analyse(t, p); s.Structure.Kind != result.SPMD {
			t.Errorf("%s: the structure is %+v", name, s.Structure)
		}
	}
}
