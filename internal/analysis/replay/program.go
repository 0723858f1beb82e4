package replay

import (
	"math"
	"math/bits"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// program writes a rank's steps while it walks the rank's timeline.
type program struct {
	out    *table.Writer[step]
	view   *rankView
	levers []lever
	// pulled has, by local path, a bit for each scenario that alters its time, and spreads one for each that may add work.
	pulled  []uint32
	spreads uint32

	timeline table.Cursor[analysis.Change]
	path     analysis.LocalPath
	// now is how far the measured run has been accounted for.
	now      trace.Ticks
	finished bool
	// work, communication and owed have passed since the last step. owing has a bit for each scenario in owed.
	work, communication trace.Ticks
	owed                []float64
	owing               uint32
	// number is that of the last node. Steps without one repeat it, which takes no space.
	number int64
}

func (p *program) start(v *rankView) {
	p.out.Start(int64(v.rank))
	p.view, p.pulled, p.spreads = v, append(p.pulled[:0], make([]uint32, len(v.paths))...), 0
	for i := range p.levers {
		l := &p.levers[i]
		l.start(v)
		for path := range l.effects {
			if l.effects[path].altersTime() {
				p.pulled[path] |= 1 << i
			}
		}
		if len(l.active) > 0 {
			p.spreads |= 1 << i
		}
	}
	p.timeline.Open(int64(v.rank))
	// Clocks start at 0, so the first step takes them to the first record.
	p.path, p.now, p.finished = 0, v.run.First, false
	p.work, p.communication, p.owing = v.run.First, 0, 0
	clear(p.owed)
}

// advance accounts for the time up to an instant, if it has not passed that.
func (p *program) advance(to trace.Ticks) {
	if !p.finished && to >= p.view.run.End {
		p.walk(p.view.run.End)
		p.takeOn(trace.MaxTicks)
		s := p.add(finish)
		s.Time, s.Offset, p.finished = p.view.run.End, p.view.run.End-p.now, true
	}
	p.walk(to)
}

func (p *program) walk(to trace.Ticks) {
	for p.now < to {
		next := p.timeline.Peek()
		if next == nil || next.Time > to {
			p.spend(to)
			return
		}
		if next.Time > p.now {
			p.spend(next.Time)
		}
		p.path = next.Path
		p.timeline.Next()
	}
}

// skip passes over time that a dependency stands for.
func (p *program) skip(to trace.Ticks) { p.now = max(p.now, to) }

func (p *program) spend(to trace.Ticks) {
	from, open := p.now, p.view.scope.Overlap(p.now, to)
	p.work, p.now = p.work+to-from, to
	if p.view.kinds[p.path] == communicationPath {
		p.work, p.communication = p.work-open, p.communication+open
	}
	for left := p.pulled[p.path]; left != 0; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		p.owed[i] += (p.levers[i].factor(p.path, from) - 1) * float64(open)
		p.owing |= 1 << i
	}
}

// takeOn adds the work that balancing hands to the rank, of what was mostly done by an instant.
func (p *program) takeOn(until trace.Ticks) {
	for left := p.spreads; left != 0 && !p.finished; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		for _, b := range p.levers[i].active {
			if work := b.takeOn(until); work > 0 {
				p.owed[i] += work
				p.owing |= 1 << i
			}
		}
	}
}

// cuts has a bit for each scenario that cuts a kind of dependency at a call.
func (p *program) cuts(kind Kind, op *analysis.Op) (cuts int64) {
	for i := range p.levers {
		if p.levers[i].effects[op.Path].cuts&(1<<kind) != 0 {
			cuts |= 1 << i
		}
	}
	return cuts
}

// add appends a step for the caller to complete, after those that settle what is owed.
func (p *program) add(c code) *step {
	for ; p.owing != 0; p.owing &= p.owing - 1 {
		i := bits.TrailingZeros32(p.owing)
		// What rounding leaves is carried on, so errors do not add up.
		if whole := math.RoundToEven(min(p.owed[i], tooLong)); whole != 0 {
			*p.out.Add() = step{Code: pull.with(int64(i)), Time: p.now, Rank: p.view.rank, Number: p.number, Offset: trace.Ticks(whole)}
			p.owed[i] -= whole
		}
	}
	s := p.out.Add()
	*s = step{Code: c, Work: p.work, Communication: p.communication, Time: p.now, Rank: p.view.rank, Number: p.number}
	p.work, p.communication = 0, 0
	return s
}

// addFor appends a step that concerns a node.
func (p *program) addFor(c code, node analysis.RecordKey) *step {
	p.number = node.Number()
	s := p.add(c)
	s.Rank = node.Rank()
	return s
}
