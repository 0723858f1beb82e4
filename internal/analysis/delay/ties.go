package delay

import (
	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"longpole/internal/trace"
)

// settleTied handles waits that stop on one tick, some of which are inner waits of others.
// Givers go first, and waits that lead back to each other give each other nothing.
func (sw *sweeper) settleTied(batch []sweepRecord) {
	byLane := map[trace.Lane][]int{}
	gives := simple.NewDirectedGraph()
	for i := range batch {
		byLane[batch[i].Wait.Lane()] = append(byLane[batch[i].Wait.Lane()], i)
		gives.AddNode(simple.Node(i))
	}
	heirs := func(giver *sweepRecord, visit func(heir int)) {
		for _, inner := range giver.Inner {
			for _, i := range byLane[inner.Lane] {
				if offset := batch[i].Wait.Number() - inner.First; offset >= 0 && offset < inner.Count {
					visit(i)
				}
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
