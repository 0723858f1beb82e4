package clocks

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/match"
	"longpole/internal/trace"
)

// Reads is the topics that Gather reads.
var Reads = match.Reads.With(analysis.Members)

// Layout says which clock each rank has.
type Layout struct {
	Of    []Clock
	Count int
}

// NewLayout gives each node one clock, and each rank of the nodes in apart its own.
func NewLayout(processes []trace.Process, apart map[int]bool) Layout {
	l, byNode := Layout{Of: make([]Clock, len(processes))}, map[int]Clock{}
	for rank, process := range processes {
		clock, known := byNode[process.Node]
		if !known || apart[process.Node] {
			clock = Clock(l.Count)
			byNode[process.Node] = clock
			l.Count++
		}
		l.Of[rank] = clock
	}
	return l
}

// Evidence is what some ranks and collectives show of the clocks. Merging is commutative and associative.
type Evidence struct {
	// Messages and Collectives are limited apart, so that neither crowds out the other. Handshakes are only likely.
	Messages, Collectives, Handshakes Bounds
	// Exits bounds nothing: it has how soon after the last to come the others left a collective that all need.
	Exits Bounds
	// InStep is set if those are collectives of NCCL or the like, whose members leave together.
	InStep bool
	// Apart is the most by which they did not, among GPUs.
	Apart trace.Ticks
	// Torn marks the clocks whose own ranks disagree.
	Torn map[Clock]bool
	// Init and Finalize list each clock's part in those calls, in order.
	Init, Finalize []Stay
}

// Stay is the latest begin and the earliest end of a clock's members in a collective.
type Stay struct {
	Clock      Clock
	Begin, End trace.Ticks
}

// A Stay has these if its members give nothing or need nothing.
const (
	noBegin = -2 * trace.MaxTicks
	noEnd   = 2 * trace.MaxTicks
)

// Merge adds the evidence of another shard.
func (e *Evidence) Merge(other *Evidence, l Layout) {
	for i, b := range e.bounds() {
		if b.merge(other.bounds()[i]); len(b.Links) > 2*b.pruned+l.Count {
			b.prune(l.Count)
		}
	}
	for clock := range other.Torn {
		e.tear(clock)
	}
	e.InStep, e.Apart = e.InStep || other.InStep, max(e.Apart, other.Apart)
	e.Init, e.Finalize = append(e.Init, other.Init...), append(e.Finalize, other.Finalize...)
	for i := range min(len(e.Init), len(e.Finalize)) {
		if lacksOverlap(e.Init[i:i+1], e.Finalize[i:i+1]) > 0 {
			e.tear(e.Init[i].Clock)
		}
	}
}

func (e *Evidence) bounds() []*Bounds {
	return []*Bounds{&e.Messages, &e.Collectives, &e.Handshakes, &e.Exits}
}

// tidy leaves only what counts, in a form that does not depend on the order in which it came.
func (e *Evidence) tidy(l Layout) {
	for _, b := range e.bounds() {
		b.prune(l.Count)
		b.reduce()
	}
}

func (e *Evidence) tear(clock Clock) {
	if e.Torn == nil {
		e.Torn = map[Clock]bool{}
	}
	e.Torn[clock] = true
}

type gatherer struct {
	Evidence
	Layout
	defs    *trace.Definitions
	matcher *match.Matcher
	stays   []Stay
	// worstTear is the most by which ranks of one clock have disagreed.
	worstTear trace.Ticks
}

// Gather finds the bounds that the shard's messages give, and the collectives that were sent to it.
func Gather(s *analysis.Shard, l Layout) Evidence {
	g := &gatherer{Layout: l, defs: s.Defs, matcher: match.New(s)}
	for _, rank := range s.Ranks {
		g.messages(rank)
	}
	analysis.EachInstance(s, g.collective)
	g.tidy(l)
	return g.Evidence
}

func (g *gatherer) order(b *Bounds, first Clock, before trace.Ticks, second Clock, after trace.Ticks) {
	switch {
	case before == noBegin || after == noEnd:
	case first != second:
		b.order(first, before, second, after, g.Count)
	case before > after:
		g.tear(first)
		g.worstTear = max(g.worstTear, before-after)
	}
}

func (g *gatherer) collective(members []analysis.Member) {
	// Infer takes members that give no sizes to move data, which is too unsure to move a clock for.
	comm := members[0].Instance.Comm()
	inStep := comm < analysis.InitComm && g.defs.Comms[comm].Numbered
	moves := inStep || slices.ContainsFunc(members, func(m analysis.Member) bool { return m.Sent > 0 || m.Received > 0 })
	if analysis.Infer(members); !g.complete(members) {
		return
	}
	for i := 0; !moves && i < len(members); i++ {
		members[i].Sent, members[i].Received = 0, 0
	}
	anyone := func(*analysis.Member) bool { return true }
	sends := func(m *analysis.Member) bool { return m.Sent > 0 }
	receives := func(m *analysis.Member) bool { return m.Received > 0 }
	isRoot := func(m *analysis.Member) bool { return m.Rank == m.Root }
	operation := trace.Collective(members[0].Operation)
	if needsAll(operation) {
		if g.meetAll(g.byClock(members, sends, receives)); inStep {
			g.leaveTogether(members)
		}
		return
	}
	switch operation {
	case trace.StartUp:
		g.Init = slices.Clone(g.byClock(members, anyone, anyone))
	case trace.ShutDown:
		g.Finalize = slices.Clone(g.byClock(members, anyone, anyone))
	case trace.Barrier:
		g.meetAll(g.byClock(members, anyone, anyone))
	case trace.Broadcast, trace.Scatter, trace.ScatterV:
		g.meet(g.byClock(members, isRoot, func(m *analysis.Member) bool { return isRoot(m) || receives(m) }))
	case trace.Reduce, trace.Gather, trace.GatherV:
		if slices.ContainsFunc(members, func(m analysis.Member) bool { return isRoot(&m) && receives(&m) }) {
			g.meet(g.byClock(members, func(m *analysis.Member) bool { return isRoot(m) || sends(m) }, isRoot))
		}
	case trace.Spawn:
		g.meet(g.byClock(members, isRoot, anyone))
	case trace.Scan, trace.ExScan:
		g.scan(members)
	default:
		// In an uneven all-to-all, the trace does not say who needed whom.
	}
}

