package launches

import (
	"math/rand/v2"
	"slices"
	"testing"

	"longpole/internal/trace"
)

const us = 1000

// A program submits work, and loses some of it.
type program struct {
	streams, batch int
	// named and sited say whether calls give their stream and their site.
	named, sited bool
	// pause is the most that the host computes between two calls, and length the most that work takes.
	pause, length int64
	lose          float64
	// drift is how fast the GPU's clock falls behind.
	drift float64
}

// run leaves the number of each work's true call in its Region. The host waits for the device after each batch of calls.
func (p program) run(seed uint64, calls int) *Rank {
	random := rand.New(rand.NewPCG(seed, 1))
	some := func(most int64) trace.Ticks { return trace.Ticks(random.Int64N(most + 1)) }
	r := &Rank{TicksPerSecond: 1e9, Streams: make([]Stream, p.streams)}
	var now trace.Ticks
	free := make([]trace.Ticks, p.streams)
	for i := range calls {
		stream := random.IntN(p.streams)
		c := Call{Begin: now + 1 + some(p.pause), Done: Never, Stream: None}
		if c.End = c.Begin + 5*us + some(3*us); p.named {
			c.Stream = int32(stream)
		}
		if p.sited {
			c.Site = uint32(1 + i%p.batch)
		}
		w := Work{Start: max(c.End+some(3*us), free[stream]+some(2*us)), Site: c.Site, Region: trace.RegionID(i)}
		w.End = w.Start + trace.Ticks(p.length/2) + some(p.length/2)
		now, free[stream], r.Calls = c.End, w.End, append(r.Calls, c)
		if random.Float64() >= p.lose {
			w.Start, w.End = w.Start-trace.Ticks(p.drift*float64(w.Start)), w.End-trace.Ticks(p.drift*float64(w.End))
			r.Streams[stream].Work = append(r.Streams[stream].Work, w)
		}
		if i%p.batch == p.batch-1 {
			r.Fences = append(r.Fences, Fence{now, max(now, slices.Max(free)) + 3*us, None})
			now = r.Fences[len(r.Fences)-1].Done
		}
	}
	return r
}

func TestWorkFindsItsCallDespiteLosses(t *testing.T) {
	for name, c := range map[string]struct {
		program
		// wrong is the share of work that may get another call than its own.
		wrong float64
	}{
		"nothing lost":               {program{streams: 3, batch: 50, named: true, pause: 5 * us, length: 200 * us}, 0},
		"a wait after each":          {program{streams: 1, batch: 1, pause: 2 * us, length: 6 * us, lose: 0.1}, 0},
		"a slow host":                {program{streams: 2, batch: 500, named: true, pause: 200 * us, length: 4 * us, lose: 0.05}, 0.002},
		"long queues with holes":     {program{streams: 1, batch: 200, pause: us, length: 100 * us, lose: 0.01}, 0.002},
		"long queues and sites":      {program{streams: 1, batch: 20, sited: true, pause: us, length: 100 * us, lose: 0.2}, 0},
		"a drifting clock":           {program{streams: 1, batch: 2, pause: 600 * us, length: 400 * us, lose: 0.01, drift: 4e-5}, 0.002},
		"unnamed streams with sites": {program{streams: 4, batch: 20, sited: true, pause: 5 * us, length: 100 * us, lose: 0.02}, 0.002},
		"unnamed streams":            {program{streams: 4, batch: 20, pause: 400 * us, length: 20 * us, lose: 0.02}, 0.01},
	} {
		t.Run(name, func(t *testing.T) {
			var pieces, wrong, unpaired float64
			for seed := range uint64(5) {
				r := c.run(seed, 4000)
				r.Pair()
				checkOrder(t, r)
				for _, w := range r.allWork {
					if pieces++; w.Call == None {
						unpaired++
					} else if w.Call != int32(w.Region) {
						wrong++
					}
				}
			}
			if wrong+unpaired > c.wrong*pieces {
				t.Errorf("of %v pieces, %v have a wrong call and %v none", pieces, wrong, unpaired)
			}
		})
	}
}

func checkOrder(t *testing.T, r *Rank) {
	t.Helper()
	taken := map[int32]bool{}
	for _, s := range r.Streams {
		latest := int32(None)
		for i, w := range s.Work {
			if i > 0 && w.Start < s.Work[i-1].End || w.Call != None && (w.Call <= latest || taken[w.Call]) {
				t.Fatalf("%+v is out of order, or its call is taken", w)
			}
			latest, taken[w.Call] = max(latest, w.Call), true
		}
	}
}

func TestADriftingClockIsCorrected(t *testing.T) {
	r := program{streams: 1, batch: 1, pause: 600 * us, length: 400 * us, drift: 5e-5}.run(1, 3000)
	recorded := slices.Clone(r.Streams[0].Work)
	r.Pair()
	for i, w := range r.Streams[0].Work {
		if c := r.Calls[i]; w.Start < c.Begin-3*us || w.End > c.Done || w.End-w.Start != recorded[i].End-recorded[i].Start {
			t.Fatalf("%+v became %+v, and its call is %+v", recorded[i], w, c)
		}
	}
}

func TestWorkIsLeftWithoutACallThatCannotBeItsOwn(t *testing.T) {
	r := &Rank{
		TicksPerSecond: 1e6,
		Calls: []Call{
			{Begin: 0, End: 5, Done: Never}, {Begin: 1000, End: 1005, Done: Never, Class: ToHost},
			{Begin: 5000, End: 5005, Done: Never}, {Begin: 6000, End: 6005, Done: Never, Class: Graph},
		},
		Fences:  []Fence{{Before: 10, Done: 100}},
		Streams: []Stream{{Work: []Work{{Start: 1010, End: 1020}, {Start: 5010, End: 5020}, {Start: 6010, End: 6020}, {Start: 6021, End: 6030}}}},
	}
	r.Pair()
	for i, want := range []int32{None, 2, 3, 3} {
		if got := r.Streams[0].Work[i].Call; got != want {
			t.Errorf("piece %d has call %d, want %d", i, got, want)
		}
	}
}

func BenchmarkPair(b *testing.B) {
	const calls = 100_000
	r := program{streams: 1, batch: 200, pause: us, length: 100 * us, lose: 0.01}.run(1, calls)
	for b.Loop() {
		r.Pair()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/calls, "ns/call")
}
