// Package gpusim simulates programs that use GPUs. It knows the true waits of a run without analysing
// its trace, and can run a program again with a speed-up, so it is an oracle for analyses and predictions.
//
// A program is a Go function that every rank runs. It cannot see the time:
//
//	run, err := gpusim.Simulate(gpusim.Program{Ranks: 8, Streams: make([]gpusim.Stream, 2), Main: func(h *gpusim.Host) {
//		h.Kernel(0, "gemm", sim.Millisecond)
//		h.AllReduce(1, gpusim.World, 200*sim.Microsecond)
//		h.SyncDevice()
//	}})
//
// The calls only list each lane's events, with what each needs. An event happens a fixed time after the
// later of its predecessor and all that it needs. A Run gives a trace.Trace, or writes one as PyTorch's profiler would.
package gpusim

import (
	"fmt"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// Program is what each rank runs, and on what.
type Program struct {
	Ranks   int
	Streams []Stream
	// Groups lists the ranks of each group after World. No two are the same.
	Groups [][]int
	Main   func(*Host)
	// Seed decides the lengths of the runtime's calls and latencies, which are all under 10 us.
	Seed uint64
	// MPI puts Main between MPI_Init and MPI_Finalize. Otherwise the trace is a profiler's excerpt, whose ranks start up to Stagger apart.
	MPI     bool
	Stagger trace.Ticks
	// Unnamed leaves out of the trace which stream or event a call means, as PyTorch's profiler does by default.
	Unnamed bool
}

// Stream describes one that each rank has.
type Stream struct {
	Device int
	Order  trace.StreamOrder
}

// World is the group of all ranks.
const World = 0

// A rank's lanes are its main thread, a host queue, and its streams.
const (
	hostQueue   = 1
	firstStream = 2
)

// Run is a simulated one.
type Run struct {
	// Runtime is from when the last rank starts until all is done, or until the last enters MPI_Finalize.
	Runtime trace.Ticks
	// Waits has, by rank, the waiting in communication and the hosts' waiting for their GPUs.
	Waits    map[metric.ID][]trace.Ticks
	Messages int64

	program  Program
	speedups []job.Speedup
	defs     trace.Definitions
	regions  map[string]trace.RegionID
	// lanes is indexed by rank and thread.
	lanes [][]lane
	// gates[0] is none. meetings finds that of a collective or a message.
	gates    []gate
	meetings map[meeting]int32
	// awaits has the record of the event that a call waits for.
	awaits map[callOf]eventRecord
}

type callOf struct {
	rank int
	call uint32
}

// eventRecord is the call that last recorded an event, and the ends of the works that it marks.
type eventRecord struct {
	call   uint32
	stream int
	marks  []point
}

type lane struct {
	steps []step
	// timed counts the steps that have their time.
	timed int
}

// step is an event. It has no pointers, as a large run has tens of millions.
type step struct {
	// time is delay after the later of the step before and the gate. The time until the gate opens counts for wait.
	time, delay trace.Ticks
	gate        int32
	wait        int8

	kind  trace.Kind
	cover uint8
	// does is set on the Enter of a communication kernel and of the operator that launches it: Send, Receive or CollectiveEnd.
	does       trace.Kind
	region     trace.RegionID
	comm, peer int32
	// request numbers the rank's calls of the runtime too, on their Enter.
	request uint32
}

// point names a step.
type point struct{ rank, thread, step int32 }

// gate opens once all its points have been passed, and there are as many as it expects.
type gate struct {
	points           []point
	expected, passed int
	time             trace.Ticks
}

// meeting is a communicator's collective, or its message between two ranks, by its number among those.
type meeting struct{ comm, from, to, number int32 }

// Simulate runs a program. A speed-up scales a kernel, or the host's work in a range and the kernels and copies that it
// launches. It leaves latencies, synchronising calls and communication as they are, but for a communication kernel that it names.
func Simulate(p Program, speedups ...job.Speedup) (*Run, error) {
	r := &Run{
		Waits: map[metric.ID][]trace.Ticks{}, program: p, speedups: speedups, regions: map[string]trace.RegionID{},
		lanes: make([][]lane, p.Ranks), gates: make([]gate, 1), meetings: map[meeting]int32{}, awaits: map[callOf]eventRecord{},
	}
	r.define()
	for rank := range p.Ranks {
		r.lanes[rank] = make([]lane, firstStream+len(p.Streams))
		newHost(r, rank).run()
	}
	for moved := true; moved; {
		moved = false
		for rank := range r.lanes {
			for thread := range r.lanes[rank] {
				moved = r.advance(rank, &r.lanes[rank][thread]) || moved
			}
		}
	}
	return r, r.finish()
}

func (r *Run) advance(rank int, l *lane) (moved bool) {
	for ; l.timed < len(l.steps); l.timed, moved = l.timed+1, true {
		s, now := &l.steps[l.timed], trace.Ticks(0)
		if l.timed > 0 {
			now = l.steps[l.timed-1].time
		}
		g := &r.gates[s.gate]
		if !r.opens(g) {
			break
		}
		if m := metric.ID(s.wait); m != metric.Time && g.time > now {
			if r.Waits[m] == nil {
				r.Waits[m] = make([]trace.Ticks, len(r.lanes))
			}
			r.Waits[m][rank] += g.time - now
		}
		s.time = max(now, g.time) + s.delay
	}
	return moved
}

func (r *Run) opens(g *gate) bool {
	for ; g.passed < len(g.points); g.passed++ {
		p := g.points[g.passed]
		l := &r.lanes[p.rank][p.thread]
		if int(p.step) >= l.timed {
			return false
		}
		g.time = max(g.time, l.steps[p.step].time)
	}
	return g.passed >= g.expected
}

func (r *Run) finish() error {
	var start, end trace.Ticks
	for rank, lanes := range r.lanes {
		for thread, l := range lanes {
			if l.timed < len(l.steps) {
				return fmt.Errorf("deadlock: thread %d of rank %d is stuck at its event %d", thread, rank, l.timed)
			}
			if l.timed > 0 {
				end = max(end, l.steps[l.timed-1].time)
			}
		}
		if main := lanes[0].steps; !r.program.MPI && len(main) > 0 {
			r.defs.Processes[rank].Recorded = trace.Span{From: main[0].time, To: main[len(main)-1].time}
			start = max(start, main[0].time)
		}
	}
	if r.Runtime = end - start; r.program.MPI {
		r.Runtime -= finalizeTime
	}
	return nil
}

// finalizeTime is how long MPI_Finalize lasts once all have entered it.
const finalizeTime = sim.Microsecond
