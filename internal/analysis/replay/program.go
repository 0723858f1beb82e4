package replay

import (
	"math"
	"math/bits"
	"slices"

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
	// cutAt is indexed by local path and kind of cut.
	cutAt [][3]uint32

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
	p.cutAt = append(p.cutAt[:0], make([][3]uint32, len(v.paths))...)
	for i := range p.levers {
		l := &p.levers[i]
		l.start(v)
		for path := range l.effects {
			if l.effects[path].altersTime() {
				p.pulled[path] |= 1 << i
			}
			for cut := range p.cutAt[path] {
				p.cutAt[path][cut] |= uint32(l.effects[path].cuts>>CutReceives>>cut&1) << i
			}
		}
		if slices.ContainsFunc(l.active, (*balancer).mayTakeOn) {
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
		end, path := to, p.path
		if next := p.timeline.Peek(); next != nil && next.Time <= to {
			end, p.path = max(p.now, next.Time), next.Path
			p.timeline.Next()
		}
		from, open := p.now, p.view.scope.Clip(end)-p.view.scope.Clip(p.now)
		var communication trace.Ticks
		if p.view.kinds[path] == communicationPath {
			communication = open
		}
		p.work, p.communication, p.now = p.work+end-from-communication, p.communication+communication, end
		if p.pulled[path] != 0 && open > 0 {
			p.owe(path, from, open)
		}
	}
}

// skip passes over time that a dependency stands for.
func (p *program) skip(to trace.Ticks) { p.now = max(p.now, to) }

func (p *program) owe(path analysis.LocalPath, from, length trace.Ticks) {
	for left := p.pulled[path]; left != 0; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		p.owed[i] += (p.levers[i].factor(path, from) - 1) * float64(length)
	}
	p.owing |= p.pulled[path]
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
func (p *program) cuts(kind Kind, op *analysis.Op) int64 {
	return int64(p.cutAt[op.Path][kind-CutReceives])
}

// add appends a step for the caller to complete. It settles what is owed to the scenarios, with steps before it if they are many.
func (p *program) add(c code) *step {
	for {
		s := p.out.Add()
		s.Code, s.Work, s.Communication, s.Pulls, s.Time = 0, p.work, p.communication, [pullsPerStep]trace.Ticks{}, p.now
		s.Rank, s.Number, s.Flight, s.Offset, s.Cuts = p.view.rank, p.number, 0, 0, 0
		p.work, p.communication = 0, 0
		for pull := 0; pull < pullsPerStep && p.owing != 0; p.owing &= p.owing - 1 {
			i := bits.TrailingZeros32(p.owing)
			// What rounding leaves is carried on, so errors do not add up.
			if whole := math.RoundToEven(min(p.owed[i], tooLong)); whole != 0 {
				p.owed[i] -= whole
				s.Code, s.Pulls[pull] = s.Code|code(i)<<(opcodeBits+pull*scenarioBits), trace.Ticks(whole)
				pull++
			}
		}
		if p.owing == 0 {
			s.Code |= c
			return s
		}
		s.Code |= pass
	}
}

// addFor appends a step that concerns a node.
func (p *program) addFor(c code, node analysis.RecordKey) *step {
	p.number = node.Number()
	s := p.add(c)
	s.Rank = node.Rank()
	return s
}
