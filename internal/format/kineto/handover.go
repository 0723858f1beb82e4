package kineto

import (
	"sort"

	"longpole/internal/trace"
)

// A handover is an event that the profiler does not record, for the gap of a thread that holds its key. It is a row of package table.
type handover struct {
	key int64
	// at is the time that key had at first.
	at     trace.Ticks
	thread int64
	kind   handoverKind
	id     int64
	// until is when what is awaited ends, and detail describes a message.
	until  trace.Ticks
	detail int64
}

type handoverKind int64

const (
	launches handoverKind = iota
	awaitsBackward
	awaitsGloo
	// owesGloo is for a collective that ended while its caller was busy. It is awaited in the caller's next wait for gloo.
	owesGloo
	completesMessage
)

// wakeUp is the longest that a thread takes to go on after what it has waited for, on a busy host.
const wakeUp = 5e6

func (c *converter) hand(l *lane, at trace.Ticks, h handover) {
	h.key, h.at, h.thread = int64(at), at, int64(l.thread)
	*c.handovers.Add() = h
}

// gapAfter is the position of a thread's first gap that ends after a time, or its endGap.
func (c *converter) gapAfter(l *lane, at trace.Ticks) int64 {
	return l.firstGap + int64(sort.Search(int(l.endGap-l.firstGap), func(i int) bool { return c.gaps.At(l.firstGap+int64(i)).To > at }))
}

// findBursts cuts the thread of the backward pass into pieces of work: one for each gap in which the main thread stands still for it.
func (c *converter) findBursts(l *lane) {
	// Without such a gap, a pause this long parts two passes. The ends of the spans are only good to within slack.
	const pause, slack = 10e6, 30e3
	main := c.threads[0]
	var caller gap
	var id int64
	end := -trace.MaxTicks
	finish := func() {
		if id != 0 && end <= caller.To+slack {
			c.hand(main, caller.From, handover{kind: awaitsBackward, id: id, until: end})
		}
	}
	for i := l.first; i < l.end; i++ {
		s := *c.spans.At(i)
		if s.flags&dropped != 0 || s.From < end {
			continue
		}
		var around gap
		if at := c.gapAfter(main, s.From); at < main.endGap && c.gaps.At(at).From <= s.From && c.gaps.At(at).operator == noOperator {
			around = *c.gaps.At(at)
		}
		if around != caller || id == 0 && s.From > end+pause {
			finish()
			if caller, id = around, 0; around != (gap{}) {
				id = c.newID()
				c.hand(main, caller.From, handover{kind: launches, id: id})
			}
			c.startWork(i, id)
		}
		end = s.To
	}
	finish()
}

func (c *converter) startWork(position, launch int64) {
	s := c.spans.Edit(position)
	s.flags, s.launch = s.flags|startsWork, launch
}
