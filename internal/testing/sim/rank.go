package sim

import (
	"fmt"
	"math"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

const never trace.Ticks = math.MaxInt64

// call is an MPI call.
type call uint8

const (
	callInit call = iota
	callFinalize
	callSend
	callSsend
	callRecv
	callIsend
	callIrecv
	callWait
	callWaitall
	callBarrier
	callAllreduce
	callAllgather
	callAlltoall
	callAlltoallv
	callBcast
	callReduce
	callCommDup
	callNeighbour
	callTest
	callFence
	callPut
	callPost
	callStart
	callComplete
	callWinWait
	callLock
	callUnlock
	callCount
)

var callNames = [callCount]string{
	"MPI_Init", "MPI_Finalize", "MPI_Send", "MPI_Ssend", "MPI_Recv", "MPI_Isend", "MPI_Irecv", "MPI_Wait", "MPI_Waitall",
	"MPI_Barrier", "MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall", "MPI_Alltoallv", "MPI_Bcast", "MPI_Reduce",
	"MPI_Comm_dup", "MPI_Neighbor_alltoall", "MPI_Test",
	"MPI_Win_fence", "MPI_Put", "MPI_Win_post", "MPI_Win_start", "MPI_Win_complete", "MPI_Win_wait", "MPI_Win_lock", "MPI_Win_unlock",
}

var mainFunction = Function("main", "main.c", 1)

// process is what the threads of a rank share.
type process struct {
	id      int
	threads []Rank
	// block is the rank's place among the finest blocks of consecutive ranks.
	block uint
	// inbox holds sends that no receive has matched, earliest first, and posted the reverse.
	inbox       heap[*transfer]
	posted      []*transfer
	lastRequest Request
	// teamIDs is keyed by a team's list of threads, and locks by a Pragma or a lock's number.
	teamIDs map[string]uint64
	locks   map[any]*lock
	// created counts its POSIX threads, and barrier is the one that they are coming to.
	created uint64
	barrier *meeting
}

// Rank is one process of a simulated program, as one of its threads sees it.
type Rank struct {
	*process
	engine *engine
	thread int
	stream *otf2write.Stream
	now    trace.Ticks
	// useful is the time spent outside MPI.
	useful trace.Ticks
	changes
	stack []frame
	// call is the latest MPI call.
	call call
	// hidden is set while it passes messages that the trace does not show, and hiddenWait is the metric of its waits for them.
	hidden     bool
	hiddenWait metric.ID
	// job is what the thread is running, or nil if it is free, and team its innermost.
	job  func(*Rank)
	team *team

	wakeTime trace.Ticks
	resume   func() (struct{}, bool)
	yield    func(struct{}) bool
	// surplusSends counts its sends to inboxes that were long already.
	surplusSends int

	requests []request
	// unmatched counts the transfers that the thread sleeps for.
	unmatched int
	// wildcard is set while it sleeps for a message from any rank.
	wildcard *Message
}

// changes is what the open functions do to work.
type changes struct {
	scale float64
	// measuring holds the open visits of functions that are to be balanced.
	measuring []visitWork
}

type frame struct {
	function *function
	outer    changes
}

// aborted unwinds a rank's program when the simulation has failed.
type aborted struct{}

func (r *Rank) run(yield func(struct{}) bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != (aborted{}) {
			panic(cause)
		}
	}()
	r.yield = yield
	for {
		if r.job != nil {
			r.job(r)
			r.job = nil
		}
		r.sleep()
	}
}

// runMain is the job of thread 0.
func (r *Rank) runMain() {
	r.Enter(mainFunction)
	r.startUp()
	r.runWhole(r.engine.program.Main)
	r.shutDown()
	r.record(&trace.Event{Time: r.now, Kind: trace.Leave, Region: r.stack[0].function.region})
}

// runWhole runs a part of the program that must finish what it starts.
func (r *Rank) runWhole(body func(*Rank)) {
	depth, requests := len(r.stack), len(r.requests)
	body(r)
	if len(r.stack) != depth || len(r.requests) > requests {
		r.failf("ends with %d functions and %d requests open", len(r.stack)-depth, len(r.requests))
	}
}

