package otf2write

import (
	"cmp"
	"slices"

	"longpole/internal/trace"
)

// The roles of OpenMP's regions, beside RoleBarrier and RoleWrapper.
const (
	RoleLoop            Role = 3
	RoleParallel        Role = 5
	RoleCritical        Role = 12
	RoleCriticalBlock   Role = 13
	RoleImplicitBarrier Role = 16
	RoleTask            Role = 20
	RoleTaskCreate      Role = 21
	RoleTaskWait        Role = 22
)

var roleOfConstruct = map[trace.Construct]Role{
	trace.NoConstruct: RoleWrapper, trace.TaskCreate: RoleTaskCreate, trace.TaskWait: RoleTaskWait, trace.Parallel: RoleParallel,
	trace.ImplicitBarrier: RoleImplicitBarrier, trace.ExplicitBarrier: RoleBarrier,
	trace.Critical: RoleCritical, trace.LockCall: RoleWrapper, trace.RuntimeCall: RoleWrapper,
}

// OfThreads defines a construct of OpenMP, or a call of POSIX threads.
func OfThreads(r trace.Region) Region {
	if r.Construct.IsPOSIX() {
		return Region{Name: r.Name, File: "PTHREAD", Paradigm: Pthread, Role: cmp.Or(rolesOfThreadCalls[r.Name], RoleWrapper)}
	}
	return Region{Name: r.Name, File: r.File, Line: r.Line, Paradigm: OpenMP, Role: roleOfConstruct[r.Construct]}
}

// AddTeam defines a team of a rank's threads, and returns its id for a TeamBegin. It takes the next id of a communicator.
func (a *Archive) AddTeam(rank trace.Rank, threads ...int) uint64 {
	streams := make([]trace.Rank, len(threads))
	for i, thread := range threads {
		streams[i] = trace.Rank(a.firstStream[rank] + thread)
	}
	a.comms = append(a.comms, communicator{team: streams, paradigm: OpenMP})
	return uint64(len(a.comms) - 1)
}

func (a *Archive) hasTeams(of Paradigm) bool {
	return slices.ContainsFunc(a.comms, func(c communicator) bool { return c.paradigm == of })
}

// teamFields encodes the payload of an event of teams or locks.
func (s *Stream) teamFields(e *trace.Event) {
	switch e.Kind {
	case trace.TeamBegin:
		s.teams = append(s.teams, uint32(e.Request))
		s.compressed32(uint32(e.Request))
	case trace.TeamEnd:
		// The record repeats the id of the team, which the event lacks.
		id := none
		if last := len(s.teams) - 1; last >= 0 {
			id, s.teams = s.teams[last], s.teams[:last]
		}
		s.compressed32(id)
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
}

// locations lists all streams, as teams refer to them by position.
func (a *Archive) locations() []trace.Rank {
	locations := make([]trace.Rank, len(a.streams))
	for i := range a.streams {
		locations[i] = trace.Rank(a.streams[i].location())
	}
	return locations
}
