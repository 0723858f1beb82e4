package live_test

import (
	"testing"
	"testing/synctest"
	"time"

	"longpole/internal/record/journal"
	"longpole/internal/record/live"
	"longpole/internal/record/live/livetest"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// queued is a run that starts a while after the watching, and then goes at the pace of the clock.
type queued struct {
	*livetest.Replay
	start time.Time
	defs  trace.Definitions
}

func (q *queued) Definitions() *trace.Definitions { return &q.defs }

func (q *queued) Poll(upTo trace.Ticks, emit journal.Emit) (bool, error) {
	if time.Now().Before(q.start) {
		return false, nil
	}
	q.defs = *q.Replay.Definitions()
	return q.Replay.Poll(min(upTo, trace.Ticks(time.Since(q.start).Seconds()*float64(q.defs.TicksPerSecond))), emit)
}

func TestRanksThatStartLateAreNotSilent(t *testing.T) {
	replay := replayOf(t, shifting(t, 2, 150))
	synctest.Test(t, func(t *testing.T) {
		run := &queued{replay, time.Now().Add(time.Minute), *replay.Definitions()}
		run.defs.Processes = nil
		check(t, live.Watch(t.Context(), run, live.Options{Window: time.Second}, func(u *result.Update) error {
			if u.Stall != nil {
				t.Errorf("at %v s there is a stall: %+v", u.To, u.Stall)
			}
			return nil
		}))
	})
}
