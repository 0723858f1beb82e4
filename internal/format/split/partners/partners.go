// Package partners finds out from times which records of different ranks belong together, where a profiler does not say.
// Whatever is in doubt stays without a partner, as a wrong one would give wrong waits.
package partners

import "longpole/internal/trace"

// Times are in nanoseconds.
const (
	microsecond trace.Ticks = 1000
	millisecond             = 1000 * microsecond
)

// Collective is a rank's part in a collective. It is a row of package table.
type Collective struct {
	// Number counts the rank's collectives on the communicator.
	Number int64
	trace.Span
	// Kind is a trace.Collective. Size is 0 if it is unknown.
	Kind, Size int64
}

// Message is one end of a message. It is a row of package table.
type Message struct {
	trace.Span
	Side Side
	// Peer is NoRank, and Size 0, if that is unknown.
	Peer            trace.Rank
	Comm, Tag, Size int64
}

// Side says which end of a message a record is.
type Side int64

// The sides.
const (
	Receives Side = iota
	Sends
)
