package critpath

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Builder collects a shard's waits, one lane after another in ascending order, and makes its fragments.
type Builder struct {
	shard *analysis.Shard
	// laneHops and laneEntries sort those of the current lane.
	laneHops    *table.Sorter[laneHop]
	laneEntries *table.Sorter[trace.Ticks]
	lastEntry   trace.Ticks
	hasEntry    bool
	hops        *table.Spill[hop]
	entries     *table.Spill[Spot]
}

type laneHop struct {
	negatedStart, stop trace.Ticks
	cause              trace.Lane
}

// NewBuilder starts a shard.
func NewBuilder(s *analysis.Shard) *Builder {
	return &Builder{
		shard: s, laneHops: table.NewSorter[laneHop](s.WS), laneEntries: table.NewSorter[trace.Ticks](s.WS),
		hops: table.NewSpill[hop](s.WS), entries: table.NewSpill[Spot](s.WS),
	}
}

// Waited adds a wait of the current lane.
func (b *Builder) Waited(w *analysis.Wait) { *b.laneHops.Add() = laneHop{-w.Start, w.Stop(), w.Cause} }

// Caused notes that the current lane made another wait until stop.
func (b *Builder) Caused(waiter trace.Lane, stop trace.Ticks) {
	if b.shard.Home(waiter) != b.shard.Index && (!b.hasEntry || stop != b.lastEntry) {
		*b.laneEntries.Add(), b.lastEntry, b.hasEntry = stop, stop, true
	}
}

// EndLane ends the current lane.
func (b *Builder) EndLane(lane trace.Lane) {
	b.laneHops.Drain(func(h *laneHop) {
		*b.hops.Add() = hop{Lane: lane, Start: -h.negatedStart, Stop: h.stop, Cause: h.cause}
	})
	last := Spot{Lane: trace.NoLane}
	b.laneEntries.Drain(func(at *trace.Ticks) {
		if spot := (Spot{lane, *at}); spot != last {
			*b.entries.Add(), last = spot, spot
		}
	})
	b.hasEntry = false
}

// Finish writes the shard's Hops, and reports its fragments in the order of their entries.
// The walks merge, and each wait remembers its exit, so all together take linear time.
func (b *Builder) Finish(emit func(Fragment)) {
	out := hopTable.Writer(b.shard.Out, b.shard.ToCentral())
	exits := table.NewSpill[Spot](b.shard.WS)
	unknown := Spot{Lane: trace.NoLane}
	for i := range b.hops.Len() {
		*out.Add(), *exits.Add() = *b.hops.At(i), unknown
	}
	hops, visited := newHops(b.hops), table.NewSpill[int64](b.shard.WS)
	for i := range b.entries.Len() {
		entry := *b.entries.At(i)
		spot := entry
		for b.shard.Home(spot.Lane) == b.shard.Index {
			row, ok := hops.clean(spot)
			if !ok {
				break
			}
			if exit := *exits.At(row); exit != unknown {
				spot = exit
				break
			}
			*visited.Add() = row
			h := b.hops.At(row)
			spot = Spot{h.Cause, h.Stop}
		}
		for ; visited.Len() > 0; visited.Pop() {
			*exits.Edit(*visited.At(visited.Len() - 1)) = spot
		}
		if spot != entry {
			emit(Fragment{entry, spot})
		}
	}
}
