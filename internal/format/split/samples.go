package split

import (
	"math"
	"slices"

	"longpole/internal/trace"
)

type sample struct {
	time    trace.Ticks
	counter trace.CounterID
	value   float64
}

// heldSamples bounds memory. Beyond it, a counter's latest sample takes the place of the one before.
const heldSamples = 1 << 12

// Sample writes the total of a cumulative counter. Samples come in the order of their times, but may come before events
// of earlier times, and move none of those. Of a counter's samples at one time, the last stays.
func (w *Writer) Sample(at trace.Ticks, counter trace.CounterID, total float64) {
	if w.Retime != nil {
		at = w.Retime(at)
	}
	for i := len(w.held) - 1; i >= 0 && (w.held[i].time == at || len(w.held) >= heldSamples); i-- {
		if w.held[i].counter == counter {
			w.held = slices.Delete(w.held, i, i+1)
			break
		}
	}
	w.held = append(w.held, sample{at, counter, total})
}

// release writes the samples up to a time. One that an event has passed already is dropped: the next has its rise.
func (w *Writer) release(until trace.Ticks) {
	due := 0
	for ; due < len(w.held) && w.held[due].time <= until; due++ {
		if s, row := w.held[due], w.last; s.time >= row.time {
			row.time, row.kind = s.time, int64(trace.Sample)|int64(s.counter)<<16
			row.request, row.received = int64(math.Float64bits(s.value)), trace.NoStep
			w.append(row)
		}
	}
	w.held = slices.Delete(w.held, 0, due)
}
