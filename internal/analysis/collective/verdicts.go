package collective

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// choose lists the chosen members but the cause. The list is valid until the next call.
func (c *combiner) choose(members []member, cause *member, chosen func(*member) bool) []*member {
	c.others = c.others[:0]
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
		earliest = min(earliest, m.end)
	}
	return earliest
}

// judgeMutual sends the verdicts of a group whose members are all partners of each other.
func (c *combiner) judgeMutual(in *instance, cause *member, others []*member, wait metric.ID) {
	party := analysis.Party{Group: int64(in.group)}
	if len(others)+1 < len(in.members) {
		c.parties++
		party.Serial = c.parties*int64(c.shard.Count) + int64(c.shard.Index)
		c.listOutsiders(in, cause, others, party)
	}
	c.judge(cause, others, min(cause.end, earliestEnd(others)), analysis.Verdict{Metric: wait, Flags: analysis.Mutual, Party: party})
}

func (c *combiner) listOutsiders(in *instance, cause *member, others []*member, party analysis.Party) {
	for i := range in.members {
		if m := &in.members[i]; len(others) > 0 && m == others[0] {
			others = others[1:]
		} else if m != cause {
			*c.outside.Add(), _ = party.OutsiderKey(m.rank(), c.shard.Count)
		}
	}
	c.outside.Drain(func(key *int64) { *c.outsiders.Add() = *key })
}

// judge fills in a verdict for each member of a group. Completion counts from firstEnd, or from the cause's begin if that is later.
func (c *combiner) judge(cause *member, others []*member, firstEnd trace.Ticks, common analysis.Verdict) {
	released := max(firstEnd, cause.begin)
	common.Cause, common.CauseCall, common.CauseTime = cause.Record, cause.Call, cause.begin
	common.CauseCompletion = max(0, cause.end-released)
	if cause.Thread > 0 {
		common.Flags |= analysis.CauseOffThread
	}
	tell := func(m *member) *analysis.Verdict {
		v := c.verdicts.Add(c.shard.Tray(m.rank()))
		*v = common
		v.Record, v.Begin, v.End, v.Completion = m.Record, m.begin, m.end, max(0, m.end-released)
		return v
	}
	for _, m := range others {
		tell(m)
	}
	if common.Flags&analysis.Mutual != 0 {
		tell(cause).Flags |= analysis.IsCause
	}
}
