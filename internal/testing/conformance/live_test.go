package conformance

import (
	"testing"
	"time"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/record/live"
	"longpole/internal/record/live/livetest"
	"longpole/internal/trace"
)

// withoutLoops has no loops of polls, as the end of a window may end one that the whole run lets go on.
type withoutLoops struct{ *program }

func (p withoutLoops) Region(id trace.RegionID) trace.Region {
	region := p.program.Region(id)
	region.Traits &^= trace.Repeats
	return region
}

func TestLiveWindowsAddUpToTheWholeRun(t *testing.T) {
	for seed, tried := *firstSeed, 0; tried < 60; seed++ {
		p, made := generate(seed)
		if made.skewed || made.bare || made.nested || made.damaged || made.teams {
			continue
		}
		tried++
		want, _ := referenceOf(t, withoutLoops{p}, job.AllWaits)
		for _, windows := range []time.Duration{1, 7, 60} {
			replay := livetest.New(otf2write.Whole{Definitions: &p.defs, Region: withoutLoops{p}.Region, Events: p.events})
			sums := map[string]float64{}
			for _, u := range replay.Watch(t, live.Options{Window: replay.Length()/windows + 1}) {
				for name, value := range u.Window.Totals {
					sums[name] += value
				}
			}
			for m := range metric.Common {
				if m.IsWait() && !nearly(sums[m.Name()], want.totals[m.Name()]) {
					t.Errorf("%v, %d windows: %s is %v, want %v", made, windows, m.Name(), sums[m.Name()], want.totals[m.Name()])
				}
			}
		}
	}
}
