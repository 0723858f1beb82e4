package clocks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// A tick is a nanosecond here.
const (
	latency     = 2_000
	millisecond = 1_000_000
	runTime     = 1000 * millisecond
)

// world is a run of one rank to each clock, whose true times are known.
type world struct {
	Layout
	faults []trace.Shift
	infos  []analysis.RankInfo
	random *rand.Rand
	// shards share the messages at random.
	shards []Evidence
}

// newWorld makes clocks whose offsets, and drifts over the run, are up to fault either way.
func newWorld(clocks, shards int, fault float64) *world {
	w := &world{Layout: NewLayout(make([]trace.Process, clocks), map[int]bool{0: true}), random: rand.New(rand.NewPCG(1, 2)), shards: make([]Evidence, shards)}
	for range clocks {
		f := trace.Shift{Offset: fault * (2*w.random.Float64() - 1), Drift: fault * (2*w.random.Float64() - 1) / runTime}
		w.faults, w.infos = append(w.faults, f), append(w.infos, analysis.RankInfo{Recorded: true, First: f.Apply(0), Last: f.Apply(runTime)})
	}
	return w
}

// send adds messages throughout the run, which are received after the latency and on average slack more.
func (w *world) send(from, to, count int, slack float64) {
	for i := range count {
		at := trace.Ticks((float64(i) + w.random.Float64()) * runTime / float64(count))
		w.message(from, to, at, at+latency+trace.Ticks(slack*w.random.ExpFloat64()))
	}
}

func (w *world) message(from, to int, sent, received trace.Ticks) {
	shard := &w.shards[w.random.Uint64()%uint64(len(w.shards))]
	shard.Messages.order(Clock(from), w.faults[from].Apply(sent), Clock(to), w.faults[to].Apply(received), w.Count)
}

// exchange joins the clocks both ways in a periodic grid of two dimensions.
func (w *world) exchange(count int) *world {
	for clock := range w.Count {
		for _, stride := range []int{1, int(math.Sqrt(float64(w.Count)))} {
			w.send(clock, (clock+stride)%w.Count, count, latency)
			w.send((clock+stride)%w.Count, clock, count, latency)
		}
	}
	return w
}

func (w *world) pipeline(count int) *world {
	for clock := 1; clock < w.Count; clock++ {
		w.send(clock-1, clock, count, latency)
	}
	return w
}

func (w *world) fit() Correction {
	var all Evidence
	for i := range w.shards {
		w.shards[i].tidy(w.Layout)
		all.Merge(&w.shards[i], w.Layout)
	}
	return Fit(&all, w.Layout, w.infos)
}

// spread is the most that two corrected clocks differ by, at the start or the end.
func (w *world) spread(c Correction) (most trace.Ticks) {
	for _, t := range []trace.Ticks{0, runTime} {
		var shown []trace.Ticks
		for clock, fault := range w.faults {
			shown = append(shown, c.Shifts[clock].Apply(fault.Apply(t)))
		}
		most = max(most, slices.Max(shown)-slices.Min(shown))
	}
	return most
}

func TestFindsClocksToWithinTheLatency(t *testing.T) {
	// The second is as for nodes whose clocks were never set.
	for _, offset := range []float64{0, 1e15} {
		w := newWorld(1024, 3, millisecond)
		for clock := range w.faults {
			w.faults[clock].Offset += offset * float64(clock%5)
			w.infos[clock].First, w.infos[clock].Last = w.faults[clock].Apply(0), w.faults[clock].Apply(runTime)
		}
		if c := w.exchange(40).fit(); !c.Consistent || w.spread(c) > latency {
			t.Errorf("with offsets of %g, the clocks differ by %d ticks; consistent: %v", offset, w.spread(c), c.Consistent)
		}
	}
}

func TestLeavesSoundClocksAlone(t *testing.T) {
	if c := newWorld(16, 1, 0).exchange(40).fit(); c.Shifts != nil {
		t.Errorf("clocks that break no bound were moved by %d ticks", c.Largest)
	}
	w := newWorld(16, 1, 0)
	w.faults[5].Offset = millisecond
	c := w.exchange(40).fit()
	for clock, shift := range c.Shifts {
		if moved := float64(shift.Apply(runTime)-runTime) + w.faults[clock].Offset; math.Abs(moved) > latency/4 || clock != 5 && math.Abs(moved) > 10 {
			t.Errorf("clock %d ends up %g ticks off", clock, moved)
		}
	}
}

