package machine

import "testing"

func TestWhatFitsABudget(t *testing.T) {
	for _, c := range []struct {
		memory int64
		load   Load
		fits   bool
	}{
		{MinMemory, Load{Ranks: 4, Lanes: 4, Regions: 500_020, Paths: 500_010}, true},
		{MinMemory, Load{Ranks: 4, Lanes: 4, Regions: 1600, Paths: 500_510}, true},
		{MinMemory, Load{Ranks: 65536, Lanes: 65536, Paths: 10_000}, true},
		{2 << 30, Load{Ranks: 1 << 20, Lanes: 1 << 20, Paths: 10_000}, true},
		{MinMemory, Load{Ranks: 4096, Lanes: 1 << 20, Processes: 16}, true},
		{MinMemory, Load{Ranks: 4096, Lanes: 1 << 20}, false},
		{MinMemory, Load{Ranks: 1 << 20, Lanes: 1 << 20, Processes: 1000}, false},
		{MinMemory, Load{Ranks: 4, Lanes: 4, Regions: 1_000_000}, false},
		{MinMemory, Load{Ranks: 4, Lanes: 4, Paths: 4_000_000}, false},
	} {
		for _, workers := range []int{1, 2, 8, 64} {
			share := func(memory int64) Budget {
				return ShareWithScratch(memory, workers, c.load.Ranks, c.load.Regions, 1<<40)
			}
			b := share(c.memory)
			if most := b.MostPaths(c.load); most >= c.load.Paths != c.fits {
				t.Errorf("%d workers in %d bytes have room for %d paths of %+v", workers, c.memory, most, c.load)
			}
			if needed := b.Needed(c.load); share(needed).MostPaths(c.load) < c.load.Paths {
				t.Errorf("%d workers cannot do %+v in the %d bytes that they ask for", workers, c.load, needed)
			}
		}
	}
}
