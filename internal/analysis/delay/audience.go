package delay

import (
	"math"
	"slices"
	"sort"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// audience is the waiters of one collective. A rank that is late for a million others cannot answer each. Most of them
// it has last met in an earlier collective, so it sends each shard one reply for those, and one for each that it has met since.
type audience struct {
	replies    *table.Mailer[sharedReply]
	exceptions *table.Mailer[exception]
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
		l.findUsual(p.Party)
		l.replyToOthers(p)
	}
	r := a.replies.Add(home)
	r.Cause, r.Waiter, r.Flags = p.Record, 0, a.flags
	l.describeCause(p, &a.usual, home, &r.reply)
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
	a, party := &l.audience, p.Party
	if a.others = a.others[:0]; !l.listOthers(l.parties.size(party)) {
		a.others = l.parties.appendRanks(a.others[:0], party)
	}
	slices.Sort(a.others)
	for _, rank := range slices.Compact(a.others) {
		if waiter := l.shard.Lanes.Main(rank); l.parties.has(party, waiter) {
			if since, flags := l.since(waiter); since.serial != a.usual.serial {
				r := a.exceptions.Add(l.shard.Bucket(waiter))
				r.Cause, r.Waiter, r.Flags = p.Record, analysis.KeyOf(waiter, 0), flags
				l.describeCause(p, since, l.shard.Home(waiter), &r.reply)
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

// sharedReader finds the replies to the Shared waits of one lane after another.
type sharedReader struct {
	shard      *analysis.Shard
	replies    *table.Table[sharedReply]
	exceptions *table.Sorter[exception]
	// own has the exceptions for lane, by sender and cause.
	lane trace.Lane
	own  *table.Spill[exception]
}

func newSharedReader(s *analysis.Shard) sharedReader {
	r := sharedReader{s, sharedReplies.Table(s.In).Open(0), exceptions.Sorted(s.In), trace.NoLane, table.NewSpill[exception](s.WS)}
	r.replies.Keep(math.MaxInt)
	return r
}

func (r *sharedReader) find(waiter trace.Lane, cause analysis.RecordKey) reply {
	if waiter != r.lane {
		r.lane = waiter
		r.own.Reset()
		for next := r.exceptions.Peek(); next != nil && next.Waiter.Lane() <= waiter; next = r.exceptions.Peek() {
			if next.Waiter.Lane() == waiter {
				*r.own.Add() = *next
			}
			r.exceptions.Next()
		}
	}
	sender := int64(r.shard.Home(cause.Lane()))
	at := int64(sort.Search(int(r.own.Len()), func(i int) bool {
		e := r.own.At(int64(i))
		return e.Shard > sender || e.Shard == sender && e.Cause >= cause
	}))
	if at < r.own.Len() && r.own.At(at).Cause == cause {
		return r.own.At(at).reply
	}
	return r.replies.At(r.replies.SearchFrom(sender, int64(cause)) - 1).reply
}
