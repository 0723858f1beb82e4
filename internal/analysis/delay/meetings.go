package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// meetings remembers when a rank last synchronised with each other rank. A collective is
// remembered once for its group, not for each member.
type meetings struct {
	shard *analysis.Shard
	// byRank indexes pairs.
	byRank flatmap.Map
	pairs  []mark
	// groups is ordered by latest meeting, oldest first.
	groups []groupMeetings
	// partial holds the meetings of groups without some of their members.
	partial *table.Spill[partialMeeting]
	// outsiders is open at the table outsidersOf.
	outsiders   *table.Table[int64]
	outsidersOf int64
	found       mark
}

type groupMeetings struct {
	group trace.GroupID
	// whole is the last meeting of all members, and latest the serial of the last of any kind.
	whole  mark
	latest int64
	// partial is the last of the meetings since whole, or -1.
	partial int64
}

type partialMeeting struct {
	mark
	party    analysis.Party
	previous int64
}

func newMeetings(s *analysis.Shard) meetings {
	return meetings{shard: s, partial: table.NewSpill[partialMeeting](s.WS), outsiders: analysis.Outsiders.Table(s.In), outsidersOf: -1}
}

func (m *meetings) reset() {
	m.byRank.Clear()
	m.partial.Reset()
	m.pairs, m.groups = m.pairs[:0], m.groups[:0]
}

func (m *meetings) withRank(partner trace.Rank, at mark) {
	if i := m.byRank.Get(int64(partner)); i >= 0 {
		m.pairs[i] = at
		return
	}
	m.byRank.Put(int64(partner), int64(len(m.pairs)))
	m.pairs = append(m.pairs, at)
}

func (m *meetings) withParty(party analysis.Party, at mark) {
	entry := groupMeetings{group: trace.GroupID(party.Group), whole: firstRecord, partial: -1}
	for i := len(m.groups) - 1; i >= 0; i-- {
		if m.groups[i].group == entry.group {
			entry = m.groups[i]
			m.groups = append(m.groups[:i], m.groups[i+1:]...)
			break
		}
	}
	if entry.latest = at.serial; party.Serial == 0 {
		entry.whole, entry.partial = at, -1
	} else {
		*m.partial.Add() = partialMeeting{at, party, entry.partial}
		entry.partial = m.partial.Len() - 1
	}
	m.groups = append(m.groups, entry)
}

// last returns the latest point that has a rank as a partner. It is valid until the next call of any method.
func (m *meetings) last(partner trace.Rank) *mark {
	best := &firstRecord
	if i := m.byRank.Get(int64(partner)); i >= 0 {
		best = &m.pairs[i]
	}
	for i := len(m.groups) - 1; i >= 0 && m.groups[i].latest > best.serial; i-- {
		g := &m.groups[i]
		if !m.inGroup(g.group, partner) {
			continue
		}
		if g.whole.serial > best.serial {
			best = &g.whole
		}
		for at := g.partial; at >= 0; {
			meeting := m.partial.At(at)
			if at = meeting.previous; meeting.serial < best.serial {
				break
			}
			if !m.isOutsider(meeting.party, partner) {
				m.found, best = meeting.mark, &m.found
				break
			}
		}
	}
	return best
}

func (m *meetings) inGroup(group trace.GroupID, rank trace.Rank) bool {
	if group == analysis.Everybody {
		return true
	}
	_, member := m.shard.Defs.Groups[group].Position(rank)
	return member
}

func (m *meetings) isOutsider(party analysis.Party, rank trace.Rank) bool {
	key, writer := party.OutsiderKey(rank, m.shard.Count)
	if writer != m.outsidersOf {
		m.outsiders.Open(writer)
		m.outsidersOf = writer
	}
	after := m.outsiders.Search(key)
	return after > 0 && *m.outsiders.At(after - 1) == key
}
