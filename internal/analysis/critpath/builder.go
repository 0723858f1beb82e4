package critpath

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Builder collects a shard's waits, one rank after another in ascending order, and makes its fragments.
type Builder struct {
	shard *analysis.Shard
	// rankHops and rankEntries sort those of the current rank.
	rankHops    *table.Sorter[rankHop]
	rankEntries *table.Sorter[trace.Ticks]
	lastEntry   trace.Ticks
	hasEntry    bool
	hops        *table.Spill[analysis.Hop]
	entries     *table.Spill[Spot]
}

type rankHop struct {
	negatedStart, stop trace.Ticks
	cause              trace.Rank
}

// NewBuilder starts a shard.
func NewBuilder(s *analysis.Shard) *Builder {
	return &Builder{
		shard: s, rankHops: table.NewSorter[rankHop](s.WS), rankEntries: table.NewSorter[trace.Ticks](s.WS),
		hops: table.NewSpill[analysis.Hop](s.WS), entries: table.NewSpill[Spot](s.WS),
	}
}

// Waited adds a wait of the current rank.
func (b *Builder) Waited(w *analysis.Wait) { *b.rankHops.Add() = rankHop{-w.Start, w.Stop(), w.Cause} }

// Caused notes that the current rank made another wait until stop.
func (b *Builder) Caused(waiter trace.Rank, stop trace.Ticks) {
	if b.shard.Home(waiter) != b.shard.Index && (!b.hasEntry || stop != b.lastEntry) {
		*b.rankEntries.Add(), b.lastEntry, b.hasEntry = stop, stop, true
	}
}

// EndRank ends the current rank.
func (b *Builder) EndRank(rank trace.Rank) {
	b.rankHops.Drain(func(h *rankHop) {
		*b.hops.Add() = analysis.Hop{Rank: rank, Start: -h.negatedStart, Stop: h.stop, Cause: h.cause}
	})
	last := Spot{Rank: trace.NoRank}
	b.rankEntries.Drain(func(at *trace.Ticks) {
		if spot := (Spot{rank, *at}); spot != last {
			*b.entries.Add(), last = spot, spot
		}
	})
	b.hasEntry = false
}

// Finish writes the shard's Hops, and reports its fragments in the order of their entries.
// The walks merge, and each wait remembers its exit, so all together take linear time.
func (b *Builder) Finish(emit func(Fragment)) {
	out := analysis.Hops.Writer(b.shard.Out, b.shard.ToCentral())
	exits := table.NewSpill[Spot](b.shard.WS)
	unknown := Spot{Rank: trace.NoRank}
	for i := range b.hops.Len() {
		*out.Add(), *exits.Add() = *b.hops.At(i), unknown
	}
	hops, visited := newHops(b.hops), table.NewSpill[int64](b.shard.WS)
	for i := range b.entries.Len() {
		entry := *b.entries.At(i)
		spot := entry
		for b.shard.Home(spot.Rank) == b.shard.Index {
			row, ok := hops.clean(spot)
			if !ok {
				break
			}
			if exit := *exits.At(row); exit != unknown {
				spot = exit
				break
			}
			*visited.Add() = row
			hop := b.hops.At(row)
			spot = Spot{hop.Cause, hop.Stop}
		}
		for ; visited.Len() > 0; visited.Pop() {
			*exits.Edit(*visited.At(visited.Len() - 1)) = spot
		}
		if spot != entry {
			emit(Fragment{entry, spot})
		}
	}
}