func TestOneSidedBoundsAreKept(t *testing.T) {
	w := newWorld(500, 1, millisecond).pipeline(20)
	c := w.fit()
	for clock := 1; clock < w.Count; clock++ {
		for _, p := range w.shards[0].Messages.Links[Pair{Clock(clock - 1), Clock(clock)}].Ahead.Points {
			if early := c.Shifts[clock-1].Apply(p.Time) - c.Shifts[clock].Apply(p.Time+p.Lead); early > 0 {
				t.Fatalf("a message still reaches clock %d %d ticks early", clock, early)
			}
		}
	}
	if c.Largest > 3*millisecond {
		t.Errorf("a clock moved by %d ticks", c.Largest)
	}
}

func TestInitAndFinalizeSettleAPipeline(t *testing.T) {
	w := newWorld(20, 1, 0)
	e := &w.shards[0]
	// Each stage is ahead of the one before, so no message shows a fault.
	for clock := range w.faults {
		f := trace.Shift{Offset: float64(clock) * millisecond / 20}
		w.faults[clock] = f
		e.Init = append(e.Init, Stay{Clock(clock), f.Apply(-latency), f.Apply(0)})
		e.Finalize = append(e.Finalize, Stay{Clock(clock), f.Apply(runTime - latency), f.Apply(runTime)})
	}
	if c := w.pipeline(20).fit(); c.Shifts == nil || w.spread(c) > millisecond/50 {
		t.Errorf("the clocks were not brought together: the largest shift is %d ticks", c.Largest)
	}
}

func TestLooseBoundsDoNotDrawClocksToTheirMiddle(t *testing.T) {
	w := newWorld(3, 1, 0)
	w.faults[1].Offset = -10 * latency
	w.send(0, 1, 40, latency)
	w.send(1, 0, 40, latency)
	w.send(0, 2, 40, latency)
	for at := trace.Ticks(0); at < runTime; at += 100 * millisecond {
		w.message(2, 0, at, at+50*millisecond)
	}
	if c := w.fit(); w.spread(c) > 10*latency {
		t.Errorf("the clocks differ by %d ticks", w.spread(c))
	}
}

func TestAContradictionIsOutvoted(t *testing.T) {
	w := newWorld(16, 1, millisecond).exchange(40)
	w.message(3, 4, runTime/2, runTime/4)
	if c := w.fit(); c.Consistent || w.spread(c) > latency {
		t.Errorf("the clocks differ by %d ticks; consistent: %v", w.spread(c), c.Consistent)
	}
}

func TestDenseTrafficIsThinnedAlikeForAnySplit(t *testing.T) {
	fit := func(shards int) Correction {
		w := newWorld(100, shards, millisecond)
		for from := range w.Count {
			for to := range w.Count {
				if from != to {
					w.send(from, to, 6, latency)
				}
			}
		}
		c := w.fit()
		if kept := len(w.shards[0].Messages.Links); kept > 32*w.Count || w.spread(c) > latency {
			t.Errorf("%d shards: %d pairs were kept, and the clocks differ by %d ticks", shards, kept, w.spread(c))
		}
		return c
	}
	if !reflect.DeepEqual(fit(1), fit(7)) {
		t.Error("the shifts depend on the split")
	}
}

func BenchmarkFit(b *testing.B) {
	for _, clocks := range []int{1 << 10, 1 << 13, 1 << 16} {
		for name, talk := range map[string]func(*world, int) *world{"grid": (*world).exchange, "pipeline": (*world).pipeline} {
			b.Run(fmt.Sprint(name, "-", clocks), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					w := talk(newWorld(clocks, 1, millisecond), 20)
					b.StartTimer()
					c := w.fit()
					b.ReportMetric(float64(w.spread(c)), "ticks-apart")
					if !c.Consistent {
						b.Error("bounds are still broken")
					}
				}
			})
		}
	}
}
