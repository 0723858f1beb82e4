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

// stall finds the calls that have lasted too long at a time, or returns nil.
func (w *watcher) stall(states []journal.Rank, now trace.Ticks) *result.Stall {
	var long []longCall
	for id, state := range states {
		for i := range state.Calls {
			c := &state.Calls[i]
			if c.Open && state.Ending != journal.Finished && state.Ending != journal.Capped &&
				now-c.Entered >= w.ticks(stalledAfter) && !w.source.Region(c.Region).Traits.Has(trace.Init) {
				long = append(long, longCall{c, w.ranks[id]})
			}
		}
	}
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
	slices.SortStableFunc(groups, func(a, b result.Blocked) int { return cmp.Compare(len(b.Ranks), len(a.Ranks)) })
	stall.Blocked = groups[:min(len(groups), listedGroups)]
	for _, g := range groups[len(stall.Blocked):] {
		stall.Unlisted += len(g.Ranks)
	}
	return stall
}

type longCall struct {
	*journal.Call
	rank *rank
}

// group puts together the ranks that are in the same call for the same reasons.
func (w *watcher) group(long []longCall, a *awaited, now trace.Ticks) (groups []result.Blocked) {
	index := map[string]int{}
	for _, c := range long {
		reasons := a.reasons(c)
		key, seconds := fmt.Sprint(c.Region, c.Path, reasons), w.defs.Seconds(now-c.Entered)
		if _, known := index[key]; !known {
			tree := result.CallTree{{}}
			for parent, region := range append(c.Path, c.Region) {
				tree = append(tree, result.CallPath{Parent: parent, Region: w.source.Region(region)})
			}
			g := result.Blocked{Place: tree.Place(len(tree) - 1), Seconds: seconds}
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
func deadlocked(groups []result.Blocked, states []journal.Rank) (ranks []int) {
	// free counts each rank's threads that can go on.
	free := make([]int, len(states))
	for id, state := range states {
		if state.Ending == journal.Finished {
			continue
		}
		for _, c := range state.Calls {
			if !c.Exited {
				free[id]++
			}
		}
		free[id] = max(free[id], 1) // One that is not recorded may do anything.
	}
	var stuck []result.Blocked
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
		stuck = slices.DeleteFunc(stuck, func(g result.Blocked) bool {
			released := slices.ContainsFunc(g.For, func(id int) bool { return free[id] > 0 })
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
func cycle(groups []result.Blocked, deadlocked []int) (ring []result.Blocked) {
	waits := map[int]result.Blocked{}
	for _, g := range groups {
		for _, id := range g.Ranks {
			if _, stuck := slices.BinarySearch(deadlocked, id); stuck {
				waits[id] = g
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
