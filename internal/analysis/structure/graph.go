// Package structure recognises the shape of a run from who sends to whom, and from where ranks work.
// Names play no part, and it holds a few numbers for each rank however many edges there are.
package structure

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Edges visits all edges a block at a time, those of one sender together. It may be called many times.
type Edges func(visit func([]analysis.Edge))

// Graph is the messages of a run, less those that a rank sends to itself.
type Graph struct {
	defs  *trace.Definitions
	edges Edges
	// in and out count each rank's partners.
	in, out []int32
	// talkers counts the ranks with any partner, and usual is the median number of partners among them.
	talkers, usual int
	count          int
	// items is the median sender's number of messages to its busiest partner.
	items int64
}

// New makes one pass over the edges.
func New(defs *trace.Definitions, edges Edges) *Graph {
	g := &Graph{defs: defs, edges: edges, in: make([]int32, len(defs.Processes)), out: make([]int32, len(defs.Processes))}
	busiest := make([]int64, g.ranks())
	g.each(func(e *analysis.Edge) {
		g.out[e.From]++
		g.in[e.To]++
		g.count++
		busiest[e.From] = max(busiest[e.From], e.Messages)
	})
	g.items = median(slices.DeleteFunc(busiest, func(messages int64) bool { return messages == 0 }))
	degrees := make([]int, 0, g.ranks())
	for rank := range g.in {
		if degree := g.degree(rank); degree > 0 {
			degrees = append(degrees, degree)
		}
	}
	g.talkers, g.usual = len(degrees), median(degrees)
	return g
}

func (g *Graph) each(visit func(*analysis.Edge)) {
	g.edges(func(edges []analysis.Edge) {
		for i := range edges {
			if e := &edges[i]; e.From != e.To {
				visit(e)
			}
		}
	})
}

func (g *Graph) ranks() int          { return len(g.in) }
func (g *Graph) degree(rank int) int { return int(max(g.in[rank], g.out[rank])) }

// median is the lower one, or 0. It sorts the values.
func median[N int | int64](values []N) N {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// Partners marks the ranks that exchange messages with any of the given ones, and those themselves.
func (g *Graph) Partners(ranks []int) []bool {
	given := make([]bool, g.ranks())
	for _, rank := range ranks {
		given[rank] = true
	}
	partners := slices.Clone(given)
	g.each(func(e *analysis.Edge) {
		if given[e.From] || given[e.To] {
			partners[e.From], partners[e.To] = true, true
		}
	})
	return partners
}

// Star finds a few ranks with which the others exchange messages in both directions, while
// hardly talking among themselves. It returns nil if there are none. Whether the centres are
// masters depends on what happens between the messages.
func (g *Graph) Star() (centres, rim []int) {
	isHub := func(rank trace.Rank) bool { return 2*g.degree(int(rank)) >= 3*g.usual }
	isCentre := func(rank trace.Rank) bool { return isHub(rank) && min(g.in[rank], g.out[rank]) >= 2 }
	for rank := range g.ranks() {
		if isCentre(trace.Rank(rank)) {
			centres = append(centres, rank)
		}
	}
	if len(centres) == 0 || 2*g.talkers <= g.ranks() {
		return nil, nil
	}
	asks, hears := make([]bool, g.ranks()), make([]bool, g.ranks())
	var spokes, sideways int64
	g.each(func(e *analysis.Edge) {
		switch {
		case !isHub(e.From) && !isHub(e.To):
			sideways += e.Messages
		case !isHub(e.From) && isCentre(e.To):
			asks[e.From], spokes = true, spokes+e.Messages
		case !isHub(e.To) && isCentre(e.From):
			hears[e.To], spokes = true, spokes+e.Messages
		}
	})
	both := 0
	for rank := range asks {
		if hears[rank] {
			rim = append(rim, rank)
		}
		if hears[rank] && asks[rank] {
			both++
		}
	}
	if 20*sideways > spokes || 2*both < 3*len(centres) || 2*both <= g.talkers-len(centres) {
		return nil, nil
	}
	return centres, rim
}
