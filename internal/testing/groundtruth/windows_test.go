package groundtruth

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
)

func TestWindowsEqualSecondSimulation(t *testing.T) {
	const window sim.Comm = 1
	slow := func(r *sim.Rank, rank int) {
		if r.ID() == rank {
			r.Work(refine, 20*sim.Millisecond)
		}
	}
	// In a ring, each rank exposes its window to the one before it.
	ring := func(r *sim.Rank, beforePost, beforeComplete int) {
		before, after := (r.ID()+3)%4, (r.ID()+1)%4
		slow(r, beforePost)
		r.Post(window, before)
		r.Start(window, after)
		r.Put(window, after, 64)
		slow(r, beforeComplete)
		r.Complete(window, after)
		r.AwaitComplete(window, before)
	}
	for wait, step := range map[metric.ID]func(*sim.Rank){
		metric.WaitFence: func(r *sim.Rank) { slow(r, 3); r.Put(window, 0, 64); r.Fence(window) },
		metric.LatePost:  func(r *sim.Rank) { ring(r, 3, -1) },
		metric.EarlyWait: func(r *sim.Rank) { ring(r, -1, 3) },
		metric.WaitWindowLock: func(r *sim.Rank) {
			// The ranks come in order, whatever the noise.
			r.Work(prepare, sim.Millisecond<<r.ID()/2)
			r.WithWindowLock(window, 0, func() { r.Work(refine, 20*sim.Millisecond) })
		},
	} {
		t.Run(wait.Name(), func(t *testing.T) {
			p := sim.Program{Ranks: 4, Seed: 3, Main: func(r *sim.Rank) {
				for i := range 6 {
					r.Work(prepare, r.Jitter(sim.Millisecond, 0.2, i))
					step(r)
					// Those that wait for rank 3 then have most to do.
					r.Work(solve, sim.Millisecond<<((r.ID()+1)%4))
					r.Barrier(sim.World)
				}
			}}
			p.AddComm("window", []int{0, 1, 2, 3})
			truth, err := sim.Run(p, t.TempDir())
			must(t, err)
			if truth.Totals[wait.Name()] < 0.1 {
				t.Fatalf("the program hardly waits: %v", truth.Totals)
			}
			near(t, wait.Name(), run(t, job.NewRequest(truth.Trace)).Totals[wait.Name()], truth.Totals[wait.Name()], exact)
			equalsSecondSimulation(t, p, simulatedCase{"faster", speedups(faster("refine", 2)), exact}, simulatedCase{"slower", speedups(faster("refine", 0.5)), exact})
		})
	}
}

// Each delay in rma-8 is a sleep of 120 ms, on a machine with fewer cores than ranks.
func TestFindsTheWaitsPlantedOnAWindow(t *testing.T) {
	summary := run(t, job.NewRequest(recorded(t, "rma-8")))
	if got := summary.Structure; got.Pattern != "one-sided" {
		t.Errorf("the structure is %+v", got)
	}
	totals := summary.Totals
	for wait, planted := range map[metric.ID]float64{
		metric.WaitHandle: 2 * 7 * 0.12, metric.WaitFence: 3 * 7 * 0.12, metric.LatePost: 3 * 4 * 0.12, metric.EarlyWait: 3 * 4 * 0.12,
		metric.WaitWindowLock: 7 * 0.09,
	} {
		near(t, wait.Name(), totals[wait.Name()], planted, 0.1)
	}
}
