package partners

import (
	"cmp"
	"slices"
	"sort"

	"longpole/internal/trace"
)

const (
	// closeness is how far apart a send and its receive may end, which is twice the most that gloo has shown on busy cores.
	// It is also allowed for the clocks of two hosts.
	closeness = 5 * millisecond
	// crowd is the most ends that are compared with one.
	crowd = 128
	none  = -1
)

// A puzzle is the ends of one communicator and tag, by the time of their end, with an edge between any two that may be one message.
type puzzle struct {
	ends  []*Endpoint
	ranks []Recording
	edges [][]int
	// partner is none for an end without one.
	partner []int
	// crowded marks ends that may have more edges than they were given.
	crowded []bool
	// routes, once set, has the only senders and receivers whose edges count.
	routes map[[2]trace.Rank]bool
}

// infer gives peers to ends that lack them, and returns the ends that it has paired.
//
//  1. A send may be a receive's if they overlap and end close together.
//  2. While all ranks are recording, each end has a partner. So an end with one candidate takes that, which rules it out for others.
//  3. That is repeated for what is left, with only the senders and receivers that step 2 has shown to talk.
//
// If a step leaves an end without a candidate, its assumptions are wrong there, and it decides nothing that is connected with that end.
func infer(ends []*Endpoint, ranks []Recording, members []trace.Rank) map[*Endpoint]bool {
	if len(members) == 2 {
		for _, e := range ends {
			if i := slices.Index(members, e.Rank); i >= 0 && e.Peer == trace.NoRank {
				e.Peer = members[1-i]
			}
		}
		return nil
	}
	common := trace.Span{From: -trace.MaxTicks, To: trace.MaxTicks}
	for _, rank := range members {
		if ranks[rank].Span == (trace.Span{}) {
			return nil // Any end may be that of a message with this rank.
		}
		common = trace.Span{From: max(common.From, ranks[rank].From), To: min(common.To, ranks[rank].To)}
	}
	slices.SortStableFunc(ends, func(a, b *Endpoint) int { return cmp.Compare(a.To, b.To) })
	p := &puzzle{ends: ends, ranks: ranks, edges: make([][]int, len(ends)), partner: slices.Repeat([]int{none}, len(ends)), crowded: make([]bool, len(ends))}
	allRecording := func(e *Endpoint) bool { return covers(common, e) }
	p.connect(allRecording)
	sound := p.eliminate(slices.Repeat([]bool{true}, len(ends)), allRecording)
	p.eliminate(sound, p.keepKnownRoutes())
	p.dropCrossings()
	paired := map[*Endpoint]bool{}
	for i, partner := range p.partner {
		if partner != none {
			ends[i].Peer, paired[ends[i]] = ends[partner].Rank, true
		}
	}
	return paired
}

func covers(recorded trace.Span, e *Endpoint) bool {
	return e.To >= recorded.From && e.To <= recorded.To+closeness
}

// ending returns the range of the ends that end within a time.
func (p *puzzle) ending(from, to trace.Ticks) (first, end int) {
	return sort.Search(len(p.ends), func(i int) bool { return p.ends[i].To >= from }), sort.Search(len(p.ends), func(i int) bool { return p.ends[i].To > to })
}

func (p *puzzle) compatible(a, b *Endpoint) bool {
	var skew trace.Ticks
	if p.ranks[a.Rank].Host != p.ranks[b.Rank].Host {
		skew = closeness
	}
	return a.Side != b.Side && a.Rank != b.Rank && a.From <= b.To+skew && b.From <= a.To+skew &&
		sizesAgree(a.Size, b.Size) && (a.Peer == trace.NoRank || a.Peer == b.Rank) && (b.Peer == trace.NoRank || b.Peer == a.Rank)
}

func (p *puzzle) connect(needsPartner func(*Endpoint) bool) {
	// crowds has, at each end, how many ranges of crowded ends start there less how many stop.
	crowds := make([]int, len(p.ends)+1)
	link := func(i int, from, to trace.Ticks) {
		first, end := p.ending(from, to)
		if end-first > crowd {
			crowds[first]++
			crowds[end]--
			return
		}
		for j := first; j < end; j++ {
			if p.compatible(p.ends[i], p.ends[j]) && !slices.Contains(p.edges[i], j) {
				p.edges[i], p.edges[j] = append(p.edges[i], j), append(p.edges[j], i)
			}
		}
	}
	for i, e := range p.ends {
		link(i, e.To, e.To+closeness)
	}
	// The record of a non-blocking call lasts until the program waits for it, so its partner may have ended at any time within it.
	var late []int
	for i, e := range p.ends {
		if len(p.edges[i]) == 0 && needsPartner(e) {
			late = append(late, i)
		}
	}
	for _, i := range late {
		link(i, p.ends[i].From, p.ends[i].To)
	}
	depth := 0
	for i := range p.ends {
		depth += crowds[i]
		p.crowded[i] = depth > 0
	}
}

