package analysis

import (
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Wait is a dependency without slack: a lane stood still until another came.
type Wait struct {
	Lane          trace.Lane
	Start, Length trace.Ticks
	Cause         trace.Lane
	// Metric is metric.None for a lane that was idle. That redirects the critical path, and is no lost time.
	Metric metric.ID
	Path   PathID
}

// Stop is when the wait ended.
func (w *Wait) Stop() trace.Ticks { return w.Start + w.Length }

// Point is a synchronisation point on a lane, a wait at one, or word of a wait that it caused.
type Point struct {
	// Record has its lowest bit set on the waiting side, so that on one record a cause comes first.
	Record RecordKey
	// Partner is the record at the other end.
	Partner RecordKey
	// Row is the timeline's row at which the call begins, and Skip is its part before the lanes part.
	// If Row is AtTime, Skip is the time at which they do.
	Row  int64
	Skip trace.Ticks
	// Stop and Length describe the wait, whichever side this is.
	Stop, Length trace.Ticks
	Flags        PointFlags
	Party        Party
}

// AtTime is the Row of a point whose row is not known.
const AtTime = -1

// The tables of waits.
const (
	Points table.Topic[Point] = "points"
	// Waits is central, by shard: by lane and then by point.
	Waits table.Topic[Wait] = "waits"
)

// PointFlags says what a Point is. It also holds the metric of a wait, and the thread of a copy.
type PointFlags int64

// The flags of a point.
const (
	// Waited marks a wait at this point, and Caused one at Partner.
	Waited PointFlags = 1 << iota
	Caused
	// MeetsPartner makes this a synchronisation point with Partner, and MeetsParty one with all of Party.
	MeetsPartner
	MeetsParty
	// Begins marks the point from which a lane works for another. No interval reaches back beyond it.
	// With Inherits, what came before is what the rank's main lane did until its last point that Forks.
	Begins
	Inherits
	Forks
	// Joins marks the point after which a lane knows of all that its team has done.
	Joins
	// Copied marks the main lane's copy of another lane's point with another rank.
	Copied
	// Unweighed marks a point that only the critical path needs, and Moved its copy for the rank's chain. That has the
	// call's Enter as its Row, and the time of parting as its Skip. Both have the wait's call path among their flags.
	Unweighed
	Moved
	// Shared marks one of many waits for the same cause. That has only one point for all of them in Partner's shard.
	Shared

	metricShift   = iota
	threadShift   = metricShift + pathShift
	waitPathShift = threadShift + 14
)

// Has reports whether any of the flags is set.
func (f PointFlags) Has(some PointFlags) bool { return f&some != 0 }

// Metric is that of the wait.
func (f PointFlags) Metric() metric.ID { return metric.ID(f>>metricShift&metricMask) + metric.None }

// Thread is the one whose point this is a copy of.
func (f PointFlags) Thread() int64 { return int64(f>>threadShift) % MaxThreads }

// Path is that of an Unweighed or Moved wait, in the numbering of its shard.
func (f PointFlags) Path() PathID { return PathID(f >> waitPathShift) }

// WithPath adds a call path to flags that have none.
func (f PointFlags) WithPath(path PathID) PointFlags { return f | PointFlags(path)<<waitPathShift }

// Party is the set of partners at a synchronisation point: a group of ranks less any outsiders, or a team of lanes.
type Party int64

const (
	// Pair stands for no party: the two ends are each other's only partners.
	Pair Party = 0
	// Everybody is the group of all ranks, which Init and Finalize synchronise.
	Everybody trace.GroupID = -2

	teamBit     = 1 << 23
	serialShift = 24
)

// GroupParty is all the ranks of a group. That of trace.NoGroup has nobody.
func GroupParty(group trace.GroupID) Party { return Party(group - Everybody + 1) }

// TeamParty is the lanes of a team, which their rank numbers.
func TeamParty(team int64) Party { return teamBit | Party(team) }

// Less is the party without the outsiders that are listed under a serial number.
func (p Party) Less(serial int64) Party { return p | Party(serial)<<serialShift }

// Whole is the party with its outsiders.
func (p Party) Whole() Party { return p & (1<<serialShift - 1) }

// IsTeam reports whether the party is a team.
func (p Party) IsTeam() bool { return p&teamBit != 0 }

// Group is that of a party which is no team.
func (p Party) Group() trace.GroupID { return trace.GroupID(p.Whole()) + Everybody - 1 }

// OutsiderKey is the row of Outsiders which says that a rank is not in the party, and the table that would hold it.
func (p Party) OutsiderKey(rank trace.Rank, shards int) (key, table int64) {
	serial := int64(p >> serialShift)
	return serial/int64(shards)*trace.MaxRanks + int64(rank), serial % int64(shards)
}

// MemberKey is the row of TeamMembers which says that a thread is in the team.
func (p Party) MemberKey(thread int64) int64 { return int64(p)*MaxThreads + thread }

// Workers is the team of all a rank's lanes that another has forked.
var Workers = TeamParty(0)

// The tables of parties. Both ascend.
const (
	// Outsiders is for everyone, by the shard that wrote it.
	Outsiders table.Topic[int64] = "outsiders"
	// TeamMembers is by rank.
	TeamMembers table.Topic[int64] = "team members"
)
