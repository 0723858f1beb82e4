package structure

import (
	"slices"

	"longpole/internal/analysis"
)

// Pipeline is a run in which data flows one way through stages.
type Pipeline struct {
	// Stages holds the ranks of each stage, ascending, in the order that data passes the stages.
	Stages [][]int
	// Items is how many messages pass a typical link.
	Items int64
}

const (
	fewestStages = 3
	fewestItems  = 3
	// linksPerRank leaves room for acknowledgements, set-up messages and stages of several ranks.
	linksPerRank = 8
)

// Pipeline returns nil unless most ranks form one. collectives is how often the most frequent
// collective call is made: ranks that meet for every item do not work on several items at once.
// With bothWays, as in the training of a model, items may come back down the ranks.
func (g *Graph) Pipeline(collectives int64, bothWays bool) *Pipeline {
	if g.count == 0 || g.count > linksPerRank*g.ranks() || g.items < fewestItems || 2*collectives > g.items {
		return nil
	}
	next, feeders := g.links(bothWays), make([]int32, g.ranks())
	for _, to := range next.to {
		feeders[to]++
	}
	stages, stageOf := layers(next, feeders)
	members := 0
	for _, stage := range stages {
		members += len(stage)
	}
	if len(stages) < fewestStages || 4*members < 3*g.ranks() {
		return nil
	}
	for rank, from := range stageOf {
		for _, receiver := range next.of(rank) {
			to := stageOf[receiver]
			if from < 0 || to != from+1 {
				return nil
			}
			// Anything between a lane of its own and dealing to the whole next stage is a wavefront over a grid.
			if fanOut := len(next.of(rank)); fanOut != len(stages[to]) && (fanOut > 1 || feeders[receiver] > 1) {
				return nil
			}
		}
	}
	return &Pipeline{Stages: stages, Items: g.items}
}

// adjacency lists each sender's receivers, those of a rank from first[rank] on.
type adjacency struct{ first, to []int32 }

func (a adjacency) of(rank int) []int32 { return a.to[a.first[rank]:a.first[rank+1]] }

// outEdge is an edge among those of its sender.
type outEdge struct {
	bytes  int64
	to     int32
	seldom bool
}

// outEdges gives each rank's, ordered by receiver.
func (g *Graph) outEdges() func(rank int32) []outEdge {
	all, first := make([]outEdge, g.count), make([]int32, g.ranks())
	var end int32
	for rank, count := range g.out {
		end += count
		first[rank] = end
	}
	g.each(func(e *analysis.Edge) {
		first[e.From]--
		all[first[e.From]] = outEdge{e.Bytes, int32(e.To), 16*e.Messages < g.items || e.Messages < fewestItems && 2*e.Messages < g.items}
	})
	of := func(rank int32) []outEdge { return all[first[rank]:][:g.out[rank]] }
	for rank := range int32(g.ranks()) {
		slices.SortFunc(of(rank), func(a, b outEdge) int { return int(a.to - b.to) })
	}
	return of
}

// links leaves out the edges that are seldom used, and those that only acknowledge far more data.
// With bothWays it also leaves out those down the ranks, if any goes up.
func (g *Graph) links(bothWays bool) adjacency {
	edgesOf := g.outEdges()
	isLink := func(from int32, e outEdge) bool {
		back := edgesOf(e.to)
		i, found := slices.BinarySearchFunc(back, from, func(e outEdge, to int32) int { return int(e.to - to) })
		return !e.seldom && (!found || 8*e.bytes >= back[i].bytes)
	}
	onlyUp := false
	for from := int32(0); bothWays && !onlyUp && int(from) < g.ranks(); from++ {
		onlyUp = slices.ContainsFunc(edgesOf(from), func(e outEdge) bool { return from < e.to && isLink(from, e) })
	}
	links := adjacency{first: make([]int32, g.ranks()+1), to: make([]int32, 0, g.count)}
	for from := range int32(g.ranks()) {
		for _, e := range edgesOf(from) {
			if (from < e.to || !onlyUp) && isLink(from, e) {
				links.to = append(links.to, e.to)
			}
		}
		links.first[from+1] = int32(len(links.to))
	}
	return links
}

// layers puts each rank one stage after its last feeder. Ranks without links, or on or after a cycle, have stage -1.
func layers(next adjacency, feeders []int32) (stages [][]int, stageOf []int) {
	stageOf, unfed := make([]int, len(feeders)), slices.Clone(feeders)
	var stage []int
	for rank := range feeders {
		if stageOf[rank] = -1; feeders[rank] == 0 && len(next.of(rank)) > 0 {
			stage = append(stage, rank)
		}
	}
	for len(stage) > 0 {
		var following []int
		for _, rank := range stage {
			stageOf[rank] = len(stages)
			for _, to := range next.of(rank) {
				if unfed[to]--; unfed[to] == 0 {
					following = append(following, int(to))
				}
			}
		}
		slices.Sort(following)
		stages, stage = append(stages, stage), following
	}
	return stages, stageOf
}
