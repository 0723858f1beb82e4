package pipeline

import (
	"context"
	"fmt"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/delay"
	"longpole/internal/table"
)

// fragmentPage finds a page of fragments of the critical path. A shard's pages are in the order of their entries.
type fragmentPage struct {
	First    critpath.Spot
	Sequence uint64
	// Sum is the page's hash, as NATS may give a number out again after a crash.
	Sum uint64
}

const (
	// fragmentsPerPage weighs the cost of a message against that of fragments which the path never needs.
	fragmentsPerPage = 2048
	// cachedPages is 16 MiB of fragments at most.
	cachedPages = 256
)

// link describes the shard's waits, and sends its fragments to the coordinator.
func link(t *task, _ None) (pages []fragmentPage) {
	builder := critpath.NewBuilder(t.Shard)
	delay.Link(t.Shard, builder)
	var fragments []critpath.Fragment
	send := func() {
		page := table.Encode(nil, fragments)
		pages = append(pages, fragmentPage{fragments[0].Entry, checked(t.runner.PutPage(t.ctx, t.Job, page)), hashOf(page)})
		fragments = fragments[:0]
	}
	builder.Finish(func(f critpath.Fragment) {
		if fragments = append(fragments, f); len(fragments) == fragmentsPerPage {
			send()
		}
	})
	if len(fragments) > 0 {
		send()
	}
	return pages
}

// stitch chains the shards' fragments into the critical path, fetching only the pages that it passes through.
func (j *Job) stitch(ctx context.Context, infos []analysis.RankInfo, directory [][]fragmentPage) error {
	cache := map[uint64][]critpath.Fragment{}
	fetch := func(wanted fragmentPage) []critpath.Fragment {
		sequence := wanted.Sequence
		if cache[sequence] == nil {
			if len(cache) == cachedPages {
				clear(cache)
			}
			page, err := j.Workers.Page(ctx, sequence)
			if table.Check(err); hashOf(page) != wanted.Sum {
				table.Check(fmt.Errorf("NATS has lost page %d", sequence))
			}
			cache[sequence], err = table.Decode[critpath.Fragment](nil, page)
			table.Check(err)
		}
		return cache[sequence]
	}
	lookUp := func(entry critpath.Spot) (critpath.Spot, bool) {
		pages := directory[j.Layout.Home(entry.Lane)]
		after := sort.Search(len(pages), func(i int) bool { return entry.Before(pages[i].First) })
		if after == 0 {
			return critpath.Spot{}, false
		}
		fragments := fetch(pages[after-1])
		nearest := fragments[sort.Search(len(fragments), func(i int) bool { return entry.Before(fragments[i].Entry) })-1]
		return nearest.Exit, nearest.Entry == entry
	}
	return j.Timed(&Stitch, func() error {
		return j.Central(ctx, &Stitch, func(s *analysis.Shard) error {
			critpath.Stitch(s, infos, lookUp)
			return nil
		})
	})
}
