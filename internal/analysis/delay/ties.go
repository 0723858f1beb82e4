package delay

import (
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// settleTied handles waits that stop on one tick, some of which are inner waits of others.
// Givers go first, and waits that lead back to each other give each other nothing.
func (sw *sweeper) settleTied(batch []analysis.Debt) {
	byRank := map[trace.Rank][]int{}
	gives := simple.NewDirectedGraph()
	for i := range batch {
		byRank[batch[i].Rank] = append(byRank[batch[i].Rank], i)
		gives.AddNode(simple.Node(i))
	}
	heirs := func(giver *analysis.Debt, visit func(heir int)) {
		for _, i := range byRank[giver.Cause] {
			if offset := batch[i].Number - giver.Inner.First; offset >= 0 && offset < giver.Inner.Count {
				visit(i)
			}
		}
	}
	for i := range batch {
		heirs(&batch[i], func(heir int) {
			if heir != i {
				gives.SetEdge(simple.Edge{F: simple.Node(i), T: simple.Node(heir)})
			}
		})
	}
	inherited, cycleOf := make([]float64, len(batch)), make([]int, len(batch))
	// The components come heirs first.
	cycles := topo.TarjanSCC(gives)
	for c := len(cycles) - 1; c >= 0; c-- {
		for _, node := range cycles[c] {
			inherited[node.ID()], cycleOf[node.ID()] = sw.inherited(&batch[node.ID()]), c+1
		}
		for _, node := range cycles[c] {
			var cycleTime trace.Ticks
			heirs(&batch[node.ID()], func(heir int) {
				if cycleOf[heir] == c+1 {
					cycleTime += batch[heir].Length
				}
			})
			sw.pass(&batch[node.ID()], inherited[node.ID()], cycleTime)
		}
	}
}
