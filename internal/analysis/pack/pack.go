// Package pack builds the large tables of a stored job, so that the coordinator only copies their pages.
package pack

import (
	"maps"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/critpath"
	"longpole/internal/analysis/overview"
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/scan"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The topics that Run reads and writes.
var (
	Reads  = slices.Concat(profile.CollateReads, overview.MergeReads, critpath.ChargeWrites).With(analysis.Waits, analysis.Edges, scan.Sizes)
	Writes = profile.CollateWrites.With(analysis.StoredPages)
)

// Run collates the task's range of cells for the profile. If the job stores its tables, it also makes the pages of
// that range and of its own shard, and lists the communicators that those name.
func Run(s *analysis.Shard, stores bool) []trace.CommID {
	if !stores {
		profile.Collate(s, nil)
		return nil
	}
	pages := analysis.NewPageWriter(s)
	profile.Collate(s, pages)
	overview.Merge(s, pages)
	writeZoned(s, analysis.Waits, pages, result.WaitTable(s.Index), result.WaitZoneTable, func(w *analysis.Wait) (result.Wait, bool) {
		return result.Wait{
			Rank: s.Lanes.Rank(w.Lane), Thread: s.Lanes.Thread(w.Lane), Cause: s.Lanes.Rank(w.Cause), CauseThread: s.Lanes.Thread(w.Cause),
			Start: w.Start, Length: w.Length, Metric: w.Metric, Path: int64(w.Path),
		}, w.Metric != metric.None
	})
	writeZoned(s, analysis.Segments, pages, result.SegmentTable(s.Index), result.SegmentZoneTable, func(on *analysis.Segment) (result.Segment, bool) {
		return result.Segment{Rank: s.Lanes.Rank(on.Lane), Thread: s.Lanes.Thread(on.Lane), From: on.From, To: on.To}, true
	})
	writeRows(s, analysis.Edges, pages, result.EdgeTable(s.Index), func(e *analysis.Edge) result.Edge { return result.Edge(*e) })
	writeRows(s, critpath.Stints, pages, result.StintTable(s.Index), func(s *result.Stint) result.Stint { return *s })
	writeRows(s, critpath.Passages, pages, result.PassageTable(s.Index), func(p *result.Passage) result.Passage { return *p })
	comms := writeSizes(s, pages)
	pages.Flush()
	return comms
}

// writeRows stores the shard's rows of a topic.
func writeRows[T, Stored any](s *analysis.Shard, topic table.Topic[T], pages result.PageWriter, name string, convert func(*T) Stored) {
	out := result.NewRowWriter[Stored](pages, name)
	topic.Each(s.In, int64(s.Index), func(row *T) { out.Add(convert(row)) })
	table.Check(out.Close())
}

// writeZoned also stores the zones by which a timeline finds the rows.
func writeZoned[T any, Stored result.Spanning](s *analysis.Shard, topic table.Topic[T], pages result.PageWriter, name, zoneTable string, convert func(*T) (_ Stored, kept bool)) {
	zones := result.NewRowWriter[result.Zone](pages, zoneTable)
	out := result.NewZonedWriter[Stored](pages, name, s.Index, zones)
	topic.Each(s.In, int64(s.Index), func(row *T) {
		if stored, kept := convert(row); kept {
			out.Add(stored)
		}
	})
	table.Check(out.Close())
	table.Check(zones.Close())
}

// writeSizes stores the sizes of the transfers in the job's phase, and lists their communicators.
func writeSizes(s *analysis.Shard, pages result.PageWriter) []trace.CommID {
	out, named := result.NewRowWriter[result.Sizes](pages, result.SizeTable), map[trace.CommID]bool{}
	scan.Sizes.Each(s.In, int64(s.Index), func(row *result.Sizes) {
		stored := *row
		if stored.Path = int64(s.Paths[row.Path]); !s.InPhase[stored.Path] {
			return
		}
		if uint64(row.Comm) < uint64(len(s.Defs.Comms)) && !s.Defs.Comms[row.Comm].StandIn {
			named[trace.CommID(row.Comm)] = true
		} else {
			stored.Comm = int64(trace.NoComm)
		}
		out.Add(stored)
	})
	table.Check(out.Close())
	return slices.Sorted(maps.Keys(named))
}
