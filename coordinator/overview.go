package coordinator

import (
	"context"

	"longpole/internal/analysis"
	"longpole/internal/analysis/overview"
	"longpole/internal/result"
	"longpole/internal/stage"
	"longpole/internal/table"
	"longpole/internal/trace"
)

func (r *run) layout() *result.Layout { return overview.Plan(r.facts, r.plan.ShardOf) }

// draw has the workers draw the overview.
func (r *run) draw(ctx context.Context) error {
	_, err := runStage(ctx, r, stage.Overview, r.layout().Grid)
	return err
}

// writeOverview stores the overview, and the zones by which a timeline finds its waits and segments.
func (r *run) writeOverview(s *analysis.Shard, pages result.PageWriter) {
	table.Check(overview.Store(s, r.layout(), pages))
	writeZones(s, analysis.Waits, result.NewRowWriter[result.Zone](pages, result.WaitZoneTable),
		func(w *analysis.Wait) (trace.Ticks, trace.Ticks) { return w.Start, w.Stop() })
	writeZones(s, analysis.Segments, result.NewRowWriter[result.Zone](pages, result.SegmentZoneTable),
		func(s *analysis.Segment) (trace.Ticks, trace.Ticks) { return s.From, s.To })
}

// writeZones describes the pages that copyTable makes of a topic whose rows start with their rank.
func writeZones[T any](s *analysis.Shard, topic table.Topic[T], out *result.RowWriter[result.Zone], span func(*T) (from, to trace.Ticks)) {
	for shard := range int64(s.Count) {
		var page int64
		topic.EachBlock(s.In, shard, func(rows []T) {
			zone := result.Zone{
				Shard: shard, Page: page, From: trace.MaxTicks, To: -trace.MaxTicks,
				FirstRank: trace.Rank(table.Key(&rows[0])), LastRank: trace.Rank(table.Key(&rows[len(rows)-1])),
			}
			for i := range rows {
				from, to := span(&rows[i])
				zone.From, zone.To, zone.Longest = min(zone.From, from), max(zone.To, to), max(zone.Longest, to-from)
			}
			out.Add(zone)
			page++
		})
	}
	table.Check(out.Close())
}
