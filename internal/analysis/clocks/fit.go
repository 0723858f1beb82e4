package clocks

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Correction is the outcome of a fit.
type Correction struct {
	// Shifts is indexed by rank, and nil if nothing shows that a clock is wrong.
	Shifts []trace.Shift
	// Largest is the furthest that a timestamp moves.
	Largest trace.Ticks
	// Consistent is false if no shifts were found that keep all the bounds.
	Consistent bool
}

// Fit finds the shifts. It uses up the evidence.
func Fit(e *Evidence, l Layout, infos []analysis.RankInfo) Correction {
	e.tidy(l)
	bounds := &e.Messages
	bounds.merge(&e.Collectives)
	bounds.reduce()
	bounds.trust(&e.Handshakes)

	fault, narrowest := float64(max(lacksOverlap(e.Init, e.Finalize), e.Apart)), math.Inf(1)
	consistent := true
	var corridors []corridor
	for _, pair := range slices.SortedFunc(maps.Keys(bounds.Links), func(a, b Pair) int { return int(cmp.Or(a.Low-b.Low, a.High-b.High)) }) {
		c := newCorridor(pair, bounds.Links[pair])
		c.exits, c.inStep = e.Exits.Links[pair], e.InStep
		// What no shift can mend says nothing of how wrong the clocks are.
		fault = max(fault, c.violation+min(0, c.width))
		if c.width > 0 {
			narrowest = min(narrowest, c.width)
		}
		corridors, consistent = append(corridors, c), consistent && c.width >= 0
	}
	if fault <= 0 {
		return Correction{Consistent: consistent}
	}
	s := newSystem(l, infos, fault)
	// The solver only approaches a limit, so it aims a little inside. More would add up along a pipeline.
	margin := min(narrowest/4, max(fault/1e6, 2))
	for i := range corridors {
		s.edges = append(s.edges, corridors[i].edge(s, fault, margin))
	}
	s.anchor(e.Init, fault)
	s.anchor(e.Finalize, fault)
	consistent = s.settle(fault, margin) && consistent
	return s.correction(l, infos, consistent)
}

// lacksOverlap is by how much some clock left before another came, in both Init and Finalize.
// Neither has to synchronise, so they show a fault only together.
func lacksOverlap(first, last []Stay) trace.Ticks { return min(lack(first), lack(last)) }

func lack(stays []Stay) trace.Ticks {
	latest, earliest := noBegin, noEnd
	for _, stay := range stays {
		latest, earliest = max(latest, stay.Begin), min(earliest, stay.End)
	}
	return latest - earliest
}

// corridor is the room that a link leaves for the difference of its clocks.
type corridor struct {
	Pair
	*Link
	// exits is the pair's link in Evidence.Exits, or nil.
	exits  *Link
	inStep bool
	// violation is by how much the clocks as they stand break the bounds, or 0.
	violation float64
	// width is the least room from one time to another, in which there are bounds on both sides.
	// It is infinite if there is no such time, and negative if the bounds contradict each other.
	// narrowest is when the room is least.
	width               float64
	from, to, narrowest trace.Ticks
}

func newCorridor(pair Pair, link *Link) corridor {
	c, ahead, behind := corridor{Pair: pair, Link: link, width: math.Inf(1), from: 1}, link.Ahead.Points, link.Behind.Points
	if len(ahead) > 0 && len(behind) > 0 {
		c.from, c.to = max(ahead[0].Time, behind[0].Time), min(ahead[len(ahead)-1].Time, behind[len(behind)-1].Time)
	}
	for _, points := range [][]Point{ahead, behind} {
		for _, p := range points {
			c.violation = max(c.violation, -float64(p.Lead))
			if p.Time < c.from || c.to < p.Time {
				continue
			}
			if width := link.Ahead.at(p.Time) + link.Behind.at(p.Time); width < c.width {
				c.width, c.narrowest = width, p.Time
			}
		}
	}
	return c
}

