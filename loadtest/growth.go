package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/metric"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// A shape is a program that grows in one way, with which an analysis could outgrow its memory or take quadratic time.
type shape struct {
	key, description string
	// n is the smaller size. If ranks is 0, it counts those, and the events grow with its square.
	ranks, n int
	body     func(r *shapeRank, n int)
}

var shapes = []shape{
	{"regions", "regions", 4, 50_000, (*shapeRank).regions},
	{"paths", "call paths", 4, 50_000, (*shapeRank).paths},
	{"waitall", "open receives and sends, `MPI_Waitall`", 2, 50_000, (*shapeRank).waitAll},
	{"waitany", "open receives and sends, `MPI_Waitany` in scattered order", 2, 50_000, (*shapeRank).waitAny},
	{"reversed", "tags received in reverse", 2, 50_000, (*shapeRank).reversedTags},
	{"tags", "tags received in order", 2, 200_000, (*shapeRank).tags},
	{"lost", "tags after a send that is never received", 2, 200_000, (*shapeRank).oneLost},
	{"freed", "sends that are never completed", 2, 100_000, (*shapeRank).freed},
	{"all", "ranks that each send to all", 0, 512, (*shapeRank).allToAll},
	{"all", "ranks that each send to all", 0, 810, (*shapeRank).allToAll},
}

// shapes holds each to the smallest budget, and to linear growth.
func (b *bench) shapes() (err error) {
	const memoryMiB, mostRatio = 256, 13
	t := &table{
		title: "Growth", note: "Each trace beside one with ten times the events, under `--memory 256MiB`.",
		header: []string{"what grows", "from", "to", "CPU", "times the CPU", "peak memory"},
	}
	b.more = append(b.more, t)
	for _, s := range shapes {
		small := sizedShape{&s, max(2, b.scaled(s.n))}
		large := sizedShape{&s, 10 * small.n}
		if s.ranks == 0 {
			large.n = int(math.Round(math.Sqrt(10) * float64(small.n)))
		}
		from, failure := b.analyze(settings{source: small, memoryMiB: memoryMiB})
		var to *analysis
		if failure == nil {
			to, failure = b.analyze(settings{source: large, memoryMiB: memoryMiB})
		}
		if err = errors.Join(err, failure); failure != nil {
			continue
		}
		peak := max(from.memory, to.memory)
		t.add(s.description, text.Count(small.n), text.Count(large.n), text.Seconds(to.cpu), fmt.Sprintf("%.3g", to.cpu/from.cpu), text.Bytes(peak))
		b.atMost(to.label, "CPU time over that of a tenth the events", to.cpu/from.cpu, mostRatio)
		b.verdict(to.label, "peak memory within 256 MiB", text.Bytes(peak), peak <= memoryMiB*mib)
	}
	return err
}

// sizedShape is a source.
type sizedShape struct {
	*shape
	n int
}

func (s sizedShape) name() string  { return fmt.Sprintf("shape-%s-%d", s.key, s.n) }
func (s sizedShape) label() string { return text.Count(s.n) + " " + s.description }

func (s sizedShape) size() sim.Size {
	const mostEventsEach = 14
	ranks := s.ranks
	if ranks == 0 {
		ranks = s.n
	}
	return sim.Size{Ranks: ranks, Events: int64(ranks) * int64(s.n) * mostEventsEach}
}

// Times are nanoseconds. The run starts at shapeStart, and a round of any shape fits into a slot.
const shapeStart, slot trace.Ticks = 1_000_000, 10_000

func slotEnd(round int) trace.Ticks { return shapeStart + trace.Ticks(round+1)*slot }

func (s sizedShape) write(dir string) (sim.Truth, error) {
	ranks := s.size().Ranks
	archive, err := otf2write.Create(dir, otf2write.Options{
		Processes: slices.Repeat([]trace.Process{{Threads: 1}}, ranks), Nodes: []string{"node"}, TicksPerSecond: 1e9,
	})
	if err != nil {
		return sim.Truth{}, err
	}
	r := &shapeRank{archive: archive, world: archive.AddWorld(), ranks: ranks, ids: map[string]trace.RegionID{}}
	r.truth = sim.Truth{Trace: archive.Anchor(), Ranks: ranks, Totals: map[string]float64{}}
	for r.rank = range ranks {
		r.stream, r.now = archive.Stream(trace.Rank(r.rank), 0), 0
		r.enter("main")
		r.enter("MPI_Init")
		r.now = shapeStart - tick
		r.leave("MPI_Init")
		s.body(r, s.n)
		r.enter("MPI_Finalize")
		r.truth.Runtime = max(r.truth.Runtime, float64(r.now-shapeStart)/1e9)
		r.now += shapeStart
		r.leave("MPI_Finalize")
		r.leave("main")
	}
	return r.truth, archive.Close()
}

// shapeRank writes one rank after another. They form a ring.
type shapeRank struct {
	archive     *otf2write.Archive
	world       trace.CommID
	ids         map[string]trace.RegionID
	truth       sim.Truth
	rank, ranks int
	stream      *otf2write.Stream
	now         trace.Ticks
}

// tick passes before each Enter and Leave.
const tick = 10

