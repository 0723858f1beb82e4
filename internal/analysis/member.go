package analysis

import (
	"slices"

	"longpole/internal/table"
	"longpole/internal/trace"
)

// Member is one rank's part in a collective.
type Member struct {
	Instance Instance
	Rank     trace.Rank
	// Thread and Number are those of the End record of a blocking collective, and of the start of another.
	Thread, Number int64
	Call
	// Begin and End count from Enter.
	Begin, End trace.Ticks
	// Path is in the numbering of the member's shard.
	Path           PathID
	Operation      int64
	Root           trace.Rank
	Sent, Received int64
}

// Members is mailed to the shard that combines each instance.
const Members table.Topic[Member] = "members"

// Instance names one collective operation of a communicator.
type Instance int64

const sequenceBits = 36

// The pseudo-communicators of the calls that start and end the run.
const (
	InitComm     trace.CommID = trace.MaxComms
	FinalizeComm trace.CommID = trace.MaxComms + 1
	// FenceComm is that of the fences in a trace that does not say on which window they are.
	FenceComm trace.CommID = trace.MaxComms + 2
)

// CallComm is the pseudo-communicator of all ranks' visits to a collective call that has no record of its own.
func CallComm(call trace.RegionID) trace.CommID {
	const half = trace.MaxComms / 2
	return trace.MaxComms + half + trace.CommID(call%half)
}

// FirstInstance is a communicator's first blocking or non-blocking collective. The later ones count up from it.
// Operations on handles count apart, as recorders differ in which members have a record of them.
func FirstInstance(comm trace.CommID, nonBlocking bool, op trace.Collective) Instance {
	series := Instance(comm)<<3 | Instance(op.Series())<<1
	if nonBlocking {
		series++
	}
	return series << sequenceBits
}

// Comm is the instance's communicator.
func (i Instance) Comm() trace.CommID { return trace.CommID(i >> (sequenceBits + 3)) }

// NonBlocking reports whether the instance is of a non-blocking collective.
func (i Instance) NonBlocking() bool { return i>>sequenceBits&1 != 0 }

// Bucket is where the instance is combined. Runs of instances stay together, which keeps
// blocks long, unless a single one may be much work for a task.
func (i Instance) Bucket(l *Layout) int {
	const manyRanks = 1 << 13
	run := uint32(i >> 2)
	if len(l.ShardOf) >= manyRanks {
		run = uint32(i)
	}
	// The step between communicators keeps the first instances of each apart.
	turn, shards := uint32(i.Comm())*101+run, uint32(l.Count)
	return int(turn%shards)*table.Buckets + int(turn/shards%uint32(l.BucketsInUse()))
}

// EachInstance visits the members of each instance that was mailed to the shard. They are valid only during the call.
func EachInstance(s *Shard, visit func([]Member)) {
	var members []Member
	rows := Members.Sorted(s.In)
	for row := rows.Peek(); row != nil; {
		members = members[:0]
		for id := row.Instance; row != nil && row.Instance == id; row = rows.Peek() {
			if len(members) == cap(members) {
				members = slices.Grow(members, len(members)) // Small steps would leave garbage of several times a million members.
			}
			members = append(members, *row)
			rows.Next()
		}
		visit(members)
	}
}

// Began is when the member began.
func (m *Member) Began() trace.Ticks { return m.Enter + m.Begin }

// Ended is when the member ended.
func (m *Member) Ended() trace.Ticks { return m.Enter + m.End }

// Infer fills in what a recorder has left out of a collective's members: see trace.Unstated. It does
// nothing for members that all name a root, or none.
func Infer(members []Member) {
	// At most one of two is the root.
	if len(members) < 2 || members[0].Root != trace.Unstated && members[1].Root != trace.Unstated {
		return
	}
	root, claims, moves := trace.NoRank, 0, false
	for i := range members {
		m := &members[i]
		if m.Root != trace.Unstated {
			root, claims = m.Root, claims+1
		}
		moves = moves || m.Sent > 0 || m.Received > 0
	}
	if claims != 1 {
		root = likelyRoot(members)
	}
	for i := range members {
		m := &members[i]
		if m.Root = root; !moves && trace.Collective(m.Operation) != trace.Barrier {
			m.Sent, m.Received = 1, 1
		}
	}
}

// likelyRoot goes by time. A root that gathers is the first to begin of those that last until all have
// begun. One that scatters is the last to begin of those that begin before any has ended.
func likelyRoot(members []Member) trace.Rank {
	lastBegin, firstEnd := -trace.MaxTicks, trace.MaxTicks
	for i := range members {
		m := &members[i]
		lastBegin, firstEnd = max(lastBegin, m.Began()), min(firstEnd, m.Ended())
	}
	root, best := trace.NoRank, trace.Ticks(0)
	for i := range members {
		m := &members[i]
		score, fits := m.Began(), false
		switch trace.Collective(m.Operation) {
		case trace.Reduce, trace.Gather, trace.GatherV:
			score, fits = -score, m.Ended() >= lastBegin
		case trace.Broadcast, trace.Scatter, trace.ScatterV:
			fits = score <= firstEnd
		}
		if fits && (root == trace.NoRank || score > best || score == best && m.Rank < root) {
			root, best = m.Rank, score
		}
	}
	return root
}
