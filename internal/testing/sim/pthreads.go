package sim

import (
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

func posixCall(name string) *Func {
	region, _ := trace.POSIXCall(name)
	return &Func{otf2write.OfThreads(region)}
}

var (
	createThread, joinThread = posixCall("pthread_create"), posixCall("pthread_join")
	lockMutex, unlockMutex   = posixCall("pthread_mutex_lock"), posixCall("pthread_mutex_unlock")
	awaitChange, tellChange  = posixCall("pthread_cond_wait"), posixCall("pthread_cond_broadcast")
	threadBarrier            = posixCall("pthread_barrier_wait")
)

// Thread is one that has been created.
type Thread struct {
	id  uint64
	end *meeting
}

// Create runs a function on a free thread with a higher number.
func (r *Rank) Create(thread int, f *Func, body func(*Rank)) Thread {
	r.created++
	t := Thread{r.created, &meeting{missing: 2}}
	r.enter(createThread)
	r.record(&trace.Event{Time: r.now, Kind: trace.ThreadCreate, Request: t.id})
	r.leave()
	r.start(thread, r.changes, func(r *Rank) {
		r.record(&trace.Event{Time: r.now, Kind: trace.ThreadBegin, Request: t.id})
		r.Enter(f)
		r.runWhole(body)
		r.leave()
		r.record(&trace.Event{Time: r.now, Kind: trace.ThreadEnd, Request: t.id})
		t.end.arrive(r)
	})
	return t
}

// Join blocks until a thread has ended.
func (r *Rank) Join(t Thread) {
	r.enter(joinThread)
	r.resumeAfter(t.end.await(r))
	r.record(&trace.Event{Time: r.now, Kind: trace.ThreadWait, Request: t.id})
	r.leave()
}

// Lock blocks until the thread has one of its rank's mutexes, which count from 1.
func (r *Rank) Lock(mutex uint64) {
	r.enter(lockMutex)
	r.engine.waits[metric.WaitMutex] += r.getMutex(mutex)
	r.leave()
}

type mutexKey uint64

func (r *Rank) getMutex(mutex uint64) (waited trace.Ticks) {
	l, waited := r.takeLock(mutexKey(mutex))
	r.record(&trace.Event{Time: r.now, Kind: trace.MutexAcquire, Request: mutex, Tag: l.acquisitions})
	return waited
}

func (r *Rank) freeMutex(mutex uint64) *lock {
	l := r.passLock(mutexKey(mutex))
	r.record(&trace.Event{Time: r.now, Kind: trace.MutexRelease, Request: mutex, Tag: l.acquisitions})
	return l
}

// Unlock gives a mutex up.
func (r *Rank) Unlock(mutex uint64) {
	r.enter(unlockMutex)
	r.freeMutex(mutex)
	r.leave()
}

// Await gives a mutex up until another thread calls Broadcast for it.
func (r *Rank) Await(mutex uint64) {
	r.enter(awaitChange)
	l := r.freeMutex(mutex)
	l.sleepers = append(l.sleepers, r)
	r.sleep()
	r.getMutex(mutex)
	r.leave()
}

// Broadcast wakes the threads that await a mutex, which this one has.
func (r *Rank) Broadcast(mutex uint64) {
	r.enter(tellChange)
	r.leave()
	l := r.locks[mutexKey(mutex)]
	for _, sleeper := range l.sleepers {
		sleeper.pass(r.now)
		r.engine.wake(sleeper)
	}
	l.sleepers = nil
}

// ThreadBarrier blocks until so many of the rank's threads have come to it.
func (r *Rank) ThreadBarrier(threads int) {
	r.enter(threadBarrier)
	if r.barrier == nil || r.barrier.missing == 0 {
		r.barrier = &meeting{missing: threads}
	}
	last := r.barrier.await(r)
	r.engine.waits[metric.WaitThreadBarrier] += last - r.now
	r.resumeAfter(last)
	r.leave()
}
