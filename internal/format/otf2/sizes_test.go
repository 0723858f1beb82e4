package otf2

import (
	"testing"

	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// sizedFiles knows only sizes, and counts how often it is asked.
type sizedFiles struct {
	files.System
	sizes map[string]int64
	asked int
}

func (s *sizedFiles) Size(path string) int64 {
	s.asked++
	return s.sizes[path]
}

func TestSizesOfManyFilesFollowTheirEvents(t *testing.T) {
	const ranks, bytesPerEvent = measuredRanks + 1, 12
	events := func(rank int) int { return 1000 + rank }
	for name, c := range map[string]struct {
		claimed func(rank int) int
		trusted bool
	}{
		"right":        {events, true},
		"absent":       {func(int) int { return 0 }, false},
		"all the same": {func(int) int { return 6 }, false},
		"one far off":  {func(rank int) int { return events(rank) << (20 * (rank / measuredRanks)) }, false},
	} {
		system, g := &sizedFiles{sizes: map[string]int64{}}, &globals{}
		a := &archive{system: system, name: "traces", layout: layout{processes: make([]trace.Process, ranks), first: []int{0}}}
		for rank := range ranks {
			a.layout.locations, a.layout.first = append(a.layout.locations, uint64(rank)), append(a.layout.first, rank+1)
			g.locations = append(g.locations, row[locationDef]{uint64(rank), locationDef{events: float32(c.claimed(rank))}})
			system.sizes[a.locationFile(uint64(rank), ".evt")] = int64(bytesPerEvent * events(rank))
		}
		a.sizes = a.newSizeEstimate(g)
		for rank := range ranks {
			if got, want := a.Size(trace.Rank(rank)), int64(bytesPerEvent*events(rank)); got != want {
				t.Fatalf("%s: rank %d has %d bytes, want %d", name, rank, got, want)
			}
		}
		if c.trusted != (system.asked == sampledSizes) {
			t.Errorf("%s: the file system was asked %d times", name, system.asked)
		}
	}
}
