package otf2write

import "longpole/internal/trace"

// The roles of OpenMP's regions, beside RoleBarrier and RoleWrapper.
const (
	RoleLoop            Role = 3
	RoleParallel        Role = 5
	RoleCritical        Role = 12
	RoleImplicitBarrier Role = 16
	RoleTask            Role = 20
	RoleTaskWait        Role = 22
)

// recordThreadFork is the first of the records of teams and locks, which are in the order of their kinds.
const recordThreadFork = 53

// firstTeamID is above the ids of all other communicators.
const firstTeamID = 1 << 30

type team struct {
	rank    trace.Rank
	threads []int
}

// AddTeam defines a team of a rank's threads, and returns its id for a TeamBegin.
func (a *Archive) AddTeam(rank trace.Rank, threads ...int) uint64 {
	a.teams = append(a.teams, team{rank, threads})
	return firstTeamID + uint64(len(a.teams)-1)
}

// WriteTeamEvent appends an event of one of the kinds of teams and locks. A TeamEnd needs Request too.
func (s *Stream) WriteTeamEvent(e *trace.Event) {
	s.begin(e.Time, recordThreadFork+byte(e.Kind-trace.Fork))
	s.byte(0)
	start := len(s.buf)
	switch e.Kind {
	case trace.TeamBegin, trace.TeamEnd:
		s.compressed32(uint32(e.Request))
	case trace.Join:
		s.byte(byte(OpenMP))
	case trace.Fork:
		s.byte(byte(OpenMP))
		s.compressed32(e.Tag)
	default:
		s.byte(byte(OpenMP))
		s.compressed32(uint32(e.Request))
		s.compressed32(e.Tag)
	}
	s.buf[start-1] = byte(len(s.buf) - start)
}

// defineTeams lists all streams as OpenMP's locations, and each team by its positions among them.
func (a *Archive) defineTeams(f *definitionFile) {
	if len(a.teams) == 0 {
		return
	}
	group := func(kind byte, members []trace.Rank) int {
		f.define(definitionGroup, f.groups, f.name(""), byte(0), members, kind, byte(OpenMP), 0)
		f.groups++
		return f.groups - 1
	}
	var locations []trace.Rank
	for i := range a.streams {
		locations = append(locations, trace.Rank(a.streams[i].location()))
	}
	group(groupOfLocations, locations)
	for i, t := range a.teams {
		var members []trace.Rank
		for _, thread := range t.threads {
			members = append(members, trace.Rank(a.firstStream[t.rank]+thread))
		}
		f.define(definitionComm, firstTeamID+i, f.name(""), group(groupOfRanks, members), none, 0)
	}
}
