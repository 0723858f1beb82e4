package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Charge books what the shard's waits have inherited on their causes, and splits them into propagating and terminal.
func Charge(s *analysis.Shard, ledger *analysis.Ledger) {
	vectors, costs, ranges := delays.Cursor(s.In, 0), inheritedCosts.Sorted(s.In), covers.Sorted(s.In)
	reach, lane := rangeMax{ws: s.WS}, trace.NoLane
	inheritors.Each(s.In, 0, func(in *inheritor) {
		if in.Wait.Lane() != lane {
			lane = in.Wait.Lane()
			reach.reset()
			for c := ranges.Peek(); c != nil && c.Lane == lane; c = ranges.Peek() {
				reach.raise(c.First, c.Count, c.Share)
				ranges.Next()
			}
		}
		var inherited inheritedCost
		if next := costs.Peek(); next != nil && next.Wait == in.Wait {
			inherited = *next
			costs.Next()
		}
		share, lost := inherited.Cost/float64(max(1, in.Sum)), in.Lost
		for done := int64(0); done < in.Entries; {
			rows := vectors.Take(in.Entries - done)
			lost += chargeDelays(s, ledger, in, done, rows, metric.DelayLongTerm, share)
			done += int64(len(rows))
		}
		at := in.Path.cell(lane)
		if in.Sum == 0 {
			ledger.AddFloat(at, metric.DelayUnexplained, inherited.Cost)
		}
		ledger.AddFloat(at, metric.DelayUnexplained, share*float64(lost)+(in.Share+share)*float64(inherited.CycleTime))
		if in.Split > 0 {
			propagating := reach.at(in.Wait.Number())
			ledger.AddFloat(at, metric.WaitPropagating, float64(in.Split)*propagating)
			ledger.AddFloat(at, metric.WaitTerminal, float64(in.Split)*(1-propagating))
		}
	})
}

// rangeMax gives the greatest value of the ranges that cover a number. A range is cut into aligned
// blocks of 1, 2, 4, ... numbers, with a level for each size, so its cost is logarithmic in its length.
type rangeMax struct {
	ws     *table.Workspace
	levels []*table.Spill[float64]
	used   int
}

func (r *rangeMax) reset() {
	for _, level := range r.levels[:r.used] {
		level.Reset()
	}
	r.used = 0
}

func (r *rangeMax) raise(first, count int64, value float64) {
	for level, from, to := 0, first, first+count; from < to; level, from, to = level+1, (from+1)/2, to/2 {
		if from%2 == 1 {
			r.raiseBlock(level, from, value)
		}
		if to%2 == 1 {
			r.raiseBlock(level, to-1, value)
		}
	}
}

func (r *rangeMax) raiseBlock(level int, block int64, value float64) {
	for len(r.levels) <= level {
		r.levels = append(r.levels, table.NewSpill[float64](r.ws))
	}
	r.used = max(r.used, level+1)
	blocks := r.levels[level]
	for blocks.Len() <= block {
		*blocks.Add() = 0
	}
	greatest := blocks.Edit(block)
	*greatest = max(*greatest, value)
}

func (r *rangeMax) at(number int64) float64 {
	var greatest float64
	for level, blocks := range r.levels[:r.used] {
		if block := number >> level; block < blocks.Len() {
			greatest = max(greatest, *blocks.At(block))
		}
	}
	return greatest
}
