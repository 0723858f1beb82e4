package overview

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table"
)

// Merge joins the shards' parts of the rows in the task's range of ranks, and stores them.
func Merge(s *analysis.Shard, pages result.PageWriter) {
	group := int64(result.RanksInRow(len(s.ShardOf)))
	var merged []result.Pixel
	var page []byte
	for rank, end := s.Packed(); rank < end; rank += group {
		merged = merged[:0]
		pixels.EachBlock(s.In, rank/group, func(part []result.Pixel) {
			if len(merged) == 0 {
				merged = append(merged, part...)
			}
			for bin := range part {
				if part[bin].Beats(&merged[bin]) {
					merged[bin] = part[bin]
				}
			}
		})
		page = table.Encode(page[:0], merged)
		table.Check(pages.PutPage(result.PictureTable, result.PageKey(rank/group, 0), page))
	}
}

// Store writes the rest of the overview.
func Store(s *analysis.Shard, layout *result.Layout, pages result.PageWriter) error {
	if err := result.WriteLayout(pages, layout); err != nil {
		return err
	}
	var sums totals
	for shard := range s.Count {
		waiting.Each(s.In, int64(shard), func(w *result.BinWaiting) { sums.of(w.Metric, layout.Bins)[w.Bin] += w.Time })
	}
	out := result.NewRowWriter[result.BinWaiting](pages, result.WaitingTable)
	sums.each(layout.Bins, out.Add)
	return out.Close()
}
