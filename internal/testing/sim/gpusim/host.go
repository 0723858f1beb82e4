package gpusim

import (
	"math"
	"slices"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// Host is a rank's host thread. Streams, events and groups are numbers from 0.
type Host struct {
	*process
	thread int32
	// scale is the factor on work in the open ranges, and busy the time spent since the last step.
	scale float64
	busy  trace.Ticks
}

// process is what a rank's host threads share.
type process struct {
	r    *Run
	rank int
	// requests counts the calls and launches, and draws the random numbers.
	requests uint32
	draws    int
	// last has the end of each stream's latest work, if any, and awaited what its next one needs besides.
	last, awaited [][]point
	events        map[int]eventRecord
	// current has, by device, the stream that last got other work than communication.
	current map[int]int
	counts  map[meeting]int32
	// offloaded is the host queue's latest work.
	offloaded Ticket
}

func newHost(r *Run, rank int) *Host {
	streams := len(r.program.Streams)
	return &Host{scale: 1, process: &process{
		r: r, rank: rank, last: make([][]point, streams), awaited: make([][]point, streams),
		events: map[int]eventRecord{}, current: map[int]int{}, counts: map[meeting]int32{},
	}}
}

func (h *Host) run() {
	p := &h.r.program
	if p.MPI {
		h.leave(h.enter(mpi.Region("MPI_Init")))
		p.Main(h)
		h.Await(h.offloaded)
		h.SyncDevice()
		finalize := h.enter(mpi.Region("MPI_Finalize"))
		h.add(step{kind: trace.Leave, region: finalize, delay: finalizeTime, wait: int8(metric.WaitFinalize), gate: h.meet(meeting{comm: -1}, p.Ranks)})
	} else {
		h.busy = trace.Ticks(sim.Uniform(p.Seed, h.rank) * float64(p.Stagger))
		p.Main(h)
	}
	// Copies have no room to spare.
	for thread, l := range h.r.lanes[h.rank] {
		h.r.lanes[h.rank][thread].steps = slices.Clone(l.steps)
	}
}

// Rank is the host's.
func (h *Host) Rank() int { return h.rank }

// Jitter is d, more or less a share of it. It is even, so that half of it is exact.
func (h *Host) Jitter(d trace.Ticks, share float64) trace.Ticks {
	h.draws++
	return sim.Jitter(d, share, h.r.program.Seed, h.rank, h.draws) &^ 1
}

// brief is the length of a call of the runtime, or a latency.
func (h *Host) brief() trace.Ticks { return h.Jitter(5*sim.Microsecond, 0.8) }

func (h *Host) add(s step) point {
	l := &h.r.lanes[h.rank][h.thread]
	s.delay, h.busy = s.delay+h.busy, 0
	l.steps = append(l.steps, s)
	return h.latest()
}

func (h *Host) latest() point {
	return point{int32(h.rank), h.thread, int32(len(h.r.lanes[h.rank][h.thread].steps) - 1)}
}

func (h *Host) enter(region trace.Region) trace.RegionID { return h.enterAs(region, step{}) }

func (h *Host) enterAs(region trace.Region, s step) trace.RegionID {
	s.kind, s.region = trace.Enter, h.r.region(region)
	h.add(s)
	return s.region
}

func (h *Host) leave(region trace.RegionID) { h.add(step{kind: trace.Leave, region: region}) }

func (h *Host) pass(d trace.Ticks) { h.busy += trace.Ticks(math.Round(float64(d) * h.scale)) }

// factor is that of the speed-ups which name a region on the rank.
func (h *Host) factor(name string) float64 {
	factor := 1.0
	for _, s := range h.r.speedups {
		holds := func(r job.RankRange) bool { return r.First <= h.rank && h.rank <= r.Last }
		if s.Region == name && (len(s.Ranks) == 0 || slices.ContainsFunc(s.Ranks, holds)) {
			factor /= s.Factor
		}
	}
	return factor
}

func (h *Host) within(region trace.Region, s step, body func()) {
	id, outside := h.enterAs(region, s), h.scale
	h.scale *= h.factor(region.Name)
	body()
	h.scale = outside
	h.leave(id)
}

// In runs body in a range, which must not be open already.
func (h *Host) In(name string, body func()) {
	h.within(trace.Region{Name: name}, step{}, func() {
		h.pass(h.brief())
		body()
	})
}

// Step runs body as one of the profiler's steps. A program with steps does nothing outside them.
func (h *Host) Step(body func()) {
	h.r.defs.StepRegion = stepRegion
	h.In(stepRegion, body)
}

// Work computes on the host.
func (h *Host) Work(name string, d trace.Ticks) {
	h.within(trace.Region{Name: name}, step{}, func() { h.pass(d) })
}

// needing makes a gate.
func (h *Host) needing(points ...[]point) int32 {
	h.r.gates = append(h.r.gates, gate{points: slices.Concat(points...)})
	return int32(len(h.r.gates) - 1)
}

// Ticket stands for work that the host queue was given.
type Ticket struct {
	request uint32
	end     point
}

// Offload has the host queue run body, as PyTorch's thread for the backward pass does.
// If body uses a stream, Await it before using any, since submissions keep the order of the program's text.
func (h *Host) Offload(name string, body func(*Host)) Ticket {
	h.requests++
	request, worker := h.requests, &Host{process: h.process, thread: hostQueue, scale: h.scale}
	launch := h.add(step{kind: trace.Launch, request: request})
	h.pass(h.brief())
	worker.add(step{kind: trace.WorkBegin, request: request, delay: h.brief(), gate: h.needing([]point{launch})})
	worker.In(name, func() { body(worker) })
	h.offloaded = Ticket{request, worker.add(step{kind: trace.WorkEnd})}
	return h.offloaded
}

// Await blocks until offloaded work is done.
func (h *Host) Await(t Ticket) {
	if t.request != 0 {
		region := h.enter(trace.Region{Name: awaitRegion})
		h.add(step{kind: trace.Synchronise, cover: uint8(trace.CoversLaunch), request: t.request})
		h.add(step{kind: trace.Leave, region: region, delay: h.brief(), gate: h.needing([]point{t.end})})
	}
}
