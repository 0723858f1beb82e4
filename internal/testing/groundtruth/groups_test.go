package groundtruth

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func TestOtherCollectivesEqualSecondSimulation(t *testing.T) {
	const bridge sim.Comm = 1
	for name, c := range map[string]struct {
		meet func(*sim.Rank)
		wait metric.ID
		// An inferred wait lacks the messages' few microseconds.
		tolerance float64
	}{
		"neighbours":         {func(r *sim.Rank) { r.NeighbourAlltoall([]int{(r.ID() + 1) % 8, (r.ID() + 7) % 8}, 64) }, metric.WaitNeighbour, exact},
		"inter-communicator": {func(r *sim.Rank) { r.Allreduce(bridge, 8) }, metric.WaitNxN, exact},
		"creation":           {func(r *sim.Rank) { r.CommDup(sim.World) }, metric.WaitHandle, exact},
		"tree":               {func(r *sim.Rank) { r.TreeReduce(8) }, metric.WaitTree, 0.01},
	} {
		t.Run(name, func(t *testing.T) {
			p := sim.Program{Ranks: 8, Seed: 3, Main: func(r *sim.Rank) {
				for i := range 6 {
					r.Work(prepare, r.Jitter(sim.Millisecond, 0.2, i))
					if r.ID() == 7 {
						r.Work(refine, 20*sim.Millisecond)
					}
					c.meet(r)
					// Those that wait for rank 7 then have most to do.
					r.Work(solve, trace.Ticks(r.ID()%7)*sim.Millisecond)
					r.Barrier(sim.World)
				}
			}}
			p.AddInterComm("bridge", []int{0, 2, 4}, []int{1, 3, 5, 6, 7})
			truth, err := sim.Run(p, t.TempDir())
			must(t, err)
			near(t, c.wait.Name(), run(t, job.NewRequest(truth.Trace)).Totals[c.wait.Name()], truth.Totals[c.wait.Name()], c.tolerance)
			equalsSecondSimulation(t, p,
				simulatedCase{"faster", speedups(faster("refine", 2)), c.tolerance}, simulatedCase{"slower", speedups(faster("refine", 0.5)), c.tolerance})
		})
	}
}
