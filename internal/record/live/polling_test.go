package live_test

import (
	"math"
	"testing"
	"time"

	"longpole/internal/record/live"
	"longpole/internal/testing/sim"
)

func TestALoopOfPollsWaitsAcrossWindows(t *testing.T) {
	produce := sim.Function("produce", "main.c", 1)
	truth, err := sim.Run(sim.Program{Ranks: 2, Main: func(r *sim.Rank) {
		for range 5 {
			if r.ID() == 0 {
				r.Work(produce, 10*sim.Millisecond)
				r.Send(sim.Message{Peer: 1})
			} else {
				r.Irecv(sim.Message{})
				r.Spin()
			}
		}
	}}, t.TempDir())
	check(t, err)
	for _, window := range []time.Duration{3 * time.Millisecond, time.Second} {
		updates := replayOf(t, truth.Trace).Watch(t, live.Options{Window: window})
		got, want := updates[len(updates)-1].SoFar.Totals["late_sender"], truth.Totals["late_sender"]
		if want < 0.049 || math.Abs(got-want) > 1e-9 {
			t.Errorf("in windows of %v, late_sender is %v, want %v", window, got, want)
		}
	}
}
