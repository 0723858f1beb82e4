package coordinator

import (
	"context"

	"longpole/internal/analysis"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/overview"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/steps"
	"longpole/internal/metric"
	"longpole/internal/pipeline"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/view/lanes"
)

// commit streams the tables into the store, and the summary after them.
func (r *run) commit(ctx context.Context, p *profile.Profile) error {
	r.summary.Stages = r.Costs()
	return r.config.Commit(ctx, r.summary, func(pages result.PageWriter) error {
		defer func() { r.summary.Stages = r.Costs() }()
		return r.Timed(&pipeline.Commit, func() error {
			return r.Central(ctx, &pipeline.Commit, func(s *analysis.Shard) error { return r.writeTables(s, p, pages) })
		})
	})
}

func (r *run) writeTables(s *analysis.Shard, p *profile.Profile, pages result.PageWriter) error {
	table.Check(result.WriteCallTree(pages, p.Tree))
	table.Check(writeCells(pages, p))
	table.Check(result.WriteShifts(pages, r.Shifts))
	writeZoned(s, analysis.Waits, pages, result.WaitTable, result.WaitZoneTable, func(w *analysis.Wait) (result.Wait, bool) {
		return result.Wait{
			Rank: s.Lanes.Rank(w.Lane), Thread: s.Lanes.Thread(w.Lane), Cause: s.Lanes.Rank(w.Cause), CauseThread: s.Lanes.Thread(w.Cause),
			Start: w.Start, Length: w.Length, Metric: w.Metric, Path: int64(w.Path),
		}, w.Metric != metric.None
	})
	writeZoned(s, analysis.Segments, pages, result.SegmentTable, result.SegmentZoneTable, func(on *analysis.Segment) (result.Segment, bool) {
		return result.Segment{Rank: s.Lanes.Rank(on.Lane), Thread: s.Lanes.Thread(on.Lane), From: on.From, To: on.To}, true
	})
	writeRows(s, analysis.Edges, pages, result.EdgeTable, func(e *analysis.Edge) result.Edge { return result.Edge(*e) })
	writeRows(s, critpath.Stints, pages, result.StintTable, func(s *result.Stint) result.Stint { return *s })
	writeRows(s, critpath.Passages, pages, result.PassageTable, func(p *result.Passage) result.Passage { return *p })
	table.Check(r.writeReceived(s, pages))
	table.Check(r.writeSizes(s, pages))
	table.Check(writeMemory(pages, p))
	if r.summary.Steps != nil {
		table.Check(steps.Store(s, pages))
	}
	table.Check(result.WriteSystem(pages, r.Defs))
	table.Check(lanes.Write(pages, r.Defs.Processes))
	table.Check(overview.Store(s, overview.Plan(r.RankInfos, r.ShardOf), pages))
	return writeTotals(pages, p)
}

func writeCells(pages result.PageWriter, p *profile.Profile) error {
	var tables [metric.Count]*result.RowWriter[result.Cell]
	for m := range metric.All {
		tables[m] = result.NewRowWriter[result.Cell](pages, result.CellTable(m.Name()))
	}
	p.Each(func(m metric.ID, cell result.Cell) {
		if p.Shown(m, int(cell.Path)) {
			tables[m].Add(cell)
		}
	})
	for m := range metric.All {
		if err := tables[m].Close(); err != nil {
			return err
		}
	}
	return nil
}

func writeTotals(pages result.PageWriter, p *profile.Profile) error {
	for m := range metric.All {
		totals := result.NewRowWriter[result.Total](pages, result.TotalTable(m.Name()))
		for path := range p.Tree {
			if total := p.At(m, path); total.Sum > 0 && p.Shown(m, path) {
				totals.Add(total)
			}
		}
		if err := totals.Close(); err != nil {
			return err
		}
	}
	return nil
}

// writeRows stores each shard's rows of a topic as a table of that shard.
func writeRows[T, Stored any](s *analysis.Shard, topic table.Topic[T], pages result.PageWriter, name func(shard int) string, convert func(*T) Stored) {
	for shard := range s.Count {
		out := result.NewRowWriter[Stored](pages, name(shard))
		topic.Each(s.In, int64(shard), func(row *T) { out.Add(convert(row)) })
		table.Check(out.Close())
	}
}

// writeZoned also stores the zones by which a timeline finds the rows.
func writeZoned[T any, Stored result.Spanning](s *analysis.Shard, topic table.Topic[T], pages result.PageWriter, name func(shard int) string, zoneTable string, convert func(*T) (_ Stored, kept bool)) {
	zones := result.NewRowWriter[result.Zone](pages, zoneTable)
	for shard := range s.Count {
		out := result.NewZonedWriter[Stored](pages, name(shard), shard, zones)
		topic.Each(s.In, int64(shard), func(row *T) {
			if stored, kept := convert(row); kept {
				out.Add(stored)
			}
		})
		table.Check(out.Close())
	}
	table.Check(zones.Close())
}