func (r *shapeRank) write(e trace.Event) {
	if e.Time, e.Comm = r.now, r.world; e.Kind == trace.Send || e.Kind == trace.SendStart {
		r.truth.Messages++
	}
	r.truth.Events++
	r.stream.Write(&e)
}

func (r *shapeRank) cross(kind trace.Kind, name string) {
	id, known := r.ids[name]
	if !known {
		region := otf2write.Function(name, "", 0)
		if mpi.IsCall(name) {
			region = otf2write.Call(name)
		}
		id = r.archive.AddRegion(region)
		r.ids[name] = id
	}
	r.now += tick
	r.write(trace.Event{Kind: kind, Region: id})
}

func (r *shapeRank) enter(name string) { r.cross(trace.Enter, name) }
func (r *shapeRank) leave(name string) { r.cross(trace.Leave, name) }

// call writes a call whose records come no earlier than a time.
func (r *shapeRank) call(name string, until trace.Ticks, records ...trace.Event) {
	r.enter(name)
	r.now = max(r.now, until)
	for _, e := range records {
		r.write(e)
	}
	r.leave(name)
}

// work takes most of a slot, and longest on rank 1.
func (r *shapeRank) work(name string, round int) {
	length := 4000 + trace.Ticks(round*7919+r.rank*104_729)%2000
	if r.rank == 1 {
		length += 2000
	}
	r.call(name, r.now+length)
}

// message is a record for the rank so many places on in the ring.
func (r *shapeRank) message(kind trace.Kind, places, tag, request int) trace.Event {
	return trace.Event{Kind: kind, Peer: int32((r.rank + r.ranks + places) % r.ranks), Tag: uint32(tag), Request: uint64(request), Bytes: 64}
}

func (r *shapeRank) send(tag int) { r.call("MPI_Send", 0, r.message(trace.Send, 1, tag, 0)) }

func (r *shapeRank) receive(tag int, until trace.Ticks) {
	r.call("MPI_Recv", until, r.message(trace.Receive, -1, tag, 0))
}

func (r *shapeRank) reduce(until trace.Ticks) {
	r.enter("MPI_Allreduce")
	r.write(trace.Event{Kind: trace.CollectiveBegin})
	r.now = max(r.now, until)
	r.write(trace.Event{Kind: trace.CollectiveEnd, Collective: trace.AllReduce, Peer: int32(trace.NoRank), Bytes: 8, Received: 8})
	r.leave("MPI_Allreduce")
}

func numbered(i int) string { return fmt.Sprint("function_", i) }

func (r *shapeRank) regions(n int) {
	for i := range n {
		r.work(numbered(i), i)
	}
	r.reduce(slotEnd(n))
}

func (r *shapeRank) paths(n int) {
	const functions = 1000
	for i := range n {
		r.enter(numbered(i / functions))
		r.work(numbered(i%functions), i)
		r.leave(numbered(i / functions))
	}
	r.reduce(slotEnd(n))
}

// open starts n receives and n sends, and returns what completes the i-th of each.
func (r *shapeRank) open(n int) func(i int) []trace.Event {
	const tags = 1000
	for i := range n {
		r.call("MPI_Irecv", 0, r.message(trace.ReceivePost, -1, 0, i))
	}
	for i := range n {
		r.work("work", i)
		r.call("MPI_Isend", 0, r.message(trace.SendStart, 1, i%tags, n+i))
	}
	return func(i int) []trace.Event {
		return []trace.Event{r.message(trace.ReceiveDone, -1, i%tags, i), r.message(trace.SendDone, 1, 0, n+i)}
	}
}

func (r *shapeRank) waitAll(n int) {
	ends := r.open(n)
	r.enter("MPI_Waitall")
	r.now = slotEnd(n)
	for i := range n {
		for _, e := range ends(i) {
			r.write(e)
		}
	}
	r.leave("MPI_Waitall")
}

func (r *shapeRank) waitAny(n int) {
	ends := r.open(n)
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		r.call("MPI_Waitany", slotEnd(n), ends(i)...)
	}
}

func (r *shapeRank) reversedTags(n int) {
	for i := range n {
		r.work("work", i)
		r.send(i)
	}
	for i := range n {
		r.receive(n-1-i, slotEnd(n))
	}
}

func (r *shapeRank) tags(n int) {
	for i := range n {
		r.work("work", i)
		r.send(i)
		r.receive(i, slotEnd(i))
	}
}

func (r *shapeRank) oneLost(n int) {
	r.truth.Warning = "unmatched-messages"
	r.truth.Totals[metric.UnmatchedSends.Name()]++
	r.send(n)
	r.tags(n)
}

func (r *shapeRank) freed(n int) {
	for i := range n {
		r.work("work", i)
		r.call("MPI_Isend", 0, r.message(trace.SendStart, 1, 0, i))
		r.receive(0, slotEnd(i))
	}
}

func (r *shapeRank) allToAll(n int) {
	r.work("work", 0)
	for places := 1; places < n; places++ {
		r.call("MPI_Send", 0, r.message(trace.Send, places, 0, 0))
	}
	for places := 1; places < n; places++ {
		r.call("MPI_Recv", slotEnd(0)+trace.Ticks(n)*2*tick, r.message(trace.Receive, -places, 0, 0))
	}
}
