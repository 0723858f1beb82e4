package partition

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// tolerance is how far over the mean a shard may go to keep a group whole.
const tolerance = 0.1

// A problem is what is left to split once the heaviest ranks have shards of their own.
type problem struct {
	weights []float64
	// alone lists those heaviest ranks.
	alone []int32
	// ranks, shards and total leave them out.
	ranks, shards int
	total         float64

	// The buffers below serve one layout after another.
	sums, coarse line
	places       []int
}

func newProblem(weights []int64, shards int) *problem {
	p := &problem{weights: make([]float64, len(weights)), ranks: len(weights), shards: shards}
	for rank, w := range weights {
		p.weights[rank] = float64(max(w, 1))
		p.total += p.weights[rank]
	}
	if shards == 1 || slices.Max(p.weights) < p.mean() {
		return p
	}
	byWeight := make([]int32, len(weights))
	for rank := range byWeight {
		byWeight[rank] = int32(rank)
	}
	slices.SortFunc(byWeight, func(a, b int32) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), int(a-b)) })
	// Adding from the light end keeps light ranks from vanishing in a heavy one's rounding.
	lighter := make([]float64, len(weights)+1)
	for i, rank := range slices.Backward(byWeight) {
		lighter[i] = lighter[i+1] + p.weights[rank]
	}
	for i := 0; p.shards > 1 && p.weights[byWeight[i]] >= p.mean(); i++ {
		p.alone = byWeight[:i+1]
		p.ranks, p.shards, p.total = p.ranks-1, p.shards-1, lighter[i+1]
	}
	return p
}

func (p *problem) mean() float64 { return p.total / float64(p.shards) }

// A layout is an order of ranks, in which each shard will be one stretch.
type layout struct {
	order []int32
	// unitEnds marks off the units: stretches of order that should stay whole. They start at 0 and abut.
	unitEnds []int
	placed   []bool
	// preferred layouts win whenever the sample does not decide.
	preferred bool
}

func (p *problem) newLayout() *layout {
	l := &layout{order: make([]int32, 0, p.ranks), placed: make([]bool, len(p.weights))}
	for _, rank := range p.alone {
		l.placed[rank] = true
	}
	return l
}

// claim reports whether rank is a rank that has no place yet, and reserves it.
func (l *layout) claim(rank int) bool {
	if rank < 0 || rank >= len(l.placed) || l.placed[rank] {
		return false
	}
	l.placed[rank] = true
	return true
}

func (l *layout) endUnit(end int) {
	if n := len(l.unitEnds); end > 0 && (n == 0 || l.unitEnds[n-1] < end) {
		l.unitEnds = append(l.unitEnds, end)
	}
}

// cut appends the ranks that a layout left out, and turns it into shards.
func (p *problem) cut(l *layout) candidate {
	for rank, placed := range l.placed {
		if !placed {
			l.order = append(l.order, int32(rank))
		}
	}
	if p.sums == nil {
		p.sums = make(line, p.ranks+1)
	}
	sums := p.sums
	for i, rank := range l.order {
		sums[i+1] = sums[i] + p.weights[rank]
	}
	ends, ok := p.cutBetweenUnits(l.unitEnds)
	if !ok {
		ends = sums.cut(p.shards, sums.tightestLimit(p.shards), l.unitEnds)
	}

	c := candidate{shardOf: make([]int32, len(p.weights))}
	for shard, rank := range p.alone {
		c.shardOf[rank] = int32(shard)
	}
	start := 0
	for shard, end := range ends {
		for _, rank := range l.order[start:end] {
			c.shardOf[rank] = int32(len(p.alone) + shard)
		}
		start = end
	}
	start = 0
	for _, end := range l.unitEnds {
		if end-start > 1 && c.shardOf[l.order[start]] == c.shardOf[l.order[end-1]] {
			c.merit += end - start
		}
		start = end
	}
	if l.preferred {
		c.merit = math.MaxInt
	}
	return c
}

