package usermetric

import (
	"slices"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// Evaluate computes the results. each must visit all cells in the order of their steps, as often as it is called.
// totals has the run's efficiencies and its Runtime.
func (f *File) Evaluate(defs *trace.Definitions, totals map[string]float64, each func(visit func(*Cell))) (results result.UserMetrics) {
	e := newEvaluator(f, defs, totals)
	for e.pass = range f.passes() {
		e.conclude()
		each(e.add)
		e.endStep()
	}
	e.recordWhole()
	for _, s := range e.series {
		s.report(&results)
	}
	return results
}

// everyPass makes an evaluator do all that it can at each step, with aggregates over the steps so far.
const everyPass = -1

// An evaluator holds the tables of one step.
type evaluator struct {
	file   *File
	defs   *trace.Definitions
	totals map[string]float64
	pass   int
	// values and tallies are indexed by node, and then by rank if that is by rank.
	values  [][]float64
	tallies [][]moments
	series  []*series

	step int64
	// fed marks the nodes that have had a cell in this step.
	fed []bool
	// frames is indexed like the file's axes, and frameOf by source.
	frames  []stepFrame
	frameOf []*stepFrame
	// whole has all ranks, and the nodes that are not by step.
	whole stepFrame
}

// A stepFrame lists the ranks that take part in the current step of an axis.
type stepFrame struct {
	ranks   []trace.Rank
	present []bool
	// nodes are the axis's, and folds the aggregates over its steps.
	nodes, folds []*node
	series       []*series
}

var oneValue = []trace.Rank{0}

func newEvaluator(f *File, defs *trace.Definitions, totals map[string]float64) *evaluator {
	ranks := len(defs.Processes)
	e := &evaluator{file: f, defs: defs, totals: totals, frames: make([]stepFrame, len(f.axes)), tallies: make([][]moments, len(f.nodes))}
	e.fed = make([]bool, len(f.nodes))
	for i := range e.frames {
		e.frames[i].present = make([]bool, ranks)
	}
	for rank := range trace.Rank(ranks) {
		e.whole.ranks = append(e.whole.ranks, rank)
	}
	for _, n := range f.nodes {
		size := 1
		if n.byRank {
			size = ranks
		}
		e.values = append(e.values, slices.Repeat([]float64{missing}, size))
		frame := e.frame(n)
		frame.nodes = append(frame.nodes, n)
		if n.kind == overStepsNode {
			e.tallies[n.index], frame = make([]moments, size), e.frame(n.args[0])
			frame.folds = append(frame.folds, n)
		}
	}
	for _, n := range f.sources {
		e.frameOf = append(e.frameOf, e.frame(n))
	}
	for _, out := range f.outputs {
		s, frame := newSeries(out, len(f.outputs), ranks), e.frame(out.root)
		e.series, frame.series = append(e.series, s), append(frame.series, s)
	}
	return e
}

func (e *evaluator) frame(n *node) *stepFrame {
	switch i := slices.Index(e.file.axes, n.axis); {
	case !n.byStep:
		return &e.whole
	case i < 0:
		return &stepFrame{} // Nothing is measured on the axis, so it has no steps.
	default:
		return &e.frames[i]
	}
}

func (e *evaluator) add(c *Cell) {
	if c.Step != e.step {
		e.endStep()
		e.step = c.Step
	}
	n, frame := e.file.sources[c.Source], e.frameOf[c.Source]
	if !frame.present[c.Rank] {
		frame.present[c.Rank], frame.ranks = true, append(frame.ranks, c.Rank)
	}
	e.fed[n.index] = true
	value := &e.values[n.index][c.Rank]
	*value = n.source.quantity.merge(*value, c.Value)
}

func (e *evaluator) endStep() {
	for i := range e.frames {
		if frame := &e.frames[i]; len(frame.ranks) > 0 {
			slices.Sort(frame.ranks)
			e.evaluateStep(frame)
			for _, n := range frame.nodes {
				e.fed[n.index] = false
				for _, rank := range frame.ranksOf(n) {
					e.values[n.index][rank] = missing
				}
			}
			for _, rank := range frame.ranks {
				frame.present[rank] = false
			}
			frame.ranks = frame.ranks[:0]
		}
	}
}

// isDue reports whether a node's values count in this pass and step. The step may be only that of another metric's probe.
func (e *evaluator) isDue(n *node) bool {
	return (e.pass == everyPass || n.level == e.pass) && slices.ContainsFunc(n.measures, func(source *node) bool { return e.fed[source.index] })
}

func (e *evaluator) evaluateStep(frame *stepFrame) {
	for _, n := range frame.nodes {
		if e.pass == everyPass || n.level <= e.pass {
			e.compute(n, frame)
		}
	}
	for _, n := range frame.folds {
		if x := n.args[0]; e.isDue(x) {
			for _, rank := range frame.ranksOf(x) {
				e.tallies[n.index][slot(n, rank)].add(e.values[x.index][rank])
			}
		}
	}
	for _, s := range frame.series {
		if e.isDue(s.root) {
			e.record(s, frame)
		}
	}
}

// conclude evaluates what is not by step, from the steps so far.
func (e *evaluator) conclude() {
	for _, n := range e.whole.nodes {
		e.compute(n, &e.whole)
	}
}

func (f *stepFrame) ranksOf(n *node) []trace.Rank {
	if n.byRank {
		return f.ranks
	}
	return oneValue
}

func slot(n *node, rank trace.Rank) trace.Rank {
	if n.byRank {
		return rank
	}
	return 0
}

func (e *evaluator) at(n *node, rank trace.Rank) float64 { return e.values[n.index][slot(n, rank)] }

func (e *evaluator) compute(n *node, frame *stepFrame) {
	out := e.values[n.index]
	switch n.kind {
	case operatorNode:
		op := operators[n.name]
		for _, rank := range frame.ranksOf(n) {
			var args [3]float64
			for i, arg := range n.args {
				args[i] = e.at(arg, rank)
			}
			out[rank] = op.of(args[0], args[1], args[2])
		}
	case overRanksNode:
		var t moments
		for _, rank := range frame.ranks {
			t.add(e.at(n.args[0], rank))
		}
		out[0] = t.result(n.name)
	default:
		for _, rank := range frame.ranksOf(n) {
			out[rank] = e.valueOf(n, rank)
		}
	}
}

func (e *evaluator) valueOf(n *node, rank trace.Rank) float64 {
	switch n.kind {
	case sourceNode:
		if n.unit == inSeconds {
			return e.at(n, rank) / float64(e.defs.TicksPerSecond)
		}
		return finite(e.at(n, rank))
	case overStepsNode:
		return e.tallies[n.index][rank].result(n.name)
	case pickNode:
		if other := e.at(n.args[1], rank); other >= 0 && other < float64(len(e.whole.ranks)) && other == float64(int(other)) {
			return e.at(n.args[0], trace.Rank(other))
		}
		return missing
	case variableNode:
		return e.variable(n.name, rank)
	}
	return n.value
}

func (e *evaluator) variable(name string, rank trace.Rank) float64 {
	switch name {
	case rankName:
		return float64(rank)
	case stepName:
		return float64(e.step)
	case sizeName:
		return float64(len(e.whole.ranks))
	}
	if total, ok := e.totals[name]; ok {
		return total
	}
	return missing
}

func (e *evaluator) record(s *series, frame *stepFrame) {
	for _, rank := range frame.ranksOf(s.root) {
		at := place{e.step, rank, e.at(s.root, rank)}
		if s.shown == nil {
			s.addValue(at)
		} else {
			s.addVerdict(at, e.at(s.shown, rank))
		}
	}
}

// recordWhole brings the outputs that are not by step up to date.
func (e *evaluator) recordWhole() {
	e.conclude()
	for _, s := range e.whole.series {
		s.reset()
		e.record(s, &e.whole)
	}
}
