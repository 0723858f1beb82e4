package usermetric

import (
	"maps"
	"math"
	"slices"

	"longpole/internal/trace"
)

// A group is the metrics that a Monitor began to measure at one time. It holds cells back until their step is complete.
type group struct {
	outputs   []*output
	evaluator *evaluator
	// meters and since, the time at which each began, are indexed by rank.
	meters []*Meter
	since  []trace.Ticks
	// queues is indexed by axis.
	queues []stepQueue
	late   int64
}

// A stepQueue holds the steps of one axis that some rank may still add to.
type stepQueue struct {
	steps map[int64][]Cell
	cells int
	// reached is the highest step from each producer.
	reached map[producer]int64
	// quiet counts the windows since a new producer last appeared.
	quiet int
	// done is the last step that was evaluated, if begun.
	done  int64
	begun bool
}

// A producer is a rank, and where probes go by their own numbers, one source on it.
type producer struct {
	rank   trace.Rank
	source int64
}

const (
	// patience is how many windows, and steps, the first step waits for ranks that have shown no step yet, and may never.
	patience = 3
	// maxQueuedCells is where steps stop waiting for a rank that has fallen silent.
	maxQueuedCells = 1 << 20
)

func (c *group) take(cell Cell) {
	file := c.evaluator.file
	a := file.sources[cell.Source].axis
	q := &c.queues[slices.Index(file.axes, a)]
	if q.begun && cell.Step <= q.done && a.isStepped() {
		c.late++
		return
	}
	if q.steps == nil {
		q.steps, q.reached = map[int64][]Cell{}, map[producer]int64{}
	}
	q.steps[cell.Step], q.cells = append(q.steps[cell.Step], cell), q.cells+1
	from := producer{rank: cell.Rank}
	if a.cut == probeNumbers {
		from.source = cell.Source
	}
	reached, known := q.reached[from]
	if !known {
		q.quiet, reached = 0, cell.Step
	}
	q.reached[from] = max(reached, cell.Step)
}

// complete is the last step of an axis to which no rank is expected to add.
func (c *group) complete(axis int) int64 {
	q, file := &c.queues[axis], c.evaluator.file
	last := int64(math.MaxInt64)
	if axis == 0 {
		return last
	}
	sources := map[int64]bool{}
	for from, step := range q.reached {
		last, sources[from.source] = min(last, step), true
	}
	q.quiet++
	expected := len(c.meters)
	if file.axes[axis].cut == probeNumbers {
		if expected *= len(c.meters[0].byAxis[axis]); len(sources) < len(c.meters[0].byAxis[axis]) {
			return math.MinInt64
		}
	} else {
		// A rank's next step may have the number of its last.
		for _, meter := range c.meters {
			for _, t := range append([]*stepValues{meter.latest().steps[axis]}, meter.closed...) {
				if t != nil && t.axis == axis && t.step != trace.NoStep {
					last = min(last, t.step-1)
				}
			}
		}
	}
	if !q.begun && len(q.reached) < expected && (q.quiet <= patience || len(q.steps) < patience) {
		return math.MinInt64
	}
	return last
}

func (c *group) evaluate(all bool) {
	e := c.evaluator
	for axis := range c.queues {
		q, last := &c.queues[axis], c.complete(axis)
		e.conclude()
		for _, step := range slices.Sorted(maps.Keys(q.steps)) {
			if step > last && !all && q.cells <= maxQueuedCells {
				break
			}
			cells := q.steps[step]
			for i := range cells {
				e.add(&cells[i])
			}
			e.endStep()
			delete(q.steps, step)
			q.cells, q.done, q.begun = q.cells-len(cells), step, true
		}
	}
}