// sleep lets other threads run until this one is woken.
func (r *Rank) sleep() {
	if !r.yield(struct{}{}) {
		panic(aborted{})
	}
}

func (r *Rank) failf(format string, args ...any) {
	r.engine.err = fmt.Errorf("rank %d %s", r.id, fmt.Sprintf(format, args...))
	panic(aborted{})
}

func (r *Rank) record(e *trace.Event) {
	if r.hidden {
		return
	}
	r.engine.events++
	if r.stream != nil {
		r.stream.Write(e)
	}
}

func (r *Rank) enterCall(c call) {
	r.call = c
	r.record(&trace.Event{Time: r.now, Kind: trace.Enter, Region: r.engine.calls[c]})
}

func (r *Rank) leaveCall(t trace.Ticks) {
	r.now = t
	r.record(&trace.Event{Time: t, Kind: trace.Leave, Region: r.engine.calls[r.call]})
}

// ID is the rank's number in World.
func (r *Rank) ID() int { return r.id }

// Size is the number of ranks.
func (r *Rank) Size() int { return len(r.engine.ranks) }

// Thread is the thread's number in its rank.
func (r *Rank) Thread() int { return r.thread }

// Enter calls a function.
func (r *Rank) Enter(f *Func) {
	r.enter(f)
	r.Compute(r.engine.program.Instrumentation)
}

func (r *Rank) enter(f *Func) {
	fn := r.engine.function(f)
	r.record(&trace.Event{Time: r.now, Kind: trace.Enter, Region: fn.region})
	r.stack = append(r.stack, frame{fn, r.changes})
	if fn.speedups != nil {
		r.scale *= fn.scale(r.id)
	}
	if fn.balance != nil {
		fn.balance.enter(r)
	}
}

// Leave returns from the innermost function.
func (r *Rank) Leave() {
	if len(r.stack) == 0 || r.thread == 0 && len(r.stack) == 1 {
		r.failf("leaves a function that it has not entered")
	}
	r.leave()
	r.Compute(r.engine.program.Instrumentation)
}

func (r *Rank) leave() {
	top := r.stack[len(r.stack)-1]
	r.stack, r.changes = r.stack[:len(r.stack)-1], top.outer
	r.record(&trace.Event{Time: r.now, Kind: trace.Leave, Region: top.function.region})
}

// Compute works for a time in the innermost function.
func (r *Rank) Compute(d trace.Ticks) {
	if d < 0 {
		r.failf("computes for %d ns", d)
	}
	if r.scale != 1 {
		d = round(float64(d) * r.scale)
	}
	for _, visit := range r.measuring {
		visit[r.thread] += d
	}
	r.pass(r.now + d)
}

// pass lets time go by outside MPI.
func (r *Rank) pass(until trace.Ticks) {
	r.useful += until - r.now
	r.now = until
}

// Work calls a function that computes for a time.
func (r *Rank) Work(f *Func, d trace.Ticks) {
	r.Enter(f)
	r.Compute(d)
	r.Leave()
}

// Jitter is d, more or less a share of it, depending only on the seed, the rank and the keys.
func (r *Rank) Jitter(d trace.Ticks, share float64, keys ...int) trace.Ticks {
	return Jitter(d, share, mix(r.engine.program.Seed, r.id), keys...)
}

// Jitter is d, more or less a share of it, depending only on the seed and the
// keys. It suits a task, which takes as long on any rank.
func Jitter(d trace.Ticks, share float64, seed uint64, keys ...int) trace.Ticks {
	return round(float64(d) * (1 + share*(2*Uniform(seed, keys...)-1)))
}

// Uniform is a number from 0 up to 1 that depends only on its arguments.
func Uniform(seed uint64, keys ...int) float64 {
	h := mix(seed, len(keys))
	for _, key := range keys {
		h = mix(h, key)
	}
	return float64(h>>11) / (1 << 53)
}

// mix folds a key into a hash with SplitMix64's finaliser.
func mix(h uint64, key int) uint64 {
	h = (h + 1 + uint64(key)<<32) * 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}
