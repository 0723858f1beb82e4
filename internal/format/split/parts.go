package split

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"longpole/internal/table"
	"longpole/internal/trace"
)

// A Part is a piece of a trace that can be split without the others, and so by a task of its own.
//
// Its definitions have a Process for each rank that it knows of, with no threads unless it holds that rank's events.
// Parts number things as they please. They mean the same region, counter or node if the names
// are equal, and the same communicator if the names and the members are.
type Part struct {
	// Path is the file that becomes Input.Text.
	Path string
	// Plan is whatever else the format has to tell the task.
	Plan []byte
}

// Alone runs work that uses a Writer without Parse or Collect.
func (j *Job) Alone(work func(context.Context) error) error {
	return table.Catch(func() error { return work(j.ctx) })
}

// joined is the trace of several parts.
type joined struct {
	defs  trace.Definitions
	parts []*joinedPart
	// owner is the part that has each rank's events.
	owner []int
}

// joinedPart has, for the part's ids of communicators and counters, those of the whole.
type joinedPart struct {
	*splitTrace
	comms    []trace.CommID
	counters []trace.CounterID
}

// Join makes one trace of what Open has returned for each part. It takes the parts over.
func Join(parts []trace.Trace) (trace.Trace, error) {
	if len(parts) == 1 {
		return parts[0], nil
	}
	whole := &joined{defs: *parts[0].Definitions()}
	d := &whole.defs
	d.Processes, d.Nodes, d.Comms, d.Counters, d.Regions, d.Damage = nil, nil, nil, nil, nil, nil
	nodes, regions, counters, comms := map[string]int{}, map[trace.RegionKey]int{}, map[string]int{}, map[trace.Comm]int{}
	var groups Groups
	var records int64
	for i, opened := range parts {
		p := &joinedPart{splitTrace: opened.(*splitTrace)} //nolint:forcetypeassert // Open returns nothing else.
		for rank, process := range p.Defs.Processes {
			if rank == len(d.Processes) {
				d.Processes, whole.owner = append(d.Processes, trace.Process{}), append(whole.owner, i)
			}
			if process.Threads > 0 && d.Processes[rank].Threads > 0 {
				return nil, fmt.Errorf("%s and %s both hold rank %d", whole.parts[whole.owner[rank]].Defs.Path, p.Defs.Path, rank)
			} else if process.Threads > 0 {
				node := p.Defs.Nodes[process.Node]
				process.Node = number(nodes, node, &d.Nodes, node)
				d.Processes[rank], whole.owner[rank] = process, i
			}
		}
		for id, position := range p.IDs {
			region := p.Regions[position]
			p.IDs[id] = trace.RegionID(number(regions, region.Key(), &d.Regions, region))
		}
		for _, counter := range p.Defs.Counters {
			p.counters = append(p.counters, trace.CounterID(number(counters, counter.Name, &d.Counters, counter)))
		}
		for _, comm := range p.Defs.Comms {
			if comm.Group != trace.NoGroup {
				comm.Group = groups.Add(p.Defs.Groups[comm.Group].Members)
			}
			if comm.IsInter() {
				comm.Both = groups.Add(p.Defs.Groups[comm.Both].Members)
			}
			p.comms = append(p.comms, trace.CommID(number(comms, comm, &d.Comms, comm)))
		}
		d.Damage, records, whole.parts = append(d.Damage, p.Defs.Damage...), records+p.Records, append(whole.parts, p)
	}
	for rank := range d.Processes {
		d.Processes[rank].Threads = cmp.Or(d.Processes[rank].Threads, 1) // No part has it.
	}
	for _, p := range whole.parts {
		p.Records, p.Defs = records, trace.Definitions{Path: p.Defs.Path, Processes: d.Processes, Counters: d.Counters}
	}
	d.Groups, d.Damage = groups.All, slices.Compact(d.Damage)
	return whole, nil
}

// number returns the position in list of the value with a key, after adding it if it is the first.
func number[K comparable, V any](positions map[K]int, key K, list *[]V, value V) int {
	if _, known := positions[key]; !known {
		positions[key], *list = len(*list), append(*list, value)
	}
	return positions[key]
}

func (t *joined) Definitions() *trace.Definitions       { return &t.defs }
func (t *joined) Region(id trace.RegionID) trace.Region { return t.defs.Regions[id] }
func (t *joined) Size(rank trace.Rank) int64            { return t.parts[t.owner[rank]].Size(rank) }
func (t *joined) NewReader() trace.Reader               { return &joinedReader{whole: t} }

type joinedReader struct {
	reader
	whole *joined
	part  *joinedPart
}

func (r *joinedReader) Open(rank trace.Rank, thread int) error {
	if part := r.whole.parts[r.whole.owner[rank]]; part != r.part {
		_ = r.Close() // It was only read.
		r.part, r.trace, r.blob = part, part.splitTrace, nil
	}
	return r.reader.Open(rank, thread)
}

func (r *joinedReader) Read(batch []trace.Event) (int, error) {
	n, err := r.reader.Read(batch)
	for i := range batch[:n] {
		switch e := &batch[i]; {
		case e.Kind == trace.Enter, e.Kind == trace.Leave:
		case e.Kind == trace.Sample:
			e.Counter = r.part.counters[e.Counter]
		case uint(e.Comm) < uint(len(r.part.comms)):
			e.Comm = r.part.comms[e.Comm]
		}
	}
	return n, err
}
