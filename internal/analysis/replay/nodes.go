package replay

import (
	"math"
	"math/bits"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// node is a message or a collective, from its first mention until its last reader has passed.
type node struct {
	key analysis.RecordKey
	// feeds is the node that this one contributes to, or -1.
	feeds analysis.RecordKey
	// needed and readers are 0 until a contributor and a reader has said.
	arrived, needed, reads, readers int32
	// owner is the first contributor, and waiter the first of the blocked lanes.
	owner, waiter int32
	peeked        bool
	// first is where the node's time came from, until it is mixed. Then nodes.origins has each traced variant's.
	mixed bool
	first origin
	base  base
}

func (n *node) complete() bool { return n.needed > 0 && n.arrived == n.needed }

// nodes holds the open nodes in flat arrays, by a slot that is used again.
type nodes struct {
	// keep is the runner's.
	keep    []float64
	traced  []tracedVariant
	index   nodeIndex
	all     []node
	leads   []float64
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
		ns.leads, ns.origins = append(ns.leads, make([]float64, len(ns.keep))...), append(ns.origins, make([]origin, len(ns.traced))...)
	}
	n := &ns.all[slot]
	*n = node{}
	n.key, n.feeds, n.owner, n.waiter = key, -1, none, none
	ns.index.put(key, slot)
	return slot
}

func (ns *nodes) leadsOf(slot int32) []float64 {
	return ns.leads[int(slot)*len(ns.keep):][:len(ns.keep)]
}

// originOf is where a node's time in the i-th traced variant came from.
func (ns *nodes) originOf(slot int32, i int) origin {
	if n := &ns.all[slot]; !n.mixed {
		return n.first
	}
	return ns.origins[int(slot)*len(ns.traced)+i]
}

// raise adds a later contribution to a node that has one.
func (ns *nodes) raise(slot int32, at base, leads []float64, from func(traced int) origin) {
	n, own, origins := &ns.all[slot], ns.leadsOf(slot), ns.origins[int(slot)*len(ns.traced):]
	gap := at.less(n.base)
	for i, t := range ns.traced {
		if !n.mixed {
			origins[i] = n.first
		}
		if lead := leads[t.variant] + gap.in(ns.keep[t.variant]); lead > own[t.variant] || lead == own[t.variant] && from(i).lane < origins[i].lane {
			origins[i] = from(i)
		}
	}
	catchUp(own, leads, ns.keep, gap)
	n.arrived, n.mixed = n.arrived+1, true
}

func (r *runner) publish(lane int32, s *step, clock clock) bool {
	state := &r.lanes[lane]
	if state.unread >= state.allowed {
		r.ahead.Push(int64(s.Time), int64(lane), lane)
		return false
	}
	slot, here, at := r.nodes.find(s.node()), r.trail.here(lane, s.Time), clock.plus(s.Offset, 0)
	n := &r.nodes.all[slot]
	if n.arrived == 0 {
		copy(r.nodes.leadsOf(slot), clock.leads)
		n.arrived, n.first, n.owner, n.base = 1, here, lane, at
		state.unread++
	} else {
		r.nodes.raise(slot, at, clock.leads, func(int) origin { return here })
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
			copy(r.nodes.leadsOf(next), r.nodes.leadsOf(slot))
			for i := range r.nodes.traced {
				r.nodes.origins[int(next)*len(r.nodes.traced)+i] = r.nodes.originOf(slot, i)
			}
			n.arrived, n.mixed, n.base = 1, true, r.nodes.all[slot].base
		} else {
			r.nodes.raise(next, r.nodes.all[slot].base, r.nodes.leadsOf(slot), func(i int) origin { return r.nodes.originOf(slot, i) })
		}
	}
	r.release(slot)
	return next
}

func (r *runner) wake(n *node) {
	for ; n.waiter != none; n.waiter = r.lanes[n.waiter].nextWaiter {
		r.lanes[n.waiter].blockedOn = none
		r.ready = append(r.ready, n.waiter)
	}
}

func (r *runner) unlink(lane int32) {
	link := &r.nodes.all[r.lanes[lane].blockedOn].waiter
	for *link != lane {
		link = &r.lanes[*link].nextWaiter
	}
	*link, r.lanes[lane].blockedOn = r.lanes[lane].nextWaiter, none
}

func (r *runner) depend(lane int32, s *step, clock clock) bool {
	slot, state, peeks := r.nodes.find(s.node()), &r.lanes[lane], s.Code.opcode() == peek
	if n := &r.nodes.all[slot]; !n.complete() && (!peeks || int64(n.arrived) < s.Code.count()) {
		state.blockedOn, state.nextWaiter, n.waiter, n.peeked = slot, n.waiter, lane, n.peeked || peeks
		if !state.listed {
			state.listed, r.newlyBlocked = true, append(r.newlyBlocked, lane)
		}
		return false
	}
	// A dependency with slack was met before the call, and the work in between is not on a path through it.
	state.measured = max(state.measured, s.Time)
	leads, gap := r.nodes.leadsOf(slot), r.nodes.all[slot].base.plus(s.Offset, s.Flight).less(*clock.base)
	if s.Cuts != 0 {
		leads = r.withoutCut(leads, s.Cuts, s.Flight)
	}
	var held int64
	for i, t := range r.nodes.traced {
		held |= bit(leads[t.variant]+gap.in(r.keep[t.variant]) > clock.leads[t.variant]) << (i & 63)
	}
	if held != 0 {
		r.logJumps(lane, slot, held)
	}
	catchUp(clock.leads, leads, r.keep, gap)
	if !peeks {
		r.read(slot, s.Code.count())
	}
	return true
}

// bit compiles to no branch.
func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// withoutCut copies a node's leads, so that they hold nothing up in the scenarios that cut the dependency, and less in those that cut its flight.
func (r *runner) withoutCut(leads []float64, cuts int64, flight trace.Ticks) []float64 {
	r.uncut = append(r.uncut[:0], leads...)
	for ; cuts != 0; cuts &= cuts - 1 {
		scenario, saved := bits.TrailingZeros64(uint64(cuts)), math.Inf(1)
		if scenario >= MaxScenarios {
			scenario, saved = scenario-MaxScenarios, float64(flight)
		}
		for l := r.firstVariant[scenario]; l < r.firstVariant[scenario+1]; l++ {
			r.uncut[l] -= saved
		}
	}
	return r.uncut
}

// logJumps notes that a node held a lane up in some traced variants. Variants with the same origin share a jump.
func (r *runner) logJumps(lane, slot int32, held int64) {
	for held != 0 {
		from, variants := r.nodes.originOf(slot, bits.TrailingZeros64(uint64(held))), held
		for left := held; left != 0 && r.nodes.all[slot].mixed; left &= left - 1 {
			if i := bits.TrailingZeros64(uint64(left)); r.nodes.originOf(slot, i) != from {
				variants &^= 1 << i
			}
		}
		r.trail.jump(lane, r.lanes[lane].measured, variants, from)
		held &^= variants
	}
	if len(r.trail.recent) >= r.pruneAt {
		r.prune()
	}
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
		r.lanes[n.owner].unread--
	}
	r.nodes.index.remove(n.key)
	n.arrived = 0 // no longer a root for pruning
	r.nodes.free = append(r.nodes.free, slot)
}
