package sim

import (
	"fmt"
	"slices"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Pragma is the place of an OpenMP directive. It has the regions that Score-P would define there.
type Pragma struct {
	parallel, loop, barrier, implicitBarrier, critical, criticalBlock *Func
}

// PragmaAt declares a directive. Programs may share it.
func PragmaAt(file string, line int) *Pragma {
	construct := func(name string, role otf2write.Role) *Func {
		name = fmt.Sprintf("!$omp %s @%s:%d", name, file, line)
		return &Func{otf2write.Region{Name: name, File: file, Line: line, Paradigm: otf2write.OpenMP, Role: role}}
	}
	return &Pragma{
		construct("parallel", otf2write.RoleParallel), construct("for", otf2write.RoleLoop),
		construct("barrier", otf2write.RoleBarrier), construct("implicit barrier", otf2write.RoleImplicitBarrier),
		construct("critical", otf2write.RoleCritical), construct("critical sblock", otf2write.RoleCriticalBlock),
	}
}

func runtimeCall(name string) *Func {
	return &Func{otf2write.Region{Name: name, File: "OMP", Paradigm: otf2write.OpenMP, Role: otf2write.RoleWrapper}}
}

var setLock, unsetLock = runtimeCall("omp_set_lock"), runtimeCall("omp_unset_lock")

// team is one execution of a parallel region.
type team struct {
	id   uint64
	size int
	// barrier is the one that its threads come to next, and end the point at which the leader joins them.
	barrier, end *meeting
}

// meeting is a point that some threads have yet to reach.
type meeting struct {
	missing  int
	latest   trace.Ticks
	sleepers []*Rank
}

func (m *meeting) arrive(r *Rank) {
	m.latest = max(m.latest, r.now)
	if m.missing--; m.missing == 0 {
		for _, sleeper := range m.sleepers {
			r.engine.wake(sleeper)
		}
	}
}

// await arrives, and returns when the last thread did.
func (m *meeting) await(r *Rank) trace.Ticks {
	if m.arrive(r); m.missing > 0 {
		m.sleepers = append(m.sleepers, r)
		r.sleep()
	}
	return m.latest
}

// Parallel runs a parallel region, which ends in a barrier, on this thread and on the
// workers. Those are free threads, with higher numbers.
func (r *Rank) Parallel(at *Pragma, workers []int, body func(*Rank)) {
	e, size := r.engine, 1+len(workers)
	e.forked = e.forked || len(r.threads) > 1
	t := &team{id: r.teamID(workers), size: size, barrier: &meeting{missing: size}, end: &meeting{missing: size}}
	takePart := func(r *Rank) {
		outer := r.team
		r.team = t
		r.record(&trace.Event{Time: r.now, Kind: trace.TeamBegin, Request: t.id})
		r.Enter(at.parallel)
		r.runWhole(body)
		r.teamBarrier(at.implicitBarrier, metric.WaitImplicitBarrier)
		r.leave()
		r.record(&trace.Event{Time: r.now, Kind: trace.TeamEnd})
		r.team = outer
	}
	r.record(&trace.Event{Time: r.now, Kind: trace.Fork, Tag: uint32(size)})
	for _, worker := range workers {
		r.start(worker, r.changes, func(w *Rank) {
			takePart(w)
			t.end.arrive(w)
		})
	}
	r.resumeAfter(r.now)
	takePart(r)
	r.resumeAfter(t.end.await(r))
	r.record(&trace.Event{Time: r.now, Kind: trace.Join})
}

// Spawn runs a function on a free thread that belongs to no team. Nothing waits for it, and the trace does not say who started it.
func (r *Rank) Spawn(thread int, f *Func, body func(*Rank)) {
	r.start(thread, changes{scale: 1}, func(helper *Rank) {
		helper.Enter(f)
		helper.runWhole(body)
		helper.leave()
	})
}

func (r *Rank) start(thread int, inherited changes, job func(*Rank)) {
	if thread <= r.thread || thread >= len(r.threads) || r.threads[thread].job != nil || r.threads[thread].now > r.now {
		r.failf("starts thread %d, which is not a free one after %d", thread, r.thread)
	}
	started := &r.threads[thread]
	started.job, started.changes = job, inherited
	started.resumeAfter(r.now)
	r.engine.wake(started)
}

// resumeAfter spends the runtime's overhead once something has happened.
func (r *Rank) resumeAfter(t trace.Ticks) { r.pass(max(r.now, t) + r.engine.program.ThreadOverhead) }

func (r *Rank) teamID(workers []int) uint64 {
	if r.engine.archive == nil {
		return 0
	}
	threads := slices.Concat([]int{r.thread}, workers)
	key := fmt.Sprint(threads)
	if _, known := r.teamIDs[key]; !known {
		r.teamIDs[key] = r.engine.archive.AddTeam(trace.Rank(r.id), threads...)
	}
	return r.teamIDs[key]
}

// For runs the thread's share of a loop, which ends in a barrier.
func (r *Rank) For(at *Pragma, share func()) {
	r.Enter(at.loop)
	share()
	r.teamBarrier(at.implicitBarrier, metric.WaitImplicitBarrier)
	r.Leave()
}

// TeamBarrier blocks until all threads of the innermost team have come to it.
func (r *Rank) TeamBarrier(at *Pragma) { r.teamBarrier(at.barrier, metric.WaitExplicitBarrier) }

func (r *Rank) teamBarrier(f *Func, wait metric.ID) {
	t := r.innermostTeam(f)
	r.enter(f)
	barrier := t.barrier
	if barrier.missing == 1 {
		t.barrier = &meeting{missing: t.size}
	}
	last := barrier.await(r)
	r.engine.waits[wait] += last - r.now
	r.resumeAfter(last)
	r.leave()
}

func (r *Rank) innermostTeam(user *Func) *team {
	if r.team == nil {
		r.failf("enters %s outside a parallel region", user.Name())
	}
	return r.team
}

// lock goes to the threads in the order in which they ask for it.
type lock struct {
	id           uint64
	acquisitions uint32
	// queue holds the thread that has it, and then those that wait.
	queue    []*Rank
	released trace.Ticks
	// sleepers await a condition.
	sleepers []*Rank
}

// Critical runs a body while no other thread of the rank is in the same section.
func (r *Rank) Critical(at *Pragma, body func()) {
	r.acquire(at.critical, at, metric.WaitCritical)
	r.Enter(at.criticalBlock)
	body()
	r.leave()
	r.release(at)
}

// SetLock blocks until the thread has one of its rank's locks.
func (r *Rank) SetLock(number int) {
	r.acquire(setLock, number, metric.WaitLock)
	r.leave()
}

// UnsetLock gives a lock up.
func (r *Rank) UnsetLock(number int) {
	r.enter(unsetLock)
	r.release(number)
}

// acquire enters f, and gets a lock in it.
func (r *Rank) acquire(f *Func, key any, wait metric.ID) {
	r.innermostTeam(f)
	r.enter(f)
	l, waited := r.takeLock(key)
	r.engine.waits[wait] += waited
	r.record(&trace.Event{Time: r.now, Kind: trace.Acquire, Request: l.id, Tag: l.acquisitions})
}

func (r *Rank) takeLock(key any) (l *lock, waited trace.Ticks) {
	l = r.lock(key)
	r.awaitTurn(l)
	waited = max(0, l.released-r.now)
	r.resumeAfter(l.released)
	l.acquisitions++
	return l, waited
}

func (p *process) lock(key any) *lock {
	if p.locks[key] == nil {
		p.locks[key] = &lock{id: uint64(len(p.locks))}
	}
	return p.locks[key]
}

// awaitTurn queues for a lock, once no other thread can come earlier.
func (r *Rank) awaitTurn(l *lock) {
	r.engine.wakeAt(r, r.now)
	r.sleep()
	if l.queue = append(l.queue, r); len(l.queue) > 1 {
		r.sleep()
	}
}

// release gives a lock up, and leaves the region in which it does so.
func (r *Rank) release(key any) {
	l := r.passLock(key)
	r.record(&trace.Event{Time: r.now, Kind: trace.Release, Request: l.id, Tag: l.acquisitions})
	r.leave()
}

func (r *Rank) passLock(key any) *lock {
	l := r.locks[key]
	r.passOn(l)
	return l
}

func (r *Rank) passOn(l *lock) {
	if l == nil || len(l.queue) == 0 || l.queue[0] != r {
		r.failf("releases a lock that thread %d does not have", r.thread)
	}
	if l.queue, l.released = l.queue[1:], r.now; len(l.queue) > 0 {
		r.engine.wake(l.queue[0])
	}
}
