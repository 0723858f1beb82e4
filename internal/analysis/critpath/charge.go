package critpath

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Charge books the time of the shard's legs, and writes them as Segments, Stints and Passages.
func Charge(s *analysis.Shard, ledger *analysis.Ledger) {
	rows := hopTable.Table(s.In).Open(int64(s.Index))
	rows.Keep(math.MaxInt)
	hops := newHops(rows)
	// The walk goes back in time, so counting down leaves each lane's segments ascending.
	type numbered struct {
		key      analysis.RecordKey
		from, to trace.Ticks
	}
	segments, number := table.NewSorter[numbered](s.WS), int64(1<<35)
	add := func(spot Spot, from trace.Ticks) {
		*segments.Add() = numbered{analysis.KeyOf(spot.Lane, number), from, spot.At}
		number--
	}
	legs.Each(s.In, 0, func(l *leg) {
		if l.Hops == 0 {
			add(Spot{l.Lane, l.To}, l.From)
			return
		}
		hops.walk(Spot{l.Lane, l.To}, l.From, func(from Spot, _ int64, h hop) { add(from, h.Stop) })
	})

	out := analysis.Segments.Writer(s.Out, s.ToCentral())
	timeline, graph := analysis.Timelines.Table(s.In), newGrapher(s, ledger)
	start := -trace.MaxTicks
	segments.Drain(func(segment *numbered) {
		lane := segment.key.Lane()
		if lane != graph.lane {
			graph.startLane(lane)
			if timeline.Open(int64(lane)); s.Defs.Excerpt {
				start = s.Info(lane).Start
			}
		}
		// The walk does not know when a lane other than the main one begins.
		if segment.from == -trace.MaxTicks {
			segment.from = timeline.At(0).Time
		}
		if segment.from = max(segment.from, start); segment.from < segment.to {
			*out.Add() = analysis.Segment{Lane: lane, From: segment.from, To: segment.to}
			graph.segment(timeline, segment.from, segment.to)
		}
	})
	graph.flush()
}
