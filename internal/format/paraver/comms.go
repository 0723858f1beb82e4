package paraver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"longpole/internal/format/split"
	"longpole/internal/text"
	"longpole/internal/trace"
)

type commKey struct{ app, id int64 }

// The ids of the communicators for calls that name none, and for MPI's start and end.
const wholeApplication, startAndEnd = -1, -2

// communicatorRecord has the tasks that a record lists, by their ranks in the file. It is flawed if it lists others too, or one twice.
type communicatorRecord struct {
	listed []trace.Rank
	flawed bool
	// firstSize is that of an inter-communicator's first group, which is listed first.
	firstSize int
}

type communicator struct {
	communicatorRecord
	commKey
	// members are the listed tasks that were recorded. It is partial if others take part too.
	members []trace.Rank
	partial bool
	// callers counts the members with a collective here. They have from fewest to most each.
	callers      int
	fewest, most int64
}

// communicator takes APPLICATION:ID:SIZE and the tasks. Extrae repeats each record for every application,
// however few tasks that has, and its old versions list the task -1 for MPI_COMM_SELF.
func (p *parser) communicator(f []int64) error {
	if len(f) < 3 || f[2] != int64(len(f)-3) {
		return errors.New("the communicator does not list as many tasks as it says it has")
	}
	var record communicatorRecord
	for _, task := range f[3:] {
		if rank, err := p.rank(f[0], task); err == nil {
			record.listed = append(record.listed, rank)
		} else {
			record.flawed = true
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(record.listed)))) < len(record.listed) {
		record = communicatorRecord{flawed: true}
	}
	p.comms[commKey{f[0] - 1, f[1]}] = record
	return nil
}

// interCommunicator takes APPLICATION:ID, and for each side a communicator and its leader.
func (p *parser) interCommunicator(f []int64) error {
	if len(f) != 6 {
		return errors.New("the inter-communicator does not name two communicators and their leaders")
	}
	p.sides[commKey{f[0] - 1, f[1]}] = [2]int64{f[2], f[4]}
	return nil
}

// joinSides defines the inter-communicators whose groups are known, apart and recorded.
func (r *run) joinSides() {
	joined := map[commKey]communicatorRecord{}
	for key, sides := range r.seen.sides {
		first, second := r.seen.comms[commKey{key.app, sides[0]}], r.seen.comms[commKey{key.app, sides[1]}]
		both := slices.Concat(first.listed, second.listed)
		if len(first.listed) > 0 && len(second.listed) > 0 && len(slices.Compact(slices.Sorted(slices.Values(both)))) == len(both) &&
			!slices.ContainsFunc(both, func(member trace.Rank) bool { return !r.tasks[member].recorded }) {
			joined[key] = communicatorRecord{listed: both, firstSize: len(first.listed)}
		}
	}
	maps.Copy(r.seen.comms, joined)
}

