package otf2

import (
	"hash/maphash"
	"slices"

	"longpole/internal/trace"
)

// communicators turns the positions in events into ranks of the run.
type communicators struct {
	// sides has a row for each MPI communicator, whose index is its CommID.
	sides table[commSides]
	// world holds every rank at its own position.
	world   []trace.Rank
	windows table[windowComm]
	// partners has the groups of ranks by their ids, in a trace with windows.
	partners table[[]trace.Rank]

	comms  []trace.Comm
	groups []trace.Group
	// unsound is a communicator's group with a member that is repeated or no rank, if there is one.
	unsound *uint32
	// unmapped is set if the ids in events say nothing. Positions then mean something only in a run with one group.
	unmapped bool
}

// commSides has a second side only for an inter-communicator.
type commSides struct{ a, b *side }

// A side is a group that a communicator uses.
type side struct {
	group trace.Group
	// peers holds the rank that each position in an event stands for.
	peers       []trace.Rank
	self, sound bool
	// id is NoGroup until an intra-communicator needs one.
	id trace.GroupID
}

func newCommunicators(g *globals, ranks int) *communicators {
	b := commBuilder{
		communicators: &communicators{world: make([]trace.Rank, ranks)},
		globals:       g,
		built:         map[uint32]*side{},
		joined:        map[[2]*side]trace.GroupID{},
		byMembers:     map[uint64][]trace.GroupID{},
		seenIn:        make([]*side, ranks),
	}
	for r := range b.world {
		b.world[r] = trace.Rank(r)
	}
	for _, r := range g.comms {
		b.add(r.id, r.value)
	}
	b.addWindows()
	return b.communicators
}

type commBuilder struct {
	*communicators
	globals *globals
	built   map[uint32]*side
	joined  map[[2]*side]trace.GroupID
	// byMembers finds groups by a hash of their members.
	byMembers map[uint64][]trace.GroupID
	hash      maphash.Hash
	// seenIn is the side in which each rank was met last.
	seenIn []*side
}

func (b *commBuilder) add(id uint64, def commDef) {
	sides := commSides{a: b.side(def.group)}
	if def.inter {
		sides.b = b.side(def.otherGroup)
	}
	if sides.a == nil || def.inter && sides.b == nil {
		return
	}
	comm := trace.Comm{Name: b.globals.texts.get(def.name), Group: trace.NoGroup}
	if !def.inter && sides.a.sound && len(sides.a.group.Members) > 1 {
		comm.Group = b.groupID(sides.a)
	}
	if def.inter && sides.a.sound && sides.b.sound {
		b.join(&comm, sides)
	}
	b.sides = append(b.sides, row[commSides]{id, sides})
	b.comms = append(b.comms, comm)
}

// join gives an inter-communicator its members, unless a group is empty or they share a rank.
func (b *commBuilder) join(comm *trace.Comm, sides commSides) {
	key := [2]*side{sides.a, sides.b}
	both, known := b.joined[key]
	if first, second := sides.a.group.Members, sides.b.group.Members; !known {
		if both = trace.NoGroup; len(first) > 0 && len(second) > 0 && !slices.ContainsFunc(first, sides.b.holds) {
			both = b.groupID(&side{group: trace.NewGroup(slices.Concat(first, second)), id: trace.NoGroup})
		}
		b.joined[key] = both
	}
	if both != trace.NoGroup {
		comm.Both, comm.FirstSize = both, len(sides.a.group.Members)
	}
}

// side returns nil for a group that is not defined, or whose members are not
// ranks but another paradigm's locations, as a thread team's are.
func (b *commBuilder) side(id uint32) *side {
	if s, ok := b.built[id]; ok {
		return s
	}
	def, ok := b.globals.groups.get(id)
	if _, own := b.globals.commLocations[def.paradigm]; !ok || own && def.paradigm != paradigmMPI {
		return nil
	}
	s := &side{self: def.kind == groupCommSelf, sound: true, id: trace.NoGroup}
	b.built[id] = s
	if s.self {
		return s
	}
	s.peers = make([]trace.Rank, len(def.members))
	for i, member := range def.members {
		if member >= uint64(len(b.world)) || b.seenIn[member] == s {
			s.peers[i], s.sound, b.unsound = trace.NoRank, false, &id
			continue
		}
		s.peers[i], b.seenIn[member] = trace.Rank(member), s
	}
	s.group = trace.NewGroup(s.peers)
	if def.globalMembers {
		s.peers = b.world
	}
	return s
}

func (b *commBuilder) groupID(s *side) trace.GroupID {
	if s.id != trace.NoGroup {
		return s.id
	}
	b.hash.Reset()
	for _, member := range s.group.Members {
		maphash.WriteComparable(&b.hash, member)
	}
	key := b.hash.Sum64()
	for _, id := range b.byMembers[key] {
		if slices.Equal(b.groups[id].Members, s.group.Members) {
			s.id = id
			return id
		}
	}
	s.id = trace.GroupID(len(b.groups))
	b.groups = append(b.groups, s.group)
	b.byMembers[key] = append(b.byMembers[key], s.id)
	return s.id
}

// A commView is a communicator as one rank sees it.
type commView struct {
	id    trace.CommID
	peers []trace.Rank
}

func (v *commView) peer(position uint64) int32 {
	if position < uint64(len(v.peers)) {
		return int32(v.peers[position])
	}
	return int32(trace.NoRank)
}

func (c *communicators) view(global uint32, rank trace.Rank) commView {
	i, ok := c.sides.index(uint64(global))
	if c.unmapped {
		i = slices.IndexFunc(c.comms, func(comm trace.Comm) bool { return comm.Group == 0 })
		ok = len(c.groups) == 1
	}
	if !ok {
		return commView{id: trace.NoComm}
	}
	v := commView{id: trace.CommID(i)}
	switch s := c.sides[i].value; {
	case s.b == nil && s.a.self:
		v.peers = c.world[rank : rank+1]
	case s.b == nil:
		v.peers = s.a.peers
	case s.a.holds(rank), s.a.self && !s.b.holds(rank):
		v.peers = s.b.peers
	case s.b.holds(rank), s.b.self:
		v.peers = s.a.peers
	}
	return v
}

func (s *side) holds(rank trace.Rank) bool {
	_, ok := s.group.Position(rank)
	return ok
}
