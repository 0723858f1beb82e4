package journal

import (
	"math"
	"slices"
	"strings"

	"longpole/internal/trace"
)

// The records of threads.
const (
	recordBlock = 30 + iota
	recordUnblock
	recordPass
	recordTask
	recordTaskEnd
	recordFork
	recordTeam
	recordJoin
	recordThread
)

const taskName = "!$omp task"

func directive(name string, role trace.Construct) trace.Region {
	return trace.Region{Name: name, Paradigm: trace.OpenMP, Construct: role}
}

func posixCall(name string) trace.Region {
	region, _ := trace.POSIXCall(name)
	return region
}

// constructs is in the order of the recorder's.
var constructs = [...]trace.Region{
	directive("!$omp barrier", trace.ExplicitBarrier), directive("!$omp implicit barrier", trace.ImplicitBarrier),
	directive("!$omp taskwait", trace.TaskWait), {Name: taskName},
	directive("!$omp critical", trace.Critical), directive("!$omp ordered", trace.Critical),
	directive("omp_set_lock", trace.LockCall), directive("omp_set_nest_lock", trace.LockCall),
	posixCall("pthread_create"), posixCall("pthread_join"),
	posixCall("pthread_mutex_lock"), posixCall("pthread_mutex_timedlock"), posixCall("pthread_mutex_clocklock"),
	posixCall("pthread_mutex_unlock"),
	posixCall("pthread_rwlock_rdlock"), posixCall("pthread_rwlock_wrlock"), posixCall("pthread_rwlock_unlock"),
	posixCall("pthread_cond_wait"), posixCall("pthread_cond_timedwait"), posixCall("pthread_cond_clockwait"),
	posixCall("pthread_cond_signal"), posixCall("pthread_cond_broadcast"), posixCall("pthread_barrier_wait"),
	posixCall("sem_wait"), posixCall("sem_timedwait"), posixCall("sem_post"),
	posixCall("futex_wait"), posixCall("futex_wake"), directive("!$omp create task", trace.TaskCreate),
}

var parallel = directive("!$omp parallel", trace.Parallel)

// threading is what a thread has to do with the others of its rank.
type threading struct {
	// id is the thread's number among those that were created, or 0.
	id uint64
	// isMember is set while it works for another thread's team, and isIdle from then until the next.
	isMember, isIdle bool
	// held has the locks whose acquisition was recorded.
	held []uint64
}

type directiveAt struct {
	*trace.Region
	address uint64
}

func (t *thread) synchronise(kind uint64, c *cursor) {
	switch kind {
	case recordFork:
		t.standStill(t.stack(c))
		t.add(trace.Event{Time: t.now, Kind: trace.Fork})
	case recordTeam:
		if leader, serial, size, address := c.upTo(maxThreads), c.number(), c.upTo(math.MaxInt32), c.number(); !c.bad {
			t.beginTeam(leader, serial, size, address)
		}
	case recordJoin:
		if t.endTeam() {
			t.add(trace.Event{Time: t.now, Kind: trace.Join})
			t.openGap(t.gap.from)
		}
	case recordThread:
		if t.id, t.call.Exited, t.isIdle = c.number(), false, false; c.number() != 0 {
			t.add(trace.Event{Time: t.now, Kind: trace.ThreadBegin, Request: t.id})
		}
		t.openGap(t.gap.from)
	default:
		if stack, what, object, number := t.stack(c), &constructs[c.upTo(len(constructs)-1)], c.number(), c.number(); !c.bad {
			t.meet(kind, stack, what, object, number)
		}
	}
}

func (t *thread) meet(kind uint64, stack *callPath, what *trace.Region, object, number uint64) {
	switch kind {
	case recordBlock:
		t.block(stack, what, object, number)
	case recordPass:
		t.pass(stack, what, object, number)
	case recordUnblock:
		t.unblock(what, object, number)
	case recordTask:
		if t.isInnermost(inWait) {
			t.open(inTask, t.scopes[len(t.scopes)-1].stack, t.regionOf(what, 0))
			t.inside = false
			t.openGap(t.gap.from)
		}
	case recordTaskEnd:
		if t.close(inTask) {
			t.inside = true
		}
	}
}

// regionOf names a directive as Score-P does. Without debugging information its place is an offset.
func (t *thread) regionOf(what *trace.Region, address uint64) trace.RegionID {
	region, at := *what, t.j.mappingOf(address-1)
	if what.Name[0] != '!' {
		return t.j.f.defs.calledAt(region, t.named.site)
	}
	if at == nil || at.module.isRuntime {
		return t.j.f.defs.region(region)
	}
	m, key := at.module, directiveAt{what, address - 1 - at.bias}
	if id, known := m.directives[key]; known {
		return id
	}
	if file := t.j.f.names.symbolsOf(m); file != nil {
		line := file.EntryLine(key.address)
		region.File, region.Line = line.File, line.Line
	}
	if region.Line > 0 {
		region.Name += " @" + region.Source()
	} else {
		region.Name += " @" + offsetName(m, key.address)
	}
	m.directives[key] = t.j.f.defs.region(region)
	return m.directives[key]
}

// awaited is the construct that the thread waits in, or no region.
func (t *thread) awaited() trace.Region {
	if !t.isInnermost(inWait) {
		return trace.Region{}
	}
	return t.j.f.Region(t.scopes[len(t.scopes)-1].path.region)
}

func (t *thread) isInnermost(name trace.RegionID) bool {
	return len(t.scopes) > 0 && t.scopes[len(t.scopes)-1].name == name
}

// open enters a region as a scope, below the present path.
func (t *thread) open(name trace.RegionID, stack *callPath, region trace.RegionID) {
	if len(t.scopes) < maxScopes {
		t.scopes, t.gap.from = append(t.scopes, scope{t.path.child(region), stack, name}), stack
		t.moveTo(t.now, t.within(stack))
	}
}

