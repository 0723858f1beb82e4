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
	Defs      *trace.Definitions
	Lanes     *trace.Lanes
	Tree      result.CallTree
	RankInfos []analysis.RankInfo
	Scope     analysis.Scope
	// Ranks counts the ranks that have records. Every mean and share is among those.
	Ranks int
	// OutsideSteps is indexed by call path, or nil if the run has no steps. See ShareOutsideSteps.
	OutsideSteps []float64

	cells func(visit func(*analysis.Cell))
	// totals is indexed by metric and call path. A metric without cells has none.
	totals [metric.Count][]total
	sums   [metric.Count]analysis.Amount
	// imbalance is, by call path, the share of its time on the critical path that exceeds the mean rank's.
	imbalance []float64
	// owners and owned are made on first use.
	owners []int
	owned  [][]int
}

type total struct {
	sum analysis.Amount
	// onRank is the sum so far for rank, the one being read.
	onRank, greatest   float64
	rank, greatestRank trace.Rank
}

// New sums up cells, which must come in the order of their keys and can be asked for many times.
func New(defs *trace.Definitions, lanes *trace.Lanes, tree result.CallTree, infos []analysis.RankInfo, scope analysis.Scope, cells func(visit func(*analysis.Cell))) *Profile {
	p := &Profile{Defs: defs, Lanes: lanes, Tree: tree, RankInfos: infos, Scope: scope, cells: cells}
	for i := range infos {
		if infos[i].Present() {
			p.Ranks++
		}
	}
	// busy is each rank's busiest lane's time less its waiting, over all ranks.
	busy, busiest := make([]analysis.Amount, len(tree)), make([]laneTime[int64], len(tree))
	var onPath []analysis.Cell
	cells(func(c *analysis.Cell) {
		p.add(c)
		switch m, lane, path := c.Key.Metric(), c.Key.Lane(), c.Key.Path(); {
		case m == metric.CriticalPath:
			onPath = append(onPath, *c)
		case !p.counts(lane):
		case m == metric.Time:
			busy[path].Whole += busiest[path].add(lanes.Rank(lane), lane, c.Whole)
		case m.IsWait():
			busy[path].Whole += busiest[path].add(lanes.Rank(lane), lane, -c.Whole)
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

// counts reports whether a lane can hold its rank up.
func (p *Profile) counts(lane trace.Lane) bool {
	rank := p.Lanes.Rank(lane)
	return lane == p.Lanes.Main(rank) || p.RankInfos[rank].Linked
}

// laneTime finds the greatest sum on a lane of each rank, and no less than 0. Lanes come in ascending order.
type laneTime[T int64 | float64] struct {
	rank trace.Rank
	lane trace.Lane
	// earlier is the greatest among the rank's lanes before this one.
	own, earlier T
}

// add returns by how much a value changes its rank's greatest sum.
func (t *laneTime[T]) add(rank trace.Rank, lane trace.Lane, value T) T {
	if rank != t.rank {
		*t = laneTime[T]{rank: rank, lane: lane}
	} else if lane != t.lane {
		t.lane, t.own, t.earlier = lane, 0, max(t.own, t.earlier)
	}
	before := max(t.own, t.earlier)
	t.own += value
	return max(t.own, t.earlier) - before
}

func (p *Profile) add(c *analysis.Cell) {
	m, rank := c.Key.Metric(), p.Lanes.Rank(c.Key.Lane())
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
			visit(m, result.Cell{Rank: int64(p.Lanes.Rank(c.Key.Lane())), Thread: p.Lanes.Thread(c.Key.Lane()), Path: int64(c.Key.Path()), Value: p.inUnit(m, value)})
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
	// Busiest takes, of each rank, only the lane with the most among those that can hold it up.
	Busiest bool
}

// ByRank adds up each selection on each rank, over its threads, in one pass over the cells.
func (p *Profile) ByRank(selections ...Selection) [][]float64 {
	type wish struct {
		metrics [metric.Count]bool
		sums    []float64
		busiest *laneTime[float64]
	}
	sums, wishes := make([][]float64, len(selections)), make([][]*wish, len(p.Tree))
	for i, s := range selections {
		sums[i] = make([]float64, len(p.RankInfos))
		w := &wish{sums: sums[i]}
		if s.Busiest {
			w.busiest = &laneTime[float64]{}
		}
		for _, m := range s.Metrics {
			w.metrics[m] = true
		}
		for _, path := range s.Paths {
			wishes[path] = append(wishes[path], w)
		}
	}
	p.Each(func(m metric.ID, c result.Cell) {
		for _, w := range wishes[c.Path] {
			switch lane := p.Lanes.Main(trace.Rank(c.Rank)) + trace.Lane(c.Thread); {
			case !w.metrics[m]:
			case w.busiest == nil:
				w.sums[c.Rank] += c.Value
			case p.counts(lane):
				w.busiest.add(trace.Rank(c.Rank), lane, c.Value)
				w.sums[c.Rank] = max(w.busiest.own, w.busiest.earlier)
			}
		}
	})
	return sums
}
