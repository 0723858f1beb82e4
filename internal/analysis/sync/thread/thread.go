// Package thread is the unit of threads that let each other go on, as docs/metrics.md defines it: the creation
// and joins of POSIX threads, their mutexes, conditions, semaphores and barriers, and OpenMP's tasks.
//
// No trace says which thread let another go on, and some do not say on which object. So each call becomes
// steps on an object, and once all of a rank's lanes are read, each object's steps are paired by their times.
package thread

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Kind is what the scan does with those. A trace that defines none of their regions is spared the cost.
var Kind = scan.Kind{New: func(e *scan.Env) scan.Unit {
	if !slices.ContainsFunc(e.Shard.Defs.Regions, func(r trace.Region) bool { return r.Construct.IsPOSIX() || r.Construct == trace.TaskCreate }) {
		return nil
	}
	trace.WithTeams(e.Reader)
	const recheckSeconds = 100e-6
	ws := e.Shard.WS
	return &unit{
		Env: e, recheck: trace.Ticks(recheckSeconds * float64(e.Shard.Defs.TicksPerSecond)),
		steps: table.NewSorter[step](ws), edges: table.NewSorter[edge](ws), queue: newQueue(ws),
	}
}}

type unit struct {
	*scan.Env
	// recheck is the most that a thread takes to find its condition still false, and wait again.
	recheck trace.Ticks
	steps   *table.Sorter[step]
	edges   *table.Sorter[edge]
	// bases takes the number of a thread that has yet to begin to the call path that created it.
	bases flatmap.Map
	// joinsUnknown is set once a join has not said which thread it joined.
	joinsUnknown bool
	laneState
	objectState
	queue queue
}

// laneState is the part of a unit that starts afresh with each lane.
type laneState struct {
	// open is the call that the lane is in, and woken the wait on a condition that it left with its last event.
	open, woken call
	// outer is the call path before the event at hand, and named the object of the call that follows.
	outer analysis.LocalPath
	named uint64
	// mutex is the last that the lane used. A condition is known by its mutex, which is that if a signal names none.
	mutex uint64
	// awaits is set once the lane has waited on a condition, and ended once it has recorded its end.
	awaits, ended bool
	// base is the depth of the stack below the thread that the lane runs.
	base int
	// moved is the call, of no length, at which the call path last changed.
	moved analysis.Call
}

// call is absent while its construct is trace.NoConstruct.
type call struct {
	construct trace.Construct
	analysis.Call
	path, outer analysis.LocalPath
	depth       int
	// object is 0 if it is not known.
	object uint64
}

// An action is what a step does to its object.
type action int64

const (
	// give is an unlock, a post, a creation or a thread's end. lend is the release of a mutex by a wait on a condition.
	give action = iota
	lend
	signal
	// await is a call that may have waited for one of those, and begin a thread's wait for its creation.
	await
	begin
	// take follows what may have taken an item from a queue.
	take
	arrive
)

// The classes of object, whose ids are apart.
const (
	mutexes = iota
	semaphores
	barriers
	tasks
	creations
	ends
	classBits = 3
)

func (u *unit) add(what action, class int64, object uint64, at trace.Ticks, c analysis.Call, path analysis.LocalPath) {
	r := u.AddOperation(trace.Mark, at, c, path)
	r.Request, r.Bytes = object<<(classBits+1)>>1|uint64(class), int64(what)
}

func (u *unit) Before(e *trace.Event) {
	if u.Taken == 0 {
		u.laneState = laneState{}
	}
	u.outer = u.Path
	if e.Kind != trace.Enter && e.Kind != trace.Object {
		u.endWoken()
	}
	switch e.Kind {
	case trace.Object:
		u.named = e.Request
	case trace.MutexAcquire, trace.MutexRelease:
		u.mutex, u.open.object = e.Request, e.Request
	case trace.ThreadWait:
		u.open.object = e.Request + 1
	case trace.ThreadCreate:
		base := u.Path
		if u.open.construct != trace.NoConstruct {
			base = u.open.outer
		}
		u.bases.Put(baseKey(e.Request), int64(base))
		u.add(give, creations, e.Request+1, e.Time, u.Mark(e.Time), u.Path)
	case trace.ThreadBegin:
		u.beginThread(e)
	case trace.ThreadEnd:
		u.endThread(e)
	default:
	}
}

