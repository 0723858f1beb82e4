package replay

import (
	"math"
	"math/bits"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// This file has the steps by which lanes contribute to nodes and wait for them.

func (p *part) publish(lane int32, s *step, leads []float64) bool {
	state := &p.lanes[lane]
	if state.unread >= state.allowed {
		state.held = true
		p.stop(lane, s.Time)
		return false
	}
	slot := p.target(s.node(), s.Code&remote != 0)
	n, here := p.all.one(slot), [1]origin{state.here(s.Time)}
	if n.arrived == 0 {
		n.owner = lane
		state.unread++
	}
	if at := state.base.plus(s.Offset, 0); n.times == none {
		n.times, n.first = p.clocks.take(), here
		readClock(p.clocks.at(n.times), leads, p.keep, at)
	} else {
		readClock(p.times, leads, p.keep, at)
		p.raise(n, p.times, here[:])
	}
	n.arrived, n.needed, n.feeds, state.feeds = n.arrived+1, int32(s.Code.count()), max(n.feeds, state.feeds), analysis.NoNode
	p.contributed(slot)
	return true
}

// target finds the node to which a contribution goes.
func (p *part) target(key analysis.RecordKey, isRemote bool) int32 {
	if !isRemote {
		return p.find(key)
	}
	slot := p.proxy(key)
	p.hasNews(slot)
	return slot
}

// contributed lets those go on who have waited for a node's latest contribution, and follows the nodes that it feeds.
func (p *part) contributed(slot int32) {
	for n := p.all.one(slot); !n.proxy; n = p.all.one(slot) {
		if n.peeked || n.complete() {
			p.wake(n)
			p.answerAll(n)
		}
		if !n.complete() || n.feeds == analysis.NoNode {
			p.release(slot)
			return
		}
		next := p.target(n.feeds, p.shard.PartOf(n.feeds.Lane()) != p.index)
		fed := p.all.one(next)
		p.raise(fed, p.clocks.at(n.times), p.originsOf(n))
		fed.arrived++
		p.release(slot)
		slot = next
	}
}

func (p *part) wake(n *node) {
	for ; n.waiter != none; n.waiter = p.lanes[n.waiter].nextWaiter {
		p.lanes[n.waiter].blockedOn = none
		p.ready = append(p.ready, n.waiter)
	}
}

func (p *part) depend(lane int32, s *step, leads []float64) bool {
	var slot int32
	if s.Code&remote != 0 {
		slot = p.proxy(proxyKey(s))
	} else {
		slot = p.find(s.node())
	}
	n, state, peeks := p.all.one(slot), &p.lanes[lane], s.Code.opcode() == peek
	switch {
	case state.forced:
		state.forced, state.base = false, state.base.plus(max(0, s.Time-state.measured), 0)
	case n.answered || !n.proxy && (n.complete() || peeks && n.arrived > 0):
		p.waitFor(n, state, s, leads)
	default:
		state.blockedOn, state.nextWaiter, n.waiter, n.peeked = slot, n.waiter, lane, n.peeked || peeks
		p.stop(lane, s.Time-s.Flight)
		return false
	}
	if state.measured = max(state.measured, s.Time); n.proxy {
		n.expected--
		p.releaseProxy(slot)
	} else if readers := s.Code.count(); readers > 0 {
		p.read(slot, 1, readers)
	}
	return true
}

// waitFor takes a lane's clock to where a node lets it go on.
func (p *part) waitFor(n *node, state *laneState, s *step, leads []float64) {
	times, gap := p.clocks.at(n.times), base{float64(s.Offset) - state.base.work, float64(s.Flight) - state.base.communication}
	if s.Cuts != 0 {
		times = p.withoutCut(times, s.Cuts, s.Flight)
	}
	var held int64
	for i, t := range p.traced {
		held |= bit(times[t.variant]+gap.in(p.keep[t.variant]) > leads[t.variant]) << (i & 63)
	}
	if held != 0 {
		// A dependency with slack was met before the call, and the work in between is not on a path through it.
		p.logJumps(state, max(state.measured, s.Time), p.originsOf(n), held)
	}
	catchUp(leads, times, p.keep, gap)
}

// bit compiles to no branch.
func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// withoutCut copies a node's times, so that they hold nothing up in the scenarios that cut the dependency, and less in those that cut its flight.
func (r *runner) withoutCut(times []float64, cuts int64, flight trace.Ticks) []float64 {
	copy(r.times, times)
	for ; cuts != 0; cuts &= cuts - 1 {
		scenario, saved := bits.TrailingZeros64(uint64(cuts)), math.Inf(1)
		if scenario >= MaxScenarios {
			scenario, saved = scenario-MaxScenarios, float64(flight)
		}
		for l := r.firstVariant[scenario]; l < r.firstVariant[scenario+1]; l++ {
			r.times[l] -= saved
		}
	}
	return r.times
}

// read counts some of a node's readers as done with it.
func (p *part) read(slot int32, reads, readers int64) {
	n := p.all.one(slot)
	n.reads, n.readers = n.reads+int32(reads), max(n.readers, int32(readers))
	p.release(slot)
}

// release frees a node that nobody needs any more.
func (p *part) release(slot int32) {
	if n := p.all.one(slot); n.readers > 0 && n.reads >= n.readers && n.complete() {
		p.disown(n)
		p.unindex(n.key, slot)
		p.free(slot)
	}
}

// disown no longer counts a node against the lane that began it, which goes on once half of its nodes are gone.
func (p *part) disown(n *node) {
	if n.owner == none {
		return
	}
	state := &p.lanes[n.owner]
	if state.unread--; state.held && 2*state.unread <= state.allowed {
		state.held, p.later = false, append(p.later, n.owner)
	}
	n.owner = none
}
