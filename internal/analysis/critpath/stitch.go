package critpath

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// StitchReads is the topics that Stitch reads.
var StitchReads = analysis.Hops.Set()

// Fragments finds where a path leaves a shard that it enters at a spot, if there is such a fragment.
type Fragments func(entry Spot) (exit Spot, ok bool)

type stitcher struct {
	shard *analysis.Shard
	// open holds a few shards' waits.
	open   map[int]*hops
	tables []*table.Table[analysis.Hop]
	legs   *table.Mailer[analysis.Leg]
	// taken holds the fragments whose waits are not in followed.
	taken *table.Spill[Fragment]
	// followed holds the start of waits that have been followed, until the walk has passed it.
	followed map[hopID]trace.Ticks
	pruneAt  int
	now      trace.Ticks
}

type hopID struct {
	shard int
	row   int64
}

const (
	maxOpenShards = 16
	minPrune      = 1024
)

// Stitch walks the critical path from the end of the run, and sends each shard its legs.
// Where there is no fragment, such as at the start and where clocks are skewed, it follows single waits.
func Stitch(s *analysis.Shard, facts []analysis.Facts, fragments Fragments) {
	st := &stitcher{
		shard: s, open: map[int]*hops{}, legs: analysis.Legs.ShardMailer(s.Out, 0),
		taken: table.NewSpill[Fragment](s.WS), followed: map[hopID]trace.Ticks{}, pruneAt: minPrune,
	}
	spot, ok := end(facts)
	for ok {
		if exit, found := fragments(spot); found {
			st.addLeg(spot, exit.At, 1)
			*st.taken.Add(), spot = Fragment{spot, exit}, exit
		} else if hop, found := st.follow(spot); found {
			next := Spot{hop.Cause, min(hop.Stop, spot.At)}
			st.addLeg(spot, next.At, 0)
			spot = next
		} else {
			// From a spawned rank's start, the path passes to the call that spawned it.
			start, process := facts[spot.Rank].InitEnter, &s.Defs.Processes[spot.Rank]
			st.addLeg(spot, start, 0)
			spot, ok = Spot{process.Parent, min(start, spot.At)}, process.Spawned
		}
	}
}

// end is where the walk starts: at the last entry into Finalize if all ranks get there, and else at the last record.
func end(facts []analysis.Facts) (last Spot, ok bool) {
	finalized := true
	for i := range facts {
		finalized = finalized && facts[i].Finalizes
	}
	for rank, f := range facts {
		at := f.Last
		if finalized {
			at = f.End
		}
		if f.Recorded && (!ok || at > last.At) {
			last, ok = Spot{trace.Rank(rank), at}, true
		}
	}
	return last, ok
}

func (st *stitcher) addLeg(spot Spot, from trace.Ticks, hops int64) {
	if from < spot.At {
		*st.legs.Add(st.shard.Home(spot.Rank)) = analysis.Leg{Rank: spot.Rank, From: from, To: spot.At, Hops: hops}
	}
}

func (st *stitcher) hopsOf(shard int) *hops {
	if st.open[shard] == nil {
		if len(st.open) == maxOpenShards {
			clear(st.open)
		}
		if len(st.open) == len(st.tables) {
			st.tables = append(st.tables, analysis.Hops.Table(st.shard.In))
		}
		st.open[shard] = newHops(st.tables[len(st.open)].Open(int64(shard)))
	}
	return st.open[shard]
}

// follow takes the wait with the greatest start before a spot that the walk has not yet followed.
func (st *stitcher) follow(spot Spot) (analysis.Hop, bool) {
	st.prune(spot.At)
	shard := st.shard.Home(spot.Rank)
	for row, end := st.hopsOf(shard).before(spot); row < end; row++ {
		hop := *st.hopsOf(shard).rows.At(row)
		st.recall(hop.Stop)
		if _, done := st.followed[hopID{shard, row}]; !done {
			st.followed[hopID{shard, row}] = hop.Start
			return hop, true
		}
	}
	return analysis.Hop{}, false
}

// recall adds to followed the waits of the fragments that got as far back as stop.
func (st *stitcher) recall(stop trace.Ticks) {
	for ; st.taken.Len() > 0; st.taken.Pop() {
		fragment := *st.taken.At(st.taken.Len() - 1)
		if fragment.Exit.At > stop {
			return
		}
		shard := st.shard.Home(fragment.Entry.Rank)
		st.hopsOf(shard).walk(fragment.Entry, fragment.Exit.At, func(_ Spot, row int64, hop analysis.Hop) {
			if hop.Start < st.now {
				st.followed[hopID{shard, row}] = hop.Start
			}
		})
	}
}

func (st *stitcher) prune(now trace.Ticks) {
	if st.now = now; len(st.followed) < st.pruneAt {
		return
	}
	for id, start := range st.followed {
		if start >= now {
			delete(st.followed, id)
		}
	}
	st.pruneAt = max(minPrune, 2*len(st.followed))
}
