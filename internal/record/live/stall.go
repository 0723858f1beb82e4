package live

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"longpole/internal/record/journal"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// listedGroups bounds a report on a stall of many ranks.
const listedGroups = 12

// longCalls finds the calls that have lasted so long at a time.
func (w *watcher) longCalls(states []journal.Rank, now, least trace.Ticks) (long []longCall) {
	for id, state := range states {
		for i := range state.Calls {
			c := &state.Calls[i]
			if c.Open && state.Ending != journal.Finished && state.Ending != journal.Capped &&
				now-c.Entered >= least && !w.source.Region(c.Region).Traits.Has(trace.Init) {
				long = append(long, longCall{c, w.ranks[id]})
			}
		}
	}
	return long
}

// stillWaiting sums the time of the calls that wait for another rank at a window's end: all of it, and its part in the window.
func (w *watcher) stillWaiting(states []journal.Rank, now trace.Ticks) (all, inWindow float64) {
	open := w.longCalls(states, now, 1)
	if len(open) == 0 {
		return 0, 0
	}
	a, awaits := newAwaited(w, states, open), map[string]bool{}
	for _, c := range open {
		reasons := a.reasons(c)
		key := fmt.Sprint(reasons)
		if _, known := awaits[key]; !known {
			ranks, _ := a.ranks(c.rank, reasons)
			awaits[key] = len(ranks) > 0
		}
		if until := min(now, states[c.rank.id].Complete); awaits[key] {
			all += w.defs.Seconds(max(0, until-c.Entered))
			inWindow += w.defs.Seconds(max(0, until-max(c.Entered, w.from)))
		}
	}
	return all, inWindow
}

// stall finds the calls that have lasted too long at a time, or returns nil.
func (w *watcher) stall(states []journal.Rank, now trace.Ticks) *result.Stall {
	long := w.longCalls(states, now, w.ticks(stalledAfter))
	if len(long) == 0 {
		return nil
	}
	groups := w.group(long, newAwaited(w, states, long), now)
	stall := &result.Stall{Deadlocked: deadlocked(groups, states)}
	stall.Cycle = cycle(groups, stall.Deadlocked)
	finished := map[int]bool{}
	for _, g := range groups {
		for _, id := range g.For {
			if states[id].Ending == journal.Finished {
				finished[id] = true
			}
		}
	}
	stall.Finished = slices.Sorted(maps.Keys(finished))
	for i := range groups {
		groups[i].Ranks = slices.Compact(groups[i].Ranks)
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(len(b.Ranks), len(a.Ranks)) })
	for i, g := range groups {
		if i < listedGroups {
			stall.Blocked = append(stall.Blocked, g.Blocked)
		} else {
			stall.Unlisted += len(g.Ranks)
		}
	}
	return stall
}

type longCall struct {
	*journal.Call
	rank *rank
}

// A group names a rank once for each of its threads that is in the call.
type group struct {
	result.Blocked
	// needs is those of For without each of which the call cannot return.
	needs []int
	// partial is set if the call may await more than is known.
	partial bool
}

// canGoOn reports whether the ranks that are not stuck may be enough for the call.
func (g *group) canGoOn(stuck func(int) bool) bool {
	return !slices.ContainsFunc(g.needs, stuck) && (g.partial || slices.ContainsFunc(g.For, func(id int) bool { return !stuck(id) }))
}

// group puts together the ranks that are in the same call for the same reasons.
func (w *watcher) group(long []longCall, a *awaited, now trace.Ticks) (groups []group) {
	index := map[string]int{}
	for _, c := range long {
		reasons, partial := a.reasons(c), len(c.Awaits) == journal.MaxAwaits
		key, seconds := fmt.Sprint(c.Region, c.Path, reasons, partial), w.defs.Seconds(now-c.Entered)
		if _, known := index[key]; !known {
			tree := result.CallTree{{}}
			for parent, region := range append(slices.Clip(c.Path), c.Region) {
				tree = append(tree, result.CallPath{Parent: parent, Region: w.source.Region(region)})
			}
			g := group{result.Blocked{Place: tree.Place(len(tree) - 1), Seconds: seconds}, a.needed(c, reasons), partial}
			g.For, g.Any = a.ranks(c.rank, reasons)
			index[key], groups = len(groups), append(groups, g)
		}
		g := &groups[index[key]]
		g.Ranks, g.Seconds = append(g.Ranks, int(c.rank.id)), min(g.Seconds, seconds)
	}
	return groups
}

// deadlocked starts from the ranks whose threads all wait for others, and takes away
// those that a rank outside could release, until none is left to take.
func deadlocked(groups []group, states []journal.Rank) (ranks []int) {
	// free counts each rank's threads that can go on.
	free := make([]int, len(states))
	for id, state := range states {
		if state.Ending == journal.Finished {
			continue
		}
		for _, c := range state.Calls {
			if !c.Exited && !c.Held {
				free[id]++
			}
		}
		free[id] = max(free[id], 1) // One that is not recorded may do anything.
	}
	var stuck []group
	for _, g := range groups {
		if len(g.For) > 0 {
			stuck = append(stuck, g)
			for _, id := range g.Ranks {
				free[id]--
			}
		}
	}
	for before := -1; before != len(stuck); {
		before = len(stuck)
		stuck = slices.DeleteFunc(stuck, func(g group) bool {
			released := g.canGoOn(func(id int) bool { return free[id] == 0 })
			for _, id := range g.Ranks {
				if released {
					free[id]++
				}
			}
			return released
		})
	}
	for id, state := range states {
		if free[id] == 0 && state.Ending != journal.Finished {
			ranks = append(ranks, id)
		}
	}
	return ranks
}

// cycle follows the deadlocked ranks from the lowest until one comes again. It finds none if they lead to a finished rank.
func cycle(groups []group, deadlocked []int) (ring []result.Blocked) {
	waits := map[int]result.Blocked{}
	for _, g := range groups {
		for _, id := range g.Ranks {
			if _, stuck := slices.BinarySearch(deadlocked, id); stuck {
				waits[id] = g.Blocked
			}
		}
	}
	if len(deadlocked) == 0 {
		return nil
	}
	position := map[int]int{}
	for id := deadlocked[0]; ; {
		if first, again := position[id]; again {
			return ring[first:]
		}
		link := waits[id]
		// A receive from any source names its own rank too.
		next := slices.IndexFunc(link.For, func(other int) bool { return waits[other].For != nil && (other != id || len(link.For) == 1) })
		if next < 0 {
			return nil
		}
		link.Ranks, link.For = []int{id}, link.For[next:next+1]
		position[id], ring, id = len(ring), append(ring, link), link.For[0]
	}
}
