package conformance

import (
	"slices"

	"longpole/internal/trace"
)

// A pollLoop is the loop that starts at a poll's Enter, in a trace that shows no sleeps.
type pollLoop struct {
	events []trace.Event
	source trace.Trace
	// last is the place of its last call's Enter.
	last, calls int
}

// joinLoops moves the events of each loop to its start. It returns the places of the calls that then may wait.
func joinLoops(events []trace.Event, source trace.Trace) map[int]bool {
	waiting := map[int]bool{}
	for first := 0; first < len(events); first++ {
		l := pollLoop{events: events[first:], source: source, calls: 1}
		if !l.enters(0, trace.Repeats) {
			continue
		}
		found := l.follow()
		for i := range l.last + 1 {
			l.events[i].Time = l.events[0].Time
		}
		first += l.last
		waiting[first] = found && l.calls > 1
	}
	return waiting
}

func (l *pollLoop) enters(i int, trait trace.Traits) bool {
	return l.events[i].Kind == trace.Enter && l.source.Region(l.events[i].Region).Traits.Has(trait)
}

func (l *pollLoop) microseconds(n int64) trace.Ticks {
	return trace.Ticks(n * l.source.Definitions().TicksPerSecond / 1e6)
}

// follow finds the loop's last call, and reports whether that found something.
func (l *pollLoop) follow() bool {
	var busy trace.Ticks
	for steady := 0; l.last+1 < len(l.events); l.calls++ {
		poll, leave := l.events[l.last], l.events[l.last+1]
		if leave.Kind != trace.Leave || leave.Region != poll.Region {
			return leave.Kind > trace.Leave
		}
		next, called := l.gapFrom(l.last + 2)
		if next == len(l.events) {
			return false
		}
		spin := l.microseconds(2)
		if called {
			spin = l.microseconds(1)
		}
		if !l.enters(next, trace.Repeats) {
			return l.endAt(next, spin)
		}
		switch gap, past := l.events[next].Time-leave.Time, leave.Time-l.events[0].Time-busy; {
		case gap <= spin:
			steady++
		case 50*(busy+gap) <= past:
			busy += gap
		case !called && steady >= 8 && gap <= max(past, l.microseconds(25)) && gap <= l.microseconds(50000):
			steady = 0
		default:
			return false
		}
		l.last = next
	}
	return false
}

// gapFrom finds the next poll or record, and whether a function was called and left before it.
func (l *pollLoop) gapFrom(next int) (end int, called bool) {
	for depth := 0; next < len(l.events) && l.events[next].Kind <= trace.Leave && !l.enters(next, trace.Repeats); next++ {
		if l.events[next].Kind == trace.Enter {
			depth++
		} else if depth > 0 {
			depth, called = depth-1, true
		}
	}
	return next, called
}

// endAt takes the first record after the last poll.
func (l *pollLoop) endAt(record int, spin trace.Ticks) bool {
	kind, left, probes := l.events[record].Kind, l.events[l.last+1].Time, l.enters(l.last, trace.Peeks)
	if l.calls > 1 {
		spin = l.microseconds(25)
	}
	if slices.Contains([]trace.Kind{trace.Receive, trace.ReceiveDone, trace.SendDone, trace.CollectiveDone}, kind) &&
		l.enters(record-1, trace.Communication) && l.events[record-1].Time-left <= spin &&
		(!probes || 2*(left-l.events[l.last].Time) < left-l.events[0].Time) {
		l.last, l.calls = record-1, l.calls+1
		return true
	}
	return probes && (kind == trace.Receive || kind == trace.ReceivePost)
}

// blockingTwin gives the traits with which a call waits if it ends a loop.
func blockingTwin(traits trace.Traits) trace.Traits {
	switch {
	case traits.Has(trace.Polls):
		return traits&^trace.Polls | trace.AwaitsReceiver
	case traits.Has(trace.Peeks):
		return traits | trace.Probes
	}
	return traits
}
