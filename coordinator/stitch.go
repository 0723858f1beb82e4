package coordinator

import (
	"context"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/analysis/critpath"
	"longpole/internal/stage"
	"longpole/internal/table"
)

// cachedPages is 16 MiB of fragments at most.
const cachedPages = 256

// stitch chains the shards' fragments into the critical path, fetching only the pages that it passes through.
func (r *run) stitch(ctx context.Context, directory [][]stage.FragmentPage) error {
	cache := map[uint64][]critpath.Fragment{}
	fetch := func(sequence uint64) []critpath.Fragment {
		if cache[sequence] == nil {
			if len(cache) == cachedPages {
				clear(cache)
			}
			page, err := r.Bus.Page(ctx, sequence)
			table.Check(err)
			cache[sequence], err = table.Decode[critpath.Fragment](nil, page)
			table.Check(err)
		}
		return cache[sequence]
	}
	lookUp := func(entry critpath.Spot) (critpath.Spot, bool) {
		pages := directory[r.plan.ShardOf[entry.Rank]]
		after := sort.Search(len(pages), func(i int) bool { return entry.Before(pages[i].First) })
		if after == 0 {
			return critpath.Spot{}, false
		}
		fragments := fetch(pages[after-1].Sequence)
		nearest := fragments[sort.Search(len(fragments), func(i int) bool { return entry.Before(fragments[i].Entry) })-1]
		return nearest.Exit, nearest.Entry == entry
	}
	return r.timed("stitch", func() error {
		return r.central(ctx, critpath.StitchReads, func(s *analysis.Shard) error {
			critpath.Stitch(s, r.facts, lookUp)
			return nil
		})
	})
}