// beginThread has the lane idle until the creation, and then go on from its creator's call path, if that came on a lower lane.
func (u *unit) beginThread(e *trace.Event) {
	if u.Thread == 0 {
		return
	}
	idle := u.Mark(u.Latest())
	idle.Length = e.Time - idle.Enter
	u.add(begin, creations, e.Request+1, e.Time, idle, u.Path)
	u.base = u.Depth()
	u.Continue(e.Time, analysis.LocalPath(max(0, u.bases.Take(baseKey(e.Request)))))
}

func baseKey(thread uint64) int64 { return int64(thread << 1 >> 1) }

func (u *unit) endThread(e *trace.Event) {
	if u.Thread == 0 {
		return
	}
	u.endCall(e.Time)
	u.endWoken()
	u.CloseTo(u.base, e.Time)
	u.ended = true
	u.add(give, ends, e.Request+1, e.Time, u.Mark(e.Time), u.Path)
}

func (u *unit) After(e *trace.Event) {
	if e.Kind <= trace.Leave && u.Path != u.outer {
		u.trackTasks(e)
	}
	switch {
	case e.Kind == trace.Enter:
		u.enter(e.Time)
	case u.Depth() < u.open.depth:
		u.endCall(e.Time)
	}
}

// enter leaves alone what a library of communication does with its own threads.
func (u *unit) enter(at trace.Ticks) {
	construct, object := u.Paths.Region(u.Path).Construct, u.named
	u.named = 0
	if construct == trace.ConditionWait && u.woken.construct == construct && u.woken.path == u.Path && at-u.woken.Leave() <= u.recheck {
		// What woke it was not what it waits for, so the wait goes on.
		u.open, u.woken = u.woken, call{}
		return
	}
	u.endWoken()
	if construct.IsPOSIX() && u.open.construct == trace.NoConstruct && !u.Paths.Communicates(u.Path) {
		u.open = call{construct, analysis.Call{Enter: at, Row: u.Row()}, u.Path, u.outer, u.Depth(), object}
	}
}

func (u *unit) endCall(at trace.Ticks) {
	c := u.open
	u.open, c.Length = call{}, at-c.Enter
	start := analysis.Call{Enter: c.Enter, Row: c.Row}
	switch c.construct {
	case trace.MutexLock:
		u.mutex = c.object
		u.add(await, mutexes, c.object, at, c.Call, c.path)
	case trace.MutexUnlock:
		if u.mutex = c.object; u.awaits {
			u.add(take, mutexes, c.object, c.Enter, start, c.path)
		}
		u.add(give, mutexes, c.object, c.Enter, start, c.path)
	case trace.ConditionWait:
		u.mutex, u.woken, u.awaits = c.object, c, true
	case trace.ConditionSignal:
		u.add(signal, mutexes, cmp.Or(c.object, u.mutex), c.Enter, start, c.path)
	case trace.SemaphoreWait:
		u.add(await, semaphores, c.object, at, c.Call, c.path)
		u.add(take, semaphores, c.object, at, u.Mark(at), u.Path)
	case trace.SemaphorePost:
		u.add(give, semaphores, c.object, c.Enter, start, c.path)
	case trace.ThreadBarrier:
		u.add(arrive, barriers, c.object, at, c.Call, c.path)
	case trace.ThreadJoin:
		u.joinsUnknown = u.joinsUnknown || c.object == 0
		u.add(await, ends, c.object, at, c.Call, c.path)
	default:
	}
}

func (u *unit) endWoken() {
	if c := &u.woken; c.construct != trace.NoConstruct {
		u.add(lend, mutexes, c.object, c.Enter, analysis.Call{Enter: c.Enter, Row: c.Row}, c.path)
		u.add(await, mutexes, c.object, c.Leave(), c.Call, c.path)
		*c = call{}
	}
}

func (u *unit) EndLane() {
	u.endCall(u.Latest())
	u.endWoken()
	if u.joinsUnknown && u.Thread > 0 && !u.ended && !u.Continued {
		u.add(give, ends, 0, u.Latest(), analysis.Call{Enter: u.Latest(), Row: u.Row()}, u.Path)
	}
}

func (u *unit) Operation(r *scan.Record, key analysis.RecordKey) {
	*u.steps.Add() = step{int64(r.Request), key, action(r.Bytes), r.Call, analysis.LocalPath(r.Path)}
}

func (u *unit) EndRank() {
	u.settle()
	u.bases.Clear()
	u.joinsUnknown = false
}
