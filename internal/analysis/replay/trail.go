package replay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// trail logs where a dependency set a lane's clock in a traced variant, so that the variant's critical
// path can be walked back afterwards. All variants share the log.
type trail struct {
	variants []tracedVariant
	// jumps holds what has survived pruning, and recent the jumps since, which are numbered on from there.
	jumps  *table.Spill[jump]
	recent []jump
	// marks is pruning's space, with a word for each recent jump.
	marks []int64
	// latest is each lane's last jump, or none.
	latest []int64
}

type tracedVariant struct {
	variant, scenario int
	end               origin
}

// origin is a moment of a lane's measured run, with the last jump before it.
type origin struct {
	lane trace.Lane
	at   trace.Ticks
	jump int64
}

// jump says that, in some variants, a lane was held up until a measured time by an origin.
type jump struct {
	previous int64
	at       trace.Ticks
	// variants has a bit for each traced variant.
	variants int64
	from     origin
}

func newTrail(s *analysis.Shard, variants []tracedVariant) trail {
	t := trail{variants: variants, jumps: table.NewSpill[jump](s.WS), latest: make([]int64, s.Lanes.Count())}
	for lane := range t.latest {
		t.latest[lane] = none
	}
	return t
}

func (t *trail) here(lane int32, at trace.Ticks) origin {
	return origin{trace.Lane(lane), at, t.latest[lane]}
}

func (t *trail) jump(lane int32, at trace.Ticks, variants int64, from origin) {
	next := t.jumps.Len() + int64(len(t.recent))
	t.recent, t.latest[lane] = append(t.recent, jump{t.latest[lane], at, variants, from}), next
}

func (t *trail) keepRecent() {
	t.jumps.Append(t.recent)
	t.recent = t.recent[:0]
}

// send walks each traced variant back from its end, and sends the segments to their lanes' shards.
func (t *trail) send(s *analysis.Shard) {
	const numberBits = 31
	t.keepRecent()
	mail := segments.ShardMailer(s.Out, 0)
	for i, variant := range t.variants {
		number := int64(variant.scenario+1)<<numberBits - 1
		add := func(end origin, from trace.Ticks) {
			*mail.Add(s.Home(end.lane)) = segment{analysis.KeyOf(end.lane, number), int64(variant.scenario), min(from, end.at), end.at}
			number--
		}
		end := variant.end
		for at := end.jump; at != none; {
			j := t.jumps.At(at)
			if at = j.previous; j.variants>>i&1 != 0 {
				add(end, j.at)
				end, at = j.from, j.from.jump
			}
		}
		add(end, -trace.MaxTicks)
	}
}
