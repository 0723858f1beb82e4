package otf2

import (
	"strings"

	"longpole/internal/trace"
)

// The records of thread teams and locks, which have consecutive numbers.
const (
	eventThreadFork = 53 + iota
	eventThreadJoin
	eventTeamBegin
	eventTeamEnd
	eventAcquireLock
	eventReleaseLock
)

var teamKinds = [...]trace.Kind{trace.Fork, trace.Join, trace.TeamBegin, trace.TeamEnd, trace.Acquire, trace.Release}

// YieldTeams makes the reader a trace.TeamReader.
func (r *reader) YieldTeams() { r.yieldsTeams = true }

// isTeamEvent reports whether a type of record yields an event of teams or locks in this stream.
func (r *reader) isTeamEvent(kind byte) bool {
	return r.teamed && (kind >= eventThreadFork && kind <= eventReleaseLock || kind >= eventThreadCreate && kind <= eventThreadEnd)
}

// decodeTeamEvent reports false for the locks and threads of other libraries than OpenMP and POSIX threads.
func (r *reader) decodeTeamEvent(kind byte, e *trace.Event) bool {
	c := &r.fields
	if kind >= eventThreadCreate {
		return r.decodeThreadEvent(kind, e)
	}
	switch e.Kind = teamKinds[kind-eventThreadFork]; e.Kind {
	case trace.TeamBegin:
		team := r.locals.global(mapComm, c.c32())
		e.Request = uint64(team)
		e.Tag, _ = r.archive.teamSizes.get(team)
	case trace.Acquire, trace.Release:
		paradigm := c.u8()
		e.Request, e.Tag = uint64(c.c32()), c.c32()
		if paradigm == paradigmPthread {
			// The id 0 is for an object that is not known.
			e.Kind, e.Request = mutexKinds[kind-eventAcquireLock], e.Request+1
		}
		return paradigm == paradigmOpenMP || paradigm == paradigmPthread
	}
	return true
}

// teamSizes counts the members of each communicator that is not MPI's.
func teamSizes(g *globals) (sizes table[uint32]) {
	for _, comm := range g.comms {
		listed, isList := g.threadLists.get(comm.value.group)
		switch group, ok := g.groups.get(comm.value.group); {
		case !ok && isList:
			sizes = append(sizes, row[uint32]{comm.id, listed})
		case !ok || group.paradigm == paradigmMPI:
		case group.kind == groupCommSelf:
			sizes = append(sizes, row[uint32]{comm.id, 1})
		default:
			sizes = append(sizes, row[uint32]{comm.id, uint32(len(group.members))})
		}
	}
	return sizes
}

// constructPrefixes knows constructs by their names in lower case, where the role is missing or too coarse.
var constructPrefixes = []struct {
	prefix    string
	construct trace.Construct
}{
	{"omp_set_lock", trace.LockCall}, {"omp_set_nest_lock", trace.LockCall},
	{"!$omp wait_lock", trace.LockCall}, {"!$omp wait_nest_lock", trace.LockCall},
	{"omp_", trace.RuntimeCall}, {"pthread_", trace.NoConstruct}, {"!$omp parallel", trace.Parallel},
	{"!$omp implicit barrier", trace.ImplicitBarrier}, {"!$omp ibarrier", trace.ImplicitBarrier},
	{"openmp implicit barrier", trace.ImplicitBarrier}, {"openmp barrier", trace.ExplicitBarrier},
	{"openmp parallel", trace.Parallel}, {"openmp critical", trace.Critical}, {"openmp set ", trace.LockCall},
	{"openmp unset ", trace.RuntimeCall}, {"openmp test ", trace.RuntimeCall},
}

var constructRoles = map[uint8]trace.Construct{
	roleParallel: trace.Parallel, roleImplicitBarrier: trace.ImplicitBarrier, roleBarrier: trace.ExplicitBarrier, roleCritical: trace.Critical,
	roleTaskCreate: trace.TaskCreate, roleTaskWait: trace.TaskWait,
}

// constructOf tells the regions of a threading runtime apart.
func constructOf(name string, role uint8) trace.Construct {
	for _, rule := range constructPrefixes {
		if strings.HasPrefix(name, rule.prefix) {
			return rule.construct
		}
	}
	return constructRoles[role]
}