// eliminate pairs what is forced among the open ends that are eligible, and returns those for which its assumptions have held.
func (p *puzzle) eliminate(eligible []bool, needsPartner func(*Endpoint) bool) (sound []bool) {
	sound = make([]bool, len(p.ends))
	seen := make([]bool, len(p.ends))
	for start := range p.ends {
		if seen[start] || !eligible[start] || p.partner[start] != none {
			continue
		}
		connected := []int{start}
		seen[start] = true
		for at := 0; at < len(connected); at++ {
			for _, j := range p.edges[connected[at]] {
				if !seen[j] && p.partner[j] == none {
					connected, seen[j] = append(connected, j), true
				}
			}
		}
		holds := !slices.ContainsFunc(connected, func(i int) bool { return p.crowded[i] }) && p.solve(connected, needsPartner)
		for _, i := range connected {
			if sound[i] = holds; !holds {
				p.partner[i] = none
			}
		}
	}
	return sound
}

// solve reports whether each of some connected ends that needs a partner has one or still may get one.
func (p *puzzle) solve(connected []int, needsPartner func(*Endpoint) bool) bool {
	for todo := slices.Clone(connected); len(todo) > 0; todo = todo[1:] {
		i := todo[0]
		if p.partner[i] != none || !needsPartner(p.ends[i]) {
			continue
		}
		switch only, count := p.open(i); count {
		case 0:
			return false
		case 1:
			p.partner[i], p.partner[only] = only, i
			todo = append(todo, p.edges[only]...)
		}
	}
	p.pairInOrder(connected, needsPartner)
	return true
}

// open counts an end's candidates that have no partner, and returns one of them.
func (p *puzzle) open(i int) (one, count int) {
	for _, j := range p.edges[i] {
		if p.partner[j] == none && !p.ruledOut(i, j) {
			one, count = j, count+1
		}
	}
	return one, count
}

// pairInOrder settles what is left of some ends if that is one rank's sends and as many receives of another.
func (p *puzzle) pairInOrder(connected []int, needsPartner func(*Endpoint) bool) {
	var left [2][]int
	for _, i := range connected {
		if e := p.ends[i]; p.partner[i] == none {
			if left[e.Side] = append(left[e.Side], i); !needsPartner(e) || e.Rank != p.ends[left[e.Side][0]].Rank {
				return
			}
		}
	}
	for _, side := range left {
		slices.SortFunc(side, p.byPosting)
	}
	if slices.EqualFunc(left[Sends], left[Receives], func(s, r int) bool { return slices.Contains(p.edges[s], r) }) {
		for k, s := range left[Sends] {
			p.partner[s], p.partner[left[Receives][k]] = left[Receives][k], s
		}
	}
}

func (p *puzzle) byPosting(i, j int) int {
	return cmp.Or(cmp.Compare(p.ends[i].From, p.ends[j].From), i-j)
}

// route is the sender and the receiver of two ends.
func (p *puzzle) route(i, j int) [2]trace.Rank {
	if p.ends[i].Side == Receives {
		i, j = j, i
	}
	return [2]trace.Rank{p.ends[i].Rank, p.ends[j].Rank}
}

func (p *puzzle) ruledOut(i, j int) bool { return p.routes != nil && !p.routes[p.route(i, j)] }

// keepKnownRoutes rules out the edges between ranks that have no pair yet. It returns a test for whether all whom an end's rank talks to were recording.
func (p *puzzle) keepKnownRoutes() func(*Endpoint) bool {
	type role struct {
		rank trace.Rank
		side Side
	}
	recorded := map[role]trace.Span{}
	p.routes = map[[2]trace.Rank]bool{}
	for i, partner := range p.partner {
		if partner == none {
			continue
		}
		r, span := role{p.ends[i].Rank, p.ends[i].Side}, p.ranks[p.ends[partner].Rank].Span
		if others, known := recorded[r]; known {
			span = trace.Span{From: max(span.From, others.From), To: min(span.To, others.To)}
		}
		recorded[r], p.routes[p.route(i, partner)] = span, true
	}
	return func(e *Endpoint) bool {
		span, known := recorded[role{e.Rank, e.Side}]
		return !known || covers(span, e)
	}
}

// dropCrossings undoes the pairs that first in, first out would not find.
func (p *puzzle) dropCrossings() {
	sends := map[[2]trace.Rank][]int{}
	for i, partner := range p.partner {
		if partner != none && p.ends[i].Side == Sends {
			sends[p.route(i, partner)] = append(sends[p.route(i, partner)], i)
		}
	}
	for _, list := range sends {
		slices.SortFunc(list, p.byPosting)
		receives := make([]int, len(list))
		for k, s := range list {
			receives[k] = p.partner[s]
		}
		slices.SortFunc(receives, p.byPosting)
		// What stays has the same place in both orders, and so keeps its order.
		for k, s := range list {
			if r := p.partner[s]; r != receives[k] {
				p.partner[s], p.partner[r] = none, none
			}
		}
	}
}