// cutBetweenUnits cuts without breaking any unit that fits in a shard, if the balance allows.
func (p *problem) cutBetweenUnits(unitEnds []int) ([]int, bool) {
	if len(unitEnds) == 0 {
		return nil, false
	}
	if p.coarse == nil {
		p.places, p.coarse = make([]int, 1, p.ranks+1), make(line, 1, p.ranks+1)
	}
	sums, shards, places, coarse := p.sums, p.shards, p.places, p.coarse
	limit := sums.tolerated(shards)
	for at, unit := 0, 0; at < sums.items(); {
		for unit < len(unitEnds) && unitEnds[unit] <= at {
			unit++
		}
		startsUnit := unit < len(unitEnds) && (at == 0 || unit > 0 && unitEnds[unit-1] == at)
		if startsUnit && sums[unitEnds[unit]]-sums[at] <= limit {
			at = unitEnds[unit]
		} else {
			at++
		}
		places, coarse = append(places, at), append(coarse, sums[at])
	}
	if coarse.items() < shards || coarse.earliestStarts(shards, limit)[shards] > 0 {
		return nil, false
	}
	var favoured []int
	for _, end := range unitEnds {
		favoured = append(favoured, sort.SearchInts(places, end))
	}
	ends := coarse.cut(shards, limit, favoured)
	for i, end := range ends {
		ends[i] = places[end]
	}
	return ends, true
}

// A line holds the running total of a row of items' weights, starting with 0.
type line []float64

func (s line) items() int { return len(s) - 1 }

func (s line) tolerated(shards int) float64 { return (1 + tolerance) * s[s.items()] / float64(shards) }

// earliestStarts gives, for each number of pieces, the first item from which so
// many pieces within limit reach the end. An item over the limit stops them.
func (s line) earliestStarts(pieces int, limit float64) []int {
	starts := make([]int, pieces+1)
	starts[0] = s.items()
	for k := 1; k <= pieces; k++ {
		end := starts[k-1]
		starts[k] = sort.SearchFloat64s(s[:end], s[end]-limit)
	}
	return starts
}

// tightestLimit is the tolerated weight of a shard or, if the items are too coarse for it, about the least that will do.
func (s line) tightestLimit(shards int) float64 {
	fits := func(limit float64) bool { return s.earliestStarts(shards, limit)[shards] == 0 }
	low := s.tolerated(shards)
	if fits(low) {
		return low
	}
	// The mean plus the heaviest item always fits.
	var heaviest float64
	for i := range s.items() {
		heaviest = max(heaviest, s[i+1]-s[i])
	}
	high := s[s.items()]/float64(shards) + heaviest
	for high > 1.01*low {
		if middle := (low + high) / 2; fits(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}

// cut returns the ends of that many non-empty pieces within limit. Each ends as near
// to its share of what is left as it can, or at a favoured place within tolerance of that.
func (s line) cut(pieces int, limit float64, favoured []int) []int {
	starts := s.earliestStarts(pieces, limit)
	ends := make([]int, 0, pieces)
	start := 0
	for left := pieces - 1; left > 0; left-- {
		share := (s[s.items()] - s[start]) / float64(left+1)
		target := s[start] + share
		last := sort.Search(len(s), func(i int) bool { return s[i] > s[start]+limit }) - 1
		last = min(max(last, start+1), s.items()-left)
		first := min(max(starts[left], start+1), last)

		end := first + nearest(last-first+1, target, func(i int) float64 { return s[first+i] })
		if near := favoured[sort.SearchInts(favoured, first):sort.SearchInts(favoured, last+1)]; len(near) > 0 {
			place := near[nearest(len(near), target, func(i int) float64 { return s[near[i]] })]
			if math.Abs(s[place]-target) <= tolerance*share {
				end = place
			}
		}
		ends, start = append(ends, end), end
	}
	return append(ends, s.items())
}

// nearest returns the index of the value closest to target, among n > 0 that ascend.
func nearest(n int, target float64, value func(int) float64) int {
	i := sort.Search(n-1, func(i int) bool { return value(i) >= target })
	if i > 0 && target-value(i-1) <= value(i)-target {
		return i - 1
	}
	return i
}
