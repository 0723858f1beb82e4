package analysis

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Point is a synchronisation point on thread 0, a wait at one, or word of a wait that it caused.
type Point struct {
	// Record has its lowest bit set on the waiting side, so that on one record a cause comes first.
	Record RecordKey
	Flags  PointFlags
	// Partner is the record at the other end.
	Partner RecordKey
	// Row identifies the call, and Skip is its part before the ranks part.
	Row  int64
	Skip trace.Ticks
	// Stop, Length and Metric describe the wait, whichever side this is.
	Stop, Length trace.Ticks
	Metric       metric.ID
	Party
}

// PointFlags says what a Point is.
type PointFlags int64

// The flags of a point.
const (
	// Waited marks a linked wait at this point.
	Waited PointFlags = 1 << iota
	// Caused marks a linked wait at Partner.
	Caused
	// MeetsPartner makes this a synchronisation point with Partner's rank.
	MeetsPartner
	// MeetsParty makes this a synchronisation point with all of Party.
	MeetsParty
)

// Wait is a linked wait state.
type Wait struct {
	Rank          trace.Rank
	Start, Length trace.Ticks
	Cause         trace.Rank
	Metric        metric.ID
	Path          PathID
	// Entries is the length of the waiter's work vector.
	Entries int64
}

// Stop is when the wait ended.
func (w *Wait) Stop() trace.Ticks { return w.Start + w.Length }

// Work is an entry of a sparse vector of time by call path.
type Work struct {
	Path PathID
	Time trace.Ticks
}

// Span is a range of a rank's linked waits, which are numbered from 0 in the order of their points.
type Span struct{ First, Count int64 }

// Heir is a span of waits that are each an inner wait of some other. No others can inherit a cost.
type Heir struct {
	Rank trace.Rank
	Span
}

// Reply describes the cause's interval for one wait.
type Reply struct {
	Waiter RecordKey
	// Shard, Offset and Entries locate the cause's vector among those that its shard sent to this one.
	Shard, Offset, Entries int64
	Inner                  Span
	// InnerTime is the length of the inner waits, and LateTime that of those which stop after the wait.
	InnerTime, LateTime trace.Ticks
	// Tied is 1 if an inner wait stops on the same tick as the wait.
	Tied int64
}

// Weight is what explains one wait.
type Weight struct {
	// Entries is the length of the delay vector, and Delay its sum.
	Entries                    int64
	Delay, InnerTime, LateTime trace.Ticks
}

// Debt is all that the sweep knows of a wait.
type Debt struct {
	// Order is the wait's stop, negated.
	Order  trace.Ticks
	Rank   trace.Rank
	Number int64
	Length trace.Ticks
	Cause  trace.Rank
	Inner  Span
	// Share is s, and Sum is S: the wait passes Share + L/Sum times its length to each inner wait.
	Share float64
	Sum   trace.Ticks
	// Tied is that of the Reply.
	Tied int64
}

// Legacy is what the sweep found for a wait.
type Legacy struct {
	// Wait is keyed by the wait's number.
	Wait RecordKey
	// Inherited is L.
	Inherited float64
	// CycleTime is the length of the inner waits that lead back to this one, and so inherit nothing.
	CycleTime trace.Ticks
}

// Cover says that a late sender or receiver has a span of a rank's waits as inner waits.
type Cover struct {
	Rank  trace.Rank
	Inner Span
	Share float64
}

// Hop is a linked wait as the critical path sees it.
type Hop struct {
	Rank        trace.Rank
	Start, Stop trace.Ticks
	Cause       trace.Rank
}

// Leg is a piece of the critical path within one shard. Walking backwards, it begins on Rank at
// To and ends at From. A shard gets its legs in the order of the walk.
type Leg struct {
	Rank     trace.Rank
	From, To trace.Ticks
	// Hops is 0 if the leg stays on Rank, and 1 if it is a fragment, which follows waits.
	Hops int64
}

// Segment is a time for which the critical path runs on a rank.
type Segment struct {
	Rank     trace.Rank
	From, To trace.Ticks
}
