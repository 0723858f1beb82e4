package paraver

import "longpole/internal/trace"

// Extrae leaves out the polls that find nothing. For each of four calls, an event with the value 0 marks the first.
// At the poll that succeeds, the same type counts them, and the next type has the time that they took.
const firstPollCounter, lastPollTime = 50000300, 50000307

// turnTime is what a loop that only spins may spend outside each poll, in seconds.
const turnTime = 100e-9

// missed has, for each of those calls, when its first poll found nothing.
type missed [(lastPollTime - firstPollCounter + 1) / 2]trace.Ticks

func isPollCounter(it *item) bool {
	return it.kind == detailItem && it.which >= firstPollCounter && it.which < lastPollTime && it.which%2 == 0
}

func (t *translator) noteMisses() {
	for i := range t.instant {
		if it := &t.instant[i]; isPollCounter(it) && it.value == 0 {
			t.missed[(it.which-firstPollCounter)/2] = t.now
		}
	}
}

// polling is how long the thread has certainly polled before the call that begins now. Any work between the polls is taken to come first.
func (t *translator) polling() trace.Ticks {
	for i := range t.instant {
		count := &t.instant[i]
		if !isPollCounter(count) || count.value <= 0 {
			continue
		}
		first := t.missed[(count.which-firstPollCounter)/2]
		for _, it := range t.instant {
			if it.kind != detailItem || it.which != count.which+1 || first < t.stack.since {
				continue
			}
			span, inside := float64(t.now-first), float64(it.value)
			inside *= float64(t.ticksPerSecond) / 1e9 // Counters are in nanoseconds, whatever the unit of the trace.
			if t.names.timesOutsidePolls {
				inside = span - inside
			}
			return trace.Ticks(max(0, min(span, inside+float64(count.value)*turnTime*float64(t.ticksPerSecond))))
		}
	}
	return 0
}
