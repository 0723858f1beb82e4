package kineto

import (
	"slices"
	"strings"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// groups turns what the file says of process groups into communicators.
type groups struct {
	// described has the groups that NCCL's records name, and positions finds them.
	described []describedGroup
	positions map[describedGroup]int32

	ids   split.Groups
	comms map[trace.Comm]trace.CommID
	// ofEveryone has, by name, the communicators of all ranks.
	ofEveryone     map[string]trace.CommID
	placesAreRanks *bool
}

// describedGroup has its members as text, such as "[0, 2, 4]". A long list is cut short with "...".
type describedGroup struct {
	name, members string
	size          int64
}

func (g *groups) position(described describedGroup) int32 {
	position, known := g.positions[described]
	if !known {
		if g.positions == nil {
			g.positions = map[describedGroup]int32{}
		}
		position = int32(len(g.described))
		g.positions[described], g.described = position, append(g.described, described)
	}
	return position
}

// reach is how many ranks the described groups show the run to have.
func (g *groups) reach() (ranks int64) {
	for _, described := range g.described {
		for _, member := range described.list() {
			ranks = max(ranks, int64(member)+1)
		}
	}
	return ranks
}

// list is nil unless the members are all there, or lie at equal strides.
func (d describedGroup) list() (members []trace.Rank) {
	for field := range strings.FieldsFuncSeq(d.members, func(c rune) bool { return strings.ContainsRune("[], .", c) }) {
		member := value(field).number()
		if member < 0 || member >= trace.MaxRanks {
			return nil
		}
		members = append(members, trace.Rank(member))
	}
	if !strings.Contains(d.members, "...") {
		return members
	}
	if len(members) < 3 || d.size < int64(len(members)) || d.size > trace.MaxRanks {
		return nil
	}
	whole := make([]trace.Rank, d.size)
	for i := range whole {
		whole[i] = members[0] + trace.Rank(i)*(members[1]-members[0])
	}
	if last := len(members) - 1; !slices.Equal(whole[:last], members[:last]) || whole[len(whole)-1] != members[last] {
		return nil
	}
	return whole
}

func (f *file) addComm(comm trace.Comm) trace.CommID {
	id, known := f.groups.comms[comm]
	if !known {
		if f.groups.comms == nil {
			f.groups.comms = map[trace.Comm]trace.CommID{}
		}
		id = trace.CommID(len(f.defs.Comms))
		f.groups.comms[comm], f.defs.Comms = id, append(f.defs.Comms, comm)
	}
	return id
}

// commOfEveryone is NoComm in a run of one rank.
func (f *file) commOfEveryone(comm trace.Comm) trace.CommID {
	id, known := f.groups.ofEveryone[comm.Name]
	if len(f.defs.Processes) < 2 {
		return trace.NoComm
	} else if known {
		return id
	}
	members := make([]trace.Rank, len(f.defs.Processes))
	for i := range members {
		members[i] = trace.Rank(i)
	}
	if f.groups.ofEveryone == nil {
		f.groups.ofEveryone = map[string]trace.CommID{}
	}
	comm.Group = f.groups.ids.Add(members)
	f.groups.ofEveryone[comm.Name] = f.addComm(comm)
	return f.groups.ofEveryone[comm.Name]
}

func (f *file) glooMessages() trace.CommID {
	return f.commOfEveryone(trace.Comm{Name: "gloo messages", StandIn: true})
}

// configuredComm is NoComm for a group of one, or one that cannot be the rank's. An empty list of members stands for all ranks.
func (c *converter) configuredComm(library string, g *configuredGroup) trace.CommID {
	comm, ranks := trace.Comm{Name: library + " group " + g.Name, Numbered: true}, len(c.defs.Processes)
	if len(g.Members) == 0 && (g.Size <= 0 || g.Size == int64(ranks)) {
		return c.commOfEveryone(comm)
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(g.Members)))
	if len(distinct) < max(2, len(g.Members)) || distinct[0] < 0 || distinct[len(distinct)-1] >= trace.Rank(ranks) || !slices.Contains(distinct, c.rank) {
		return trace.NoComm
	}
	comm.Group = c.groups.ids.Add(g.Members)
	return c.addComm(comm)
}

// describedComm prefers the members in pg_config, which are never cut short.
func (c *converter) describedComm(d describedGroup) trace.CommID {
	if i := slices.IndexFunc(c.configured, func(g configuredGroup) bool { return g.Name == d.name && len(g.Members) > 0 }); i >= 0 && !c.merged {
		return c.configuredComm("NCCL", &c.configured[i])
	}
	return c.configuredComm("NCCL", &configuredGroup{Name: d.name, Size: max(d.size, 1), Members: d.list()})
}

// memberAt is NoRank for a place that a communicator does not have.
func (f *file) memberAt(comm trace.CommID, place trace.Rank) trace.Rank {
	if comm == trace.NoComm {
		return trace.NoRank
	}
	if members := f.groups.ids.All[f.defs.Comms[comm].Group].Members; place >= 0 && int(place) < len(members) {
		return members[place]
	}
	return trace.NoRank
}
