package structure

import (
	"fmt"
	"math/bits"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table/flatmap"
	"longpole/internal/text"
)

// neighbourhood is whom ranks often send to, leaving out the ranks that nearly all talk to.
type neighbourhood struct {
	hubs []int
	// members counts the ranks with a neighbour in either direction, and fewest and most are among the senders.
	members, senders, fewest, most int
	links                          int
	// hypercube is set if all neighbours differ in one bit.
	hypercube bool
	// sample holds all the links of some ranks, and sampled counts their messages.
	sample  []link
	sampled int64
}

type link struct {
	from, to int
	messages int64
}

const (
	sampledRanks = 256
	// mostGridNeighbours is that of a 3-D grid with its edges and corners.
	mostGridNeighbours = 26
)

// NoCommunication describes a run whose ranks have nothing to do with each other.
const NoCommunication = "no communication between the ranks"

// SPMD describes a run that is neither master/worker nor a pipeline. collective says whether
// any rank waited in a collective, and data whether any data moved at all.
func (g *Graph) SPMD(collective, data bool) result.Structure {
	n := g.neighbourhood()
	spmd := func(pattern, description string) result.Structure {
		if len(n.hubs) > 0 && n.links > 0 {
			description += ", and messages to or from " + text.NamedRanks(n.hubs)
		}
		return result.Structure{Kind: result.SPMD, Pattern: pattern, Description: "SPMD " + description}
	}
	other := func(description string) result.Structure {
		return result.Structure{Kind: result.Other, Description: description}
	}
	switch {
	case g.ranks() == 1:
		return other("a single rank")
	case g.count == 0 && g.defs.OmitsMessages:
		return other("unknown, as the trace leaves out who sends to whom")
	case g.count == 0 && g.defs.HasWindows:
		return spmd("one-sided", "with one-sided communication, and no messages")
	case g.count == 0 && !collective && !data:
		return other(NoCommunication)
	case g.count == 0:
		return spmd("collectives", "with collectives only")
	case g.ranks() == 2 && g.count == 1 && !collective:
		return other(fmt.Sprintf("rank %d sends to rank %d", slices.Index(g.out, 1), slices.Index(g.in, 1)))
	case g.ranks() == 2:
		return spmd("pair", "on two ranks")
	case n.links == 0:
		return spmd("star", "with all messages to or from "+text.NamedRanks(n.hubs))
	case 2*n.members <= g.ranks() && collective:
		return spmd("collectives", "with collectives, and messages among only "+text.Plural(n.members, "rank"))
	case 2*n.members <= g.ranks():
		return other("messages among only " + text.Plural(n.members, "rank"))
	}
	return spmd(g.pattern(n))
}

func (g *Graph) pattern(n *neighbourhood) (pattern, description string) {
	each := text.Plural(n.most, "neighbour") + " each"
	if n.fewest < n.most {
		each = fmt.Sprintf("%d to %s", n.fewest, each)
	}
	ranks := g.ranks()
	grid := g.declaredGrid(n)
	switch {
	case grid != nil:
	case ranks > 3 && 10*n.links >= 9*ranks*(ranks-1):
		return "all-to-all", "with messages between all pairs of ranks"
	case n.hypercube && ranks == 8 && n.most == 3:
		return "grid-3d", "on a 3-D grid of 2x2x2, which is also a butterfly, " + each
	case n.hypercube && ranks > 8 && 1<<n.most == ranks:
		return "butterfly", "in a butterfly (hypercube), " + each
	default:
		grid = g.guessedGrid(n)
	}
	switch {
	case len(grid) > 1:
		return fmt.Sprintf("grid-%dd", len(grid)), fmt.Sprintf("on a %d-D grid of %s, %s", len(grid), spell(grid), each)
	case n.most == 1 && n.links <= ranks && g.pairs(n):
		return "pairs", "in pairs of ranks"
	case n.most <= 2 && n.links == n.most*ranks, n.most <= 2 && n.closedByHub(g):
		return "ring", "on a ring"
	case len(grid) == 1 || n.most <= 2 && n.links == n.most*(ranks-1):
		return "chain", "along a line of ranks"
	case n.fewest == n.most:
		return "regular", "with " + each
	}
	return "irregular", "on an irregular graph, " + each
}

// closedByHub reports whether the ends of a line of ranks are joined through the one hub.
func (n *neighbourhood) closedByHub(g *Graph) bool {
	if len(n.hubs) != 1 || n.links != n.most*(g.ranks()-2) {
		return false
	}
	hub := n.hubs[0]
	return int(min(g.in[hub], g.out[hub])) == n.most
}

// pairs reports whether ranks that send to one other hear from no third.
func (g *Graph) pairs(n *neighbourhood) bool {
	if n.links < g.ranks() {
		return 2*n.links <= n.members
	}
	partner := make([]int, g.ranks())
	g.each(func(e *analysis.Edge) { partner[e.From] = int(e.To) })
	return !slices.ContainsFunc(n.sample, func(l link) bool { return partner[l.to] != l.from })
}

func (g *Graph) neighbourhood() *neighbourhood {
	n, isHub := &neighbourhood{hypercube: true}, make([]bool, g.ranks())
	for rank := range isHub {
		// The centre of a 3x3x3 grid talks to all, but to less than three times as many as the others do.
		if degree := g.degree(rank); degree >= 3 && degree >= g.ranks()-1 && 2*degree >= 3*g.usual && (g.in[rank] != g.out[rank] || degree >= 3*g.usual) {
			isHub[rank], n.hubs = true, append(n.hubs, rank)
		}
	}
	member := make([]bool, g.ranks())
	var sent []analysis.Edge
	g.each(func(e *analysis.Edge) {
		if len(sent) > 0 && sent[0].From != e.From {
			n.add(sent, member)
			sent = sent[:0]
		}
		if !isHub[e.From] && !isHub[e.To] {
			sent = append(sent, *e)
		}
	})
	n.add(sent, member)
	return n
}

// add takes in the edges of one sender.
func (n *neighbourhood) add(sent []analysis.Edge, member []bool) {
	var busiest int64
	for _, e := range sent {
		busiest = max(busiest, e.Messages)
	}
	sent = slices.DeleteFunc(sent, func(e analysis.Edge) bool { return 8*e.Messages < busiest })
	if len(sent) == 0 {
		return
	}
	if n.senders++; n.senders == 1 || len(sent) < n.fewest {
		n.fewest = len(sent)
	}
	n.most, n.links = max(n.most, len(sent)), n.links+len(sent)
	// A hash, as a stride could meet only one face of a grid.
	sampled := len(sent) <= mostGridNeighbours && flatmap.Scatter(uint64(sent[0].From))>>32%uint64(1+len(member)/sampledRanks) == 0
	for _, e := range sent {
		l := link{int(e.From), int(e.To), e.Messages}
		for _, rank := range [2]int{l.from, l.to} {
			if !member[rank] {
				member[rank] = true
				n.members++
			}
		}
		n.hypercube = n.hypercube && bits.OnesCount(uint(l.from^l.to)) == 1
		if sampled {
			n.sample, n.sampled = append(n.sample, l), n.sampled+l.messages
		}
	}
}