// edge turns the corridor into targets and limits. fault is how wrong some clock is known to be.
func (c *corridor) edge(s *system, fault, margin float64) edge {
	e := edge{Pair: c.Pair}
	gap := func(t trace.Ticks, lead float64) difference {
		return difference{s.place(c.Low, t, 0), s.place(c.High, t, lead), lead}
	}
	const samples, lopsided = 4, 5
	for i := 0; i < samples && c.from <= c.to; i++ {
		t := c.from + trace.Ticks(float64(c.to-c.from)*(float64(i)+0.5)/samples)
		if c.width > 0 && c.Ahead.at(t)+c.Behind.at(t) > max(lopsided*c.width, fault/10) {
			// Messages can be far quicker than this, so those of one direction lay unread, and the middle is off to that side.
			t = c.narrowest
		}
		ahead, behind := c.Ahead.at(t), c.Behind.at(t)
		midway, doubt := (ahead-behind)/2, max(math.Abs(ahead+behind)/2, -c.width/2, 1)
		lead, off := c.together(t)
		if c.inStep && !math.IsInf(off, 1) {
			// Members leave within a small part of the transfer of each other, however wide the corridor is.
			doubt = max(min(off, fault)/30, 1)
			e.target(gap(t, lead), 1/(samples*doubt*doubt))
			continue
		}
		if lopsided*off < doubt && (c.violation > 0 || math.Abs(lead) <= off) {
			// One of the two always comes late, which widens the corridor on one side only.
			midway, doubt = lead, max(off, 1)
		}
		switch {
		case doubt > fault:
			// The middle of so wide a corridor is further off than the clocks are.
		case c.violation > 0:
			e.target(gap(t, midway), 1/(samples*doubt*doubt))
		case doubt < fault/10:
			// The two would hardly fit so narrow a corridor by chance: they share their error.
			e.target(gap(t, 0), 1000/(samples*doubt*doubt))
		default:
			e.target(gap(t, 0), 1/(samples*doubt*doubt))
		}
	}
	if c.width < 0 {
		return e
	}
	margin = min(margin, c.width/4)
	for _, p := range c.Ahead.Points {
		e.limits = append(e.limits, limit{difference: gap(p.Time, float64(p.Lead)), sign: 1, margin: margin})
	}
	for _, p := range c.Behind.Points {
		e.limits = append(e.limits, limit{difference: gap(p.Time, -float64(p.Lead)), sign: -1, margin: margin})
	}
	return e
}

// together is the lead at which the two clocks would leave collectives together, and how far that lies from the
// bound on its side. That distance is infinite if no collective tells.
func (c *corridor) together(t trace.Ticks) (lead, off float64) {
	off = math.Inf(1)
	try := func(exits, bounds *Hull, sign float64) {
		if p := exits.Points; len(p) > 0 && p[0].Time <= t && t <= p[len(p)-1].Time {
			if room := bounds.at(t) - exits.at(t); room >= 0 && room < off {
				lead, off = sign*exits.at(t), room
			}
		}
	}
	if c.exits != nil {
		try(&c.exits.Ahead, &c.Ahead, 1)
		try(&c.exits.Behind, &c.Behind, -1)
	}
	return lead, off
}

// anchor adds the target that all clocks leave a collective together. The part of their spread that exceeds the fault is taken as chance.
func (s *system) anchor(stays []Stay, fault float64) {
	if len(stays) == 0 {
		return
	}
	ends := make([]trace.Ticks, len(stays))
	for i, stay := range stays {
		ends[i] = stay.End
	}
	middle, variance := median(ends), 0.0
	for _, end := range ends {
		variance += float64(end-middle) * float64(end-middle) / float64(len(ends))
	}
	doubt := max(math.Sqrt(max(0, variance-fault*fault/4)), fault/20)
	for _, stay := range stays {
		at := s.place(stay.Clock, stay.End, 0)
		s.own[stay.Clock] = s.own[stay.Clock].plus(outer(at, at), 1/(doubt*doubt))
		s.pull[stay.Clock] = s.pull[stay.Clock].plus(at, float64(middle-stay.End)/(doubt*doubt))
	}
}

// median sorts values, and returns the lower of the middle ones.
func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// correction expresses the solution in the time of the median clock, so that a majority which was right stays as it is.
func (s *system) correction(l Layout, infos []analysis.RankInfo, consistent bool) Correction {
	// steepest keeps the order of a rank's events, whatever the bounds say.
	const steepest = 0.25
	byClock, offsets, drifts := make([]trace.Shift, l.Count), make([]float64, l.Count), make([]float64, l.Count)
	for clock, x := range s.shifts {
		drift := min(max(x[1]/s.span, -steepest), steepest)
		byClock[clock] = trace.Shift{Offset: x[0] - drift*float64(s.middles[clock]), Drift: drift}
		offsets[clock], drifts[clock] = byClock[clock].Offset, drift
	}
	offset, drift := median(offsets), median(drifts)
	c := Correction{Shifts: make([]trace.Shift, len(l.Of)), Consistent: consistent}
	for rank, clock := range l.Of {
		shift := trace.Shift{Offset: (byClock[clock].Offset - offset) / (1 + drift), Drift: (byClock[clock].Drift - drift) / (1 + drift)}
		c.Shifts[rank] = shift
		for _, t := range []trace.Ticks{infos[rank].First, infos[rank].Last} {
			if infos[rank].Recorded {
				c.Largest = max(c.Largest, shift.Apply(t)-t, t-shift.Apply(t))
			}
		}
	}
	return c
}
