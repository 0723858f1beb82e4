package replay

import (
	"math"
	"math/bits"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// program writes a lane's steps while it walks the lane's timeline.
type program struct {
	out         *stepWriter
	view        *laneView
	alterations []alteration
	// pulled has, by local path, a bit for each scenario that alters its time, and spreads one for each that may add work.
	pulled  []uint32
	spreads uint32
	// fills has one for each that may put work into waits.
	fills uint32
	// cutAt has, by local path, the roles that any scenario cuts.
	cutAt []analysis.Role

	// rows is the unread part of a block of timeline.
	timeline table.Cursor[analysis.PathChange]
	rows     []analysis.PathChange
	path     analysis.LocalPath
	// now is how far the measured run has been accounted for.
	now trace.Ticks
	// finished is set once the run has ended, and from the start on a lane that has no part in that.
	finished bool
	// kept is set during keep.
	kept bool
	// work, communication and owed have passed since the last step. owing has a bit for each scenario in owed.
	work, communication trace.Ticks
	owed                []float64
	owing               uint32
	// number is that of the last node. Steps without one repeat it, which takes no space.
	number int64
}

func (p *program) start(v *laneView) {
	p.out.start(v.lane)
	p.view, p.pulled, p.spreads = v, append(p.pulled[:0], make([]uint32, len(v.paths))...), 0
	p.fills = 0
	p.cutAt = append(p.cutAt[:0], make([]analysis.Role, len(v.paths))...)
	for i := range p.alterations {
		l := &p.alterations[i]
		l.start(v)
		for path := range l.effects {
			if l.effects[path].altersTime() {
				p.pulled[path] |= 1 << i
			}
			p.cutAt[path] |= l.effects[path].cuts
		}
		if slices.ContainsFunc(l.active, (*balancer).mayTakeOn) {
			p.spreads |= 1 << i
		}
		for _, b := range l.active {
			if b.fillsWaits = b.all.By != byVisits; b.fillsWaits {
				p.fills |= 1 << i
			}
		}
	}
	p.timeline.Open(int64(v.lane))
	// Clocks start at 0, so the first step takes them to the first record.
	p.rows, p.path, p.now, p.finished = nil, 0, v.First, v.Ends == 0
	p.work, p.communication, p.owing = v.First, 0, 0
	clear(p.owed)
}

// advance accounts for the time up to an instant, if it has not passed that.
func (p *program) advance(to trace.Ticks) {
	if !p.finished && to >= p.view.End {
		p.walk(p.view.End)
		p.takeOn(trace.MaxTicks)
		s := p.add(finish)
		s.Time, s.Offset, p.finished = p.view.End, p.view.End-p.now, true
	}
	p.walk(to)
}

func (p *program) walk(to trace.Ticks) {
	now, path, rows, kinds, scope := p.now, p.path, p.rows, p.view.kinds, &p.view.scope
	if now >= to {
		return
	}
	var communication trace.Ticks
	for inScope := now >= scope.From && to <= scope.To; now < to; {
		if len(rows) == 0 {
			rows = p.timeline.Rest()
		}
		end, next := to, path
		if len(rows) > 0 && rows[0].Time <= to {
			end, next, rows = max(now, rows[0].Time), rows[0].Path, rows[1:]
		}
		open := end - now
		if !inScope {
			open = scope.Clip(end) - scope.Clip(now)
		}
		if kinds[path] == communicationPath {
			communication += open
		}
		if p.pulled[path] != 0 && open > 0 && !p.kept {
			p.owe(path, now, open)
		}
		now, path = end, next
	}
	p.work, p.communication = p.work+now-p.now-communication, p.communication+communication
	p.now, p.path, p.rows = now, path, rows
}

// keep accounts for the time up to an instant, which no change alters.
func (p *program) keep(to trace.Ticks) {
	p.kept = true
	p.advance(to)
	p.kept = false
}

// skip passes over time that a dependency stands for.
func (p *program) skip(to trace.Ticks) { p.now = max(p.now, to) }

func (p *program) owe(path analysis.LocalPath, from, length trace.Ticks) {
	for left := p.pulled[path]; left != 0; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		p.owed[i] += (p.alterations[i].factor(path, from) - 1) * float64(length)
	}
	p.owing |= p.pulled[path]
}

// takeOn adds the work that balancing hands to the lane, of what was mostly done by an instant.
func (p *program) takeOn(until trace.Ticks) {
	for left := p.spreads; left != 0 && !p.finished; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		for _, b := range p.alterations[i].active {
			if work := b.takeOn(until); work > 0 {
				p.owed[i] += work
				p.owing |= 1 << i
			}
		}
	}
}

// fill adds the work that balancing puts before a call in which the lane waited.
func (p *program) fill(call, waited trace.Ticks) {
	for left := p.fills; left != 0 && waited > 0 && !p.finished; left &= left - 1 {
		i := bits.TrailingZeros32(left)
		for _, b := range p.alterations[i].active {
			p.owed[i] += b.fill(call, waited)
		}
		p.owing |= 1 << i
	}
}

// cuts is the step's for a dependency at a call.
func (p *program) cuts(role analysis.Role, op *analysis.Op) (scenarios int64) {
	for i := 0; i < len(p.alterations) && p.cutAt[op.Path].Has(role); i++ {
		cut := p.alterations[i].effects[op.Path].cuts & role
		scenarios |= bit(cut&^analysis.Flies != 0)<<i | bit(cut.Has(analysis.Flies))<<(MaxScenarios+i)
	}
	return scenarios
}

// add appends a step for the caller to complete. It settles what is owed to the scenarios, with steps before it if they are many.
func (p *program) add(c code) *step {
	for {
		s := p.out.add()
		s.Code, s.Work, s.Communication, s.Pulls, s.Time = 0, p.work, p.communication, [pullsPerStep]trace.Ticks{}, p.now
		s.Lane, s.Number, s.Flight, s.Offset, s.Cuts = p.view.lane, p.number, 0, 0, 0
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
	s.Lane = node.Lane()
	return s
}
