package profile

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

const (
	// shardTotals is central, by shard. It may have several rows for one metric and call path.
	shardTotals table.Topic[partialTotal] = "totals"
	// cellsByRank goes to the ranks' packer. A table holds consecutive ranks, and is addressed to the first.
	cellsByRank table.Topic[analysis.Cell] = "cells by rank"
	// cellsByMetric is central, by metric, and in the order of the keys.
	cellsByMetric table.Topic[analysis.Cell] = "cells by metric"
)

// The topics that Tally, Collate and New read and write.
var (
	TallyReads    = analysis.CellReads.With(analysis.RankInfos)
	TallyWrites   = table.Topics{shardTotals, cellsByRank}
	CollateReads  = table.Topics{cellsByRank}
	CollateWrites = table.Topics{cellsByMetric}
	Reads         = table.Topics{shardTotals, cellsByMetric}
)

// total sums up a metric at a call path. Totals of different ranks merge to the same bits in any order.
type total struct {
	Sum analysis.Amount
	// Greatest is the most on one rank, and GreatestRank the lowest that has it.
	Greatest     float64
	GreatestRank trace.Rank
}

func (t *total) merge(other *total) {
	t.Sum.Add(other.Sum)
	if other.Greatest > t.Greatest || other.Greatest == t.Greatest && other.GreatestRank < t.GreatestRank {
		t.Greatest, t.GreatestRank = other.Greatest, other.GreatestRank
	}
}

// runningTotal takes cells in the order of their ranks.
type runningTotal struct {
	total
	// onRank is the sum so far for rank, the one being read.
	onRank float64
	rank   trace.Rank
}

func (t *runningTotal) add(rank trace.Rank, value analysis.Amount) {
	t.Sum.Add(value)
	if t.rank != rank {
		t.rank, t.onRank = rank, 0
	}
	if t.onRank += value.Float(); t.onRank > t.Greatest {
		t.Greatest, t.GreatestRank = t.onRank, rank
	}
}

// partialTotal is that of some ranks. Its key has no lane.
type partialTotal struct {
	Key analysis.CellKey
	total
	// Busy is set for metric.Time: each rank's busiest lane's time less its waiting, over those ranks.
	Busy int64
}

type tallied struct {
	key analysis.CellKey
	runningTotal
	busy    int64
	busiest laneTime[int64]
}

// heldTotals is about how many are summed in memory.
const heldTotals = 1 << 15

// totaller sums up a shard's cells by metric and call path.
type totaller struct {
	index flatmap.Map
	rows  []tallied
	out   *table.Writer[partialTotal]
	// last is the rank and call path of the latest cell.
	last [2]int64
}

// pathCell sorts by call path.
type pathCell struct {
	path analysis.PathID
	analysis.Cell
}

// at is valid until the next call.
func (t *totaller) at(path analysis.PathID, m metric.ID) *tallied {
	key := analysis.CellAt(0, path).Of(m)
	i := t.index.Get(int64(key))
	if i < 0 {
		i, t.rows = int64(len(t.rows)), append(t.rows, tallied{key: key})
		t.index.Put(int64(key), i)
	}
	return &t.rows[i]
}

// add takes a cell of a rank. counts is set if its lane can hold the rank up.
func (t *totaller) add(c *analysis.Cell, rank trace.Rank, counts bool) {
	m, path, busy := c.Key.Metric(), c.Key.Path(), c.Whole
	row := t.at(path, m)
	switch row.add(rank, c.Amount); {
	case !counts:
		return
	case m.IsWait():
		row, busy = t.at(path, metric.Time), -busy
	case m != metric.Time:
		return
	}
	row.busy += row.busiest.add(rank, c.Key.Lane(), busy)
}

// makeRoom may flush before a cell, if all of a rank's cells at one call path come together.
func (t *totaller) makeRoom(c *analysis.Cell, rank trace.Rank) {
	place := [2]int64{int64(rank), int64(c.Key.Path())}
	if place != t.last && len(t.rows) >= heldTotals {
		t.flush()
	}
	t.last = place
}

func (t *totaller) flush() {
	for i := range t.rows {
		row := &t.rows[i]
		*t.out.Add() = partialTotal{row.key, row.total, row.busy}
	}
	t.rows = t.rows[:0]
	t.index.Clear()
}

// Tally adds up the shard's cells. It sends their totals to the coordinator, and the cells to their packers.
func Tally(s *analysis.Shard) {
	cells, infos := analysis.NewCells(s), analysis.RankInfos.Cursor(s.In, int64(s.Index))
	totals := totaller{out: shardTotals.Writer(s.Out, s.ToCentral())}
	byPath := table.NewSorter[pathCell](s.WS)
	var to table.Address
	mail := cellsByRank.Mailer(s.Out, func(int) table.Address { return to })
	for i, rank := range s.Ranks {
		if packer := s.Packer(int64(rank)); i == 0 || packer != to.Shard || rank != s.Ranks[i-1]+1 {
			mail.Flush()
			to = table.Address{Shard: packer, To: int64(rank)}
		}
		linked, main := infos.Take(1)[0].Linked, s.Lanes.Main(rank)
		// Cells come lane by lane. Those of several lanes with very many call paths are totalled path by path.
		threaded := s.Lanes.Threads(rank) > 1
		sorts := threaded && len(s.Tree) > heldTotals/4
		add := func(c *analysis.Cell) {
			if sorts || !threaded {
				totals.makeRoom(c, rank)
			}
			totals.add(c, rank, linked || c.Key.Lane() == main)
		}
		cells.Each(rank, func(c *analysis.Cell) {
			if *mail.Add(0) = *c; sorts {
				*byPath.Add() = pathCell{c.Key.Path(), *c}
			} else {
				add(c)
			}
		})
		if sorts {
			byPath.Drain(func(c *pathCell) { add(&c.Cell) })
		}
		if len(totals.rows) >= heldTotals {
			totals.flush()
		}
	}
	totals.flush()
}

// Collate parts the cells of the task's range of ranks by metric, so that a profile reads only those that it
// asks for. It also stores them, unless pages is nil.
func Collate(s *analysis.Shard, pages result.PageWriter) {
	mail := cellsByMetric.Mailer(s.Out, func(m int) table.Address {
		return table.Address{Shard: analysis.Central, To: int64(m), From: int64(s.Index)}
	})
	units := newUnits(s.Defs)
	var stored [metric.Count]*result.RowWriter[result.Cell]
	for rank, end := s.Packed(); rank < end; rank++ {
		cellsByRank.Each(s.In, rank, func(c *analysis.Cell) {
			m := c.Key.Metric()
			if *mail.Add(int(m)) = *c; pages == nil || c.Float() <= 0 || !isShown(m, &s.Tree[c.Key.Path()]) {
				return
			}
			if stored[m] == nil {
				stored[m] = result.NewRowWriter[result.Cell](pages, result.CellTable(m.Name()))
			}
			stored[m].Add(units.convert(s.Lanes, c))
		})
	}
	for _, rows := range stored {
		if rows != nil {
			table.Check(rows.Close())
		}
	}
}
