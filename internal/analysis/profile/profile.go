// Package profile sums up a job's cells by call path, derives the metrics that need the whole run, and picks out what a report lists.
//
// The shards total their own cells in Tally, and Collate parts them by metric. A Profile is the coordinator's view of both.
package profile

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Profile holds a job's sums by call path. For anything by rank it reads the cells of the metrics in question.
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

	in     *table.Inbox
	units  *units
	run    runSums
	totals totalTable
	sums   [metric.Count]analysis.Amount
	// imbalance is, by call path, the share of its time on the critical path that exceeds the mean rank's.
	imbalance []float64
	// These are made on first use. What a path owns lies in owned, from its entry in ownedFrom to the next.
	owners, owned []int
	ownedFrom     []int32
}

// New merges the shards' totals. The profile reads the central tables of s for as long as it is used.
func New(s *analysis.Shard, infos []analysis.RankInfo) *Profile {
	p := &Profile{Defs: s.Defs, Lanes: s.Lanes, Tree: s.Tree, RankInfos: infos, Scope: s.Scope, in: s.In, units: newUnits(s.Defs)}
	p.totals = totalTable{rows: table.NewLargeSpill[total](s.WS), paths: len(s.Tree)}
	p.sumUpRanks()
	busy := make([]int64, len(p.Tree))
	for shard := range s.Count {
		shardTotals.Each(s.In, int64(shard), func(part *partialTotal) {
			p.merge(part.Key.Metric(), int(part.Key.Path()), &part.total)
			busy[part.Key.Path()] += part.Busy
		})
	}
	p.deriveImbalance(s.WS, busy)
	return p
}

func (p *Profile) merge(m metric.ID, path int, part *total) {
	p.sums[m].Add(part.Sum)
	p.totals.merge(m, path, part)
}

// deriveImbalance takes each call path's partialTotal.Busy.
func (p *Profile) deriveImbalance(ws *table.Workspace, busy []int64) {
	if !p.totals.has(metric.CriticalPath) {
		return
	}
	p.imbalance = make([]float64, len(p.Tree))
	totals := table.NewSpill[runningTotal](ws)
	defer totals.Reset()
	for path := range p.Tree {
		*totals.Add() = runningTotal{}
		if t := p.totals.at(metric.CriticalPath, path); t != nil && t.Sum.Float() > 0 {
			length := t.Sum.Float()
			p.imbalance[path] = max(0, length-float64(busy[path])/float64(p.Ranks)) / length
		}
	}
	p.eachCell([]metric.ID{metric.CriticalPathImbalance}, func(c *analysis.Cell) {
		totals.Edit(int64(c.Key.Path())).add(p.Lanes.Rank(c.Key.Lane()), c.Amount)
	})
	for path := range p.Tree {
		p.merge(metric.CriticalPathImbalance, path, &totals.At(int64(path)).total)
	}
}

// source reads a metric's cells. Those of the imbalance follow from the critical path's, and may be 0.
func (p *Profile) source(m metric.ID) table.Source[analysis.Cell] {
	if m != metric.CriticalPathImbalance {
		return cellsByMetric.Source(p.in, int64(m))
	}
	onPath := p.source(metric.CriticalPath)
	return func() []analysis.Cell {
		cells := onPath()
		for i, c := range cells {
			cells[i] = analysis.Cell{Key: c.Key.Of(m), Amount: analysis.AmountOf(p.imbalance[c.Key.Path()] * c.Float())}
		}
		return cells
	}
}

// eachCell visits the cells of distinct metrics in the order of their keys, so that sums of floats do not depend on the split.
func (p *Profile) eachCell(metrics []metric.ID, visit func(*analysis.Cell)) {
	var sources []table.Source[analysis.Cell]
	for _, m := range metrics {
		sources = append(sources, p.source(m))
	}
	if len(sources) != 1 {
		for cells := table.NewMerger(sources); cells.Peek() != nil; cells.Next() {
			visit(cells.Peek())
		}
		return
	}
	for cells := sources[0](); cells != nil; cells = sources[0]() {
		for i := range cells {
			visit(&cells[i])
		}
	}
}

