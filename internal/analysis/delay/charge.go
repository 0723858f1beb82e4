package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// ChargeReads is the topics that Charge reads.
var ChargeReads = analysis.Waits.Set() | analysis.Weights.Set() | analysis.Delays.Set() | analysis.Legacies.Set() | analysis.Covers.Set()

type charger struct {
	shard    *analysis.Shard
	ledger   *analysis.Ledger
	weights  table.Cursor[analysis.Weight]
	delays   table.Cursor[analysis.Work]
	legacies *table.Sorter[analysis.Legacy]
	covers   *table.Sorter[analysis.Cover]
	reach    rangeMax

	rank   trace.Rank
	number int64
}

// Charge books the delay costs of the shard's waits on their causes, and splits the waits themselves.
func Charge(s *analysis.Shard, ledger *analysis.Ledger) {
	c := &charger{
		shard: s, ledger: ledger, weights: analysis.Weights.Cursor(s.In, 0), delays: analysis.Delays.Cursor(s.In, 0),
		legacies: analysis.Legacies.Sorted(s.In), covers: analysis.Covers.Sorted(s.In), reach: rangeMax{ws: s.WS}, rank: trace.NoRank,
	}
	analysis.Waits.Each(s.In, int64(s.Index), func(wait *analysis.Wait) {
		if wait.Rank != c.rank {
			c.startRank(wait.Rank)
		}
		c.charge(wait, c.weights.Peek())
		c.weights.Next()
		c.number++
	})
}

func (c *charger) startRank(rank trace.Rank) {
	c.rank, c.number = rank, 0
	c.reach.reset()
	for cover := c.covers.Peek(); cover != nil && cover.Rank == rank; cover = c.covers.Peek() {
		c.reach.raise(cover.Inner, cover.Share)
		c.covers.Next()
	}
}

func (c *charger) charge(wait *analysis.Wait, weight *analysis.Weight) {
	var legacy analysis.Legacy
	if l := c.legacies.Peek(); l != nil && l.Wait == analysis.KeyOf(c.rank, c.number) {
		legacy = *l
		c.legacies.Next()
	}
	shares := sharesOf(c.shard, wait, weight)
	unexplained, longTerm := shares.surplus, 0.0
	if sum := weight.Delay + weight.InnerTime; sum > 0 {
		longTerm = legacy.Inherited / float64(sum)
	} else {
		unexplained += legacy.Inherited
	}
	lost := weight.LateTime + legacy.CycleTime
	for left := weight.Entries; left > 0; {
		rows := c.delays.Take(left)
		for _, delay := range rows {
			if !c.shard.InPhase[delay.Path] {
				lost += delay.Time
				continue
			}
			cause := analysis.CellAt(wait.Cause, 0, delay.Path)
			c.ledger.AddFloat(cause, metric.DelayShortTerm, shares.charged*float64(delay.Time))
			c.ledger.AddFloat(cause, metric.DelayLongTerm, longTerm*float64(delay.Time))
		}
		left -= int64(len(rows))
	}
	at := analysis.CellAt(c.rank, 0, wait.Path)
	c.ledger.AddFloat(at, metric.DelayUnexplained, unexplained+(shares.charged+longTerm)*float64(lost))
	if wait.Metric.IsSplit() {
		propagating := c.reach.at(c.number)
		c.ledger.AddFloat(at, metric.WaitIndirect, shares.charged*float64(weight.InnerTime))
		c.ledger.AddFloat(at, metric.WaitDirect, shares.charged*float64(weight.Delay)+shares.surplus)
		c.ledger.AddFloat(at, metric.WaitPropagating, shares.length*propagating)
		c.ledger.AddFloat(at, metric.WaitTerminal, shares.length*(1-propagating))
	}
}

// rangeMax gives the greatest value of the spans that cover a number. A span is cut into aligned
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

func (r *rangeMax) raise(span analysis.Span, value float64) {
	for level, from, to := 0, span.First, span.First+span.Count; from < to; level, from, to = level+1, (from+1)/2, to/2 {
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
