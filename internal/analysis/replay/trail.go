package replay

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// trail logs where a dependency set the clock of one of a shard's lanes in a traced variant, so that
// the variant's critical path can be walked back afterwards. All variants share the log.
type trail struct {
	// starts has the place of each full block of jumps among the task's, and recent the jumps after those.
	starts []int64
	recent []jump
	// ends has each traced variant's latest. Shard 0 gathers all shards', and counts them in reported.
	ends     []end
	reported int
}

// trails is what the trails of one task share.
type trails struct {
	// blocks holds encoded jumps, each block after its length.
	blocks  *table.Spill[int64]
	encoded []byte
	// decoded is the block at the place decodedAt, unless it is nil.
	decoded   []jump
	decodedAt int64
	segments  *table.Mailer[segment]
}

// jumpsPerBlock is small, as a walk needs one jump of a block.
const jumpsPerBlock = 96

// origin is a moment of a lane's measured run, with the last jump before it.
type origin struct {
	lane trace.Lane
	at   trace.Ticks
	jump int64
}

const originWords = 3

func (s *laneState) here(at trace.Ticks) origin { return origin{trace.Lane(s.lane), at, s.jump} }

// before decides between origins that tie.
func (o *origin) before(other *origin) bool {
	return cmp.Or(cmp.Compare(o.lane, other.lane), cmp.Compare(o.at, other.at), cmp.Compare(o.jump, other.jump)) < 0
}

// end is when and where a variant's run ends.
type end struct {
	time float64
	origin
}

func newEnds(count int) []end {
	ends := make([]end, count)
	for i := range ends {
		ends[i] = end{math.Inf(-1), origin{jump: none}}
	}
	return ends
}

func (e *end) raise(other end) {
	if other.time > e.time || other.time == e.time && other.before(&e.origin) {
		*e = other
	}
}

// jump says that, in some variants, a lane was held up until a measured time by an origin.
type jump struct {
	previous int64
	at       trace.Ticks
	// variants has a bit for each traced variant.
	variants int64
	from     origin
}

// logJumps notes that a node held a lane up in some traced variants. Variants with the same origin share a jump.
func (p *part) logJumps(state *laneState, at trace.Ticks, origins []origin, held int64) {
	for held != 0 {
		from, variants := origins[min(bits.TrailingZeros64(uint64(held)), len(origins)-1)], held
		for left := held; left != 0 && len(origins) > 1; left &= left - 1 {
			if i := bits.TrailingZeros64(uint64(left)); origins[i] != from {
				variants &^= 1 << i
			}
		}
		number := int64(len(p.starts)*jumpsPerBlock + len(p.recent))
		p.recent, state.jump = append(p.recent, jump{state.jump, at, variants, from}), number
		if held &^= variants; len(p.recent) == jumpsPerBlock {
			p.storeRecent()
		}
	}
}

func (p *part) storeRecent() {
	p.starts = append(p.starts, p.blocks.Len())
	p.encoded = table.Encode(p.encoded[:0], p.recent)
	*p.blocks.Add() = int64(len(p.encoded))
	p.encoded = append(p.encoded, make([]byte, 7)...)
	for rest := p.encoded; len(rest) >= 8; rest = rest[8:] {
		*p.blocks.Add() = int64(binary.LittleEndian.Uint64(rest))
	}
	p.recent = p.recent[:0]
}

func (p *part) jumpAt(number int64) jump {
	block, i := number/jumpsPerBlock, number%jumpsPerBlock
	if block == int64(len(p.starts)) {
		return p.recent[i]
	}
	if at := p.starts[block]; p.decoded == nil || p.decodedAt != at {
		length := int(*p.blocks.At(at))
		for p.decodedAt, p.encoded = at, p.encoded[:0]; len(p.encoded) < length; {
			at++
			p.encoded = binary.LittleEndian.AppendUint64(p.encoded, uint64(*p.blocks.At(at)))
		}
		var err error
		p.decoded, err = table.Decode(p.decoded, p.encoded[:length])
		table.Check(err)
	}
	return p.decoded[i]
}

func (p *part) reportEnds() {
	for i, e := range p.ends {
		p.sendOrigin(0, lastEnd, i, int64(math.Float64bits(e.time)), e.origin)
	}
	p.phase = retracing
}

// takeEnd starts the walks once all shards have reported.
func (p *part) takeEnd(traced int, e end) {
	const numberBits = 31
	p.ends[traced].raise(e)
	if p.reported++; p.reported == p.shard.Parts()*len(p.traced) {
		for i, t := range p.traced {
			p.walkBack(i, int64(t.scenario+1)<<numberBits-1, p.ends[i].origin)
		}
	}
}

// walkBack follows a traced variant's critical path for as long as it stays in the shard. It numbers the segments downwards.
func (p *part) walkBack(traced int, number int64, to origin) {
	for ; p.shard.PartOf(to.lane) == p.index; number-- {
		j := jump{previous: to.jump}
		for j.variants>>traced&1 == 0 && j.previous != none {
			j = p.jumpAt(j.previous)
		}
		starts := j.variants>>traced&1 == 0
		if starts {
			j.at = -trace.MaxTicks
		}
		*p.segments.Add(p.shard.Home(to.lane)) = segment{analysis.KeyOf(to.lane, number), int64(p.traced[traced].scenario), min(j.at, to.at), to.at}
		if starts {
			return
		}
		to = j.from
	}
	p.sendOrigin(p.shard.PartOf(to.lane), walk, traced, number, to)
}
