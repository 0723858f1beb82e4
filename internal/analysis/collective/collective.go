// Package collective combines the members of each collective operation, and tells
// each what it waited for and what it depends on.
package collective

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Reads is the topics that Run reads.
var Reads = analysis.Members.Set()

// member is a row of analysis.Members with its times made absolute.
type member struct {
	analysis.Member
	begin, end trace.Ticks
}

func (m *member) rank() trace.Rank { return m.Record.Rank() }
func (m *member) sends() bool      { return m.Sent > 0 }
func (m *member) receives() bool   { return m.Received > 0 }
func anyone(*member) bool          { return true }

// instance is a collective operation with all its members, in the order of the communicator.
type instance struct {
	members []member
	group   trace.GroupID
	// root is nil unless the operation has one.
	root *member
}

type combiner struct {
	shard     *analysis.Shard
	ledger    *analysis.Ledger
	verdicts  *table.Mailer[analysis.Verdict]
	couplings *table.Mailer[analysis.Coupling]
	outsiders *table.Writer[int64]
	parties   int64
	clocks    *clocks.Checker
	// others and outside are scratch space.
	others  []*member
	outside *table.Sorter[int64]
}

// Run combines the instances that were sent to this shard, and returns what they show of the clocks.
func Run(s *analysis.Shard) clocks.Faults {
	c := &combiner{
		shard: s, ledger: analysis.NewLedger(s, analysis.ScanCharges),
		verdicts:  analysis.Verdicts.TrayMailer(s.Out, s.Index),
		couplings: analysis.Couplings.TrayMailer(s.Out, s.Index),
		outsiders: analysis.Outsiders.Writer(s.Out, table.Address{Shard: analysis.Everyone, To: int64(s.Index)}),
		outside:   table.NewSorter[int64](s.WS),
		clocks:    clocks.NewChecker(s.Defs),
	}
	rows := analysis.Members.Sorted(s.In)
	var members []member
	for row := rows.Peek(); row != nil; {
		members = members[:0]
		for id := row.Instance; row != nil && row.Instance == id; row = rows.Peek() {
			members = append(members, member{*row, row.Enter + row.Begin, row.Enter + row.End})
			rows.Next()
		}
		c.combine(members)
	}
	c.ledger.Flush()
	return c.clocks.Faults
}

func (c *combiner) combine(members []member) {
	in := instance{members: members, group: analysis.Everybody}
	comm := members[0].Instance.Comm()
	if comm < analysis.InitComm {
		in.group = c.shard.Defs.Comms[comm].Group
	}
	pattern := patterns[members[0].Operation]
	row := func(i int) *analysis.Member { return &members[i].Member }
	c.clocks.Collective(len(members), row)
	analysis.Infer(len(members), row)
	if c.arrange(&in) && in.agrees(pattern.rooted) {
		if pattern.needsNoData || in.movesData() {
			pattern.analyse(c, &in, pattern.wait)
		}
		return
	}
	lowest := &members[0]
	for i := range members {
		if members[i].Record < lowest.Record {
			lowest = &members[i]
		}
	}
	if comm < analysis.InitComm && c.shard.Scope.Holds(lowest.end) {
		c.ledger.Add(analysis.CellAt(lowest.rank(), lowest.Thread, lowest.Path), metric.IncompleteCollectives, 1)
	}
}

// arrange puts the members in the communicator's order, and reports whether all are there.
func (c *combiner) arrange(in *instance) bool {
	size, position := len(c.shard.Defs.Processes), func(r trace.Rank) (int, bool) { return int(r), true }
	if in.group != analysis.Everybody {
		group := &c.shard.Defs.Groups[in.group]
		size, position = len(group.Members), group.Position
	}
	if len(in.members) != size {
		return false
	}
	for i := range in.members {
		for {
			home, _ := position(in.members[i].rank())
			if home == i {
				break
			}
			in.members[i], in.members[home] = in.members[home], in.members[i]
		}
	}
	return true
}

// agrees reports whether the members name the same operation and, if it has one, the same valid root.
func (in *instance) agrees(rooted bool) bool {
	first := &in.members[0]
	for i := range in.members {
		m := &in.members[i]
		if m.Operation != first.Operation || rooted && m.Root != first.Root {
			return false
		}
		if rooted && m.rank() == first.Root {
			in.root = m
		}
	}
	return !rooted || in.root != nil
}

func (in *instance) movesData() bool {
	return in.latest(func(m *member) bool { return m.sends() || m.receives() }) != nil
}

// later reports whether m begins after other, which may be nil. Ties go to the lowest rank.
func (m *member) later(other *member) bool {
	return other == nil || m.begin > other.begin || m.begin == other.begin && m.Record < other.Record
}

// latest is the last to begin among the chosen members, or nil.
func (in *instance) latest(chosen func(*member) bool) *member {
	var last *member
	for i := range in.members {
		if m := &in.members[i]; chosen(m) && m.later(last) {
			last = m
		}
	}
	return last
}

// overlaps reports whether every end is after every begin.
func (in *instance) overlaps() bool {
	last := in.latest(anyone).begin
	for i := range in.members {
		if in.members[i].end <= last {
			return false
		}
	}
	return true
}