func (r *run) defineComms(defs *trace.Definitions) error {
	r.joinSides()
	for app, first := range r.firstRank[:len(r.firstRank)-1] {
		world := communicatorRecord{listed: make([]trace.Rank, r.firstRank[app+1]-first)}
		for i := range world.listed {
			world.listed[i] = first + trace.Rank(i)
		}
		r.seen.comms[commKey{int64(app), wholeApplication}], r.seen.comms[commKey{int64(app), startAndEnd}] = world, world
	}
	if len(r.seen.comms) > trace.MaxComms/2 {
		return fmt.Errorf("%s has more than %d communicators, which is the limit", r.job.Path, trace.MaxComms/2)
	}
	var groups split.Groups
	var flawed []commKey
	r.commIDs = map[commKey]trace.CommID{}
	for _, key := range slices.SortedFunc(maps.Keys(r.seen.comms), func(a, b commKey) int { return cmp.Or(cmp.Compare(a.app, b.app), cmp.Compare(a.id, b.id)) }) {
		c := communicator{communicatorRecord: r.seen.comms[key], commKey: key, partial: len(r.seen.comms[key].listed) == 0}
		var ranks []trace.Rank
		for _, member := range c.listed {
			if t := &r.tasks[member]; t.recorded {
				c.members, ranks = append(c.members, member), append(ranks, t.rank)
			} else if t.rank != trace.NoRank {
				c.partial = true
			}
		}
		name := fmt.Sprintf("communicator %d", key.id)
		if key.id < 0 {
			name = "MPI_COMM_WORLD"
		}
		if c.flawed {
			flawed = append(flawed, key)
		}
		r.commIDs[key], r.comms = trace.CommID(len(r.comms)), append(r.comms, c)
		comm := trace.Comm{Name: name, Group: groups.Add(ranks)}
		if c.firstSize > 0 {
			comm.Group, comm.Both, comm.FirstSize = trace.NoGroup, comm.Group, c.firstSize
		}
		defs.Comms = append(defs.Comms, comm)
	}
	if defs.Groups = groups.All; len(flawed) > 0 {
		defs.Damage = append(defs.Damage, trace.Damage{Kind: trace.FlawedCommunicator, Message: fmt.Sprintf(
			"%s has %s with tasks that are repeated or that the header lacks, such as number %d of application %d; those tasks are left out",
			r.job.Path, text.Plural(len(flawed), "communicator"), flawed[0].id, flawed[0].app+1)})
	}
	return nil
}

// describeCollective gives the event that ends a task's call, from the items that begin it. Its Comm is trace.NoComm if it cannot be analysed.
func (r *run) describeCollective(of trace.Rank, op trace.Collective, details []item) trace.Event {
	app := sort.Search(len(r.firstRank), func(i int) bool { return r.firstRank[i] > of }) - 1
	key, flagged, sized := commKey{int64(app), wholeApplication}, false, false
	e := trace.Event{Kind: trace.CollectiveEnd, Collective: op, Comm: trace.NoComm, Peer: int32(trace.Unstated)}
	for _, it := range details {
		switch {
		case it.kind != detailItem:
		case it.which == sentSize:
			e.Bytes, sized = size(it.value), true
		case it.which == receivedSize:
			e.Received, sized = size(it.value), true
		case it.which == isRoot:
			flagged = flagged || it.value != 0
		case it.which == communicatorID && it.value != 0:
			key.id = it.value
		}
	}
	if op == trace.StartUp || op == trace.ShutDown {
		key.id = startAndEnd
	}
	id, known := r.commIDs[key]
	// The root of a partial communicator may be among those that were not recorded, and Extrae does not flag an inter-communicator's.
	if !known || (r.comms[id].partial || r.comms[id].firstSize > 0) && (scatters(op) || gathers(op)) {
		return e
	}
	e.Comm = id
	root, listed, position := trace.NoRank, r.comms[id].listed, int(of-r.firstRank[app])
	switch {
	case op == trace.Broadcast || op == trace.Reduce || !scatters(op) && !gathers(op):
		if flagged {
			root = of
		}
	// In gathers and scatters, Extrae flags the task whose number in the application is the root's in the communicator.
	// That is the root only in MPI_COMM_WORLD. The sizes are right.
	case gathers(op) && e.Received > e.Bytes, scatters(op) && e.Bytes > e.Received:
		root = of
	case flagged && e.Bytes == e.Received && (!sized || e.Bytes > 0) && position < len(listed):
		root = listed[position]
	}
	if root != trace.NoRank && r.tasks[root].recorded {
		e.Peer = int32(r.tasks[root].rank)
	}
	return e
}

func scatters(op trace.Collective) bool {
	return op == trace.Broadcast || op == trace.Scatter || op == trace.ScatterV
}

func gathers(op trace.Collective) bool {
	return op == trace.Reduce || op == trace.Gather || op == trace.GatherV
}

// synchronises reports whether no member can leave before all have come.
func synchronises(op trace.Collective) bool {
	return !scatters(op) && !gathers(op) && !slices.Contains([]trace.Collective{trace.Scan, trace.ExScan, trace.StartUp, trace.ShutDown}, op)
}
