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

// farm is a master/worker program. Each master has tasks of its own, and every so-manyth of the other ranks.
type farm struct {
	ranks, tasks int
	masters      []int
	// setUp and service are the master's time before all tasks and before each.
	setUp, service trace.Ticks
	size           func(task int) trace.Ticks
	// header sends each task in two messages, and inOrder has the master ask its workers in turn.
	header, inOrder bool
	rounds          int
}

const tagAsk, tagTask, tagStop, tagData = 1, 2, 3, 4

func (f farm) program() sim.Program {
	if f.masters == nil {
		f.masters = []int{0}
	}
	return sim.Program{Ranks: f.ranks, Masters: len(f.masters), Instrumentation: 20, Main: func(r *sim.Rank) {
		crews := map[int][]int{}
		master, hired := -1, 0
		for rank := range r.Size() {
			if !slices.Contains(f.masters, rank) {
				boss := f.masters[hired%len(f.masters)]
				if crews[boss], hired = append(crews[boss], rank), hired+1; rank == r.ID() {
					master = boss
				}
			}
		}
		if master < 0 && f.setUp > 0 {
			r.Work(output, f.setUp)
		}
		for range max(1, f.rounds) {
			if master < 0 {
				f.lead(r, crews[r.ID()])
			} else {
				f.follow(r, master)
			}
			if f.rounds > 0 {
				r.Allreduce(sim.World, 8)
			}
		}
	}}
}

func (f farm) lead(r *sim.Rank, crew []int) {
	for task := range f.tasks + len(crew) {
		from := sim.Any
		if f.inOrder {
			from = crew[task%len(crew)]
		}
		worker := r.Recv(sim.Message{Peer: from, Tag: tagAsk}).Peer
		if task >= f.tasks {
			r.Send(sim.Message{Peer: worker, Tag: tagStop})
			continue
		}
		r.Work(prepare, f.service)
		r.Send(sim.Message{Peer: worker, Tag: tagTask, Bytes: 64, Value: task})
		if f.header {
			r.Send(sim.Message{Peer: worker, Tag: tagData, Bytes: 8192})
		}
	}
}

func (f farm) follow(r *sim.Rank, master int) {
	for {
		r.Send(sim.Message{Peer: master, Tag: tagAsk, Bytes: 64})
		task := r.Recv(sim.Message{Peer: master, Tag: sim.Any})
		if task.Tag == tagStop {
			return
		}
		if f.header {
			r.Recv(sim.Message{Peer: master, Tag: tagData})
		}
		r.Work(process, f.size(task.Value))
	}
}

func about(d trace.Ticks, share float64) func(int) trace.Ticks {
	return func(task int) trace.Ticks { return sim.Jitter(d, share, 1, task) }
}

func tail(tasks int, longest trace.Ticks) func(int) trace.Ticks {
	return func(task int) trace.Ticks { return pick(task == tasks-1, longest, about(ms, 0.1)(task)) }
}

func TestFarmFigures(t *testing.T) {
	s := analyse(t, farm{ranks: 7, tasks: 600, masters: []int{4}, service: 10 * us, size: about(2*ms, 0.5), header: true}.program())
	f := s.Structure.Farm
	if s.Structure.Kind != result.MasterWorker || !slices.Equal(s.Structure.Masters, []int{4}) || f.Workers != 6 || f.Tasks != 600 || f.Limit != "workers" {
		t.Fatalf("the structure is %+v with %+v", s.Structure, f)
	}
	near(t, "the shortest task", f.ShortestTask, 1e-3, 0.02)
	near(t, "the mean task", f.MeanTask, 2e-3, 0.03)
	near(t, "the longest task", f.LongestTask, 3e-3, 0.02)
	near(t, "the master's utilisation", f.MasterUtilisation, 600*10.6e-6/s.Runtime, 0.03)
	near(t, "the workers' idle time", f.WorkerIdle, 1-100*f.MeanTask/s.Runtime, 0.01)
	expect(t, s)
}

func TestWithWorkers(t *testing.T) {
	for name, f := range map[string]farm{
		"bound by the workers": {ranks: 5, tasks: 300, service: 50 * us, size: about(ms, 0.8), setUp: 10 * ms},
		"bound by the master":  {ranks: 9, tasks: 200, service: 400 * us, size: about(ms, 0.3), header: true},
		"with a long tail":     {ranks: 8, tasks: 100, size: tail(100, 20*ms)},
		"with two masters":     {ranks: 10, tasks: 150, masters: []int{0, 1}, service: 100 * us, size: about(ms, 0.5)},
		"in rounds":            {ranks: 5, tasks: 40, rounds: 5, service: 20 * us, size: about(ms, 0.9)},
	} {
		p := f.program()
		path := record(t, p)
		for _, changes := range []job.WhatIf{
			{Workers: f.ranks - p.Masters}, {Workers: 2}, {Workers: 48},
			{Workers: 12, Speedups: []job.Speedup{{Region: "process", Factor: 3}, {Region: "main", Factor: 2, Ranks: []job.RankRange{{Last: p.Masters - 1}}}}},
		} {
			t.Run(fmt.Sprint(name, "/", changes.Workers), func(t *testing.T) {
				s := run(t, job.Request{Trace: path, WhatIf: &changes})
				near(t, "the prediction", s.Predicted, runtimeOf(t, p, changes), 0.01)
				if len(s.Caveats) > 0 {
					t.Errorf("the model does not fit the measured run: %v", s.Caveats)
				}
				with := func(workers int) float64 {
					return runtimeOf(t, p, job.WhatIf{Workers: workers, Speedups: changes.Speedups})
				}
				if best := with(400); with(s.UsefulWorkers) > 1.03*best || with(max(p.Masters, s.UsefulWorkers/2)) < 1.01*best {
					t.Errorf("%d workers take %g s, half as many %g s, and any number %g s", s.UsefulWorkers, with(s.UsefulWorkers), with(s.UsefulWorkers/2), best)
				}
			})
		}
	}
}

func TestWithWorkersAdmitsAPoorFit(t *testing.T) {
	path := record(t, farm{ranks: 5, tasks: 100, size: about(ms, 0.9), inOrder: true}.program())
	s := run(t, job.Request{Trace: path, WhatIf: &job.WhatIf{Workers: 4}})
	near(t, "the prediction", s.Predicted, s.Runtime, 1e-6)
	mentions(t, fmt.Sprint(s.Caveats), "is rough")
}

func TestWithWorkersRefusals(t *testing.T) {
	farmed := record(t, farm{ranks: 8, tasks: 20, masters: []int{0, 1}, size: about(ms, 0.1)}.program())
	spmd := record(t, reducing(4, 3, func(r *sim.Rank, i int) { work(r, relax, ms, i) }))
	onWorker := []job.Speedup{{Region: "process", Factor: 2, Ranks: []job.RankRange{{First: 3, Last: 3}}}}
	for reason, request := range map[string]job.Request{
		"needs a master/worker run":    {Trace: spmd, WhatIf: &job.WhatIf{Workers: 3}},
		"combines only with --speedup": {Trace: farmed, WhatIf: &job.WhatIf{Workers: 3, IdealNetwork: true}},
		"rank 3 is none":               {Trace: farmed, WhatIf: &job.WhatIf{Workers: 3, Speedups: onWorker}},
		"at least as many workers":     {Trace: farmed, WhatIf: &job.WhatIf{Workers: 1}},
	} {
		_, err := try(t, request)
		mentions(t, fmt.Sprint(err), reason)
	}
}
