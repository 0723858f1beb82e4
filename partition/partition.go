// Package partition cuts the ranks of a parallel run into shards of about equal
// weight, keeping ranks that talk to each other together.
//
// It lays the ranks out in several ways (in order, by each grid, by each family of
// disjoint groups, and by node), cuts each layout into balanced pieces, and takes
// the one that the fewest sampled messages cross. Time and memory are close to
// linear in the size of the input.
package partition

import "iter"

// Input describes a run. Only Weights and Shards are required. Groups and edges with
// a rank out of range, and grids whose sizes do not match their ranks, are ignored.
type Input struct {
	// Weights is the cost of each rank, such as the size of its events. Less than 1 counts as 1.
	Weights []int64
	// Shards is the number of shards wanted. It is brought between 1 and the number of ranks.
	Shards int
	// Groups lists the members of each sub-communicator. Groups may overlap.
	Groups [][]int
	// Grids are the run's Cartesian topologies.
	Grids []Grid
	// Nodes gives the number of the machine that each rank ran on.
	Nodes []int
	// Traffic is a sample of the messages. Those of a few dozen ranks, spread over the run, are enough.
	Traffic []Edge
}

// Grid is a Cartesian topology.
type Grid struct {
	// Sizes is the number of points along each dimension.
	Sizes []int
	// Ranks holds the rank at each point, or -1, with the last dimension varying fastest.
	Ranks []int
}

// Edge counts the messages from one rank to another.
type Edge struct {
	From, To int
	Messages int64
}

// Split returns the shard of each rank, numbered from 0. No shard is empty, and
// equal inputs give equal results.
//
// A rank that weighs a shard's share or more has a shard to itself. No other shard
// is more than 10% over the mean of those others, unless ranks are too coarse for
// that; then it is over by at most one rank. No more of in.Traffic crosses shards
// than if Split were given only Weights and Shards, and so cut the ranks in order.
func Split(in Input) []int32 {
	if len(in.Weights) == 0 {
		return nil
	}
	p := newProblem(in.Weights, min(max(in.Shards, 1), len(in.Weights)))
	var best candidate
	for l := range p.layouts(&in) {
		c := p.cut(l)
		c.crossing = crossing(c.shardOf, in.Traffic)
		if best.shardOf == nil || c.crossing < best.crossing || c.crossing == best.crossing && c.merit > best.merit {
			best = c
		}
	}
	return best.shardOf
}

// A candidate is one way to split the ranks.
type candidate struct {
	shardOf []int32
	// crossing counts the sampled messages between shards.
	crossing float64
	// merit decides when the sample does not: it counts the ranks whose group or node is whole.
	merit int
}

func crossing(shardOf []int32, traffic []Edge) float64 {
	var messages float64
	for _, e := range traffic {
		if e.within(len(shardOf)) && shardOf[e.From] != shardOf[e.To] {
			messages += float64(e.Messages)
		}
	}
	return messages
}

func (e Edge) within(ranks int) bool {
	return e.Messages > 0 && min(e.From, e.To) >= 0 && max(e.From, e.To) < ranks
}

// maxGrids bounds the work for a program that defines topologies without end.
const maxGrids = 8

func (p *problem) layouts(in *Input) iter.Seq[*layout] {
	return func(yield func(*layout) bool) {
		if !yield(p.newLayout()) || p.shards == 1 || p.shards == p.ranks {
			return
		}
		for _, grid := range in.Grids[:min(len(in.Grids), maxGrids)] {
			if l, ok := p.gridLayout(grid); ok {
				l.preferred = true
				if !yield(l) {
					return
				}
			}
		}
		for _, family := range families(in.Groups, len(p.weights)) {
			if !yield(p.groupLayout(family)) {
				return
			}
		}
		if len(in.Nodes) == len(p.weights) && !yield(p.groupLayout(byNode(in.Nodes))) {
			return
		}
		if l, ok := p.gridLayout(impliedGrid(in.Traffic, len(p.weights))); ok {
			yield(l)
		}
	}
}
