package replay

import (
	"longpole/internal/analysis/exchange"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The ways out of a standstill, in the order in which they are taken.
const (
	// letGo doubles what the lanes may have unread that are held back about a time.
	letGo = iota
	// breakCycle lets one blocked lane go on. Ranks can block each other only if their
	// dependencies all fall on one tick, so the earliest keeps its measured wait.
	breakCycle
	// retrace follows once all lanes have ended.
	retrace
)

// stops orders a part's lanes that cannot go on by their time. Lanes stop far more often
// than all stand still, so they enter the heaps only then, and leave only from the top.
type stops struct {
	phase         phase
	stopped       []int32
	held, blocked table.Heap[int32]
}

type phase uint8

const (
	replaying phase = iota
	reporting
	retracing
)

func (p *part) stop(lane int32, at trace.Ticks) {
	state := &p.lanes[lane]
	if state.stoppedAt = at; !state.listed {
		state.listed, p.stopped = true, append(p.stopped, lane)
	}
}

// earliest returns the first lane of a heap that is still as it was, or none.
func (p *part) earliest(h *table.Heap[int32]) int32 {
	for ; len(*h) > 0; h.Pop() {
		first := &(*h)[0]
		if state := &p.lanes[first.Value]; int64(state.stoppedAt) == first.Key && (h == &p.held && state.held || h == &p.blocked && state.blockedOn != none) {
			return first.Value
		}
	}
	return none
}

// Propose implements exchange.Part.
func (p *part) Propose() exchange.Proposal {
	for _, lane := range p.stopped {
		state := &p.lanes[lane]
		if state.listed = false; state.held {
			p.held.Push(int64(state.stoppedAt), int64(state.lane), lane)
		} else if state.blockedOn != none {
			p.blocked.Push(int64(state.stoppedAt), int64(state.lane), lane)
		}
	}
	p.stopped = p.stopped[:0]
	switch held, blocked := p.earliest(&p.held), p.earliest(&p.blocked); {
	case held != none:
		return exchange.Proposal{letGo, int64(p.lanes[held].stoppedAt)}
	case blocked != none:
		return exchange.Proposal{breakCycle, int64(p.lanes[blocked].stoppedAt), int64(p.lanes[blocked].lane)}
	case p.phase == replaying && len(p.traced) > 0:
		return exchange.Proposal{retrace}
	}
	return exchange.Done
}

// Adopt implements exchange.Part.
func (p *part) Adopt(proposal exchange.Proposal) bool {
	switch proposal[0] {
	case letGo:
		for lane := p.earliest(&p.held); lane != none && p.lanes[lane].stoppedAt <= trace.Ticks(proposal[1])+p.window; lane = p.earliest(&p.held) {
			state := &p.lanes[lane]
			state.held, state.allowed, p.later = false, 2*state.allowed, append(p.later, lane)
		}
	case breakCycle:
		if lane := trace.Lane(proposal[2]); p.shard.PartOf(lane) == p.index {
			p.force(p.places.Of[lane])
		}
	case retrace:
		p.phase = reporting
	}
	return len(p.later) > 0 || p.phase == reporting
}

func (p *part) force(lane int32) {
	state := &p.lanes[lane]
	link := &p.all.one(state.blockedOn).waiter
	for *link != lane {
		link = &p.lanes[*link].nextWaiter
	}
	*link, state.blockedOn, state.forced, p.later = state.nextWaiter, none, true, append(p.later, lane)
}