// close leaves the innermost scope of a kind with all inside it, and reports whether there was one.
func (t *thread) close(name trace.RegionID) bool {
	for i, s := range slices.Backward(t.scopes) {
		if s.name == name {
			t.closeGap(s.stack)
			t.scopes, t.gap.from, t.inside = t.scopes[:i], s.stack, false
			t.moveTo(t.now, s.path.parent)
			return true
		}
	}
	return false
}

func (t *thread) beginTeam(leader int, serial uint64, size int, address uint64) {
	if leader != t.index {
		// It may not have been seen to leave the last, in a pause.
		t.leaveAll()
		t.isMember, t.call.Exited = true, false
	}
	t.closeGap(t.gap.from)
	team, size := t.j.f.teams.find(regionKey{t.j.rank, leader, serial}, t.index, size)
	t.add(trace.Event{Time: t.now, Kind: trace.TeamBegin, Request: team, Tag: uint32(size)})
	t.open(inTeam, t.gap.from, t.regionOf(&parallel, address))
	t.inside, t.isIdle = false, false
	t.openGap(t.gap.from)
}

func (t *thread) endTeam() bool {
	found := t.close(inTeam)
	if found {
		t.add(trace.Event{Time: t.now, Kind: trace.TeamEnd})
	}
	return found
}

func (t *thread) leaveTeams() {
	for t.endTeam() {
	}
	t.isMember, t.isIdle = false, t.isMember || t.isIdle
}

// leaveCall takes the end of a call or a sleep, or for a member in a barrier, that of its team.
func (t *thread) leaveCall() {
	if t.isMember && t.awaited().Construct.IsBarrier() && !t.asleep {
		t.leaveAll()
	} else if !t.isIdle && !t.call.Exited || t.inside {
		t.leave()
	}
}

// noteStart marks the outermost function of a created thread's stack.
func (t *thread) noteStart(stack *callPath) {
	for ; t.id != 0 && stack.depth > 0; stack = stack.parent {
		stack.startsThread = stack.depth == 1
	}
}

func (t *thread) endThread() {
	if t.id != 0 {
		t.add(trace.Event{Time: t.now, Kind: trace.ThreadEnd, Request: t.id})
	}
	t.id, t.isIdle, t.held = 0, false, t.held[:0]
}

// isHeld reports whether only another thread of the rank can let this one go on.
// A signal's handler or another process may post a semaphore.
func (t *thread) isHeld() bool {
	in := t.awaited()
	timed := in.Construct.IsPOSIX() && (strings.Contains(in.Name, "timed") || strings.Contains(in.Name, "clock"))
	return t.isIdle || in.Name != "" && !timed && in.Construct != trace.SemaphoreWait
}

// lockID folds an address into the ids that OTF2 has, from 1.
func lockID(address uint64) uint64 { return 1 + address%(math.MaxUint32-4) }

func (t *thread) enterConstruct(stack *callPath, what *trace.Region, object uint64) {
	t.standStill(stack)
	switch what.Construct {
	case trace.ConditionSignal, trace.SemaphoreWait, trace.SemaphorePost, trace.ThreadBarrier:
		t.add(trace.Event{Time: t.now, Kind: trace.Object, Request: lockID(object)})
	default:
	}
	t.open(inWait, stack, t.regionOf(what, object))
}

func (t *thread) leaveConstruct() {
	t.close(inWait)
	t.openGap(t.gap.from)
}

func (t *thread) block(stack *callPath, what *trace.Region, object, number uint64) {
	t.enterConstruct(stack, what, object)
	if what.Construct == trace.ConditionWait {
		t.release(what, object, number)
	}
}

// unblock ignores the end of a wait that its team's join has ended already.
func (t *thread) unblock(what *trace.Region, object, number uint64) {
	if !t.isInnermost(inWait) {
		return
	}
	if what.Construct == trace.ThreadJoin && number > 0 {
		t.add(trace.Event{Time: t.now, Kind: trace.ThreadWait, Request: number})
	} else if number > 0 {
		t.acquire(what, object, number)
		t.held = append(t.held[max(0, len(t.held)-maxDepth):], object)
	}
	t.leaveConstruct()
}

func (t *thread) pass(stack *callPath, what *trace.Region, object, number uint64) {
	if what.Construct.TakesLock() {
		t.passThrough(stack)
		t.release(what, object, number)
		return
	}
	t.enterConstruct(stack, what, object)
	switch what.Construct {
	case trace.MutexUnlock:
		t.release(what, object, number)
	case trace.ThreadCall:
		t.add(trace.Event{Time: t.now, Kind: trace.ThreadCreate, Request: number})
	default:
	}
	t.leaveConstruct()
}

func (t *thread) acquire(what *trace.Region, lock, number uint64) {
	t.addLockEvent(what, trace.Acquire, trace.MutexAcquire, lock, number)
}

// release adds the acquisition too if that was not recorded, as OTF2 wants them in pairs.
func (t *thread) release(what *trace.Region, lock, number uint64) {
	if i := slices.Index(t.held, lock); i >= 0 {
		t.held = slices.Delete(t.held, i, i+1)
	} else {
		t.acquire(what, lock, number)
	}
	t.addLockEvent(what, trace.Release, trace.MutexRelease, lock, number)
}

func (t *thread) addLockEvent(what *trace.Region, kind, ifPOSIX trace.Kind, lock, number uint64) {
	if what.Construct.IsPOSIX() {
		kind = ifPOSIX
	}
	t.add(trace.Event{Time: t.now, Kind: kind, Request: lockID(lock), Tag: uint32(number)})
}
