package journal

import (
	"cmp"
	"math/bits"
	"slices"

	"longpole/internal/trace"
)

// A gap is the time between two moments at which a thread's stack is known, such as two MPI calls.
// Its events are held back until it ends, when its time is shared out among the samples.
//
// The kernel gives a sample only every few milliseconds, and many gaps are shorter. But a program
// repeats itself: gaps between the same two stacks that last about as long do the same work. They
// pool their samples, and each is shared out as the pool is. A gap with an empty pool goes to the
// function that holds both its ends.
type gap struct {
	open  bool
	start trace.Ticks
	from  *callPath
	// after is the hash of the stack that it follows.
	after   uint64
	samples []sample
}

// A sample stands for a weight of time, in which its thread ran or else was blocked.
type sample struct {
	at trace.Ticks
	stack
	weight  trace.Ticks
	blocked bool
}

const (
	// A gap with ownSamples needs no pool, and one with manySamples is shared out before it ends.
	ownSamples, manySamples = 5, 4096
	// A pool with fewSamples can be trusted.
	fewSamples, poolSize = 8, 64
	// A function gets no shorter a part of a gap than this, on average.
	shortestPart trace.Ticks = 5000
	// sampleCost is about what a tick, its signal and the unwinding take on a virtual machine.
	sampleCost trace.Ticks = 100e3
	// patience is how far a gap may hold back a rank that is being followed.
	patience trace.Ticks = 250e6
)

type gapKind struct {
	from, to, scope *callPath
	// The hashes tell apart the lines that each function on the stacks has got to.
	after, before uint64
	magnitude     int
}

// pool has the latest samples of a kind of gap, with their places in it from 0 to 1.
type pool struct {
	samples []part
	added   int
	// first are the earliest samples. On a second reading, the pool has them from the start.
	first []part
	// parts has each stack once with its share, in the usual order. It is empty when out of date.
	parts []part
}

// A part's share is a sample's weight, until those are added up.
type part struct {
	stack        *callPath
	place, share float64
}

func (p *pool) add(s part) {
	if p.added < poolSize && p.added == len(p.first) {
		p.samples, p.first = append(p.samples, s), append(p.first, s)
	}
	p.samples[p.added%poolSize], p.parts = s, p.parts[:0]
	p.added++
}

func (p *pool) rewind() {
	p.samples, p.added, p.parts = append(p.samples[:0], p.first...), 0, p.parts[:0]
}

func (p *pool) size() int {
	if p == nil {
		return 0
	}
	return len(p.samples)
}

func (p *pool) shares() []part {
	if len(p.parts) > 0 {
		return p.parts
	}
	var all float64
	for _, s := range p.samples {
		all += s.share
	}
	for _, s := range p.samples {
		i := slices.IndexFunc(p.parts, func(known part) bool { return known.stack == s.stack })
		if i < 0 {
			i, p.parts = len(p.parts), append(p.parts, part{stack: s.stack})
		}
		p.parts[i].place += s.place * s.share / all
		p.parts[i].share += s.share / all
	}
	slices.SortStableFunc(p.parts, func(a, b part) int { return cmp.Compare(a.place/a.share, b.place/b.share) })
	return p.parts
}

func (t *thread) openGap(from *callPath) {
	t.gap = gap{open: true, start: t.now, from: from, after: t.named.hash, samples: t.gap.samples[:0]}
}

func (t *thread) sample(s sample) {
	// A stack that could not be unwound says nothing.
	if !t.gap.open || s.path.depth == 0 {
		return
	}
	if s.weight = cmp.Or(s.weight, usualSamplePeriod); !s.blocked {
		s.path.samples++
	}
	t.j.f.names.spend(t.within(s.path), s.site, s.weight)
	if t.gap.samples = append(t.gap.samples, s); len(t.gap.samples) == manySamples {
		t.splitGap()
	}
}

// catchUp keeps a long gap from holding back those who follow the run.
func (t *thread) catchUp() {
	if t.gap.open && !t.j.f.final && t.now-t.gap.start > patience {
		t.splitGap()
	}
}

