package groundtruth

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

func TestPollingEqualsSecondSimulation(t *testing.T) {
	for name, bytes := range map[string]int64{"eager": 8, "rendezvous": 1 << 20} {
		ring := sim.Program{Ranks: 4, Seed: 3, Main: func(r *sim.Rank) {
			for i := range 10 {
				if r.ID() == 2 {
					r.Work(refine, 2*sim.Millisecond)
				}
				r.Irecv(sim.Message{Peer: (r.ID() + 3) % 4})
				r.Work(solve, r.Jitter(500*sim.Microsecond, 0.5, i))
				r.Isend(sim.Message{Peer: (r.ID() + 1) % 4, Bytes: bytes})
				r.Spin()
			}
		}}
		t.Run(name, func(t *testing.T) {
			truth, err := sim.Run(ring, t.TempDir())
			must(t, err)
			got := run(t, job.NewRequest(truth.Trace)).Totals
			near(t, "waiting", got["late_sender"]+got["late_receiver"], truth.Totals["late_sender"]+truth.Totals["late_receiver"], exact)
			equalsSecondSimulation(t, ring,
				simulatedCase{"faster", speedups(faster("refine", 4)), 1e-3},
				simulatedCase{"slower", speedups(faster("solve", 0.1, 0, 0)), 1e-3})
		})
	}
}
