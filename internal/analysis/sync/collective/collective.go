// Package collective is the unit of collective operations. The scan mails each member to
// the shard that combines its instance, which finds who depends on whom and who waited.
package collective

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The topics that Combine reads and writes.
var (
	Reads  = table.Topics{analysis.Members}
	Writes = analysis.RecorderWrites.With(analysis.Offers, analysis.Outsiders)
)

type member = analysis.Member

func sends(m *member) bool    { return m.Sent > 0 }
func receives(m *member) bool { return m.Received > 0 }
func anyone(*member) bool     { return true }

type combiner struct {
	*analysis.Recorder
	shard     *analysis.Shard
	offers    *table.Mailer[analysis.Offer]
	outsiders *table.Writer[int64]
	parties   int64

	// The instance at hand has all its members, and a root if its pattern has one.
	pattern *pattern
	members []member
	group   trace.GroupID
	root    *member
	// inter is the communicator, if it joins two groups.
	inter *trace.Comm
	arrivals
	// others and outside are scratch space.
	others  []*member
	outside *table.Sorter[int64]
}

// Combine takes the instances that were sent to this shard, and returns what they show of the clocks.
func Combine(s *analysis.Shard) clocks.Faults {
	c := &combiner{
		Recorder: analysis.NewRecorder(s), shard: s, offers: analysis.Offers.BucketMailer(s.Out, s.Index),
		outsiders: analysis.Outsiders.Writer(s.Out, table.Address{Shard: analysis.Everyone, To: int64(s.Index)}),
		outside:   table.NewSorter[int64](s.WS),
	}
	checker := clocks.NewChecker(s.Defs)
	analysis.EachInstance(s, func(members []member) {
		checker.Collective(members)
		c.combine(members)
	})
	c.Flush()
	return checker.Faults
}

func (c *combiner) combine(members []member) {
	analysis.Infer(members)
	comm, size := members[0].Instance.Comm(), len(c.shard.Defs.Processes)
	if c.pattern, c.members, c.group, c.inter = &patterns[members[0].Operation], members, analysis.Everybody, nil; comm < analysis.InitComm {
		def := &c.shard.Defs.Comms[comm]
		if c.group = def.Everyone(); def.IsInter() {
			c.inter = def
		}
		size = len(c.shard.Defs.Groups[c.group].Members)
	}
	if c.pattern.goesByTimes {
		c.byTimes(len(members) == size)
		return
	}
	if len(members) == size && c.agree() {
		if c.pattern.needsNoData || c.latest(func(m *member) bool { return sends(m) || receives(m) }) != nil {
			c.pattern.analyse(c)
		}
		return
	}
	lowest := slices.MinFunc(members, func(a, b member) int { return cmp.Compare(a.Rank, b.Rank) })
	if comm < analysis.InitComm && c.shard.Scope.Holds(lowest.Ended()) {
		c.Add(analysis.CellAt(c.key(&lowest).Lane(), lowest.Path), metric.IncompleteCollectives, 1)
	}
}

func (c *combiner) key(m *member) analysis.RecordKey {
	return analysis.KeyOf(c.shard.Lanes.Main(m.Rank)+trace.Lane(m.Thread), m.Number)
}

// agree reports whether the members name the same operation and, if it has one, the same valid root.
func (c *combiner) agree() bool {
	first, rooted := &c.members[0], c.pattern.rooted
	c.root = nil
	for i := range c.members {
		m := &c.members[i]
		if m.Operation != first.Operation || rooted && c.inter == nil && m.Root != first.Root {
			return false
		}
		if rooted && m.Rank == first.Root {
			c.root = m
		}
	}
	if rooted && c.inter != nil {
		return c.keepRootAndOtherGroup()
	}
	return !rooted || c.root != nil
}

// arrange puts the members in the communicator's order.
func (c *combiner) arrange() {
	group := &c.shard.Defs.Groups[c.group]
	for i := range c.members {
		for home, _ := group.Position(c.members[i].Rank); home != i; home, _ = group.Position(c.members[i].Rank) {
			c.members[i], c.members[home] = c.members[home], c.members[i]
		}
	}
}

// later reports whether m begins after other, which may be nil. Ties go to the lowest rank.
func later(m, other *member) bool {
	return other == nil || m.Began() > other.Began() || m.Began() == other.Began() && m.Rank < other.Rank
}

// latest is the last to begin among the chosen members, or nil.
func (c *combiner) latest(chosen func(*member) bool) *member {
	var last *member
	for i := range c.members {
		if m := &c.members[i]; later(m, last) && chosen(m) {
			last = m
		}
	}
	return last
}

// overlap reports whether every end is after the begin of the last member.
func (c *combiner) overlap(last *member) bool {
	for i := range c.members {
		if c.members[i].Ended() <= last.Began() {
			return false
		}
	}
	return true
}

// choose lists the chosen members but the cause. The list is valid until the next call.
func (c *combiner) choose(members []member, cause *member, chosen func(*member) bool) []*member {
	c.others = slices.Grow(c.others[:0], len(members))
	for i := range members {
		if m := &members[i]; m != cause && chosen(m) {
			c.others = append(c.others, m)
		}
	}
	return c.others
}

func earliestEnd(members []*member) trace.Ticks {
	earliest := 2 * trace.MaxTicks
	for _, m := range members {
		earliest = min(earliest, m.Ended())
	}
	return earliest
}
