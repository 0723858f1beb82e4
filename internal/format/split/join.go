package split

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"longpole/internal/trace"
)

// joined is the trace of several parts.
type joined struct {
	defs  trace.Definitions
	parts []*joinedPart
	// owner is the part that has each rank's events.
	owner []int
	mends
}

// joinedPart has, for the part's ids of communicators and counters, those of the whole.
type joinedPart struct {
	*splitTrace
	comms    []trace.CommID
	counters []trace.CounterID
	// shift is added to the part's times.
	shift trace.Ticks
}

// Join makes one trace of what Open has returned for each part, in time that is linear in the size of their indexes. It takes the parts over.
func Join(parts []trace.Trace) (trace.Trace, error) {
	whole := &joined{}
	for _, opened := range parts {
		whole.parts = append(whole.parts, &joinedPart{splitTrace: opened.(*splitTrace)}) //nolint:forcetypeassert // Open returns nothing else.
	}
	if first := whole.parts[0]; len(parts) == 1 && !first.HasOrigin && len(first.Notes) == 0 {
		return parts[0], nil
	}
	whole.mergeDefinitions()
	if err := whole.rebase(); err != nil {
		return nil, err
	}
	if err := whole.mergeProcesses(); err != nil {
		return nil, err
	}
	if err := whole.mend(); err != nil {
		return nil, err
	}
	var records int64
	for _, p := range whole.parts {
		records += p.Records
	}
	for _, p := range whole.parts {
		p.Records, p.Defs, p.Held, p.Members, p.Regions, p.Notes = records, trace.Definitions{Path: p.Defs.Path}, nil, nil, nil, nil
	}
	return whole, nil
}

func (t *joined) mergeDefinitions() {
	t.defs = t.parts[0].Defs
	d := &t.defs
	d.Processes, d.Nodes, d.Comms, d.Counters, d.Regions, d.Damage, d.Caveats = nil, nil, nil, nil, nil, nil, nil
	regions, counters, comms, caveats := map[trace.RegionKey]int{}, map[string]int{}, map[trace.Comm]int{}, map[string]int{}
	var groups Groups
	for _, p := range t.parts {
		for id, position := range p.IDs {
			region := p.Regions[position]
			p.IDs[id] = trace.RegionID(number(regions, region.Key(), &d.Regions, region))
		}
		for _, counter := range p.Defs.Counters {
			p.counters = append(p.counters, trace.CounterID(number(counters, counter.Name, &d.Counters, counter)))
		}
		for _, comm := range p.Defs.Comms {
			if comm.Group != trace.NoGroup {
				comm.Group = groups.add(p.Members[comm.Group], nil)
			}
			if comm.IsInter() {
				comm.Both = groups.add(p.Members[comm.Both], nil)
			}
			p.comms = append(p.comms, trace.CommID(number(comms, comm, &d.Comms, comm)))
		}
		for _, caveat := range p.Defs.Caveats {
			number(caveats, caveat, &d.Caveats, caveat)
		}
		d.Damage, d.StepRegion = append(d.Damage, p.Defs.Damage...), cmp.Or(d.StepRegion, p.Defs.StepRegion)
		d.Excerpt, d.OmitsMessages = d.Excerpt || p.Defs.Excerpt, d.OmitsMessages || p.Defs.OmitsMessages
	}
	d.Groups, d.Damage = groups.All, slices.Compact(d.Damage)
}

// rebase sets the shift of each part that has an origin and any time.
func (t *joined) rebase() error {
	var timed []*joinedPart
	lender := slices.IndexFunc(t.parts, func(p *joinedPart) bool { return p.Base != 0 })
	for _, p := range t.parts {
		if p.LostBase && lender >= 0 {
			p.Origin += t.parts[lender].Base
		}
		for _, held := range p.Held {
			if held.Process.Recorded != (trace.Span{}) {
				p.Earliest = min(p.Earliest, held.Process.Recorded.From)
			}
		}
		if p.HasOrigin && p.Earliest < trace.MaxTicks {
			timed = append(timed, p)
		}
	}
	var earliest trace.Ticks
	for i, p := range timed {
		// Floats cannot overflow. Once they are close, the integers' difference is right even if a sum wraps around.
		first := timed[0]
		if math.Abs(float64(p.Origin)+float64(p.Earliest)-float64(first.Origin)-float64(first.Earliest)) > float64(trace.MaxTicks/8) {
			return fmt.Errorf("%s and %s were recorded years apart, so they are not of one run", first.Defs.Path, p.Defs.Path)
		}
		p.shift = trace.Ticks(p.Origin-first.Origin) - first.Earliest
		if start := p.Earliest + p.shift; i == 0 || start < earliest {
			earliest = start
		}
	}
	for _, p := range timed {
		p.shift -= earliest
	}
	return nil
}

func (p *joinedPart) moved(at trace.Ticks) trace.Ticks { return min(at+p.shift, trace.MaxTicks) }

func (p *joinedPart) movedSpan(span trace.Span) trace.Span {
	return trace.Span{From: p.moved(span.From), To: p.moved(span.To)}
}

func (t *joined) mergeProcesses() error {
	d, nodes := &t.defs, map[string]int{}
	for i, p := range t.parts {
		for len(d.Processes) < p.Ranks {
			d.Processes, t.owner = append(d.Processes, trace.Process{}), append(t.owner, i)
		}
		for _, held := range p.Held {
			rank, process := held.Rank, held.Process
			if d.Processes[rank].Threads > 0 {
				return fmt.Errorf("%s and %s both hold rank %d: put the files of one recording in a directory of their own, or give one file", t.parts[t.owner[rank]].Defs.Path, p.Defs.Path, rank)
			}
			node := p.Defs.Nodes[process.Node]
			process.Node = number(nodes, node, &d.Nodes, node)
			if process.Recorded != (trace.Span{}) {
				process.Recorded = p.movedSpan(process.Recorded)
			}
			d.Processes[rank], t.owner[rank] = process, i
		}
	}
	for rank := range d.Processes {
		d.Processes[rank].Threads = cmp.Or(d.Processes[rank].Threads, 1) // No part has it.
	}
	return nil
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
func (t *joined) NewReader() trace.Reader {
	return &joinedReader{reader: reader{defs: &t.defs}, whole: t}
}

func (t *joined) Size(rank trace.Rank) int64 {
	return t.parts[t.owner[rank]].size(rank, t.defs.Processes[rank].Threads)
}

type joinedReader struct {
	reader
	whole *joined
	part  *joinedPart
	// peers has those of the stream's noted messages that are still to come.
	peers []int32
}

func (r *joinedReader) Open(rank trace.Rank, thread int) error {
	if part := r.whole.parts[r.whole.owner[rank]]; part != r.part {
		_ = r.Close() // It was only read.
		r.part, r.trace, r.blob = part, part.splitTrace, nil
	}
	r.peers = r.whole.peers[StreamOf(rank, thread)]
	return r.reader.Open(rank, thread)
}

func (r *joinedReader) Read(batch []trace.Event) (int, error) {
	n, err := r.reader.Read(batch)
	for i := range batch[:n] {
		e := &batch[i]
		switch e.Time = r.part.moved(e.Time); {
		case e.Kind == trace.Enter, e.Kind == trace.Leave:
		case e.Kind == trace.Sample:
			e.Counter = r.part.counters[e.Counter]
		case uint(e.Comm) < uint(len(r.part.comms)):
			e.Comm = r.part.comms[e.Comm]
			r.mend(e, r.rows[len(r.rows)-len(r.unread)-n+i].kind&noted != 0)
		}
	}
	return n, err
}
