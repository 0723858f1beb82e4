package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// meeting is a synchronisation point with a party, or if that is analysis.Pair, with a partner.
type meeting struct {
	mark
	partner trace.Lane
	party   analysis.Party
}

// meetings remembers when a lane last synchronised with each other rank, and with each lane of its
// own. A collective or a barrier is remembered once for its party, not for each member.
type meetings struct {
	*parties
	// floor is where the lane began to work, and inherits is set if that was a fork.
	floor    mark
	inherits bool
	// byPartner indexes pairs.
	byPartner flatmap.Map
	pairs     []pairMeeting
	// groups is ordered by latest meeting, oldest first. It indexes byGroup.
	groups  []int
	byGroup []groupMeetings
	// partial holds the meetings of groups without some of their members.
	partial *table.Spill[partialMeeting]
	found   mark
}

type pairMeeting struct {
	mark
	partner trace.Lane
}

type groupMeetings struct {
	party analysis.Party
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

func newMeetings(p *parties) meetings {
	return meetings{parties: p, partial: table.NewSpill[partialMeeting](p.shard.WS)}
}

func (m *meetings) reset() {
	m.byPartner.Clear()
	m.partial.Reset()
	m.pairs, m.groups, m.byGroup = m.pairs[:0], m.groups[:0], m.byGroup[:0]
	m.begin(firstRecord, false)
}

func (m *meetings) begin(at mark, inherits bool) { m.floor, m.inherits = at, inherits }

func (m *meetings) add(at *meeting) {
	if at.party != analysis.Pair {
		m.addParty(at)
	} else if i := m.byPartner.Get(m.partnerKey(at.partner)); i >= 0 {
		m.pairs[i].mark = at.mark
	} else {
		m.byPartner.Put(m.partnerKey(at.partner), int64(len(m.pairs)))
		m.pairs = append(m.pairs, pairMeeting{at.mark, at.partner})
	}
}

func (m *meetings) addParty(at *meeting) {
	i := len(m.groups) - 1
	for i >= 0 && m.byGroup[m.groups[i]].party != at.party.Whole() {
		i--
	}
	if i < 0 {
		m.groups, m.byGroup = append(m.groups, len(m.byGroup)), append(m.byGroup, groupMeetings{party: at.party.Whole(), whole: firstRecord, partial: -1})
	}
	for ; i >= 0 && i+1 < len(m.groups); i++ {
		m.groups[i], m.groups[i+1] = m.groups[i+1], m.groups[i]
	}
	g := &m.byGroup[m.groups[len(m.groups)-1]]
	if g.latest = at.serial; at.party == g.party {
		g.whole, g.partial = at.mark, -1
	} else {
		*m.partial.Add() = partialMeeting{at.mark, at.party, g.partial}
		g.partial = m.partial.Len() - 1
	}
}

// last returns the latest point that has a lane as a partner. It is valid until the next call of any method.
func (m *meetings) last(partner trace.Lane) (*mark, intervalFlags) {
	best := &m.floor
	if i := m.byPartner.Get(m.partnerKey(partner)); i >= 0 && m.pairs[i].serial > best.serial {
		best = &m.pairs[i].mark
	}
	for i := len(m.groups) - 1; i >= 0 && m.byGroup[m.groups[i]].latest > best.serial; i-- {
		g := &m.byGroup[m.groups[i]]
		if !m.has(g.party, partner) {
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
	if best == &m.floor && m.inherits && m.isRemote(partner) {
		return best, continues
	}
	return best, 0
}

// parties knows who belongs to each party, as one lane sees it.
type parties struct {
	shard      *analysis.Shard
	lane, main trace.Lane
	// end follows the last lane of the rank.
	end   trace.Lane
	teams *table.Table[int64]
	// outsiders is open at the table outsidersOf.
	outsiders   *table.Table[int64]
	outsidersOf int64
}

func newParties(s *analysis.Shard) parties {
	return parties{shard: s, main: trace.NoLane, teams: analysis.TeamMembers.Table(s.In), outsiders: analysis.Outsiders.Table(s.In), outsidersOf: -1}
}

// open moves on to a lane, and reports whether it is of another rank.
func (p *parties) open(rank trace.Rank, lane trace.Lane) bool {
	main := p.shard.Lanes.Main(rank)
	if p.lane = lane; main == p.main {
		return false
	}
	p.main, p.end = main, main+trace.Lane(p.shard.Lanes.Threads(rank))
	p.teams.Open(int64(rank))
	return true
}

func (p *parties) hasWorkers() bool { return p.lane == p.main && p.teams.Len() > 0 }

func (p *parties) isRemote(partner trace.Lane) bool { return partner < p.main || partner >= p.end }

// partnerKey is the same for all lanes of another rank.
func (p *parties) partnerKey(partner trace.Lane) int64 {
	if p.isRemote(partner) {
		partner = p.shard.Lanes.Main(p.shard.Lanes.Rank(partner))
	}
	return int64(partner)
}

// has is false for the lanes of the own rank in a group, as a collective does not hold them.
func (p *parties) has(party analysis.Party, partner trace.Lane) bool {
	switch group := party.Group(); {
	case party.IsTeam():
		return !p.isRemote(partner) && p.inTeam(party, int64(partner-p.main))
	case group == trace.NoGroup, !p.isRemote(partner):
		return false
	case group == analysis.Everybody:
		return true
	default:
		_, member := p.shard.Defs.Groups[group].Position(p.shard.Lanes.Rank(partner))
		return member
	}
}

func (p *parties) inTeam(team analysis.Party, thread int64) bool {
	return holds(p.teams, team.MemberKey(thread))
}

func (p *parties) isOutsider(party analysis.Party, partner trace.Lane) bool {
	key, writer := party.OutsiderKey(p.shard.Lanes.Rank(partner), p.shard.Count)
	if writer != p.outsidersOf {
		p.outsiders.Open(writer)
		p.outsidersOf = writer
	}
	return holds(p.outsiders, key)
}

func holds(keys *table.Table[int64], key int64) bool {
	after := keys.Search(key)
	return after > 0 && *keys.At(after - 1) == key
}
