package groundtruth

import (
	"math"
	"slices"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

var (
	prepare, solve  = sim.Function("prepare", "main.c", 40), sim.Function("solve", "main.c", 50)
	refine, update  = sim.Function("refine", "main.c", 60), sim.Function("update", "main.c", 70)
	listen, service = sim.Function("listen", "main.c", 80), sim.Function("service", "main.c", 90)
	outer, inner    = sim.PragmaAt("main.c", 100), sim.PragmaAt("main.c", 110)
)

const parallelRegion = "!$omp parallel @main.c:100"

// threaded runs steps of serial code, a parallel region on threads 0 to 2, and a reduction. The runtime
// is slow enough that a prediction which scaled its time, or lost it, would be noticed.
func threaded(body func(r *sim.Rank, work func(*sim.Func, trace.Ticks))) sim.Program {
	return sim.Program{Ranks: 4, Threads: 5, ThreadOverhead: 5 * sim.Microsecond, Seed: 5, Main: func(r *sim.Rank) {
		for i := range 10 {
			r.Enter(step)
			r.Work(prepare, r.Jitter(300*sim.Microsecond, 0.5, i))
			r.Parallel(outer, []int{1, 2}, func(r *sim.Rank) {
				body(r, func(f *sim.Func, d trace.Ticks) {
					r.Work(f, r.Jitter(d*sim.Microsecond, 0.5, i, r.Thread(), int(d)))
				})
			})
			r.Allreduce(sim.World, 8)
			r.Leave()
		}
	}}
}

var (
	workerOnly = threaded(func(r *sim.Rank, work func(*sim.Func, trace.Ticks)) {
		r.For(inner, func() { work(solve, trace.Ticks(400+200*r.ID())) })
		if r.Thread() == 2 {
			work(refine, 900)
		} else {
			work(consume, 300)
		}
		r.TeamBarrier(inner)
		work(produce, 100)
	})

	// The threads come so far apart that no change reorders them, as the replay keeps their order.
	locking = threaded(func(r *sim.Rank, work func(*sim.Func, trace.Ticks)) {
		r.Compute(trace.Ticks(r.Thread()) * 100 * sim.Microsecond)
		r.Critical(inner, func() { work(update, 500) })
		r.SetLock(1)
		work(refine, 600)
		r.UnsetLock(1)
	})

	nested = threaded(func(r *sim.Rank, work func(*sim.Func, trace.Ticks)) {
		work(solve, 500)
		if r.Thread() == 1 {
			r.Parallel(inner, []int{3, 4}, func(r *sim.Rank) { r.Work(refine, trace.Ticks(r.Thread()+r.ID())*100*sim.Microsecond) })
		}
	})

	// Thread 1 sends to the right, where thread 2 receives.
	workersCommunicate = threaded(func(r *sim.Rank, work func(*sim.Func, trace.Ticks)) {
		switch r.Thread() {
		case 0:
			work(solve, 600)
		case 1:
			work(produce, 800)
			r.Send(sim.Message{Peer: (r.ID() + 1) % r.Size(), Bytes: 1 << 20})
			r.Barrier(sim.World)
		case 2:
			r.Recv(sim.Message{Peer: (r.ID() + r.Size() - 1) % r.Size()})
			work(consume, 400)
		}
	})

	// Rank 0 starts a thread that serves rank 1, and says when it is done.
	helped = sim.Program{Ranks: 2, Threads: 2, Main: func(r *sim.Rank) {
		const requests = 10
		if r.ID() == 0 {
			r.Work(prepare, 3*sim.Millisecond)
			r.Spawn(1, listen, func(r *sim.Rank) {
				for i := range requests {
					r.Recv(sim.Message{Peer: 1})
					r.Work(service, r.Jitter(400*sim.Microsecond, 0.5, i))
					r.Send(sim.Message{Peer: 1})
				}
				r.Send(sim.Message{Peer: 0})
			})
			r.Work(solve, sim.Millisecond)
			r.Recv(sim.Message{Peer: 0})
			return
		}
		for i := range requests {
			r.Send(sim.Message{})
			r.Work(consume, r.Jitter(200*sim.Microsecond, 0.5, i))
			r.Recv(sim.Message{})
		}
	}}
)

func TestThreadsEqualSecondSimulation(t *testing.T) {
	faster := func(region string, factor float64, ranks ...int) simulatedCase {
		name := region + " faster"
		if factor < 1 {
			name = region + " slower"
		}
		return simulatedCase{name, speedups(faster(region, factor, ranks...)), exact}
	}
	balanced := func(region string) simulatedCase { return simulatedCase{region + " balanced", balance(region), exact} }
	ideal, latency := simulatedCase{"ideal network", job.WhatIf{IdealNetwork: true}, exact}, simulatedCase{"latency", job.WhatIf{Latency: 1e-4}, exact}
	for name, c := range map[string]struct {
		program sim.Program
		cases   []simulatedCase
	}{
		"worker only": {workerOnly, []simulatedCase{
			faster("refine", 10), faster("refine", 0.5, 1, 1), faster("consume", 0.2), faster("prepare", 4), faster("step", 2),
			faster(parallelRegion, 3), balanced("solve"), balanced("refine"), balanced(parallelRegion), latency,
		}},
		"locks":  {locking, []simulatedCase{faster("update", 3), faster("update", 0.5), faster("refine", 20), faster("step", 2), balanced("update")}},
		"nested": {nested, []simulatedCase{faster("refine", 4), faster("solve", 2), faster("main", 2), balanced("refine")}},
		"workers communicate": {workersCommunicate, []simulatedCase{
			faster("produce", 5), faster("consume", 0.5), faster("prepare", 3, 0, 1), balanced("produce"), ideal, latency,
		}},
		"helper": {helped, []simulatedCase{faster("service", 3), faster("prepare", 3), faster("prepare", 0.5), faster("consume", 0.4), latency}},
	} {
		t.Run(name, func(t *testing.T) { equalsSecondSimulation(t, c.program, c.cases...) })
	}
}

func TestThreadsWaitAsSimulated(t *testing.T) {
	for name, p := range map[string]sim.Program{
		"worker only": workerOnly, "locks": locking, "nested": nested, "workers communicate": workersCommunicate, "helper": helped,
	} {
		truth, err := sim.Run(p, t.TempDir())
		must(t, err)
		got := run(t, job.NewRequest(truth.Trace)).Totals
		for metric, want := range truth.Totals {
			if math.Abs(got[metric]-want) > 1e-9*want {
				t.Errorf("%s: %s is %v, want %v", name, metric, got[metric], want)
			}
		}
	}
}

func TestFirstFindingIsOnAWorker(t *testing.T) {
	p, err := sim.Build("hybrid", sim.Size{Ranks: 8, Events: 12_000, Seed: 1})
	must(t, err)
	measured, err := sim.Run(p, t.TempDir())
	must(t, err)
	// The finding's fix shares the function among the three threads, and evens out their noise too.
	fixed, err := sim.RunChanged(p, speedups(faster("rebuild_lists", 3)), "")
	must(t, err)
	findings := run(t, job.NewRequest(measured.Trace)).Findings
	if len(findings) == 0 || !slices.Equal(findings[0].CallPath, p.Culprit.CallPath) || !slices.Equal(findings[0].Ranks, p.Culprit.Ranks) {
		t.Fatalf("the findings are %+v, want %+v first", findings, p.Culprit)
	}
	near(t, "its gain", findings[0].Gain, measured.Runtime-fixed.Runtime, 0.05)
}