// leaveTogether takes a collective of NCCL or the like. A clock whose own ranks leave it apart is several.
func (g *gatherer) leaveTogether(members []analysis.Member) {
	g.InStep, g.Apart = true, max(g.Apart, apart(g.defs, members))
	slices.SortFunc(members, func(a, b analysis.Member) int { return int(g.Of[a.Rank] - g.Of[b.Rank]) })
	for len(members) > 0 {
		clock, count := g.Of[members[0].Rank], 1
		for count < len(members) && g.Of[members[count].Rank] == clock {
			count++
		}
		if apart(g.defs, members[:count]) > 0 {
			g.tear(clock)
		}
		members = members[count:]
	}
}

// complete reports whether all members are there, and agree on the operation and its root.
func (g *gatherer) complete(members []analysis.Member) bool {
	first, size := &members[0], len(g.Of)
	if comm := first.Instance.Comm(); comm < analysis.InitComm {
		if g.defs.Comms[comm].Group == trace.NoGroup {
			return false // What the two groups of an inter-communicator need of each other sets no bound here.
		}
		size = len(g.defs.Groups[g.defs.Comms[comm].Group].Members)
	}
	return len(members) == size && !slices.ContainsFunc(members, func(m analysis.Member) bool { return m.Operation != first.Operation || m.Root != first.Root })
}

// byClock sums up the begins that are needed and the ends that need them. The list is valid until the next call.
func (g *gatherer) byClock(members []analysis.Member, gives, needs func(*analysis.Member) bool) []Stay {
	g.stays = g.stays[:0]
	for i := range members {
		m := &members[i]
		stay := Stay{g.Of[m.Rank], noBegin, noEnd}
		if gives(m) {
			stay.Begin = m.Began()
		}
		if needs(m) {
			stay.End = m.Ended()
		}
		g.stays = append(g.stays, stay)
	}
	slices.SortFunc(g.stays, func(a, b Stay) int { return int(a.Clock - b.Clock) })
	merged := g.stays[:1]
	for _, stay := range g.stays[1:] {
		if last := &merged[len(merged)-1]; last.Clock == stay.Clock {
			last.Begin, last.End = max(last.Begin, stay.Begin), min(last.End, stay.End)
		} else {
			merged = append(merged, stay)
		}
	}
	return merged
}

// meet bounds all clocks against the few that stayed shortest. Whatever their error, those came last and
// left first, so their bounds are the tight ones. A root's clock is among them, as no other has both a begin and an end.
func (g *gatherer) meet(stays []Stay) {
	const hubs = 3
	for i := range min(hubs, len(stays)) {
		shortest := i
		for j := i + 1; j < len(stays); j++ {
			if a, b := &stays[j], &stays[shortest]; cmp.Or(cmp.Compare(a.End-a.Begin, b.End-b.Begin), int(a.Clock-b.Clock)) < 0 {
				shortest = j
			}
		}
		stays[i], stays[shortest] = stays[shortest], stays[i]
		for _, other := range stays[i+1:] {
			g.order(&g.Collectives, stays[i].Clock, stays[i].Begin, other.Clock, other.End)
			g.order(&g.Collectives, other.Clock, other.Begin, stays[i].Clock, stays[i].End)
		}
	}
	for _, stay := range stays {
		g.order(&g.Collectives, stay.Clock, stay.Begin, stay.Clock, stay.End)
	}
}

// meetAll is meet for a collective whose members all go on once the last has come.
func (g *gatherer) meetAll(stays []Stay) {
	g.meet(stays)
	for _, other := range stays[1:] {
		if last := stays[0]; last.Begin != noBegin && last.End != noEnd {
			g.order(&g.Exits, last.Clock, last.End, other.Clock, other.End)
		}
	}
}

// scan bounds each receiver by the sender before it.
func (g *gatherer) scan(members []analysis.Member) {
	group := &g.defs.Groups[g.defs.Comms[members[0].Instance.Comm()].Group]
	position := func(m *analysis.Member) int {
		at, _ := group.Position(m.Rank)
		return at
	}
	slices.SortFunc(members, func(a, b analysis.Member) int { return position(&a) - position(&b) })
	var sender *analysis.Member
	for i := range members {
		m := &members[i]
		if sender != nil && m.Received > 0 {
			g.order(&g.Collectives, g.Of[sender.Rank], sender.Enter+sender.Begin, g.Of[m.Rank], m.Ended())
		}
		if m.Sent > 0 {
			sender = m
		}
	}
}
