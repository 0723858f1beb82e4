// Package network infers from a run's messages what a replay needs to know of the
// network: how long a message is under way, and from which size a send needs its receive.
package network

import (
	"math/bits"

	"longpole/internal/trace"
)

// classes of message size: exact up to 15 bytes, and then eight to each power of two.
const classes = 8 * 61

func classOf(bytes int64) int {
	shift := max(0, bits.Len64(uint64(bytes))-4)
	return shift<<3 + int(bytes>>shift)
}

// defaultEagerLimit stands in where a trace shows nothing. Common libraries stay at or below it.
const defaultEagerLimit = 64 << 10

// Evidence is what a set of ranks has seen. Merging is commutative and associative.
type Evidence struct {
	Sizes [classes]SizeEvidence
	// Prompt is the shortest call that completed a receive without waiting, and Call the shortest of any kind.
	Prompt, Call Least
}

// SizeEvidence is what the messages of one class of size have shown.
type SizeEvidence struct {
	// Flight is the least time from the end of a wait for such a message to the return of the call.
	Flight Least
	Bytes  Least
	// Blocked counts standard sends that waited for their receive, and Overtook those complete before it was posted.
	Blocked, Overtook int64
}

// Least is the minimum of some values that are not negative. It holds the minimum plus one, so that it starts empty.
type Least int64

// Observe takes in a value.
func (l *Least) Observe(value int64) {
	if *l == 0 || value < int64(*l)-1 {
		*l = Least(value + 1)
	}
}

func (l Least) value() trace.Ticks { return trace.Ticks(max(0, l-1)) }

func (l *Least) merge(other Least) {
	if other > 0 {
		l.Observe(int64(other) - 1)
	}
}

// Of returns the evidence for messages of a size.
func (e *Evidence) Of(bytes int64) *SizeEvidence { return &e.Sizes[classOf(bytes)] }

// ObserveFlight takes in a call that returned some time after the message that it waited for could start.
func (e *Evidence) ObserveFlight(bytes int64, flight trace.Ticks) {
	size := e.Of(bytes)
	size.Flight.Observe(int64(flight))
	size.Bytes.Observe(bytes)
}

// Merge adds what other ranks have seen.
func (e *Evidence) Merge(other *Evidence) {
	e.Prompt.merge(other.Prompt)
	e.Call.merge(other.Call)
	for i := range e.Sizes {
		size, more := &e.Sizes[i], &other.Sizes[i]
		size.Flight.merge(more.Flight)
		size.Bytes.merge(more.Bytes)
		size.Blocked, size.Overtook = size.Blocked+more.Blocked, size.Overtook+more.Overtook
	}
}

// Model is the network that fits the evidence. It takes the best times seen, so it never claims
// that a message was slower than it can have been.
type Model struct {
	// Overhead is how long a call takes when its messages are already there.
	Overhead trace.Ticks
	Flights  [classes]trace.Ticks
	// TicksPerByte is 0 if the sizes that were waited for are too alike to tell.
	TicksPerByte float64
	// Rendezvous is the first class whose standard sends need their receive.
	Rendezvous int
}

// Fit builds the model.
func (e *Evidence) Fit() *Model {
	m := &Model{Overhead: e.Prompt.value(), Rendezvous: e.rendezvous()}
	if e.Prompt == 0 {
		m.Overhead = e.Call.value()
	}
	// No message is slower than a larger one. A size that nobody waited for takes after the next smaller.
	var least Least
	var smallest, largest int
	for class := classes - 1; class >= 0; class-- {
		if flight := e.Sizes[class].Flight; flight > 0 {
			least.merge(flight)
			m.Flights[class], smallest, largest = least.value(), class, max(largest, class)
		}
	}
	for class := 1; class < classes; class++ {
		if e.Sizes[class].Flight == 0 {
			m.Flights[class] = m.Flights[class-1]
		}
	}
	const telling = 1024
	small, large := e.Sizes[smallest].Bytes.value(), e.Sizes[largest].Bytes.value()
	if large >= 2*small+telling {
		m.TicksPerByte = float64(m.Flights[largest]-m.Flights[smallest]) / float64(large-small)
	}
	return m
}

// rendezvous finds the threshold that the fewest sends contradict, and among those the nearest to the default.
func (e *Evidence) rendezvous() int {
	usual := classOf(defaultEagerLimit) + 1
	distance := func(class int) int { return max(class-usual, usual-class) }
	// contradictions is relative to a threshold of 0.
	var best int
	var contradictions, fewest int64
	for class := range classes {
		contradictions += e.Sizes[class].Blocked - e.Sizes[class].Overtook
		if contradictions < fewest || contradictions == fewest && distance(class+1) < distance(best) {
			best, fewest = class+1, contradictions
		}
	}
	return best
}

// Flight is how long a message of a size is under way.
func (m *Model) Flight(bytes int64) trace.Ticks { return m.Flights[classOf(bytes)] }

// NeedsReceive reports whether a standard send of a size cannot complete before its receive is posted.
func (m *Model) NeedsReceive(bytes int64) bool { return classOf(bytes) >= m.Rendezvous }
