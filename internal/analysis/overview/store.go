package overview

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table"
)

// Store merges the shards' parts, one row at a time, and writes the overview.
func Store(s *analysis.Shard, layout *result.Layout, pages result.PageWriter) error {
	if err := result.WriteLayout(pages, layout); err != nil {
		return err
	}
	merged := make([]result.Pixel, layout.Bins)
	for row := int64(0); row*int64(layout.Group) < int64(len(layout.ShardOf)); row++ {
		seen := 0
		pixels.EachBlock(s.In, row, func(part []result.Pixel) {
			for i := range part {
				if best := &merged[seen%len(merged)]; seen < len(merged) || part[i].Beats(best) {
					*best = part[i]
				}
				seen++
			}
		})
		if err := pages.PutPage(result.PictureTable, result.PageKey(row, 0), table.Encode(nil, merged)); err != nil {
			return err
		}
	}
	var sums totals
	for shard := range s.Count {
		waiting.Each(s.In, int64(shard), func(w *result.BinWaiting) { sums.of(w.Metric, layout.Bins)[w.Bin] += w.Time })
	}
	out := result.NewRowWriter[result.BinWaiting](pages, result.WaitingTable)
	sums.each(layout.Bins, out.Add)
	return out.Close()
}
