package groundtruth

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// created runs steps in which each rank creates three threads, joins them and takes part in a reduction.
func created(body func(r *sim.Rank, work func(*sim.Func, trace.Ticks))) sim.Program {
	return sim.Program{Ranks: 3, Threads: 4, ThreadOverhead: 2 * sim.Microsecond, Seed: 3, Main: func(r *sim.Rank) {
		for i := range 6 {
			r.Work(prepare, r.Jitter(300*sim.Microsecond, 0.5, i))
			var threads []sim.Thread
			for thread := 1; thread <= 3; thread++ {
				threads = append(threads, r.Create(thread, service, func(r *sim.Rank) {
					body(r, func(f *sim.Func, d trace.Ticks) { r.Work(f, r.Jitter(d*sim.Microsecond, 0.2, i, thread, int(d))) })
				}))
			}
			for _, thread := range threads {
				r.Join(thread)
			}
			r.Allreduce(sim.World, 8)
		}
	}}
}

// queued gives each rank a producer, with a queue of so many items to the main thread.
func queued(room int, producing func(rank int) (*sim.Func, trace.Ticks), consuming trace.Ticks) sim.Program {
	const items = 40
	return sim.Program{Ranks: 3, Threads: 2, ThreadOverhead: 1, Main: func(r *sim.Rank) {
		ready := 0
		change := func(r *sim.Rank, by, unless int) {
			for r.Lock(1); ready == unless; {
				r.Await(1)
			}
			ready += by
			r.Broadcast(1)
			r.Unlock(1)
		}
		producer := r.Create(1, service, func(r *sim.Rank) {
			for range items {
				f, d := producing(r.ID())
				r.Work(f, d*sim.Microsecond)
				change(r, 1, room)
			}
		})
		for range items {
			change(r, -1, 0)
			r.Work(consume, consuming*sim.Microsecond)
			r.Allreduce(sim.World, 8)
		}
		r.Join(producer)
	}}
}

var (
	underMutex = created(func(r *sim.Rank, work func(*sim.Func, trace.Ticks)) {
		r.Compute(trace.Ticks(r.Thread()) * 20 * sim.Microsecond)
		r.Lock(1)
		work(update, 500)
		r.Unlock(1)
		work(solve, 400)
	})
	atBarriers = created(func(r *sim.Rank, work func(*sim.Func, trace.Ticks)) {
		if r.Thread() == 2 {
			work(refine, 900)
		} else {
			work(consume, 500)
		}
		r.ThreadBarrier(3)
		work(solve, 300)
	})
	// Only rank 2's consumer waits for its producer after the first item, but the others would if that were faster.
	oneSlowProducer = queued(2, func(rank int) (*sim.Func, trace.Ticks) {
		if rank == 2 {
			return refine, 1200
		}
		return produce, 800
	}, 200)
	// The producers are done long before their consumers.
	slowConsumers = queued(100, func(int) (*sim.Func, trace.Ticks) { return produce, 301 }, 1000)
)

func TestPOSIXThreadsEqualSecondSimulation(t *testing.T) {
	// The replay knows nothing of a mutex that was free, and a queue's calls take a tick each.
	const nearly = 1e-4
	by := func(region string, factor float64) simulatedCase {
		return simulatedCase{region, speedups(faster(region, factor)), nearly}
	}
	for name, c := range map[string]struct {
		program sim.Program
		cases   []simulatedCase
	}{
		"mutex":          {underMutex, []simulatedCase{by("update", 3), by("update", 0.5), by("solve", 4), by("prepare", 2), by("main", 2)}},
		"barriers":       {atBarriers, []simulatedCase{by("refine", 4), by("consume", 0.4), by("service", 2)}},
		"slow producer":  {oneSlowProducer, []simulatedCase{by("refine", 1.2), by("refine", 2), by("produce", 0.5), by("consume", 0.1)}},
		"slow consumers": {slowConsumers, []simulatedCase{by("consume", 2), by("consume", 10), by("produce", 0.2)}},
	} {
		t.Run(name, func(t *testing.T) { equalsSecondSimulation(t, c.program, c.cases...) })
	}
}

func TestPOSIXThreadsWaitAsSimulated(t *testing.T) {
	for _, c := range []struct {
		program        sim.Program
		wait           metric.ID
		kind, function string
	}{
		{underMutex, metric.WaitMutex, "lock-contention", "update"},
		{atBarriers, metric.WaitThreadBarrier, "thread-imbalance", "refine"},
		{oneSlowProducer, metric.WaitNxN, "load-imbalance", "refine"},
	} {
		truth, err := sim.Run(c.program, t.TempDir())
		must(t, err)
		got := run(t, job.NewRequest(truth.Trace))
		near(t, c.wait.Name(), got.Totals[c.wait.Name()], truth.Totals[c.wait.Name()], 1e-9)
		if f := got.Findings; truth.Totals[c.wait.Name()] == 0 || len(f) == 0 || f[0].Kind != c.kind || f[0].CallPath[len(f[0].CallPath)-1] != c.function {
			t.Errorf("the findings are %+v, want %s in %s", f, c.kind, c.function)
		}
	}
}

func TestThreadsThatShareTheWorkEvenlyGetNoFinding(t *testing.T) {
	truth, err := sim.Run(sim.Program{Ranks: 2, Threads: 4, Main: func(r *sim.Rank) {
		for range 5 {
			r.Work(prepare, sim.Millisecond)
			var threads []sim.Thread
			for thread := 1; thread <= 3; thread++ {
				threads = append(threads, r.Create(thread, solve, func(r *sim.Rank) { r.Compute(20 * sim.Millisecond) }))
			}
			for _, thread := range threads {
				r.Join(thread)
			}
			r.Allreduce(sim.World, 8)
		}
	}}, t.TempDir())
	must(t, err)
	if got := run(t, job.NewRequest(truth.Trace)); len(got.Faults()) > 0 || len(got.NotAnalysed) > 0 {
		t.Errorf("the findings are %+v, and not analysed is %v", got.Findings, got.NotAnalysed)
	}
}
