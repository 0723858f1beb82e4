package collective

import (
	"cmp"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// depend makes the readers depend on the begins of the contributors, of which cause is the last.
func (c *combiner) depend(cause *member, contributes, reads func(*member) bool) {
	var contributors, readers int
	for i := range c.members {
		contributors, readers = contributors+count(contributes(&c.members[i])), readers+count(reads(&c.members[i]))
	}
	for i := 0; i < len(c.members) && readers > 0; i++ {
		m := &c.members[i]
		if gives, takes := contributors*count(contributes(m)), readers*count(reads(m)); gives+takes > 0 {
			c.join(m, cause, cause.Began(), gives, takes)
		}
	}
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// link gives a member its parts in two nodes, which are named after other members. Either may be nil.
func (c *combiner) link(m, signals *member, contributors int, reads *member, readers int, ready trace.Ticks) *analysis.Dependency {
	d := c.join(m, cmp.Or(signals, reads), ready, contributors, readers)
	if signals != nil && reads != nil {
		d.Role, d.Reads = d.Role|analysis.ReadsElsewhere, c.key(reads)
	}
	return d
}

// join gives a member its part in the node that is named after another.
func (c *combiner) join(m, node *member, ready trace.Ticks, contributors, readers int) *analysis.Dependency {
	role := analysis.Gathering | analysis.Lingers
	if m.Instance.NonBlocking() {
		role = analysis.Gathering | analysis.Flies
	}
	if c.pattern.spawns && m != node && m.Number == 0 {
		role |= analysis.Spawned
	}
	d := c.Depend(c.key(m), c.key(node), role.With(contributors, readers))
	d.Begin, d.Ready, d.Bytes = m.Begin, ready-m.Enter, max(m.Sent, m.Received)
	return d
}

// meetMutually is for a group whose members are all partners of each other.
func (c *combiner) meetMutually(cause *member, others []*member) {
	party := analysis.GroupParty(c.group)
	if len(others)+1 < len(c.members) && !cause.Instance.NonBlocking() {
		c.parties++
		party = party.Less(c.parties*int64(c.shard.Count) + int64(c.shard.Index))
		c.listOutsiders(cause, others, party)
	}
	c.meet(cause, append(others, cause), min(cause.Ended(), earliestEnd(others)), party)
}

func (c *combiner) listOutsiders(cause *member, others []*member, party analysis.Party) {
	for i := range c.members {
		if m := &c.members[i]; len(others) > 0 && m == others[0] {
			others = others[1:]
		} else if m != cause {
			*c.outside.Add(), _ = party.OutsiderKey(m.Rank, c.shard.Count)
		}
	}
	c.outside.Drain(func(key *int64) { *c.outsiders.Add() = *key })
}

// hasMany reports whether the cause should answer its waiters by shard. That spares its shard most of the work, but
// costs the others a little more, which does not pay in a job whose exchanges are one task anyway.
func (c *combiner) hasMany(members []*member) bool {
	const many = 64
	return !c.shard.OnePart && len(members) >= min(many, len(c.shard.ShardOf)/2)
}

// meet records how members waited for a cause. Completion counts from firstEnd, or from the cause's begin if that is later.
func (c *combiner) meet(cause *member, members []*member, firstEnd trace.Ticks, party analysis.Party) {
	if cause.Instance.NonBlocking() {
		c.offer(cause, members)
		return
	}
	released := max(firstEnd, cause.Began())
	site := func(m *member) analysis.Site {
		return analysis.Site{Record: c.key(m), Row: m.Row, Enter: m.Enter, Skip: m.Length - max(0, m.Ended()-released)}
	}
	meeting := analysis.Meeting{Cause: site(cause), Metric: c.pattern.wait, Party: party}
	many := party != analysis.Pair && party == party.Whole() && c.hasMany(members)
	for _, m := range members {
		meeting.Own, meeting.Path, meeting.Start, meeting.Stop = site(m), m.Path, m.Began(), min(cause.Began(), m.Ended())
		if c.pattern.wait == metric.None {
			meeting.Start = meeting.Stop
		}
		meeting.Many = many && meeting.Stop == cause.Began()
		c.Meet(&meeting)
		if c.pattern.completion != metric.None {
			c.AddTicks(analysis.CellAt(meeting.Own.Record.Lane(), m.Path), c.pattern.completion, c.shard.Scope.Overlap(released, m.Ended()))
		}
	}
}

// offer is for a non-blocking collective, whose members can wait only in the calls that complete it.
func (c *combiner) offer(cause *member, members []*member) {
	for _, m := range members {
		if main := c.shard.Lanes.Main(m.Rank); m != cause {
			*c.offers.Add(c.shard.Bucket(main)) = analysis.Offer{
				Order: analysis.KeyOf(main, m.Number), Metric: metric.WaitNonblockingCollective, Cause: c.key(cause), Time: cause.Began(), CauseCall: cause.Call,
			}
		}
	}
}
