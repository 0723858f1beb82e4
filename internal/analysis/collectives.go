package analysis

import (
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Instance names one collective operation of a communicator.
type Instance int64

const sequenceBits = 38

// The pseudo-communicators of the calls that start and end the run.
const (
	InitComm     trace.CommID = trace.MaxComms
	FinalizeComm trace.CommID = trace.MaxComms + 1
)

// FirstInstance is a communicator's first blocking or non-blocking collective. The later ones count up from it.
func FirstInstance(comm trace.CommID, nonBlocking bool) Instance {
	series := Instance(comm) << 1
	if nonBlocking {
		series++
	}
	return series << sequenceBits
}

// Comm is the instance's communicator.
func (i Instance) Comm() trace.CommID { return trace.CommID(i >> (sequenceBits + 1)) }

// Tray is where the instance is combined. Runs of instances stay together, which keeps blocks long.
func (i Instance) Tray(shards int) int {
	turn := uint32(i.Comm()) + uint32(i>>2)
	return int(turn%uint32(shards))*table.Trays + int(turn/uint32(shards)%uint32(TraysInUse(shards)))
}

// Member is one rank's part in an instance.
type Member struct {
	Instance Instance
	// Record is the End record of a blocking collective, and the start of another.
	Record RecordKey
	Call
	// Begin and End count from Enter.
	Begin, End trace.Ticks
	Thread     int64
	// Path is in the numbering of the member's shard.
	Path           PathID
	Operation      int64
	Root           trace.Rank
	Sent, Received int64
}

// Everybody is the group of all ranks, which Init and Finalize synchronise.
const Everybody trace.GroupID = -2

// Party is the set of partners at a collective's synchronisation point: a group, less any outsiders.
type Party struct {
	Group int64
	// Serial is 0 if there are no outsiders, and otherwise finds them: see OutsiderKey.
	Serial int64
}

// OutsiderKey is the row of Outsiders which says that a rank is not in the party, and the table that would hold it.
func (p Party) OutsiderKey(rank trace.Rank, shards int) (key, table int64) {
	return p.Serial/int64(shards)*trace.MaxRanks + int64(rank), p.Serial % int64(shards)
}

// Verdict tells a member of a collective's group what happened to it.
type Verdict struct {
	Record RecordKey
	Flags  VerdictFlags
	// Metric is that of the blocking operation's wait, or metric.None for Init.
	Metric metric.ID
	// Begin and End are the member's, and CauseTime the cause's begin.
	Begin, End, CauseTime trace.Ticks
	Completion            trace.Ticks
	Cause                 RecordKey
	CauseCall             Call
	CauseCompletion       trace.Ticks
	Party
}

// VerdictFlags describes a member's role.
type VerdictFlags int64

// The flags of a verdict.
const (
	// IsCause marks the group's cause.
	IsCause VerdictFlags = 1 << iota
	// Mutual marks a group whose members are all partners of each other. Otherwise the cause is the others' only partner.
	Mutual
	// CauseOffThread marks a cause that is not on thread 0.
	CauseOffThread
)

// Coupling says how a member of a collective depends on the others, with or without slack. Members
// contribute their begin to a node, and readers cannot finish before all its contributions are in.
// The coupling of a probe names the send that it saw, in Node and Ready.
type Coupling struct {
	Record RecordKey
	// Node is named after one of its contributors.
	Node RecordKey
	// Contributors counts the node's contributions, and is 0 if this member makes none.
	Contributors int64
	// Readers counts the node's readers, and is 0 if this member is none.
	Readers int64
	// Begin is this member's, and Ready the time of the last contribution.
	Begin, Ready trace.Ticks
	// Feeds is a node to which Node contributes once it is complete, or -1. It chains a scan.
	Feeds RecordKey
	// Bytes is the more of what this member sent and received.
	Bytes int64
}