// counts reports whether a lane can hold its rank up.
func (p *Profile) counts(rank trace.Rank, lane trace.Lane) bool {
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

// units has, by metric, how many of what its cells count make one of its unit.
type units [metric.Count]float64

func newUnits(defs *trace.Definitions) *units {
	u := new(units)
	for m := range metric.ID(metric.Count) {
		if u[m] = 1; m.Info().Unit == metric.Seconds {
			u[m] = float64(defs.TicksPerSecond)
		}
	}
	return u
}

func (u *units) convert(lanes *trace.Lanes, c *analysis.Cell) result.Cell {
	lane := c.Key.Lane()
	return result.Cell{Rank: int64(lanes.Rank(lane)), Thread: lanes.Thread(lane), Path: int64(c.Key.Path()), Value: c.Float() / u[c.Key.Metric()]}
}

// Each visits all cells, ordered by rank, thread and call path.
func (p *Profile) Each(visit func(metric.ID, result.Cell)) {
	p.EachOf(slices.Collect(metric.All), visit)
}

// EachOf is Each for some distinct metrics.
func (p *Profile) EachOf(metrics []metric.ID, visit func(metric.ID, result.Cell)) {
	p.eachCell(metrics, func(c *analysis.Cell) {
		if c.Float() > 0 {
			visit(c.Key.Metric(), p.units.convert(p.Lanes, c))
		}
	})
}

// Sum is a metric's total.
func (p *Profile) Sum(m metric.ID) float64 { return p.sums[m].Float() / p.units[m] }

// At sums up a metric at a call path.
func (p *Profile) At(m metric.ID, path int) result.Total {
	t := p.totals.at(m, path)
	if t == nil {
		return result.Total{Path: int64(path)}
	}
	return result.Total{Path: int64(path), Sum: t.Sum.Float() / p.units[m], Max: t.Greatest / p.units[m], MaxRank: int64(t.GreatestRank)}
}

// Selection is some metrics at some call paths.
type Selection struct {
	Metrics []metric.ID
	Paths   []int
	// Busiest takes, of each rank, only the lane with the most among those that can hold it up.
	Busiest bool
}

// ByRank adds up each selection on each rank, over its threads, in one pass over the cells of their metrics.
func (p *Profile) ByRank(selections ...Selection) [][]float64 {
	type wish struct {
		metrics [metric.Count]bool
		sums    []float64
		busiest *laneTime[float64]
	}
	// Each call path's wishes are a list, which starts at its entry in firsts and ends at 0.
	type link struct {
		*wish
		next int32
	}
	sums, firsts, links := make([][]float64, len(selections)), make([]int32, len(p.Tree)), []link{{}}
	var needed []metric.ID
	for i, s := range selections {
		sums[i] = make([]float64, len(p.RankInfos))
		w := &wish{sums: sums[i]}
		if s.Busiest {
			w.busiest = &laneTime[float64]{}
		}
		for _, m := range s.Metrics {
			if w.metrics[m] = true; !slices.Contains(needed, m) && slices.ContainsFunc(s.Paths, func(path int) bool { return p.At(m, path).Max > 0 }) {
				needed = append(needed, m)
			}
		}
		for _, path := range s.Paths {
			links = append(links, link{w, firsts[path]})
			firsts[path] = int32(len(links) - 1)
		}
	}
	p.eachCell(needed, func(c *analysis.Cell) {
		for at := firsts[c.Key.Path()]; at != 0; at = links[at].next {
			w, m, lane := links[at].wish, c.Key.Metric(), c.Key.Lane()
			switch rank, value := p.Lanes.Rank(lane), c.Float()/p.units[m]; {
			case !w.metrics[m] || value <= 0:
			case w.busiest == nil:
				w.sums[rank] += value
			case p.counts(rank, lane):
				w.busiest.add(rank, lane, value)
				w.sums[rank] = max(w.busiest.own, w.busiest.earlier)
			}
		}
	})
	return sums
}

// Store writes the tables that Collate cannot: the totals, and the cells that follow from those.
func (p *Profile) Store(pages result.PageWriter) error {
	derived := result.NewRowWriter[result.Cell](pages, result.CellTable(metric.CriticalPathImbalance.Name()))
	p.EachOf([]metric.ID{metric.CriticalPathImbalance}, func(_ metric.ID, cell result.Cell) { derived.Add(cell) })
	if err := derived.Close(); err != nil {
		return err
	}
	for m := range metric.All {
		totals := result.NewRowWriter[result.Total](pages, result.TotalTable(m.Name()))
		for path := 0; path < len(p.Tree) && p.totals.has(m); path++ {
			if total := p.At(m, path); total.Sum > 0 && p.Shown(m, path) {
				totals.Add(total)
			}
		}
		if err := totals.Close(); err != nil {
			return err
		}
	}
	return nil
}
