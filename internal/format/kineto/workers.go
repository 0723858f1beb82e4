package kineto

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"longpole/internal/format/gpu"
	"longpole/internal/trace"
)

// No record of gloo names its group. But each group has two workers of its own, whose ids rise in the order of
// pg_config. Only those that did something are in the file, so where some are missing, other members' files
// are asked: a worker can be a group's only if they all took part in its collectives.
const workersPerGroup = 2

func (h *header) glooGroups() []configuredGroup {
	return slices.DeleteFunc(slices.Clone(h.configured), func(g configuredGroup) bool { return !g.usesGloo() })
}

func allAlike(groups []configuredGroup) bool {
	return !slices.ContainsFunc(groups, func(g configuredGroup) bool { return !slices.Equal(g.Members, groups[0].Members) })
}

// witnesses are the ranks that may have to be asked.
func (h *header) witnesses(self trace.Rank) (all []trace.Rank) {
	if groups := h.glooGroups(); !allAlike(groups) {
		for _, g := range groups {
			all = append(all, witnessesAmong(g.Members, self)...)
		}
	}
	return all
}

func witnessesAmong(members []trace.Rank, self trace.Rank) []trace.Rank {
	others := slices.DeleteFunc(slices.Clone(members), func(rank trace.Rank) bool { return rank == self })
	if len(others) > 3 {
		return []trace.Rank{others[0], others[len(others)/2], others[len(others)-1]}
	}
	return others
}

// glooPlacesAreRanks reports whether a place in any of gloo's groups is the rank with that number.
func (c *converter) glooPlacesAreRanks() bool {
	if c.groups.placesAreRanks == nil {
		c.groups.placesAreRanks = new(!slices.ContainsFunc(c.glooGroups(), func(g configuredGroup) bool {
			return len(g.Members) > 0 && (!slices.IsSorted(g.Members) || int(g.Members[len(g.Members)-1]) != len(g.Members)-1)
		}))
	}
	return *c.groups.placesAreRanks
}

// groupWorkers returns the communicator of each of gloo's workers, which may be NoComm.
func (c *converter) groupWorkers() map[*lane]trace.CommID {
	workers := slices.DeleteFunc(slices.Clone(c.threads), func(l *lane) bool { return !l.isQueue || l.has[glooCollective] == 0 })
	groups, comms := c.glooGroups(), map[*lane]trace.CommID{}
	if len(groups) == 0 {
		// Files from before 2024 list no groups.
		for i := 0; i < len(workers); i += workersPerGroup {
			groups = append(groups, configuredGroup{Name: fmt.Sprint(len(groups))})
		}
	}
	a := &assignment{converter: c, workers: workers, groups: groups, known: map[[2]int]choice{}, asked: map[trace.Rank][]meeting{}}
	if len(workers) > 0 {
		a.room = max(workersPerGroup, (len(workers)+len(groups)-1)/len(groups))
		a.asks = !allAlike(groups) && len(workers) <= a.room*(len(groups)-1) && len(workers)*len(groups) <= maxChoices
	}
	if a.asks && len(c.Witnesses) > 0 && a.best(0, 0).rivals > 1 {
		c.caveat("gloo's records name no process group, and the times fit more than one for some collectives. Those were taken to be of the largest.")
	}
	for worker, group := 0, 0; worker < len(workers); group++ {
		taken := min(a.room, len(workers)-worker)
		if a.asks {
			taken = a.best(worker, group).taken
		}
		for _, l := range workers[worker : worker+taken] {
			comms[l] = c.configuredComm("gloo", &groups[group])
		}
		worker += taken
	}
	return comms
}

const maxChoices = 1 << 12

// An assignment deals workers to groups in order, and at most room to each.
type assignment struct {
	*converter
	workers []*lane
	groups  []configuredGroup
	room    int
	asks    bool
	known   map[[2]int]choice
	asked   map[trace.Rank][]meeting
}

