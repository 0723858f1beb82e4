package delay

import (
	"slices"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// audience is the waiters of one collective. A rank that is late for a million others cannot answer each. Most of them
// it has last met in an earlier collective, so it sends each shard one reply for those, and one for each that it has met since.
type audience struct {
	replies *table.Mailer[sharedReply]
	// cause is the record at hand. usual is where the interval with most waiters begins, and flags are that one's.
	cause analysis.RecordKey
	usual mark
	flags intervalFlags
	// others is space for the ranks with which it may begin later.
	others []trace.Rank
}

// replyToShard answers all Shared waits for a point in its partner's shard.
func (l *linker) replyToShard(p *analysis.Point) {
	a, home := &l.audience, l.shard.Home(p.Partner.Lane())
	if a.cause != p.Record {
		a.cause = p.Record
		l.findUsual(p.Party.Whole())
		l.replyToOthers(p)
	}
	l.replyShared(p, &a.usual, home, anyWaiter, a.flags)
}

func (l *linker) replyShared(p *analysis.Point, since *mark, home int, waiter analysis.RecordKey, flags intervalFlags) {
	r := l.audience.replies.Add(home)
	r.Cause, r.Waiter, r.Flags = p.Record, waiter, flags
	l.describeCause(p, since, home, &r.reply)
}

// remembered yields the meetings that count for another rank.
func (l *linker) remembered(yield func(*meetings) bool) {
	if yield(&l.meetings) && l.forks.active {
		yield(&l.forks.settled)
	}
}

// findUsual finds the latest meeting that had all of a party.
func (l *linker) findUsual(party analysis.Party) {
	a := &l.audience
	if a.usual, a.flags = l.meetings.floor, 0; l.meetings.inherits {
		a.flags = continues
	}
	for m := range l.remembered {
		for i := len(m.groups) - 1; i >= 0 && m.byGroup[m.groups[i]].latest > a.usual.serial; i-- {
			g := &m.byGroup[m.groups[i]]
			if g.whole.serial > a.usual.serial && (g.party == party || l.parties.size(g.party) == len(l.shard.ShardOf)) {
				a.usual, a.flags = g.whole, 0
			}
		}
	}
}

func (l *linker) replyToOthers(p *analysis.Point) {
	a, party := &l.audience, p.Party.Whole()
	if a.others = a.others[:0]; !l.listOthers(l.parties.size(party)) {
		a.others = l.parties.appendRanks(a.others[:0], party)
	}
	slices.Sort(a.others)
	for _, rank := range slices.Compact(a.others) {
		if waiter := l.shard.Lanes.Main(rank); l.parties.has(party, waiter) {
			if since, flags := l.since(waiter); since.serial != a.usual.serial {
				l.replyShared(p, since, l.shard.Home(waiter), analysis.KeyOf(waiter, 0), flags)
			}
		}
	}
}

// listOthers lists the ranks that were met after the usual mark, unless that takes more than so many steps.
func (l *linker) listOthers(steps int) bool {
	a := &l.audience
	for m := range l.remembered {
		if steps -= len(m.pairs); steps < 0 {
			return false
		}
		for i := range m.pairs {
			if m.pairs[i].serial > a.usual.serial {
				a.others = append(a.others, l.shard.Lanes.Rank(m.pairs[i].partner))
			}
		}
		for i := len(m.groups) - 1; i >= 0 && m.byGroup[m.groups[i]].latest > a.usual.serial; i-- {
			party := m.byGroup[m.groups[i]].party
			if steps -= l.parties.size(party); steps < 0 {
				return false
			}
			a.others = l.parties.appendRanks(a.others, party)
		}
	}
	return true
}

// size counts the ranks of a group. A team has none.
func (p *parties) size(party analysis.Party) int {
	if party.Group() == analysis.Everybody {
		return len(p.shard.ShardOf)
	}
	return len(p.listed(party))
}

func (p *parties) appendRanks(ranks []trace.Rank, party analysis.Party) []trace.Rank {
	if party.Group() != analysis.Everybody {
		return append(ranks, p.listed(party)...)
	}
	for rank := range p.shard.ShardOf {
		ranks = append(ranks, trace.Rank(rank))
	}
	return ranks
}

func (p *parties) listed(party analysis.Party) []trace.Rank {
	if party.IsTeam() || party.Group() == trace.NoGroup {
		return nil
	}
	return p.shard.Defs.Groups[party.Group()].Members
}

// sharedReply finds the reply for a wait, whose cause has a record.
func (w *weigher) sharedReply(waiter trace.Lane, cause analysis.RecordKey) reply {
	sender := int64(w.shard.Home(cause.Lane()))
	last := w.shared.SearchFrom(sender, int64(cause)) - 1
	if last > 0 && w.shared.At(last-1).Cause == cause {
		first, key := w.shared.SearchFrom(sender, int64(cause)-1), analysis.KeyOf(waiter, 0)
		own := w.shared.At(first + int64(sort.Search(int(last-first), func(i int) bool { return w.shared.At(first+int64(i)).Waiter >= key })))
		if own.Waiter == key {
			return own.reply
		}
	}
	return w.shared.At(last).reply
}
