package export

import (
	"cmp"
	"maps"
	"slices"

	"longpole/internal/result"
)

// folded stands for all the ranks, or all the sites, that have no nodes of their own.
const folded = -1

// outstanding is the share of the critical path that keeps a rank apart when ranks are folded.
const outstanding = 0.1

// fold says which ranks and sites keep their own nodes. A nil set keeps all.
type fold struct{ ranks, sites map[int64]bool }

func (f fold) place(rank, site int64) place {
	if f.ranks != nil && !f.ranks[rank] {
		rank = folded
	}
	if f.sites != nil && !f.sites[site] {
		site = folded
	}
	return place{rank, site}
}

// graphSize counts what the unfolded graph would hold.
type graphSize struct {
	// byRank and bySite hold time on the path. That of computation goes to the sites at both its ends.
	byRank, bySite map[int64]int64
	total          int64
	// sitesOn counts the nodes of each rank.
	sitesOn map[int64]int
	nodes   int
}

func (p *profile) measureGraph() (*graphSize, error) {
	c := &graphSize{byRank: map[int64]int64{}, bySite: map[int64]int64{}, sitesOn: map[int64]int{}}
	seenOn := map[int64]int64{}
	count := func(rank, site, ticks int64) {
		if last, seen := seenOn[site]; !seen || last != rank {
			seenOn[site] = rank
			c.sitesOn[rank]++
			c.nodes++
		}
		c.bySite[site] += ticks
	}
	err := p.passages(func(row result.Passage) {
		rank, ticks := int64(row.Rank), row.Value
		if row.Path == result.Trips {
			ticks = 0
		}
		count(rank, row.From, ticks)
		count(rank, row.To, ticks)
		c.byRank[rank] += ticks
		c.total += ticks
	})
	return c, err
}

// heaviestFirst orders the keys by their values.
func heaviestFirst(weights map[int64]int64) []int64 {
	return slices.SortedFunc(maps.Keys(weights), func(a, b int64) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
}

// chooseFold folds as little as leaves at most so many nodes: first the ranks that do not stand out,
// then those that do, and last the sites with the least time around them.
func (p *profile) chooseFold(most int) (fold, error) {
	c, err := p.measureGraph()
	if err != nil {
		return fold{}, err
	}
	if c.nodes <= most {
		return fold{}, nil
	}
	f := fold{ranks: map[int64]bool{}, sites: map[int64]bool{}}
	sites := heaviestFirst(c.bySite)
	if len(sites) > most {
		sites = sites[:most-1]
	}
	for _, site := range sites {
		f.sites[site] = true
	}
	nodes := len(c.bySite)
	for _, rank := range heaviestFirst(c.byRank) {
		if nodes += c.sitesOn[rank]; nodes > most || float64(c.byRank[rank]) < outstanding*float64(c.total) {
			break
		}
		f.ranks[rank] = true
	}
	return f, nil
}

// negligible is the share of the critical path below which a call may be left out of the graph.
const negligible = 0.001

// skipMinorCalls takes out calls, such as a query of the rank, that only lengthen a chain: the path
// has one way in and one way out, stays on its rank, and spends next to no time in the call and on one side of it.
// Their time goes to the edge that takes their place.
func (g *graph) skipMinorCalls() {
	var total int64
	touching := map[place][]*edge{}
	for _, e := range g.sortedEdges() {
		if touching[e.from] = append(touching[e.from], e); e.to != e.from {
			touching[e.to] = append(touching[e.to], e)
		}
		if e.wait == computation {
			total += e.ticks
		}
	}
	nodes := g.sortedNodes()
	for _, n := range nodes {
		total += n.ticks
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(a.ticks, b.ticks) })
	for _, n := range nodes {
		in, out, loop, ok := g.chainThrough(n, touching[n.place])
		if !ok || float64(n.ticks+loop.ticks+min(in.ticks, out.ticks)) >= negligible*float64(total) {
			continue
		}
		joined := g.edge(g.nodes[in.from], g.nodes[out.to], computation)
		joined.count += in.count
		joined.ticks += n.ticks
		joined.work[n.site] += n.ticks
		for _, e := range []*edge{in, out, loop} {
			joined.ticks += e.ticks
			for path, ticks := range e.work {
				joined.work[path] += ticks
			}
			delete(g.edges, e.link)
		}
		delete(g.nodes, n.place)
		for _, end := range []place{in.from, out.to} {
			if !slices.Contains(touching[end], joined) {
				touching[end] = append(touching[end], joined)
			}
		}
	}
}

// chainThrough returns a node's edges if they are all computation, and one leads in and one out. Any loop may be empty.
func (g *graph) chainThrough(n *node, touching []*edge) (in, out, loop *edge, ok bool) {
	loop = &edge{link: link{n.place, n.place, computation}}
	for _, e := range touching {
		switch {
		case g.edges[e.link] != e:
		case e.wait != computation:
			return nil, nil, nil, false
		case e.from == e.to:
			loop = e
		case e.to == n.place && in == nil:
			in = e
		case e.from == n.place && out == nil:
			out = e
		default:
			return nil, nil, nil, false
		}
	}
	return in, out, loop, in != nil && out != nil && !n.first && !n.last && n.site != folded
}
