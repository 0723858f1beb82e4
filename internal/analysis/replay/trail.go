package replay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// trail logs where a dependency set a rank's clock in a traced lane, so that the lane's critical
// path can be walked back afterwards. All lanes share the log.
type trail struct {
	lanes []tracedLane
	// jumps holds what has survived pruning, and recent the jumps since, which are numbered on from there.
	jumps  *table.Spill[jump]
	recent []jump
	// marks is pruning's space, with a word for each recent jump.
	marks []int64
	// latest is each rank's last jump, or none.
	latest []int64
}

type tracedLane struct {
	lane, scenario int
	end            origin
}

// origin is a moment of a rank's measured run, with the last jump before it.
type origin struct {
	rank trace.Rank
	at   trace.Ticks
	jump int64
}

// jump says that, in some lanes, a rank was held up until a measured time by an origin.
type jump struct {
	previous int64
	at       trace.Ticks
	// lanes has a bit for each traced lane.
	lanes int64
	from  origin
}

func newTrail(s *analysis.Shard, lanes []tracedLane) trail {
	t := trail{lanes: lanes, jumps: table.NewSpill[jump](s.WS), latest: make([]int64, len(s.ShardOf))}
	for rank := range t.latest {
		t.latest[rank] = none
	}
	return t
}

func (t *trail) here(rank int32, at trace.Ticks) origin {
	return origin{trace.Rank(rank), at, t.latest[rank]}
}

func (t *trail) jump(rank int32, at trace.Ticks, lanes int64, from origin) {
	next := t.jumps.Len() + int64(len(t.recent))
	t.recent, t.latest[rank] = append(t.recent, jump{t.latest[rank], at, lanes, from}), next
}

func (t *trail) keepRecent() {
	t.jumps.Append(t.recent)
	t.recent = t.recent[:0]
}

// send walks each traced lane back from its end, and sends the segments to their ranks' shards.
func (t *trail) send(s *analysis.Shard) {
	const numberBits = 34
	t.keepRecent()
	mail := segments.ShardMailer(s.Out, 0)
	for i, lane := range t.lanes {
		number := int64(lane.scenario+1)<<numberBits - 1
		add := func(end origin, from trace.Ticks) {
			*mail.Add(s.Home(end.rank)) = segment{analysis.KeyOf(end.rank, number), int64(lane.scenario), min(from, end.at), end.at}
			number--
		}
		end := lane.end
		for at := end.jump; at != none; {
			j := t.jumps.At(at)
			if at = j.previous; j.lanes>>i&1 != 0 {
				add(end, j.at)
				end, at = j.from, j.from.jump
			}
		}
		add(end, -trace.MaxTicks)
	}
}