func (t *thread) splitGap() {
	last := t.gap.from
	if n := len(t.gap.samples); n > 0 {
		last = t.gap.samples[n-1].path
	}
	t.shareByOwnSamples()
	t.openGap(last)
}

// shareByOwnSamples gives each moment to the nearest sample. Those of blocked time come less often, so with any of them it goes by weight.
func (t *thread) shareByOwnSamples() {
	g := &t.gap
	var all, done trace.Ticks
	for _, s := range g.samples {
		all += s.weight
	}
	byWeight, at := slices.ContainsFunc(g.samples, func(s sample) bool { return s.blocked }), g.start
	for i, s := range g.samples {
		if byWeight {
			at, done = g.start+trace.Ticks(float64(done)/float64(all)*float64(t.now-g.start)), done+s.weight
		} else if i > 0 {
			at = (g.samples[i-1].at + s.at) / 2
		}
		t.moveTo(min(at, t.now), t.within(s.path))
	}
}

// closeGap emits the events of the gap that ends now, at a stack.
func (t *thread) closeGap(to *callPath) {
	g := &t.gap
	if !g.open {
		return
	}
	g.open = false
	length := t.now - g.start
	if length == 0 {
		return
	}
	p := t.poolSamples(to, length)
	switch {
	case len(g.samples) >= ownSamples:
		t.shareByOwnSamples()
	case p == nil:
		t.moveTo(g.start, t.within(g.from.common(to)))
	case length < shortestPart*trace.Ticks(len(p.shares())):
		t.moveTo(g.start, t.within(p.samples[max(p.added-1, 0)%poolSize].stack))
	default:
		done := 0.0
		for _, part := range p.shares() {
			t.moveTo(min(g.start+trace.Ticks(done*float64(length)), t.now), t.within(part.stack))
			done += part.share
		}
	}
}

// magnitudeOf classes a gap by its length. A sample makes its gap longer by an amount that cannot be measured, so
// gaps that are not far longer than that are all one class. Otherwise each class would get the samples of shorter work.
func magnitudeOf(length trace.Ticks, samples int) int {
	return bits.Len64(uint64(max(length-trace.Ticks(samples)*sampleCost, 4*sampleCost)))
}

// poolSamples adds the gap's samples to its pools, and returns the one to share it out by, or nil.
func (t *thread) poolSamples(to *callPath, length trace.Ticks) *pool {
	if t.pools == nil && len(t.gap.samples) == 0 {
		return nil
	}
	exact := gapKind{from: t.gap.from, to: to, after: t.gap.after, before: t.named.hash, magnitude: magnitudeOf(length, len(t.gap.samples))}
	if n := len(t.scopes); n > 0 {
		exact.scope = t.scopes[n-1].path
	}
	anyEnd := exact
	anyEnd.to, anyEnd.before = nil, 0
	if len(t.gap.samples) > 0 {
		t.addToPool(exact, length)
		t.addToPool(anyEnd, length)
	}
	own := t.pools[exact]
	if own.size() >= fewSamples || length < sampleCost {
		return own
	}
	// A gap that is a little longer or shorter than usual, or that ends elsewhere, is still the usual work.
	for _, kind := range [...]gapKind{exact, anyEnd} {
		for _, step := range [...]int{0, -1, 1} {
			kind.magnitude = exact.magnitude + step
			if near := t.pools[kind]; near.size() >= fewSamples {
				return near
			}
		}
	}
	return own
}

func (t *thread) addToPool(kind gapKind, length trace.Ticks) {
	if t.pools == nil {
		t.pools = map[gapKind]*pool{}
	}
	if t.pools[kind] == nil {
		t.pools[kind] = &pool{}
	}
	// Of more than the pool holds, the last would stand only for the end of the gap.
	g := &t.gap
	for i, stride := 0, 1+len(g.samples)/poolSize; i < len(g.samples); i += stride {
		s := &g.samples[i]
		t.pools[kind].add(part{s.path, float64(s.at-g.start) / float64(length), float64(s.weight)})
	}
}
