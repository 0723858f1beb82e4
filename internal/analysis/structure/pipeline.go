package structure

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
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
	if g.count == 0 || g.count > linksPerRank*g.ranks() {
		return nil
	}
	links, items := g.links()
	if bothWays && slices.ContainsFunc(links, func(e analysis.Edge) bool { return e.From < e.To }) {
		links = slices.DeleteFunc(links, func(e analysis.Edge) bool { return e.From > e.To })
	}
	if items < fewestItems || 2*collectives > items {
		return nil
	}
	next, feeders := make([][]int, g.ranks()), make([]int, g.ranks())
	for _, e := range links {
		next[e.From] = append(next[e.From], int(e.To))
		feeders[e.To]++
	}
	stages, stageOf := layers(next, feeders)
	members := 0
	for _, stage := range stages {
		members += len(stage)
	}
	if len(stages) < fewestStages || 4*members < 3*g.ranks() {
		return nil
	}
	for _, e := range links {
		from, to := stageOf[e.From], stageOf[e.To]
		if from < 0 || to != from+1 {
			return nil
		}
		// Anything between a lane of its own and dealing to the whole next stage is a wavefront over a grid.
		if fanOut := len(next[e.From]); fanOut != len(stages[to]) && (fanOut > 1 || feeders[e.To] > 1) {
			return nil
		}
	}
	return &Pipeline{Stages: stages, Items: items}
}

// links leaves out the edges that are seldom used, and those that only acknowledge far more data.
func (g *Graph) links() (links []analysis.Edge, items int64) {
	bytes, busiest := map[[2]trace.Rank]int64{}, make([]int64, g.ranks())
	g.each(func(e *analysis.Edge) {
		links = append(links, *e)
		bytes[[2]trace.Rank{e.From, e.To}] = e.Bytes
		busiest[e.From] = max(busiest[e.From], e.Messages)
	})
	items = median(slices.DeleteFunc(busiest, func(messages int64) bool { return messages == 0 }))
	return slices.DeleteFunc(links, func(e analysis.Edge) bool {
		seldom := 16*e.Messages < items || e.Messages < fewestItems && 2*e.Messages < items
		return seldom || 8*e.Bytes < bytes[[2]trace.Rank{e.To, e.From}]
	}), items
}

// layers puts each rank one stage after its last feeder. Ranks without links, or on or after a cycle, have stage -1.
func layers(next [][]int, feeders []int) (stages [][]int, stageOf []int) {
	stageOf, unfed := make([]int, len(next)), slices.Clone(feeders)
	var stage []int
	for rank := range next {
		if stageOf[rank] = -1; feeders[rank] == 0 && len(next[rank]) > 0 {
			stage = append(stage, rank)
		}
	}
	for len(stage) > 0 {
		var following []int
		for _, rank := range stage {
			stageOf[rank] = len(stages)
			for _, to := range next[rank] {
				if unfed[to]--; unfed[to] == 0 {
					following = append(following, to)
				}
			}
		}
		slices.Sort(following)
		stages, stage = append(stages, stage), following
	}
	return stages, stageOf
}