// A choice is the best way to deal the remaining workers to the remaining groups: with the fewest
// workers that a witness contradicts, then the fewest groups, and then the most members.
type choice struct {
	// taken is how many the first of the groups gets.
	taken                         int
	contradicted, groups, members int
	// rivals counts the ways that are as good but for their members. It is 0 if there is no way.
	rivals int
}

func (a *assignment) best(worker, group int) choice {
	if worker == len(a.workers) {
		return choice{rivals: 1}
	}
	best, known := a.known[[2]int{worker, group}]
	if known || group == len(a.groups) {
		return best
	}
	for taken := min(a.room, len(a.workers)-worker); taken >= 0; taken-- {
		way := a.best(worker+taken, group+1)
		if way.rivals == 0 {
			continue
		}
		if way.taken = taken; taken > 0 {
			way.groups, way.members = way.groups+1, way.members+len(a.groups[group].Members)
		}
		for _, l := range a.workers[worker : worker+taken] {
			if a.contradicts(&a.groups[group], l) {
				way.contradicted++
			}
		}
		switch order := cmp.Or(way.contradicted-best.contradicted, way.groups-best.groups); {
		case best.rivals == 0 || order < 0:
			best = way
		case order == 0:
			rivals := min(2, best.rivals+way.rivals)
			if way.members > best.members {
				best = way
			}
			best.rivals = rivals
		}
	}
	a.known[[2]int{worker, group}] = best
	return best
}

// meeting is a witness's part in a collective, on this file's clock.
type meeting struct {
	trace.Span
	kind trace.Collective
}

// contradicts reports whether some member of a group was absent from over a fifth of a worker's collectives.
func (a *assignment) contradicts(g *configuredGroup, worker *lane) bool {
	const sample = 256
	return slices.ContainsFunc(witnessesAmong(g.Members, a.rank), func(rank trace.Rank) bool {
		if _, found := a.Witnesses[rank]; !found {
			return false
		}
		theirs, tried, absent := a.ask(rank), 0, 0
		for i := worker.first; i < worker.end && tried < sample; i++ {
			s := a.spans.At(i)
			if m := &a.meanings[s.meaning]; m.role == glooCollective && holdsEveryone(m.collective) {
				if tried++; !attended(theirs, meeting{s.Span, m.collective}) {
					absent++
				}
			}
		}
		return 5*absent > tried
	})
}

func holdsEveryone(kind trace.Collective) bool {
	return kind == trace.AllReduce || kind == trace.AllGather || kind == trace.AllToAll || kind == trace.Barrier
}

// attended reports whether one of some meetings, in the order of their ends, overlaps another and ends about when it does.
func attended(meetings []meeting, own meeting) bool {
	// Hosts' clocks may differ by about this much.
	const skew = 1e6
	first := sort.Search(len(meetings), func(i int) bool { return meetings[i].To >= own.To-wakeUp })
	for _, m := range meetings[first:] {
		if m.To > own.To+wakeUp {
			break
		}
		if m.kind == own.kind && m.From <= own.To+skew && own.From <= m.To+skew {
			return true
		}
	}
	return false
}

func (a *assignment) ask(rank trace.Rank) []meeting {
	const maxMeetings = 1 << 15
	meetings, known := a.asked[rank]
	if known {
		return meetings
	}
	h := a.scanOther(a.Witnesses[rank], func(r *record) {
		if name := r.name.bare(); len(name) > 5 && string(name[:5]) == "gloo:" && r.hasDuration() && len(meetings) < maxMeetings {
			kind, _ := gpu.CollectiveOf(string(name))
			if times, ok := r.times(); ok && holdsEveryone(kind) {
				meetings = append(meetings, meeting{times, kind})
			}
		}
	})
	shift := -a.zero
	if h.hasBase {
		shift += trace.Ticks(h.base - a.base)
	}
	for i := range meetings {
		meetings[i].From, meetings[i].To = meetings[i].From+shift, meetings[i].To+shift
	}
	slices.SortStableFunc(meetings, func(a, b meeting) int { return cmp.Compare(a.To, b.To) })
	a.asked[rank] = meetings
	return meetings
}
