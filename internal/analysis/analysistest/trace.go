// Package analysistest runs the analyses on hand-built events, with no bus, store or trace file.
package analysistest

import (
	"slices"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// Trace is a run whose ranks all belong to communicator 0. A tick is a second.
type Trace struct {
	defs    trace.Definitions
	regions []trace.Region
	// events is indexed by rank and thread.
	events [][][]trace.Event
}

// New starts a trace.
func New(ranks int) *Trace {
	t := &Trace{events: make([][][]trace.Event, ranks)}
	members := make([]trace.Rank, ranks)
	for rank := range members {
		members[rank], t.events[rank] = trace.Rank(rank), make([][]trace.Event, 1)
	}
	t.defs = trace.Definitions{
		TicksPerSecond: 1, Processes: slices.Repeat([]trace.Process{{Threads: 1}}, ranks),
		Regions: []trace.Region{{Construct: trace.Parallel}}, Comms: []trace.Comm{{}}, Groups: []trace.Group{trace.NewGroup(members)},
	}
	return t
}

// Divide makes communicator 0 an inter-communicator between so many ranks and the rest.
func (t *Trace) Divide(first int) *Trace {
	t.defs.Comms[0] = trace.Comm{Group: trace.NoGroup, FirstSize: first}
	return t
}

var calls = map[string]trace.Traits{
	"Send": trace.AwaitsReceiver, "Wait": trace.AwaitsReceiver, "Test": trace.Polls, "Probe": trace.Probes,
	"Improbe": trace.Repeats | trace.Peeks,
	"Recv":    0, "Isend": 0, "Irecv": 0, "Collective": 0, "Split": trace.ManagesHandle, "Neighbours": trace.MeetsNeighbours,
}

var constructs = map[string]trace.Construct{"barrier": trace.ImplicitBarrier, "critical": trace.Critical}

// Thread is where events are added.
type Thread struct {
	*Trace
	rank, thread int
}

// On returns a thread of a rank, which it adds if need be.
func (t *Trace) On(rank, thread int) Thread {
	for len(t.events[rank]) <= thread {
		t.events[rank] = append(t.events[rank], nil)
	}
	t.defs.Processes[rank].Threads = len(t.events[rank])
	return Thread{t, rank, thread}
}

// Add is Thread.In for a rank's thread 0.
func (t *Trace) Add(rank int, name string, enter, leave trace.Ticks, records ...trace.Event) *Trace {
	return t.On(rank, 0).In(name, enter, leave, records...).Trace
}

// At appends an event.
func (t Thread) At(at trace.Ticks, e trace.Event) Thread {
	e.Time = at
	t.events[t.rank][t.thread] = append(t.events[t.rank][t.thread], e)
	return t
}

// Enter opens a region. The names in calls and those of MPI are communication calls, and those in constructs belong to teams.
func (t Thread) Enter(at trace.Ticks, name string) Thread {
	return t.At(at, trace.Event{Kind: trace.Enter, Region: t.region(name)})
}

// Leave closes one.
func (t Thread) Leave(at trace.Ticks, name string) Thread {
	return t.At(at, trace.Event{Kind: trace.Leave, Region: t.region(name)})
}

// In appends a region with records in it. They lie at its start if they start something, and otherwise at its end.
func (t Thread) In(name string, enter, leave trace.Ticks, records ...trace.Event) Thread {
	t.Enter(enter, name)
	for _, record := range records {
		if slices.Contains([]trace.Kind{trace.Send, trace.SendStart, trace.ReceivePost, trace.CollectiveStart}, record.Kind) {
			t.At(enter, record)
		} else {
			t.At(leave, record)
		}
	}
	return t.Leave(leave, name)
}

// Begin enters a parallel region of two threads. Thread 0 forks it.
func (t Thread) Begin(at trace.Ticks) Thread {
	if t.thread == 0 {
		t.At(at, trace.Event{Kind: trace.Fork})
	}
	return t.At(at, trace.Event{Kind: trace.TeamBegin, Tag: 2})
}

// End leaves a parallel region. Thread 0 joins it at the later time, which is 0 for others.
func (t Thread) End(at, joined trace.Ticks) Thread {
	if t.At(at, trace.Event{Kind: trace.TeamEnd}); t.thread == 0 {
		t.At(joined, trace.Event{Kind: trace.Join})
	}
	return t
}

func (t *Trace) region(name string) trace.RegionID {
	id := slices.IndexFunc(t.regions, func(r trace.Region) bool { return r.Name == name })
	if id < 0 {
		region := trace.Region{Name: name, Construct: constructs[name]}
		if traits, isCall := calls[name]; isCall {
			region.Traits = traits | trace.Communication
		}
		if mpi.IsCall(name) {
			region = mpi.Region(name)
		}
		id, t.regions = len(t.regions), append(t.regions, region)
	}
	return trace.RegionID(id)
}

// Message is a record of a message of one byte. Its request id is its tag.
func Message(kind trace.Kind, peer int32, tag uint32) trace.Event {
	return trace.Event{Kind: kind, Peer: peer, Tag: tag, Request: uint64(tag), Bytes: 1}
}

// Definitions implements trace.Trace.
func (t *Trace) Definitions() *trace.Definitions { return &t.defs }

// Region implements trace.Trace.
func (t *Trace) Region(id trace.RegionID) trace.Region { return t.regions[id] }

// Size implements trace.Trace.
func (t *Trace) Size(rank trace.Rank) int64 { return int64(len(t.events[rank][0])) }

// NewReader implements trace.Trace.
func (t *Trace) NewReader() trace.Reader { return &reader{trace: t} }

type reader struct {
	trace *Trace
	left  []trace.Event
	tally trace.Tally
	teams bool
}

func (r *reader) YieldTeams() { r.teams = true }

func (r *reader) Open(rank trace.Rank, thread int) error {
	r.left = r.trace.events[rank][thread]
	r.tally.Records = int64(len(r.left))
	return nil
}

func (r *reader) Read(batch []trace.Event) (int, error) {
	n := 0
	for ; n < len(batch) && len(r.left) > 0; r.left = r.left[1:] {
		if r.teams || !r.left[0].Kind.OfTeams() {
			batch[n] = r.left[0]
			n++
		}
	}
	return n, nil
}

func (r *reader) Tally() trace.Tally { return r.tally }
func (r *reader) Close() error       { return nil }
