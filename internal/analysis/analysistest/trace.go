// Package analysistest runs the analyses on hand-built events, with no bus, store or trace file.
package analysistest

import (
	"slices"

	"longpole/internal/trace"
)

// Trace is a run whose ranks all belong to communicator 0. A tick is a second.
type Trace struct {
	defs    trace.Definitions
	regions []trace.Region
	events  [][]trace.Event
}

// New starts a trace.
func New(ranks int) *Trace {
	t := &Trace{events: make([][]trace.Event, ranks)}
	members := make([]trace.Rank, ranks)
	for rank := range members {
		members[rank] = trace.Rank(rank)
	}
	t.defs = trace.Definitions{
		TicksPerSecond: 1, Processes: slices.Repeat([]trace.Process{{Threads: 1}}, ranks),
		Comms: []trace.Comm{{}}, Groups: []trace.Group{trace.NewGroup(members)},
	}
	return t
}

var calls = map[string]trace.Traits{
	"Send": trace.AwaitsReceiver, "Wait": trace.AwaitsReceiver, "Test": trace.Polls, "Probe": trace.Probes,
	"Recv": 0, "Isend": 0, "Irecv": 0, "Collective": 0,
}

// Add appends a region to a rank, with records in it. They lie at its start
// if they start something, and otherwise at its end. The names in calls are communication calls.
func (t *Trace) Add(rank int, name string, enter, leave trace.Ticks, records ...trace.Event) *Trace {
	id := trace.RegionID(slices.IndexFunc(t.regions, func(r trace.Region) bool { return r.Name == name }))
	if id < 0 {
		region := trace.Region{Name: name}
		if traits, isCall := calls[name]; isCall {
			region.Traits = traits | trace.Communication
		}
		id, t.regions = trace.RegionID(len(t.regions)), append(t.regions, region)
	}
	events := append(t.events[rank], trace.Event{Time: enter, Kind: trace.Enter, Region: id}) //nolint:gocritic // It is stored below.
	for _, record := range records {
		record.Time = leave
		if slices.Contains([]trace.Kind{trace.Send, trace.SendStart, trace.ReceivePost, trace.CollectiveStart}, record.Kind) {
			record.Time = enter
		}
		events = append(events, record)
	}
	t.events[rank] = append(events, trace.Event{Time: leave, Kind: trace.Leave, Region: id})
	return t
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
func (t *Trace) Size(rank trace.Rank) int64 { return int64(len(t.events[rank])) }

// NewReader implements trace.Trace.
func (t *Trace) NewReader() trace.Reader { return &reader{trace: t} }

type reader struct {
	trace *Trace
	left  []trace.Event
	tally trace.Tally
}

func (r *reader) Open(rank trace.Rank, _ int) error {
	r.left = r.trace.events[rank]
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
