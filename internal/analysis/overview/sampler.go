package overview

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// sampledRows is how many rows of a timeline decide a bin. A bin with more is decided
// by those from its middle on, which include any call that fills over half of it.
const sampledRows = 24

// sampler finds the call path that fills most of a bin. It is asked about one rank after another, forwards in time.
type sampler struct {
	shard    *analysis.Shard
	timeline *table.Table[analysis.PathChange]
	rank     trace.Rank
	paths    []analysis.PathID
	// spent is indexed by local path, and is all zero between calls.
	spent []trace.Ticks
	// rows is the rest of a block of the timeline, and starts at row number first.
	rows  []analysis.PathChange
	first int64
	// joined holds rows from both sides of the end of a block.
	joined []analysis.PathChange
}

func newSampler(s *analysis.Shard) sampler {
	return sampler{shard: s, timeline: analysis.Timelines.Table(s.In), rank: trace.NoRank}
}

func (s *sampler) open(rank trace.Rank) {
	s.rank, s.rows, s.first = rank, nil, 0
	s.timeline.Open(int64(s.shard.Lanes.Main(rank)))
	s.paths = s.shard.RankPaths(rank, s.paths)
	if len(s.spent) < len(s.paths) {
		s.spent = make([]trace.Ticks, len(s.paths))
	}
}

// dominant is false if the rank has no time between from and to.
func (s *sampler) dominant(rank trace.Rank, from, to trace.Ticks) (analysis.PathID, bool) {
	if rank != s.rank {
		s.open(rank)
	}
	if s.timeline.Len() < 2 {
		return 0, false
	}
	rows := s.seek(from)
	if len(rows) > sampledRows && rows[sampledRows].Time < to {
		rows = s.seek(from + (to-from)/2)
	}
	best, most, seen := analysis.LocalPath(0), trace.Ticks(0), 0
	for ; seen+1 < len(rows) && rows[seen].Time < to; seen++ {
		path := rows[seen].Path
		s.spent[path] += max(0, min(to, rows[seen+1].Time)-max(from, rows[seen].Time))
		if s.spent[path] > most {
			best, most = path, s.spent[path]
		}
	}
	for _, row := range rows[:seen] {
		s.spent[row.Path] = 0
	}
	return s.paths[best], most > 0 || seen > 0 && rows[seen].Time > from
}

// seek returns the row that holds t, or else the first, and up to sampledRows after it.
func (s *sampler) seek(t trace.Ticks) []analysis.PathChange {
	if len(s.rows) == 0 || s.rows[len(s.rows)-1].Time <= t {
		// Stopping short of the last row leaves a span to look at, even if that ends before t.
		s.first = max(0, min(s.timeline.Search(int64(t))-1, s.timeline.Len()-2))
		s.rows = s.timeline.From(s.first)
	} else {
		at, step := 0, 1
		for ; at+step < len(s.rows) && s.rows[at+step].Time <= t; step *= 2 {
			at += step
		}
		for step /= 2; step > 0; step /= 2 {
			if at+step < len(s.rows) && s.rows[at+step].Time <= t {
				at += step
			}
		}
		s.first, s.rows = s.first+int64(at), s.rows[at:]
	}
	want := int(min(sampledRows+1, s.timeline.Len()-s.first))
	if len(s.rows) >= want {
		return s.rows[:want]
	}
	s.joined = append(s.joined[:0], s.rows...)
	for s.rows = nil; len(s.joined) < want; {
		more := s.timeline.From(s.first + int64(len(s.joined)))
		s.joined = append(s.joined, more[:min(len(more), want-len(s.joined))]...)
	}
	return s.joined
}
