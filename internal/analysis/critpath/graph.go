package critpath

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// The tables that a job stores for the graph of its critical path. Both are central, by shard.
const (
	Stints   table.Topic[result.Stint]   = "stints"
	Passages table.Topic[result.Passage] = "passages"
)

// heldPassages is how many rows are summed in memory before they are written.
const heldPassages = 1 << 14

// grapher cuts the segments of one lane after another at their communication
// calls, and sums up the pieces, so that a loop takes the room of one round.
type grapher struct {
	shard  *analysis.Shard
	ledger *analysis.Ledger
	// sites has the innermost communication call of each call path, or 0.
	sites    []int64
	stints   *table.Writer[result.Stint]
	passages *table.Writer[result.Passage]

	lane  trace.Lane
	rank  trace.Rank
	paths []analysis.PathID
	// ways numbers the pairs of sites, and index finds a row by its way and call path.
	ways, index flatmap.Map
	rows        []result.Passage

	// site is the last one passed. Since then, work has been done in the call paths of
	// worked, for the times in spent. away is set if the lane has left the call at all.
	site   int64
	away   bool
	worked []analysis.LocalPath
	spent  []trace.Ticks
}

func newGrapher(s *analysis.Shard, ledger *analysis.Ledger) *grapher {
	sites := make([]int64, len(s.Tree))
	for path := 1; path < len(sites); path++ {
		if sites[path] = sites[s.Tree[path].Parent]; s.Tree[path].Traits.Has(trace.Communication) {
			sites[path] = int64(path)
		}
	}
	return &grapher{
		shard: s, ledger: ledger, sites: sites, lane: trace.NoLane,
		stints: Stints.Writer(s.Out, s.ToCentral()), passages: Passages.Writer(s.Out, s.ToCentral()),
	}
}

func (g *grapher) startLane(lane trace.Lane) {
	g.flush()
	g.lane, g.rank = lane, g.shard.Lanes.Rank(lane)
	g.paths = g.shard.RankPaths(g.rank, g.paths)
	g.spent = append(g.spent[:0], make([]trace.Ticks, len(g.paths))...)
}

// segment books the time of a segment of the current lane.
func (g *grapher) segment(timeline *table.Table[analysis.PathChange], from, to trace.Ticks) {
	// The path comes in at the end of a wait and leaves at the start of a call, so both lie just outside.
	g.site, _ = g.siteIn(timeline, from-1, from)
	if g.sites[g.site] == 0 {
		g.site, _ = g.siteIn(timeline, from, from+1)
	}
	stint := result.Stint{Rank: g.rank, Thread: g.shard.Lanes.Thread(g.lane), From: from, Entered: g.site}
	if g.counts(g.site, from) {
		stint.InScope = 1
	}
	analysis.EachSpan(timeline, from, to, g.span)
	left, found := g.siteIn(timeline, to, to+1)
	switch {
	case g.sites[left] == 0 && !g.away:
		left = g.site
	case !found && len(g.worked) > 0:
		left = int64(g.paths[g.worked[len(g.worked)-1]])
	}
	g.arrive(left, to)
	stint.Left = left
	*g.stints.Add() = stint
}

// siteIn returns the first communication call between two times, or else the last call path.
func (g *grapher) siteIn(timeline *table.Table[analysis.PathChange], from, to trace.Ticks) (site int64, found bool) {
	analysis.EachSpan(timeline, from, to, func(local analysis.LocalPath, _, _ trace.Ticks) {
		if path := g.paths[local]; g.sites[site] == 0 {
			if site, found = g.sites[path], true; site == 0 {
				site = int64(path)
			}
		}
	})
	return site, found
}

func (g *grapher) counts(site int64, at trace.Ticks) bool {
	return g.shard.InPhase[site] && g.shard.Scope.Holds(at)
}

func (g *grapher) span(local analysis.LocalPath, from, to trace.Ticks) {
	path := g.paths[local]
	time := g.shard.InScope(path, from, to)
	if site := g.sites[path]; site != 0 {
		g.arrive(site, from)
		g.add(g.way(site, site), site, site, int64(path), int64(time))
		return
	}
	if g.away = true; time > 0 {
		if g.spent[local] == 0 {
			g.worked = append(g.worked, local)
		}
		g.spent[local] += time
	}
}

// arrive books the way from the last site to the next.
func (g *grapher) arrive(site int64, at trace.Ticks) {
	if !g.away && site == g.site {
		return
	}
	if g.ways.Len() >= heldPassages {
		g.flush()
	}
	if len(g.worked) > 0 || g.counts(site, at) {
		way := g.way(g.site, site)
		g.add(way, g.site, site, result.Trips, 1)
		for _, local := range g.worked {
			g.add(way, g.site, site, int64(g.paths[local]), int64(g.spent[local]))
			g.spent[local] = 0
		}
	}
	g.site, g.away, g.worked = site, false, g.worked[:0]
}

func (g *grapher) way(from, to int64) int64 {
	key := from*analysis.MaxPaths + to
	way := g.ways.Get(key)
	if way < 0 {
		way = int64(g.ways.Len())
		g.ways.Put(key, way)
	}
	return way
}

func (g *grapher) add(way, from, to, path, value int64) {
	if value == 0 {
		return
	}
	key := way*2*analysis.MaxPaths + path - result.Trips
	row := g.index.Get(key)
	if row < 0 {
		if len(g.rows) == heldPassages {
			g.writeRows()
		}
		row = int64(len(g.rows))
		g.index.Put(key, row)
		g.rows = append(g.rows, result.Passage{Rank: g.rank, From: from, To: to, Path: path})
	}
	g.rows[row].Value += value
}

func (g *grapher) flush() {
	g.writeRows()
	g.ways.Clear()
}

// writeRows also charges their time.
func (g *grapher) writeRows() {
	for _, row := range g.rows {
		if *g.passages.Add() = row; row.Path != result.Trips {
			g.ledger.Add(analysis.CellAt(g.lane, analysis.PathID(row.Path)), metric.CriticalPath, row.Value)
		}
	}
	g.rows = g.rows[:0]
	g.index.Clear()
}
