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
	// The first two are in the order of analysis.Waits, with the moved ones among them.
	intervals     table.Topic[interval]    = "waiters' intervals"
	waiterWork    table.Topic[work]        = "waiters' work"
	movedWaits    table.Topic[movedWait]   = "moved waits" // one for each interval that is moved
	replies       table.Topic[reply]       = "replies"
	sharedReplies table.Topic[sharedReply] = "shared replies" // by sender and cause
	exceptions    table.Topic[exception]   = "exceptions to shared replies"
	causeWork     table.Topic[work]        = "causes' work"
	innerWaits    table.Topic[waitRange]   = "inner waits" // ascending and apart

	inheritors   table.Topic[inheritor]   = "inheritors" // by key, each with its entries of delays
	delays       table.Topic[work]        = "delays"
	covers       table.Topic[cover]       = "covers"
	sweepRecords table.Topic[sweepRecord] = "sweep records" // by shard: latest stop first

	inheritedCosts table.Topic[inheritedCost] = "inherited costs"
)

// The topics that each stage reads and writes.
var (
	LinkReads   = table.Topics{analysis.Points, analysis.Timelines, analysis.LocalPaths, analysis.Outsiders, analysis.TeamMembers, analysis.Chains, analysis.ChainThreads, analysis.Overlapped, analysis.LaneInfos}
	LinkWrites  = table.Topics{analysis.Waits, intervals, waiterWork, movedWaits, replies, sharedReplies, exceptions, causeWork, innerWaits}
	WeighReads  = LinkWrites
	WeighWrites = table.Topics{analysis.Charges, inheritors, delays, covers, sweepRecords}
	SweepReads  = table.Topics{sweepRecords}
	SweepWrites = table.Topics{inheritedCosts}
	ChargeReads = table.Topics{inheritors, delays, covers, inheritedCosts}
)

// work is an entry of a sparse vector of time by call path.
type work struct {
	Path place
	Time trace.Ticks
}

// place is a call path, and on a chain also the thread that ran it.
type place int64

func placeOf(path analysis.PathID, thread int64) place {
	return place(thread*analysis.MaxPaths + int64(path))
}

func (p place) path() analysis.PathID { return analysis.PathID(p & (analysis.MaxPaths - 1)) }

// cell is the place's, given the lane that is weighed.
func (p place) cell(lane trace.Lane) analysis.CellKey {
	return analysis.CellAt(lane+trace.Lane(p/analysis.MaxPaths), p.path())
}

// movedWait is a wait as its rank's chain has it.
type movedWait struct {
	analysis.Wait
	// Held is its part on the chain. Early is the time by which it began before the run, which Wait leaves out.
	Held, Early trace.Ticks
	// Before is its part before the two ranks last met, on other lanes. No work in their intervals is that early.
	Before trace.Ticks
}

// interval describes the waiter's side of a wait.
type interval struct {
	Entries int64
	Flags   intervalFlags
	// Cause is the number of the cause's record, if the reply is shared.
	Cause int64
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
	// unweighed marks the interval of a wait that has no reply, and moved that of one which is not among analysis.Waits.
	unweighed
	moved
	// shared marks the interval of a wait whose reply is among sharedReplies.
	shared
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

// sharedReply answers the waiters of a collective in one shard, and names no Waiter.
type sharedReply struct {
	Cause analysis.RecordKey
	reply
}

// exception takes its place for one of them, whom it names only by its lane. That may not have waited at all.
type exception struct {
	reply
	Cause analysis.RecordKey
}

// waitRange is some of a lane's waits.
type waitRange struct {
	Lane         trace.Lane
	First, Count int64
}

// inheritor is a wait that is an inner wait of some other. No others can inherit a cost.
type inheritor struct {
	Wait  analysis.RecordKey
	Path  place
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
