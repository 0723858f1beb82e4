package critpath

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Fragments finds where a path leaves a shard that it enters at a spot, if there is such a fragment.
type Fragments func(entry Spot) (exit Spot, ok bool)

type stitcher struct {
	shard *analysis.Shard
	// open holds a few shards' waits.
	open   map[int]*hops
	tables []*table.Table[hop]
	legs   *table.Mailer[leg]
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
func Stitch(s *analysis.Shard, infos []analysis.RankInfo, fragments Fragments) {
	st := &stitcher{
		shard: s, open: map[int]*hops{}, legs: legs.ShardMailer(s.Out, 0),
		taken: table.NewSpill[Fragment](s.WS), followed: map[hopID]trace.Ticks{}, pruneAt: minPrune,
	}
	spot, ok := end(s.Lanes, infos)
	for ok {
		if exit, found := fragments(spot); found {
			st.addLeg(spot, exit.At, 1)
			*st.taken.Add(), spot = Fragment{spot, exit}, exit
		} else if h, found := st.follow(spot); found {
			next := Spot{h.Cause, min(h.Stop, spot.At)}
			st.addLeg(spot, next.At, 0)
			spot = next
		} else {
			spot, ok = st.toStart(spot, infos)
		}
	}
}

// toStart ends the path's stay on a lane that has no more waits. From a spawned rank's start, it passes to the call that spawned it.
func (st *stitcher) toStart(spot Spot, infos []analysis.RankInfo) (Spot, bool) {
	lanes := st.shard.Lanes
	rank := lanes.Rank(spot.Lane)
	if spot.Lane != lanes.Main(rank) {
		st.addLeg(spot, -trace.MaxTicks, 0)
		return spot, false
	}
	start, process := infos[rank].InitEnter, &st.shard.Defs.Processes[rank]
	if st.addLeg(spot, start, 0); !process.Spawned {
		return spot, false
	}
	return Spot{lanes.Main(process.Parent), min(start, spot.At)}, true
}

// end is where the walk starts: at the last entry into Finalize if all ranks get there, and else where the last rank's run ends.
func end(lanes *trace.Lanes, infos []analysis.RankInfo) (last Spot, ok bool) {
	finalized := true
	for i := range infos {
		finalized = finalized && infos[i].Finalizes
	}
	for rank := range infos {
		f := &infos[rank]
		at := f.End
		if f.Finalizes && !finalized {
			at = f.Last
		}
		if f.Present() && (!ok || at > last.At) {
			last, ok = Spot{lanes.Main(trace.Rank(rank)) + trace.Lane(f.LastThread), at}, true
		}
	}
	return last, ok
}

func (st *stitcher) addLeg(spot Spot, from trace.Ticks, hops int64) {
	if from < spot.At {
		*st.legs.Add(st.shard.Home(spot.Lane)) = leg{Lane: spot.Lane, From: from, To: spot.At, Hops: hops}
	}
}

func (st *stitcher) hopsOf(shard int) *hops {
	if st.open[shard] == nil {
		if len(st.open) == maxOpenShards {
			clear(st.open)
		}
		if len(st.open) == len(st.tables) {
			st.tables = append(st.tables, hopTable.Table(st.shard.In))
		}
		st.open[shard] = newHops(st.tables[len(st.open)].Open(int64(shard)))
	}
	return st.open[shard]
}

// follow takes the wait with the greatest start before a spot that the walk has not yet followed.
func (st *stitcher) follow(spot Spot) (hop, bool) {
	st.prune(spot.At)
	shard := st.shard.Home(spot.Lane)
	for row, end := st.hopsOf(shard).before(spot); row < end; row++ {
		h := *st.hopsOf(shard).rows.At(row)
		st.recall(h.Stop)
		if _, done := st.followed[hopID{shard, row}]; !done {
			st.followed[hopID{shard, row}] = h.Start
			return h, true
		}
	}
	return hop{}, false
}

// recall adds to followed the waits of the fragments that got as far back as stop.
func (st *stitcher) recall(stop trace.Ticks) {
	for ; st.taken.Len() > 0; st.taken.Pop() {
		fragment := *st.taken.At(st.taken.Len() - 1)
		if fragment.Exit.At > stop {
			return
		}
		shard := st.shard.Home(fragment.Entry.Lane)
		st.hopsOf(shard).walk(fragment.Entry, fragment.Exit.At, func(_ Spot, row int64, h hop) {
			if h.Start < st.now {
				st.followed[hopID{shard, row}] = h.Start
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
