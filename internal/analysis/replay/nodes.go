package replay

import (
	"longpole/internal/analysis"
)

// node is a message or a collective, from its first mention until its last reader has passed.
type node struct {
	key analysis.RecordKey
	// feeds is the node that this one contributes to, or -1.
	feeds analysis.RecordKey
	// needed and readers are 0 until a contributor and a reader has said.
	arrived, needed, reads, readers int32
	// owner is the first contributor, and waiter the first of the blocked ranks.
	owner, waiter int32
	peeked        bool
	// first is where the node's time came from, until it is mixed. Then nodes.origins has each traced lane's.
	mixed bool
	first origin
}

func (n *node) complete() bool { return n.needed > 0 && n.arrived == n.needed }

// nodes holds the open nodes in flat arrays, by a slot that is used again.
type nodes struct {
	lanes   int
	traced  []tracedLane
	index   nodeIndex
	all     []node
	times   []float64
	origins []origin
	free    []int32
}

// find returns a node's slot, making one if need be. That moves the others.
func (ns *nodes) find(key analysis.RecordKey) int32 {
	if slot := ns.index.get(key); slot != none {
		return slot
	}
	slot := int32(len(ns.all))
	if last := len(ns.free) - 1; last >= 0 {
		slot, ns.free = ns.free[last], ns.free[:last]
	} else {
		ns.all = append(ns.all, node{})
		ns.times, ns.origins = append(ns.times, make([]float64, ns.lanes)...), append(ns.origins, make([]origin, len(ns.traced))...)
	}
	n := &ns.all[slot]
	*n = node{}
	n.key, n.feeds, n.owner, n.waiter = key, -1, none, none
	ns.index.put(key, slot)
	return slot
}

func (ns *nodes) timesOf(slot int32) []float64 { return ns.times[int(slot)*ns.lanes:][:ns.lanes] }

// originOf is where a node's time in the i-th traced lane came from.
func (ns *nodes) originOf(slot int32, i int) origin {
	if n := &ns.all[slot]; !n.mixed {
		return n.first
	}
	return ns.origins[int(slot)*len(ns.traced)+i]
}

// raise adds a later contribution to a node that has one.
func (ns *nodes) raise(slot int32, clock []float64, offset float64, from func(traced int) origin) {
	times := ns.timesOf(slot)
	for i, t := range ns.traced {
		winner := ns.originOf(slot, i)
		if time := clock[t.lane] + offset; time > times[t.lane] || time == times[t.lane] && from(i).rank < winner.rank {
			winner = from(i)
		}
		ns.origins[int(slot)*len(ns.traced)+i] = winner
	}
	for l, time := range clock[:len(times)] {
		times[l] = max(times[l], time+offset)
	}
	ns.all[slot].arrived++
	ns.all[slot].mixed = true
}

func (r *runner) publish(rank int32, s *step, clock []float64) bool {
	state := &r.ranks[rank]
	if state.unread >= state.allowed {
		r.ahead.Push(int64(s.Time), int64(rank), rank)
		return false
	}
	slot, here, offset := r.nodes.find(s.node()), r.trail.here(rank, s.Time), float64(s.Offset)
	n := &r.nodes.all[slot]
	if n.arrived == 0 {
		times := r.nodes.timesOf(slot)
		for l, time := range clock[:len(times)] {
			times[l] = time + offset
		}
		n.arrived, n.first, n.owner = 1, here, rank
		state.unread++
	} else {
		r.nodes.raise(slot, clock, offset, func(int) origin { return here })
	}
	if n.needed = int32(s.Code.count()); state.feeds >= 0 {
		n.feeds, state.feeds = state.feeds, -1
	}
	if n.peeked {
		r.wake(n)
	}
	for slot != none && r.nodes.all[slot].complete() {
		slot = r.completed(slot)
	}
	return true
}

// completed wakes a node's readers, and returns the node that it feeds, or none.
func (r *runner) completed(slot int32) int32 {
	r.wake(&r.nodes.all[slot])
	next := int32(none)
	if feeds := r.nodes.all[slot].feeds; feeds >= 0 {
		next = r.nodes.find(feeds)
		if n := &r.nodes.all[next]; n.arrived == 0 {
			copy(r.nodes.timesOf(next), r.nodes.timesOf(slot))
			for i := range r.nodes.traced {
				r.nodes.origins[int(next)*len(r.nodes.traced)+i] = r.nodes.originOf(slot, i)
			}
			n.arrived, n.mixed = 1, true
		} else {
			r.nodes.raise(next, r.nodes.timesOf(slot), 0, func(i int) origin { return r.nodes.originOf(slot, i) })
		}
	}
	r.release(slot)
	return next
}

func (r *runner) wake(n *node) {
	for ; n.waiter != none; n.waiter = r.ranks[n.waiter].nextWaiter {
		r.ranks[n.waiter].blockedOn = none
		r.ready = append(r.ready, n.waiter)
	}
}

func (r *runner) unlink(rank int32) {
	link := &r.nodes.all[r.ranks[rank].blockedOn].waiter
	for *link != rank {
		link = &r.ranks[*link].nextWaiter
	}
	*link, r.ranks[rank].blockedOn = r.ranks[rank].nextWaiter, none
}

func (r *runner) depend(rank int32, s *step, clock []float64) bool {
	slot, state, peeks := r.nodes.find(s.node()), &r.ranks[rank], s.Code.opcode() == peek
	if n := &r.nodes.all[slot]; !n.complete() && (!peeks || n.arrived == 0) {
		state.blockedOn, state.nextWaiter, n.waiter, n.peeked = slot, n.waiter, rank, n.peeked || peeks
		if !state.listed {
			state.listed, r.newlyBlocked = true, append(r.newlyBlocked, rank)
		}
		return false
	}
	// A dependency with slack was met before the call, and the work in between is not on a path through it.
	state.measured = max(state.measured, s.Time)
	times, keep, flight, offset := r.nodes.timesOf(slot)[:len(clock)], r.keep[:len(clock)], float64(s.Flight), float64(s.Offset)
	for i, t := range r.nodes.traced {
		if times[t.lane]+flight*keep[t.lane]+offset > clock[t.lane] && s.Cuts>>t.scenario&1 == 0 {
			r.trail.jump(rank, state.measured, i, r.nodes.originOf(slot, i))
		}
	}
	for l, cuts := 0, s.Cuts; l < len(times); l++ {
		if cuts == 0 || cuts>>r.lanes[l].scenario&1 == 0 {
			clock[l] = max(clock[l], times[l]+flight*keep[l]+offset)
		}
	}
	if !peeks {
		r.read(slot, s.Code.count())
	}
	return true
}

func (r *runner) read(slot int32, readers int64) {
	n := &r.nodes.all[slot]
	n.reads, n.readers = n.reads+1, int32(readers)
	r.release(slot)
}

// release frees a node that nobody needs any more.
func (r *runner) release(slot int32) {
	n := &r.nodes.all[slot]
	if n.readers == 0 || n.reads < n.readers || !n.complete() {
		return
	}
	if n.owner != none {
		r.ranks[n.owner].unread--
	}
	r.nodes.index.remove(n.key)
	r.nodes.free = append(r.nodes.free, slot)
}
