package otf2

import (
	"math"
	"sync"

	"longpole/internal/trace"
)

const (
	// measuredRanks is the most for which each file is asked for its size. Every answer is a call to the file system.
	measuredRanks = 4096
	sampledSizes  = 64
)

// sizeEstimate takes the sizes of very many files from the numbers of events that the definitions give.
type sizeEstimate struct {
	// events is indexed by rank.
	events []float32
	// bytesPerEvent is 0 unless a sample of the files bears those numbers out. Nothing makes a recorder get them right.
	bytesPerEvent func() float64
}

// newSizeEstimate returns nil for an archive whose sizes are cheap to know.
func (a *archive) newSizeEstimate(g *globals) *sizeEstimate {
	if a.containers != nil || len(a.layout.processes) <= measuredRanks {
		return nil
	}
	e, largest := &sizeEstimate{events: make([]float32, len(a.layout.processes))}, 0
	for rank := range e.events {
		for _, location := range a.layout.streams(trace.Rank(rank)) {
			at, _ := g.locations.index(location)
			e.events[rank] += g.locations[at].value.events
		}
		if e.events[rank] > e.events[largest] {
			largest = rank
		}
	}
	e.bytesPerEvent = sync.OnceValue(func() float64 {
		var bytes, events float64
		least, most := math.Inf(1), 0.0
		// The largest comes first, so that no false number can be far too high. Steps of the golden ratio fall in with no regular layout.
		for i := range sampledSizes {
			_, fraction := math.Modf(float64(i) * math.Phi)
			rank := (largest + int(fraction*float64(len(e.events)))) % len(e.events)
			size, count := float64(a.sizeOfFiles(trace.Rank(rank))), float64(e.events[rank])
			if size == 0 || count == 0 {
				return 0
			}
			bytes, events, least, most = bytes+size, events+count, min(least, size/count), max(most, size/count)
		}
		if most > 2*least {
			return 0
		}
		return bytes / events
	})
	return e
}

// Size counts a file that cannot be found as empty. Reading it reports the damage.
func (a *archive) Size(rank trace.Rank) int64 {
	if a.containers != nil {
		return a.containers.size(rank, a.layout.streams(rank))
	}
	if e := a.sizes; e != nil && e.events[rank] > 0 && e.bytesPerEvent() > 0 {
		return int64(float64(e.events[rank]) * e.bytesPerEvent())
	}
	return a.sizeOfFiles(rank)
}

func (a *archive) sizeOfFiles(rank trace.Rank) (size int64) {
	for _, location := range a.layout.streams(rank) {
		size += a.system.Size(a.locationFile(location, ".evt"))
	}
	return size
}
