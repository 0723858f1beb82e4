// Package delay explains waiting by the work that caused it. Link describes the interval
// before each wait on both lanes, Weigh compares the two and charges the short-term costs,
// Sweep passes costs back along chains of waits, and Charge books what they inherited.
package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// A lane's waits are numbered from 0 in the order of their points, and a wait's key has that number.
const (
	// The first two are in the order of analysis.Waits.
	intervals  table.Topic[interval]  = "waiters' intervals"
	waiterWork table.Topic[work]      = "waiters' work"
	replies    table.Topic[reply]     = "replies"
	causeWork  table.Topic[work]      = "causes' work"
	innerWaits table.Topic[waitRange] = "inner waits" // ascending and apart

	inheritors   table.Topic[inheritor]   = "inheritors" // by key, each with its entries of delays
	delays       table.Topic[work]        = "delays"
	covers       table.Topic[cover]       = "covers"
	sweepRecords table.Topic[sweepRecord] = "sweep records" // central, by shard: latest stop first

	inheritedCosts table.Topic[inheritedCost] = "inherited costs"
)

// The topics that each stage reads and writes.
var (
	LinkReads   = table.Topics{analysis.Points, analysis.Timelines, analysis.LocalPaths, analysis.Outsiders, analysis.TeamMembers}
	LinkWrites  = table.Topics{analysis.Waits, intervals, waiterWork, replies, causeWork, innerWaits}
	WeighReads  = LinkWrites
	WeighWrites = table.Topics{analysis.Charges, inheritors, delays, covers, sweepRecords}
	SweepReads  = table.Topics{sweepRecords}
	SweepWrites = table.Topics{inheritedCosts}
	ChargeReads = table.Topics{inheritors, delays, covers, inheritedCosts}
)

// work is an entry of a sparse vector of time by call path.
type work struct {
	Path analysis.PathID
	Time trace.Ticks
}

// interval describes the waiter's side of a wait.
type interval struct {
	Entries int64
	Flags   intervalFlags
}

type intervalFlags int64

const (
	// continues marks an interval that goes on, before its lane's fork, on the rank's main lane.
	continues intervalFlags = 1 << iota
	// ofWaiter and ofCause mark that part. It is sent whether or not it is needed, as the main lane cannot know.
	ofWaiter
	ofCause
	// tied is set if an inner wait stops on the same tick as the wait.
	tied
)

// reply describes the cause's interval for one wait, or a main lane's part of either interval.
type reply struct {
	// Waiter has its lowest bit set unless this is such a part, so that those come first.
	Waiter analysis.RecordKey
	Flags  intervalFlags
	// Shard, Offset and Entries locate the vector among those that its shard sent to this one.
	Shard, Offset, Entries int64
	// First and Count are the range of the inner waits. InnerTime is their length, and LateTime that of those which stop after the wait.
	First, Count        int64
	InnerTime, LateTime trace.Ticks
}

// waitRange is some of a lane's waits.
type waitRange struct {
	Lane         trace.Lane
	First, Count int64
}

// inheritor is a wait that is an inner wait of some other. No others can inherit a cost.
type inheritor struct {
	Wait  analysis.RecordKey
	Path  analysis.PathID
	Cause trace.Lane
	// MainEntries of its Entries delays, the first, are those of the cause's main lane.
	Entries, MainEntries int64
	// Sum is S, and Lost its part that can bear no cost. Share is s.
	Sum, Lost trace.Ticks
	Share     float64
	// Split is the length in scope of a wait that is split into propagating and terminal, and else 0.
	Split trace.Ticks
}

// cover says that a late sender or receiver has a range of waits as inner waits.
type cover struct {
	waitRange
	Share float64
}

// sweepRecord is all that the sweep knows of a wait.
type sweepRecord struct {
	// Order is the wait's stop, negated.
	Order  trace.Ticks
	Wait   analysis.RecordKey
	Length trace.Ticks
	// Inner is on the cause's lane, and on its main lane.
	Inner [2]waitRange
	// Share is s, and Sum is S: the wait passes Share + L/Sum times its length to each inner wait.
	Share float64
	Sum   trace.Ticks
	Flags intervalFlags
}

// inheritedCost is what the sweep found for a wait.
type inheritedCost struct {
	Wait analysis.RecordKey
	// Cost is L.
	Cost float64
	// CycleTime is the length of the inner waits that lead back to this one, and so inherit nothing.
	CycleTime trace.Ticks
}
