package critpath

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// ChargeReads is the topics that Charge reads.
var ChargeReads = analysis.Legs.Set() | analysis.Hops.Set() | analysis.Timelines.Set() | analysis.LocalPaths.Set()

// Charge books the time of the shard's legs, and writes them as Segments, Stints and Passages.
func Charge(s *analysis.Shard, ledger *analysis.Ledger) {
	rows := analysis.Hops.Table(s.In).Open(int64(s.Index))
	rows.Keep(math.MaxInt)
	hops := newHops(rows)
	// The walk goes back in time, so counting down leaves each rank's segments ascending.
	type numbered struct {
		key      analysis.RecordKey
		from, to trace.Ticks
	}
	segments, number := table.NewSorter[numbered](s.WS), int64(1<<39)
	add := func(spot Spot, from trace.Ticks) {
		*segments.Add() = numbered{analysis.KeyOf(spot.Rank, number), from, spot.At}
		number--
	}
	analysis.Legs.Each(s.In, 0, func(leg *analysis.Leg) {
		if leg.Hops == 0 {
			add(Spot{leg.Rank, leg.To}, leg.From)
			return
		}
		hops.walk(Spot{leg.Rank, leg.To}, leg.From, func(from Spot, _ int64, hop analysis.Hop) { add(from, hop.Stop) })
	})

	out := analysis.Segments.Writer(s.Out, s.ToCentral())
	timeline, graph := analysis.Timelines.Table(s.In), newGrapher(s, ledger)
	segments.Drain(func(segment *numbered) {
		rank := segment.key.Rank()
		if rank != graph.rank {
			graph.startRank(rank)
			timeline.Open(int64(rank))
		}
		*out.Add() = analysis.Segment{Rank: rank, From: segment.from, To: segment.to}
		graph.segment(timeline, segment.from, segment.to)
	})
	graph.flush()
}
