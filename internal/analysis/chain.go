package analysis

import (
	"longpole/internal/table"
	"longpole/internal/trace"
)

// A rank with queues reaches each communication call through a chain of work on several lanes: host code, a launch, kernels. Delay
// costs compare those chains, and not what the lane of the call did. The tables are by rank.
const (
	// Chains is a timeline that has, before each communication call, the chain that led to it.
	Chains table.Topic[PathChange] = "chains"
	// ChainThreads has, for each LocalPath, the thread that ran it there.
	ChainThreads table.Topic[int64] = "chain threads"
	// Overlapped has the negated starts, ascending, of the collectives on streams that nothing waited for before the next was launched,
	// as with all but the last of a step's gradients. Such a one is no meeting: a rank that comes late to it is as late to the next.
	Overlapped table.Topic[int64] = "overlapped collectives"
)

// OnChain reports whether a lane's meetings are weighed on its rank's chain.
func (l *Layout) OnChain(lane trace.Lane) bool {
	return l.Lanes.HasQueues(lane) && (l.Lanes.IsQueue(lane) || l.Lanes.Thread(lane) == 0)
}

// Weighed is the lane that stands for another in delay costs: the main one for the chain.
func (l *Layout) Weighed(lane trace.Lane) trace.Lane {
	if l.Lanes.IsQueue(lane) {
		return lane - trace.Lane(l.Lanes.Thread(lane))
	}
	return lane
}

// Idle records that a queue stood still until it got work, or a lane until a queue's was done. That only redirects the critical path.
func (r *Recorder) Idle(own, cause RecordKey, path PathID, start, stop trace.Ticks) {
	*r.points.Add(r.shard.Bucket(own.Lane())) = Point{
		Record: own | 1, Partner: cause, Stop: stop, Length: stop - start, Flags: (Waited | Unweighed).WithPath(path),
	}
}

// moveToChain leaves a point to the critical path, and gives the chain a copy.
func (r *Recorder) moveToChain(p *Point, at *Site, path PathID) {
	lane := p.Record.Lane()
	main := r.mainOf(lane)
	moved := *p
	moved.Record, moved.Flags = p.Record-KeyOf(lane-main, 0), (p.Flags | Moved | PointFlags(lane-main)<<threadShift).WithPath(path)
	if moved.Row, moved.Skip = int64(at.Enter), at.Enter+at.Skip; at.Row == AtTime {
		moved.Row, moved.Skip = int64(at.Skip), at.Skip
	}
	p.Flags = (p.Flags | Unweighed).WithPath(path)
	*r.points.Add(r.shard.Bucket(lane)) = moved
}
