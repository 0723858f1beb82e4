package collective

import (
	"cmp"
	"slices"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// No trace says along which tree a reduction ran, and many do not say with whom a call made a communicator or exchanged
// halos. But a member that stays long, and leaves just after another has begun, has waited for that one.

// plainly is how many times longer such a wait must be than the rest of the call, and than a call without any wait.
const plainly = 2

// arrival is a member, with the one that it is inferred to have waited for, or nil, and how many waited for it.
type arrival struct {
	*member
	cause   *arrival
	waiters int
}

// arrivals is scratch space.
type arrivals struct {
	// byBegin is in the order of later, and held lists those that have a cause, by cause.
	byBegin []arrival
	held    []*arrival
}

func waitedPlainly(m, cause, last *member, from trace.Ticks) bool {
	return cause.Began()-max(from, m.Began()) > plainly*max(m.Ended()-cause.Began(), last.Ended()-last.Began())
}

// inferCauses looks at the time from an instant on among the members that take part, but for one whose cause is known.
// It reports whether any waited.
func (c *combiner) inferCauses(takesPart func(*member) bool, from trace.Ticks, known *member) bool {
	last := c.latest(takesPart)
	if c.shard.Classic || last.Instance.NonBlocking() || !c.anyStayed(last, from, known) {
		return false
	}
	all := c.byBegin[:0]
	for i := range c.members {
		if m := &c.members[i]; takesPart(m) {
			all = append(all, arrival{member: m})
		}
	}
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Or(cmp.Compare(a.Began(), b.Began()), cmp.Compare(b.Rank, a.Rank)) })
	c.byBegin, c.held = all, c.held[:0]
	for i := range all {
		a := &all[i]
		begun := sort.Search(len(all), func(j int) bool { return all[j].Began() > a.Ended() })
		if begun > 0 && a.member != known && waitedPlainly(a.member, all[begun-1].member, last, from) {
			a.cause, c.held = &all[begun-1], append(c.held, a)
			a.cause.waiters++
		}
	}
	slices.SortStableFunc(c.held, func(a, b *arrival) int { return cmp.Compare(a.cause.Rank, b.cause.Rank) })
	return len(c.held) > 0
}

// anyStayed spares most instances the sorting.
func (c *combiner) anyStayed(last *member, from trace.Ticks, known *member) bool {
	for i := range c.members {
		if m := &c.members[i]; m != known && min(m.Ended(), last.Began())-max(from, m.Began()) > plainly*(last.Ended()-last.Began()) {
			return true
		}
	}
	return false
}

// meetInferred records the inferred waits as those of a pattern.
func (c *combiner) meetInferred(as *pattern) {
	c.pattern = as
	for held := c.held; len(held) > 0; held = held[len(c.others):] {
		cause := held[0].cause
		c.others = c.others[:0]
		for _, a := range held[:cause.waiters] {
			c.others = append(c.others, a.member)
		}
		c.meet(cause.member, c.others, earliestEnd(c.others), analysis.Pair)
	}
}

// awaited is the node that the member's wait makes it read, with its readers and its time. Its node is nil if it did not wait.
func (a *arrival) awaited() (node *member, readers int, ready trace.Ticks) {
	if a.cause == nil {
		return nil, 0, a.Began()
	}
	return a.cause.member, a.cause.waiters, a.cause.Began()
}

// byTimes is for an operation that may or may not synchronise its members. Libraries make a communicator and plan
// a file's access together, so that is a barrier if it looks like one. Any other must also have been left plainly because the last came.
func (c *combiner) byTimes(whole bool) {
	last, first := c.latest(anyone), &c.members[0]
	together := last.Instance.Comm() < analysis.InitComm
	for i := range c.members {
		m := &c.members[i]
		if together = together && trace.Collective(m.Operation) != trace.FreeHandle; later(first, m) {
			first = m
		}
	}
	if whole && trace.Collective(last.Operation) != trace.NeighbourExchange && c.overlap(last) && (together || !last.Instance.NonBlocking() && waitedPlainly(first, last, last, first.Began())) {
		c.barrier()
		return
	}
	if !c.inferCauses(anyone, first.Began(), nil) {
		return
	}
	c.meetInferred(c.pattern)
	for i := range c.byBegin {
		a := &c.byBegin[i]
		if reads, readers, ready := a.awaited(); a.waiters > 0 {
			c.link(a.member, a.member, 1, reads, readers, ready)
		} else if reads != nil {
			c.link(a.member, nil, 0, reads, readers, ready)
		}
	}
}

// upTree makes the nodes of a reduction in which others than the root waited, and reports whether it is one. Each cause has
// a node, which feeds the root's. That is named after the first to begin, which is no cause.
func (c *combiner) upTree() bool {
	if !c.inferCauses(func(m *member) bool { return sends(m) || m == c.root }, -trace.MaxTicks, c.root) {
		return false
	}
	c.meetInferred(&inTree)
	all := c.byBegin
	for i := range all {
		a := &all[i]
		reads, readers, ready := a.awaited()
		if a.member == c.root {
			reads, readers, ready = all[0].member, 1, all[len(all)-1].Began()
		}
		if a.waiters > 0 {
			c.link(a.member, a.member, 1, reads, readers, ready).Feeds = c.key(all[0].member)
		} else {
			c.link(a.member, all[0].member, len(all), reads, readers, ready)
		}
	}
	return true
}

// downTree analyses a broadcast in which some waited for others than the root, and reports whether it is one.
// The nodes of the root and of the causes form a chain, so that whoever reads one needs the root too.
func (c *combiner) downTree() bool {
	if !c.inferCauses(func(m *member) bool { return receives(m) || m == c.root }, c.root.Began(), nil) {
		return false
	}
	// The last cause is among those who need only the root.
	direct := 0
	c.others = c.others[:0]
	for _, a := range c.byBegin {
		if a.cause == nil && a.member != c.root {
			if direct++; a.Began() < c.root.Began() {
				c.others = append(c.others, a.member)
			}
		}
	}
	c.meet(c.root, c.others, earliestEnd(c.others), analysis.Pair)
	c.meetInferred(&inTree)
	next := analysis.NoNode
	for i := len(c.byBegin) - 1; i >= 0; i-- {
		a := &c.byBegin[i]
		reads, readers, ready := a.awaited()
		if reads == nil && a.member != c.root {
			reads, readers, ready = c.root, direct, c.root.Began()
		}
		switch {
		case a.member == c.root:
			c.link(a.member, a.member, 1, reads, readers, ready).Feeds = next
		case a.waiters > 0:
			c.link(a.member, a.member, 2, reads, readers, ready).Feeds = next
			next = c.key(a.member)
		default:
			c.link(a.member, nil, 0, reads, readers, ready)
		}
	}
	return true
}
