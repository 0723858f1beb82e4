package nsight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	"longpole/internal/trace"
)

const (
	// mpichWorld is MPI_COMM_WORLD in MPICH and all its derivatives.
	mpichWorld = 0x44000000
	// maxMemberships bounds the rows of MPI_COMMUNICATORS.
	maxMemberships = 1 << 20
)

// A commKey is the same on all members of a communicator. If MPI_COMMUNICATORS lacks that, it has no Size, and only the process's Handle.
type commKey struct{ UID, Root, RootUID, Size, Handle int64 }

func (k commKey) compare(other commKey) int {
	return slices.Compare([]int64{k.UID, k.Root, k.RootUID, k.Size, k.Handle}, []int64{other.UID, other.Root, other.RootUID, other.Size, other.Handle})
}

// commUse is what one process does with a communicator.
type commUse struct {
	// Place is its rank within it, or none. Highest is the highest place that it names.
	Place, Highest int64
	Collectives    int64
}

// A commName is how the calls of an MPI rank name a communicator.
type commName struct {
	rank, id int64
	unique   bool
}

// A membership holds from a time on, as MPI gives a freed communicator's handle to another.
type membership struct {
	since int64
	key   commKey
	place int64
}

// A communicator is one whose members are known.
type communicator struct {
	Name string
	// Members has the run's rank for each place. Those that the trace lacks are absent.
	Members map[int64]trace.Rank
	// Whole is set if the members' k-th collectives belong together, and Assumed if the export does not describe it.
	Whole, Assumed bool
}

func (c *communicator) ranks() (ranks []trace.Rank) {
	for _, place := range slices.Sorted(maps.Keys(c.Members)) {
		ranks = append(ranks, c.Members[place])
	}
	return ranks
}

func (x *export) readCommunicators() {
	count := 0
	x.db.each("MPI_COMMUNICATORS", "rank? timestamp? commHandle? localRank? size? groupRoot? groupRootUid? commUid?", func(r *row) {
		count++
		x.limit(count, maxMemberships, "communicators")
		m := membership{r.integer(1), commKey{UID: r.integer(7), Root: r.integer(5), RootUID: r.integer(6), Size: r.integer(4)}, r.integer(3)}
		if m.place < 0 || m.place >= m.key.Size || m.key.Size > trace.MaxRanks {
			return
		}
		for _, name := range []commName{{r.integer(0), r.integer(2), false}, {r.integer(0), m.key.UID, true}} {
			if name.id != null {
				x.memberships[name] = append(x.memberships[name], m)
			}
		}
	})
	for _, list := range x.memberships {
		slices.SortStableFunc(list, func(a, b membership) int { return cmp.Compare(a.since, b.since) })
	}
}

// useComm finds the communicator that a call names, by a unique id or else by a handle.
func (x *export) useComm(p *process, at, handle, unique int64) (commKey, *commUse) {
	list := x.memberships[commName{p.Rank, unique, true}]
	if len(list) == 0 {
		list = x.memberships[commName{p.Rank, handle, false}]
	}
	m := membership{key: commKey{Handle: handle}, place: none}
	if len(list) > 0 {
		m = list[max(0, sort.Search(len(list), func(i int) bool { return list[i].since > at })-1)]
	} else if handle == null {
		m.key.Handle = unique
	}
	use := p.Comms[m.key]
	if use == nil {
		if p.Comms == nil {
			p.Comms = map[commKey]*commUse{}
		}
		x.commUses++
		x.limit(x.commUses, maxMemberships, "communicators")
		use = &commUse{Place: m.place, Highest: none}
		p.Comms[m.key] = use
	}
	return m.key, use
}

// worldSize is the least number of ranks that the run can have had.
func worldSize(members []member) (size int64) {
	for _, m := range members {
		if m.Rank == none {
			return 0
		}
		size = max(size, m.Rank+1)
		for key, use := range m.Comms {
			size = max(size, key.Size, use.Highest+1)
		}
	}
	return size
}

// findCommunicators puts together what the ranks know. It leaves out a communicator on which they contradict each other.
//
// A handle that the export does not describe is taken to hold all ranks, in their order, in three cases: it is MPICH's
// MPI_COMM_WORLD; no rank uses any other; or all ranks use it and one of them names the last.
func findCommunicators(members []member, excerpt bool) map[commKey]*communicator {
	users := map[commKey][]trace.Rank{}
	onlyOne := true
	for rank, m := range members {
		if m.Rank == none {
			return nil
		}
		for key := range m.Comms {
			users[key], onlyOne = append(users[key], trace.Rank(rank)), onlyOne && key.Size == 0 && len(m.Comms) == 1
		}
	}
	keys := slices.SortedFunc(maps.Keys(users), commKey.compare)
	found := map[commKey]*communicator{}
	if onlyOne {
		world := assumeWorld(members, "MPI_COMM_WORLD", keys, excerpt)
		for _, key := range keys {
			found[key] = world
		}
		return found
	}
	last := worldSize(members) - 1
	for number, key := range keys {
		name := fmt.Sprintf("communicator %d", number)
		switch namesLast := func(rank trace.Rank) bool { return members[rank].Comms[key].Highest == last }; {
		case key.Size > 0:
			found[key] = assemble(members, name, key, users[key], excerpt)
		case key.Handle == mpichWorld:
			found[key] = assumeWorld(members, "MPI_COMM_WORLD", []commKey{key}, excerpt)
		case len(users[key]) == len(members) && slices.ContainsFunc(users[key], namesLast):
			found[key] = assumeWorld(members, name, []commKey{key}, excerpt)
		}
	}
	return found
}

// assemble is nil if two ranks claim one place.
func assemble(members []member, name string, key commKey, users []trace.Rank, excerpt bool) *communicator {
	c := &communicator{Name: name, Members: map[int64]trace.Rank{}, Whole: true}
	for _, rank := range users {
		use := members[rank].Comms[key]
		if _, taken := c.Members[use.Place]; taken {
			return nil
		}
		// In a whole run, a count that differs is for the analysis to report. In a stretch, the first calls may differ too.
		c.Members[use.Place], c.Whole = rank, c.Whole && (!excerpt || use.Collectives == members[users[0]].Comms[key].Collectives)
	}
	return c
}

// assumeWorld takes each rank's handle among keys for all ranks. It is nil if a whole run's collectives say otherwise.
func assumeWorld(members []member, name string, keys []commKey, excerpt bool) *communicator {
	c := &communicator{Name: name, Members: map[int64]trace.Rank{}, Whole: true, Assumed: true}
	var first int64
	for rank, m := range members {
		var collectives int64
		for key, use := range m.Comms {
			if _, among := slices.BinarySearchFunc(keys, key, commKey.compare); among {
				collectives += use.Collectives
			}
		}
		if rank == 0 {
			first = collectives
		}
		c.Members[m.Rank], c.Whole = trace.Rank(rank), c.Whole && collectives == first
	}
	if !c.Whole && !excerpt {
		return nil
	}
	return c
}
