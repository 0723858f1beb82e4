package coordinator

import (
	"context"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/overview"
	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
)

var conclusionReads = analysis.Cells.Set() | analysis.Waits.Set() | analysis.Segments.Set() | analysis.Edges.Set() |
	critpath.Stints.Set() | critpath.Passages.Set() | overview.StoreReads

// commit streams the tables into the store, and the summary after them.
func (r *run) commit(ctx context.Context, s *analysis.Shard, p *profile.Profile) error {
	r.summary.Reword()
	return r.Commit(ctx, r.summary, func(pages result.PageWriter) error {
		return r.timed("commit", func() error {
			return table.Catch(func() error {
				table.Check(result.WriteCallTree(pages, p.Tree))
				table.Check(writeCells(pages, p))
				table.Check(result.WriteShifts(pages, r.plan.Shifts))
				copyTable(s, analysis.Waits, pages, result.WaitTable)
				copyTable(s, analysis.Segments, pages, result.SegmentTable)
				copyTable(s, analysis.Edges, pages, result.EdgeTable)
				copyTable(s, critpath.Stints, pages, result.StintTable)
				copyTable(s, critpath.Passages, pages, result.PassageTable)
				table.Check(result.WriteSystem(pages, r.defs))
				r.writeOverview(s, pages)
				return writeTotals(pages, p)
			})
		})
	})
}

func writeCells(pages result.PageWriter, p *profile.Profile) error {
	var tables [metric.CountWithThreads]*result.RowWriter[result.Cell]
	for m := range metric.CountWithThreads {
		tables[m] = result.NewRowWriter[result.Cell](pages, result.CellTable(m.Name()))
	}
	p.Each(func(m metric.ID, cell result.Cell) { tables[m].Add(cell) })
	for _, t := range tables {
		if err := t.Close(); err != nil {
			return err
		}
	}
	return nil
}

func writeTotals(pages result.PageWriter, p *profile.Profile) error {
	for m := range metric.CountWithThreads {
		totals := result.NewRowWriter[result.Total](pages, result.TotalTable(m.Name()))
		for path := range p.Tree {
			if total := p.At(m, path); total.Sum > 0 {
				totals.Add(total)
			}
		}
		if err := totals.Close(); err != nil {
			return err
		}
	}
	return nil
}

// copyTable stores each shard's blocks of a topic as they are, as a table of that shard.
func copyTable[T any](s *analysis.Shard, topic table.Topic[T], pages result.PageWriter, name func(shard int) string) {
	for shard := range s.Count {
		var number uint32
		topic.EachEncoded(s.In, int64(shard), func(firstKey int64, block []byte) {
			table.Check(pages.PutPage(name(shard), result.PageKey(firstKey, number), slices.Clone(block)))
			number++
		})
	}
}
