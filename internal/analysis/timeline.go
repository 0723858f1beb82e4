package analysis

import (
	"longpole/internal/table"
	"longpole/internal/trace"
)

// PathChange is a row of a timeline: from Time on, the lane is in Path. The last row only ends the one before.
type PathChange struct {
	Time trace.Ticks
	Path LocalPath
}

// LaneInfo is what a lane's own shard needs to know of it. A lane without records has none.
type LaneInfo struct {
	// First is when its timeline begins. Start and End are those of its rank's run.
	First, Start, End trace.Ticks
	// Linked is 1 for a lane that Ends, and for another that has operations. No dependency touches the rest.
	Linked int64
	// Teamed is 1 if the waiting of its rank's teams is known.
	Teamed int64
	// Ends is 1 for a lane that the run has to finish: the main one, or else all, each at its own End.
	Ends int64
}

// The tables by lane.
const (
	Timelines table.Topic[PathChange] = "timelines"
	LaneInfos table.Topic[LaneInfo]   = "lanes"
)

// Info describes a lane of the shard. It is zero for one without records.
func (s *Shard) Info(lane trace.Lane) (info LaneInfo) {
	LaneInfos.Each(s.In, int64(lane), func(row *LaneInfo) { info = *row })
	return info
}

// Segment is a time for which the critical path runs on a lane.
type Segment struct {
	Lane     trace.Lane
	From, To trace.Ticks
}

// Segments is central, by shard: by lane and then by time.
const Segments table.Topic[Segment] = "segments"

// EachSpan visits what a timeline holds between two times, cut off at both.
func EachSpan(timeline *table.Table[PathChange], from, to trace.Ticks, visit func(path LocalPath, from, to trace.Ticks)) {
	next := max(1, timeline.Search(int64(from)))
	if next >= timeline.Len() {
		return
	}
	previous := *timeline.At(next - 1)
	previous.Time = max(previous.Time, from)
	for next < timeline.Len() {
		rows := timeline.From(next)
		for _, row := range rows {
			if previous.Time >= to {
				return
			}
			visit(previous.Path, previous.Time, min(row.Time, to))
			previous = row
		}
		next += int64(len(rows))
	}
}
