// Package clocks fits an offset and a drift to each clock of a run, from what must have happened before what.
//
// A Checker notices that clocks disagree. Only then do the rest run.
// Gather reduces a shard's messages and collectives to a convex hull for each pair of clocks and direction.
// Fit draws lines midway between the hulls, and finds the shifts that agree best with all those lines
// without crossing a bound. docs/clocks.md gives the rules.
package clocks

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Clock numbers a set of ranks whose timestamps are taken to agree.
type Clock int32

// Pair is two clocks, the lower first.
type Pair struct{ Low, High Clock }

// Point says that when a pair's low clock showed Time, the high one was at most Lead ahead of it.
// In the hull of the other direction, it was at most Lead behind.
type Point struct{ Time, Lead trace.Ticks }

// Hull holds bounds in one direction. No straight line can pass under its corners and over another point,
// so only those are kept.
type Hull struct {
	Points []Point
	// corners counts the points as of the last reduce.
	corners int
}

func (h *Hull) add(p Point) {
	if h.Points = append(h.Points, p); len(h.Points) > 2*h.corners+8 {
		h.reduce()
	}
}

// reduce leaves the corners of the lower convex hull, in order of time.
func (h *Hull) reduce() {
	slices.SortFunc(h.Points, func(a, b Point) int { return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Lead, b.Lead)) })
	kept := h.Points[:0]
	for _, p := range h.Points {
		if len(kept) > 0 && kept[len(kept)-1].Time == p.Time {
			continue
		}
		for len(kept) > 1 && !below(kept[len(kept)-2], kept[len(kept)-1], p) {
			kept = kept[:len(kept)-1]
		}
		kept = append(kept, p)
	}
	h.Points, h.corners = kept, len(kept)
}

// below reports whether b lies under the line from a to c. It is exact, or the hull would depend on the order of its points.
func below(a, b, c Point) bool {
	leftHigh, leftLow := product(b.Lead-a.Lead, c.Time-a.Time)
	rightHigh, rightLow := product(c.Lead-a.Lead, b.Time-a.Time)
	return leftHigh < rightHigh || leftHigh == rightHigh && leftLow < rightLow
}

// product multiplies to 128 bits.
func product(signed, positive trace.Ticks) (high int64, low uint64) {
	upper, low := bits.Mul64(uint64(signed), uint64(positive))
	if signed < 0 {
		upper -= uint64(positive)
	}
	return int64(upper), low
}

// at is the bound at a time between the first corner and the last.
func (h *Hull) at(t trace.Ticks) float64 {
	i, found := slices.BinarySearchFunc(h.Points, t, func(p Point, t trace.Ticks) int { return cmp.Compare(p.Time, t) })
	if found {
		return float64(h.Points[i].Lead)
	}
	a, b := h.Points[i-1], h.Points[i]
	return float64(a.Lead) + float64(b.Lead-a.Lead)*float64(t-a.Time)/float64(b.Time-a.Time)
}

// Link is all the bounds between two clocks.
type Link struct{ Ahead, Behind Hull }

func (l *Link) merge(other *Link) {
	for _, p := range other.Ahead.Points {
		l.Ahead.add(p)
	}
	for _, p := range other.Behind.Points {
		l.Behind.add(p)
	}
}

func (l *Link) reduce() {
	l.Ahead.reduce()
	l.Behind.reduce()
}

// Bounds is the links of a limited number of pairs. Merging is commutative and associative.
type Bounds struct {
	Links map[Pair]*Link
	// pruned counts the links as of the last prune.
	pruned int
}

func (b *Bounds) link(pair Pair) *Link {
	link := b.Links[pair]
	if link == nil {
		if b.Links == nil {
			b.Links = map[Pair]*Link{}
		}
		link = &Link{}
		b.Links[pair] = link
	}
	return link
}

// order notes that something at a time on one clock came no later than something on another, of so many clocks.
func (b *Bounds) order(first Clock, before trace.Ticks, second Clock, after trace.Ticks, clocks int) {
	if first < second {
		b.link(Pair{first, second}).Ahead.add(Point{before, after - before})
	} else {
		b.link(Pair{second, first}).Behind.add(Point{after, after - before})
	}
	if len(b.Links) > 2*b.pruned+clocks {
		b.prune(clocks)
	}
}

func (b *Bounds) merge(other *Bounds) {
	for pair, more := range other.Links {
		b.link(pair).merge(more)
	}
}

// prune keeps the pairs that are among the first few of either clock, in an arbitrary but fixed order.
// What would stay among all pairs also stays among any part of them, so it can be done at any time.
func (b *Bounds) prune(clocks int) {
	const fewestPartners, mostPartners, pairs = 3, 32, 1 << 15
	partners := int32(min(max(pairs/clocks, fewestPartners), mostPartners))
	seen := make([]int32, clocks)
	for _, pair := range slices.SortedFunc(maps.Keys(b.Links), func(a, b Pair) int { return cmp.Compare(a.hash(), b.hash()) }) {
		if seen[pair.Low] >= partners && seen[pair.High] >= partners {
			delete(b.Links, pair)
		}
		seen[pair.Low]++
		seen[pair.High]++
	}
	b.pruned = len(b.Links)
}

func (b *Bounds) reduce() {
	for _, link := range b.Links {
		link.reduce()
	}
}

// hash differs for any two pairs.
func (p Pair) hash() uint64 {
	h := flatmap.Scatter(uint64(p.Low)<<32 | uint64(p.High))
	return (h ^ h>>32) * 0xbf58476d1ce4e5b9
}
