// Package overview draws the whole run small enough to store: at most a thousand rows of ranks
// by a thousand bins of time. A pixel never blends ranks. It shows one, chosen by an order that
// is total, so shards can be merged in any order and one slow rank among thousands stays visible.
package overview

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

const (
	// pixels is central, by row: all bins from each shard that has a rank of the row.
	pixels table.Topic[result.Pixel] = "pixels"
	// waiting is central, by shard.
	waiting table.Topic[result.BinWaiting] = "waiting by bin"
)

// The topics that Draw reads, and those that it writes for Store.
var (
	Reads  = table.Topics{analysis.Waits, analysis.Timelines, analysis.LocalPaths}
	Writes = table.Topics{pixels, waiting}
)

// Plan lays out the overview of a run.
func Plan(infos []analysis.RankInfo, shardOf []int32) *result.Layout {
	layout := &result.Layout{Grid: result.Grid{Group: 1}, ShardOf: shardOf}
	seen := false
	for _, f := range infos {
		layout.LastOf = append(layout.LastOf, f.Last)
		if !f.Present() {
			continue
		}
		if !seen {
			layout.From, layout.Last, layout.Began, layout.Ended, seen = f.First, f.Last, f.Start, f.End, true
		}
		layout.From, layout.Last = min(layout.From, f.First), max(layout.Last, f.Last)
		layout.Began, layout.Ended = min(layout.Began, f.Start), max(layout.Ended, f.End)
	}
	span := max(1, layout.Last-layout.From)
	if layout.Stuck = stuckCalls(infos); len(layout.Stuck) > 0 {
		span += max(1, span/stuckMargin)
	}
	layout.Width = (span + result.MaxBins - 1) / result.MaxBins
	layout.Bins = int((span + layout.Width - 1) / layout.Width)
	for layout.Group*result.MaxRows < len(infos) {
		layout.Group *= 2
	}
	return layout
}

// stuckMargin is how many times as long the trace is as the time beyond it in which stuck calls are drawn.
const stuckMargin = 25

// stuckCalls counts a Finalize only if it waits for a rank that is known never to have come.
func stuckCalls(infos []analysis.RankInfo) (calls []result.Stuck) {
	absentUntil := -trace.MaxTicks
	for i := range infos {
		if f := &infos[i]; f.Unreturned != nil && !f.Finalizes {
			absentUntil = trace.MaxTicks
		} else if f.Initialises && !f.Finalizes {
			absentUntil = max(absentUntil, f.Last)
		}
	}
	for rank := range infos {
		if call := infos[rank].Unreturned; call != nil && call.Enter < absentUntil {
			calls = append(calls, result.Stuck{Rank: trace.Rank(rank), Since: call.Enter, Path: int(call.Path)})
		}
	}
	return calls
}

type painter struct {
	shard   *analysis.Shard
	grid    result.Grid
	sampler sampler
	out     *table.Writer[result.Pixel]
	// next indexes the shard's rank whose waits are in bins.
	next   int
	bins   []binWaits
	row    []result.Pixel
	totals totals
}

type binWaits struct {
	sum, longest trace.Ticks
	metric       metric.ID
}

// totals is indexed by metric and then by bin. A metric that has not occurred is nil.
type totals [metric.Count][]trace.Ticks

func (t *totals) of(m metric.ID, bins int) []trace.Ticks {
	if t[m] == nil {
		t[m] = make([]trace.Ticks, bins)
	}
	return t[m]
}

func (t *totals) each(bins int, visit func(result.BinWaiting)) {
	for bin := range bins {
		for m := range t {
			if t[m] != nil && t[m][bin] > 0 {
				visit(result.BinWaiting{Bin: int64(bin), Metric: metric.ID(m), Time: t[m][bin]})
			}
		}
	}
}

// Draw writes the shard's part of the overview.
func Draw(s *analysis.Shard, grid result.Grid) {
	p := &painter{
		shard: s, grid: grid, sampler: newSampler(s), out: pixels.Writer(s.Out, s.ToCentral()),
		bins: make([]binWaits, grid.Bins), row: make([]result.Pixel, grid.Bins),
	}
	analysis.Waits.EachBlock(s.In, int64(s.Index), func(waits []analysis.Wait) {
		for i := range waits {
			w := &waits[i]
			for rank := s.Lanes.Rank(w.Lane); s.Ranks[p.next] != rank; {
				p.finishRank()
			}
			if w.Metric != metric.None {
				p.add(w, s.Lanes.Thread(w.Lane) == 0 || s.Lanes.IsQueue(w.Lane))
			}
		}
	})
	for p.next < len(s.Ranks) {
		p.finishRank()
	}
	out := waiting.Writer(s.Out, s.ToCentral())
	p.totals.each(grid.Bins, func(row result.BinWaiting) { *out.Add() = row })
}

// add counts a wait, which also shows in its rank's row if that is of its lane.
func (p *painter) add(w *analysis.Wait, shown bool) {
	total := p.totals.of(w.Metric, p.grid.Bins)
	from, stop := w.Start, w.Stop()
	for bin := p.grid.Bin(from); from < stop && bin < len(p.bins); bin++ {
		to := min(stop, p.grid.Start(bin+1))
		b, length := &p.bins[bin], to-from
		if total[bin] += length; shown {
			b.sum += length
		}
		if shown && length > b.longest {
			b.longest, b.metric = length, w.Metric
		}
		from = to
	}
}

// finishRank lets the current rank take the pixels that it wins. Only those cost a look at its timeline.
func (p *painter) finishRank() {
	ranks, group := p.shard.Ranks, trace.Rank(p.grid.Group)
	rank := ranks[p.next]
	if p.next == 0 || ranks[p.next-1]/group != rank/group {
		for bin := range p.row {
			p.row[bin] = result.Pixel{Waiting: result.Unrecorded, Rank: rank}
		}
	}
	percent := 100 / float64(p.grid.Width)
	for bin := range p.bins {
		b := &p.bins[bin]
		share := min(100, int64(float64(float64(b.sum)*percent)+0.5))
		if share >= p.row[bin].Waiting {
			continue
		}
		if path, ok := p.sampler.dominant(rank, p.grid.Start(bin), p.grid.Start(bin+1)); ok {
			p.row[bin] = result.Pixel{Waiting: share, Rank: rank, Path: int64(path), Metric: b.metric}
		}
	}
	clear(p.bins)
	if p.next++; p.next == len(ranks) || ranks[p.next]/group != rank/group {
		p.out.Start(int64(rank / group))
		for _, pixel := range p.row {
			*p.out.Add() = pixel
		}
	}
}
