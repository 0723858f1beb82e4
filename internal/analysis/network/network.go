// Package network infers from a run's messages what a replay needs to know of the
// network: how long a message is under way, and from which size a send needs its receive.
package network

import (
	"math/bits"
	"slices"
	"sort"

	"longpole/internal/analysis"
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
	// Sizes ascends by class. It has only those that were seen, as each shard sends its own.
	Sizes []SizeEvidence
}

// SizeEvidence is what the messages of one class of size have shown.
type SizeEvidence struct {
	Class int
	// Flight is the quickest return of a call after its wait for such a message. Handover is that of a standard send,
	// which tells nothing unless the send needed its receive: a short one may have ended just then by chance.
	Flight, Handover Transfer
	// Blocked counts standard sends that waited for their receive, and Overtook those complete before it was posted.
	Blocked, Overtook int64
}

// Transfer is the quickest of some transfers, and the smallest of those if they tie.
type Transfer struct {
	Seen  bool
	Took  trace.Ticks
	Bytes int64
}

func (t *Transfer) merge(other Transfer) {
	if other.Seen && (!t.Seen || other.Took < t.Took || other.Took == t.Took && other.Bytes < t.Bytes) {
		*t = other
	}
}

// Of returns the evidence for messages of a size. It is valid until the next call.
func (e *Evidence) Of(bytes int64) *SizeEvidence { return e.class(classOf(bytes)) }

func (e *Evidence) class(class int) *SizeEvidence {
	i := sort.Search(len(e.Sizes), func(i int) bool { return e.Sizes[i].Class >= class })
	if i == len(e.Sizes) || e.Sizes[i].Class != class {
		e.Sizes = slices.Insert(e.Sizes, i, SizeEvidence{Class: class})
	}
	return &e.Sizes[i]
}

// ObserveFlight takes in a call that returned some time after the message that it waited for could start.
func (e *Evidence) ObserveFlight(bytes int64, flight trace.Ticks, standardSend bool) {
	quickest := &e.Of(bytes).Flight
	if standardSend {
		quickest = &e.Of(bytes).Handover
	}
	quickest.merge(Transfer{true, flight, bytes})
}

// Merge adds what other ranks have seen.
func (e *Evidence) Merge(other *Evidence) {
	for _, more := range other.Sizes {
		size := e.class(more.Class)
		size.Flight.merge(more.Flight)
		size.Handover.merge(more.Handover)
		size.Blocked, size.Overtook = size.Blocked+more.Blocked, size.Overtook+more.Overtook
	}
}

// Model is the network that fits the evidence. It takes the best times seen, so that what a
// transfer lost to chance stays with the call that lost it.
type Model struct {
	// Overhead is how long a call takes when its messages are already there.
	Overhead trace.Ticks
	// Known holds, by class, the transfer that a message's flight is reckoned from.
	Known [classes]Transfer
	// TicksPerByte is 0 if the sizes that were waited for are too alike to tell.
	TicksPerByte float64
	// Rendezvous is the first class whose standard sends need their receive.
	Rendezvous int
}

// Fit builds the model of a run whose shortest communication call took overhead.
func (e *Evidence) Fit(overhead trace.Ticks) *Model {
	var sizes [classes]SizeEvidence
	for _, size := range e.Sizes {
		sizes[size.Class] = size
	}
	m := &Model{Overhead: overhead, Rendezvous: rendezvous(&sizes)}
	var smallest, largest Transfer
	for class := classes - 1; class >= 0; class-- {
		own := sizes[class].Flight
		if class >= m.Rendezvous {
			own.merge(sizes[class].Handover)
		}
		if !own.Seen {
			continue
		}
		if smallest.Seen {
			// No message is slower than a larger one.
			own.Took = min(own.Took, smallest.Took)
		} else {
			largest = own
		}
		m.Known[class], smallest = own, own
	}
	const telling = 1024
	if largest.Bytes/2 >= smallest.Bytes+telling/2 {
		m.TicksPerByte = float64(largest.Took-smallest.Took) / float64(largest.Bytes-smallest.Bytes)
	}
	// A size that nobody waited for takes after the next smaller, or failing that, the smallest.
	for class, nearest := 0, smallest; class < classes; class++ {
		if m.Known[class].Seen {
			nearest = m.Known[class]
		}
		m.Known[class] = nearest
	}
	return m
}

// rendezvous finds the threshold that the fewest sends contradict, and among those the nearest to the default.
func rendezvous(sizes *[classes]SizeEvidence) int {
	usual := classOf(defaultEagerLimit) + 1
	distance := func(class int) int { return max(class-usual, usual-class) }
	// contradictions is relative to a threshold of 0.
	var best int
	var contradictions, fewest int64
	for class := range classes {
		contradictions += sizes[class].Blocked - sizes[class].Overtook
		if contradictions < fewest || contradictions == fewest && distance(class+1) < distance(best) {
			best, fewest = class+1, contradictions
		}
	}
	return best
}

// Flight is how long a message of a size is under way.
func (m *Model) Flight(bytes int64) trace.Ticks {
	known := &m.Known[classOf(bytes)]
	switch {
	case bytes == known.Bytes:
		return known.Took
	case m.TicksPerByte == 0 && bytes < known.Bytes/2:
		// All that is known may be the time on the wire, of which a much smaller message needs only its share.
		return trace.Ticks(float64(known.Took) * float64(bytes) / float64(known.Bytes))
	}
	flight := float64(known.Took) + m.TicksPerByte*float64(bytes-known.Bytes)
	return trace.Ticks(min(max(flight+0.5, 0), float64(trace.MaxTicks)))
}

// NeedsReceive reports whether a standard send of a size cannot complete before its receive is posted.
func (m *Model) NeedsReceive(bytes int64) bool { return classOf(bytes) >= m.Rendezvous }

// Handshakes reports whether a transfer needs both its ends.
func (m *Model) Handshakes(d *analysis.Dependency) bool {
	return d.Role.Has(analysis.Handshake) || d.Role.Has(analysis.HandshakeIfLarge) && m.NeedsReceive(d.Bytes)
}
