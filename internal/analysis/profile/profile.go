// Package profile reads a job's cells for the coordinator: it sums them up by call
// path, derives the metrics that need the whole run, and picks out what a report lists.
package profile

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Profile holds a job's sums by call path. It reads the cells again for anything by rank.
// Its values are in each metric's unit, so times are seconds.
type Profile struct {
	Defs  *trace.Definitions
	Tree  result.CallTree
	Facts []analysis.Facts
	Scope analysis.Scope
	// Ranks counts the ranks that have records. Every mean and share is among those.
	Ranks int

	cells func(visit func(*analysis.Cell))
	// totals is indexed by metric and call path. A metric without cells has none.
	totals [metric.Count][]total
	sums   [metric.Count]analysis.Amount
	// imbalance is, by call path, the share of its time on the critical path that exceeds the mean rank's.
	imbalance []float64
}

type total struct {
	sum analysis.Amount
	// onRank is the sum so far for rank, the one being read.
	onRank, greatest   float64
	rank, greatestRank trace.Rank
}

// New sums up cells, which must come in the order of their keys and can be asked for many times.
func New(defs *trace.Definitions, tree result.CallTree, facts []analysis.Facts, scope analysis.Scope, cells func(visit func(*analysis.Cell))) *Profile {
	p := &Profile{Defs: defs, Tree: tree, Facts: facts, Scope: scope, cells: cells}
	for i := range facts {
		if facts[i].Present() {
			p.Ranks++
		}
	}
	// busy is thread 0's time less its waiting, over all ranks. left is that of the place being read.
	busy := make([]analysis.Amount, len(tree))
	var onPath []analysis.Cell
	var left int64
	cells(func(c *analysis.Cell) {
		p.add(c)
		switch m := c.Key.Metric(); {
		case c.Key.Thread() > 0:
		case m == metric.Time:
			left = c.Whole
			busy[c.Key.Path()].Whole += left
		case m.IsWait():
			waited := min(left, c.Whole)
			left -= waited
			busy[c.Key.Path()].Whole -= waited
		case m == metric.CriticalPath:
			onPath = append(onPath, *c)
		}
	})
	p.imbalance = make([]float64, len(tree))
	for path, t := range p.totals[metric.CriticalPath] {
		if length := t.sum.Float(); length > 0 {
			p.imbalance[path] = max(0, length-busy[path].Float()/float64(p.Ranks)) / length
		}
	}
	for i := range onPath {
		p.withImbalance(&onPath[i], p.add)
	}
	return p
}

func (p *Profile) add(c *analysis.Cell) {
	m, rank := c.Key.Metric(), c.Key.Rank()
	if p.totals[m] == nil {
		p.totals[m] = make([]total, len(p.Tree))
	}
	p.sums[m].Add(c.Amount)
	t := &p.totals[m][c.Key.Path()]
	t.sum.Add(c.Amount)
	if t.rank != rank {
		t.rank, t.onRank = rank, 0
	}
	if t.onRank += c.Float(); t.onRank > t.greatest {
		t.greatest, t.greatestRank = t.onRank, rank
	}
}

// withImbalance visits the imbalance that goes with a cell of the critical path, if there is any.
func (p *Profile) withImbalance(c *analysis.Cell, visit func(*analysis.Cell)) {
	if share := p.imbalance[c.Key.Path()]; share > 0 {
		visit(&analysis.Cell{Key: c.Key.Of(metric.CriticalPathImbalance), Amount: analysis.AmountOf(share * c.Float())})
	}
}

func (p *Profile) inUnit(m metric.ID, value float64) float64 {
	if m.Info().Unit == metric.Seconds {
		return value / float64(p.Defs.TicksPerSecond)
	}
	return value
}

// Each visits all cells, ordered by rank, thread and call path.
func (p *Profile) Each(visit func(metric.ID, result.Cell)) {
	convert := func(c *analysis.Cell) {
		if m, value := c.Key.Metric(), c.Float(); value > 0 {
			visit(m, result.Cell{Rank: int64(c.Key.Rank()), Thread: c.Key.Thread(), Path: int64(c.Key.Path()), Value: p.inUnit(m, value)})
		}
	}
	p.cells(func(c *analysis.Cell) {
		convert(c)
		if c.Key.Metric() == metric.CriticalPath {
			p.withImbalance(c, convert)
		}
	})
}

// Sum is a metric's total.
func (p *Profile) Sum(m metric.ID) float64 { return p.inUnit(m, p.sums[m].Float()) }

// At sums up a metric at a call path.
func (p *Profile) At(m metric.ID, path int) result.Total {
	if p.totals[m] == nil {
		return result.Total{Path: int64(path)}
	}
	t := &p.totals[m][path]
	return result.Total{Path: int64(path), Sum: p.inUnit(m, t.sum.Float()), Max: p.inUnit(m, t.greatest), MaxRank: int64(t.greatestRank)}
}

// Selection is some metrics at some call paths.
type Selection struct {
	Metrics []metric.ID
	Paths   []int
	// MasterOnly leaves out all threads but thread 0.
	MasterOnly bool
}

// ByRank adds up each selection on each rank, over its threads, in one pass over the cells.
func (p *Profile) ByRank(selections ...Selection) [][]float64 {
	type wish struct {
		metrics    uint64
		sums       []float64
		masterOnly bool
	}
	sums, wishes := make([][]float64, len(selections)), make([][]wish, len(p.Tree))
	for i, s := range selections {
		sums[i] = make([]float64, len(p.Facts))
		w := wish{sums: sums[i], masterOnly: s.MasterOnly}
		for _, m := range s.Metrics {
			w.metrics |= 1 << m
		}
		for _, path := range s.Paths {
			wishes[path] = append(wishes[path], w)
		}
	}
	p.Each(func(m metric.ID, c result.Cell) {
		for _, w := range wishes[c.Path] {
			if w.metrics&(1<<m) != 0 && (c.Thread == 0 || !w.masterOnly) {
				w.sums[c.Rank] += c.Value
			}
		}
	})
	return sums
}
