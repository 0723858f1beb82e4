package gpusim

import (
	"fmt"

	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

func (r *Run) define() {
	p := &r.program
	queues := []trace.Queue{{Name: "host queue", Device: trace.OnHost}}
	for i, s := range p.Streams {
		queues = append(queues, trace.Queue{Name: fmt.Sprintf("GPU %d stream %d", s.Device, i), Device: s.Device, Order: s.Order})
	}
	r.defs = trace.Definitions{Path: "simulation", TicksPerSecond: int64(sim.Second), Excerpt: !p.MPI, Nodes: []string{"node"}}
	world := make([]int, p.Ranks)
	for rank := range world {
		world[rank] = rank
		r.defs.Processes = append(r.defs.Processes, trace.Process{Threads: 1 + len(queues), Queues: queues})
	}
	for id, group := range append([][]int{world}, p.Groups...) {
		members := make([]trace.Rank, len(group))
		for i, rank := range group {
			members[i] = trace.Rank(rank)
		}
		r.defs.Groups = append(r.defs.Groups, trace.NewGroup(members))
		for use := range commsPerGroup {
			r.defs.Comms = append(r.defs.Comms, trace.Comm{Name: fmt.Sprint(id), Group: trace.GroupID(id), Numbered: use != inMPI})
		}
	}
}

func (r *Run) region(region trace.Region) trace.RegionID {
	id, known := r.regions[region.Name]
	if !known {
		id = trace.RegionID(len(r.defs.Regions))
		r.regions[region.Name], r.defs.Regions = id, append(r.defs.Regions, region)
	}
	return id
}

func (r *Run) events(rank, thread int) []trace.Event {
	steps := r.lanes[rank][thread].steps
	events := make([]trace.Event, len(steps))
	for i, s := range steps {
		events[i] = trace.Event{
			Time: s.time, Kind: s.kind, Region: s.region, Request: uint64(s.request), Comm: trace.CommID(s.comm), Peer: s.peer,
			Tag: uint32(s.cover), Collective: trace.AllReduce, Bytes: messageBytes, Received: messageBytes,
		}
	}
	return events
}

// Trace lists the run's events, which the caller may change.
func (r *Run) Trace() *Trace {
	t := &Trace{Defs: r.defs, Events: make([][][]trace.Event, len(r.lanes))}
	for rank, lanes := range r.lanes {
		for thread := range lanes {
			t.Events[rank] = append(t.Events[rank], r.events(rank, thread))
		}
	}
	return t
}

// Trace is a trace.Trace in memory.
type Trace struct {
	Defs trace.Definitions
	// Events is indexed by rank and thread.
	Events [][][]trace.Event
}

// Definitions implements trace.Trace.
func (t *Trace) Definitions() *trace.Definitions { return &t.Defs }

// Region implements trace.Trace.
func (t *Trace) Region(id trace.RegionID) trace.Region { return t.Defs.Regions[id] }

// Size implements trace.Trace.
func (t *Trace) Size(rank trace.Rank) int64 { return int64(len(t.Events[rank][0])) }

// NewReader implements trace.Trace.
func (t *Trace) NewReader() trace.Reader { return &reader{trace: t} }

type reader struct {
	trace *Trace
	left  []trace.Event
	tally trace.Tally
}

func (r *reader) Open(rank trace.Rank, thread int) error {
	r.left = r.trace.Events[rank][thread]
	r.tally.Records = int64(len(r.left))
	return nil
}

func (r *reader) Read(batch []trace.Event) (int, error) {
	n := copy(batch, r.left)
	r.left = r.left[n:]
	return n, nil
}

func (r *reader) Tally() trace.Tally { return r.tally }
func (r *reader) Close() error       { return nil }
