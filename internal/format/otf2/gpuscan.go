package otf2

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/format/otf2/launches"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// The records that only the first pass over a rank with streams reads.
const (
	eventParameter    = 34
	eventCopyComplete = 49
)

// A gpuScan is the first pass over a rank with streams. It collects what the host asked for and what the streams did.
type gpuScan struct {
	*reader
	defs *gpuDefs
	// streamOf numbers the rank's streams by their locations.
	streamOf map[uint64]int32
	calls    []hostCall
	// refs come from the attributes of the next event.
	refs references
}

// references are a stream or launches.None, and an event or 0.
type references struct {
	event  uint64
	stream int32
}

var noReferences = references{stream: launches.None}

// A hostCall is one visit of a runtimeCall.
type hostCall struct {
	begin, end trace.Ticks
	// enter counts the Enter events of its thread up to its own.
	enter int64
	references
	thread int32
	site   uint32
	runtimeCall
}

func (c *hostCall) take(refs references) {
	if c.event = cmp.Or(c.event, refs.event); c.stream == launches.None {
		c.stream = refs.stream
	}
}

// scanRank reads all lanes of a rank, with a reader that yields only the basic events.
func scanRank(r *reader, rank trace.Rank) (*gpuPlan, error) {
	a := r.archive
	process := &a.layout.processes[rank]
	s, first := gpuScan{reader: r, defs: a.gpu, streamOf: map[uint64]int32{}}, process.FirstQueue()
	for i, location := range a.layout.streams(rank)[first:process.Threads] {
		s.streamOf[location] = int32(i)
	}
	plan := &gpuPlan{rank: rank, marks: make([][]mark, first)}
	for thread := range process.Threads {
		if err := r.Open(rank, thread); err != nil {
			return nil, err
		}
		if queue := process.Queue(thread); queue == nil {
			s.readHost(int32(thread))
		} else {
			plan.streams = append(plan.streams, launches.Stream{Device: queue.Device, Work: s.readStream()})
			plan.tallies = append(plan.tallies, r.Tally())
		}
		if r.failure != nil {
			return nil, r.failure
		}
	}
	slices.SortStableFunc(s.calls, func(a, b hostCall) int { return cmp.Compare(a.begin, b.begin) })
	plan.pair(s.calls, a)
	return plan, nil
}

// walk reads the open location. It passes on each Enter and Leave, and the type of each other event record, whose fields may still be unread.
func (s *gpuScan) walk(region func(e *trace.Event), other func(kind byte)) {
	var out [3]trace.Event
	for s.refs = noReferences; s.file.isOpen; {
		kind, err := s.file.nextKind()
		n := 0
		if err == nil {
			n, err = s.step(out[:])
		}
		if err != nil {
			s.finish(err)
			n, kind = s.endFlush(out[:], trace.MaxTicks), 0
		}
		for i := range out[:n] {
			if e := &out[i]; e.Kind == trace.Enter || e.Kind == trace.Leave {
				region(e)
			}
		}
		switch {
		case s.countOnly:
		case kind == recordAttributes:
			s.readReferences()
		case kind >= firstEvent:
			other(kind)
			s.refs = noReferences
		}
	}
}

// attributeWidths has the sizes of the types of value that are not compressed.
var attributeWidths = [256]int{1: 1, 2: 2, 5: 1, 6: 2, 9: 4, 10: 8}

func (s *gpuScan) readReferences() {
	c := &s.fields
	for n := c.c32(); n > 0; n-- {
		attribute := s.locals.global(mapAttribute, c.c32())
		var value uint64
		if width := attributeWidths[c.u8()]; width > 0 {
			value = c.fixed(width)
		} else {
			value = c.c64()
		}
		if c.bad {
			s.note(asFault(s.file.malformed(recordAttributes)))
			return
		}
		if _, is := s.defs.eventRefs.get(attribute); is {
			s.refs.event = value % (1 << 62)
		} else if _, is := s.defs.streamRefs.get(attribute); is {
			if stream, known := s.streamOf[s.locals.location(value)]; known {
				s.refs.stream = stream
			}
		}
	}
}

// readSite reads a parameter, which is a hash of a place in the code if it is the one that launches share with their kernels.
func (s *gpuScan) readSite(site *uint32) {
	parameter, value := s.locals.global(mapParameter, s.fields.c32()), s.fields.c64()
	if _, is := s.defs.siteParameters.get(parameter); is && !s.fields.bad {
		*site = uint32(value ^ value>>32)
	}
}

// readHost collects a thread's calls. The driver's calls within one of the runtime are part of that, unless they add a wait to it.
func (s *gpuScan) readHost(thread int32) {
	type frame struct {
		region trace.RegionID
		call   int
		own    bool
	}
	var open []frame
	var enters int64
	s.walk(func(e *trace.Event) {
		if e.Kind == trace.Enter {
			enters++
		}
		if int(e.Region) >= len(s.defs.calls) || s.defs.calls[e.Region].action == noAction {
			return
		}
		top := len(open) - 1
		if e.Kind == trace.Leave {
			if top >= 0 && open[top].region == e.Region {
				c := &s.calls[open[top].call]
				if c.take(s.refs); open[top].own {
					c.end = e.Time
				}
				open = open[:top]
			}
			return
		}
		f, call := frame{e.Region, len(s.calls), true}, s.defs.calls[e.Region]
		if top >= 0 && (!call.action.awaits() || s.calls[open[top].call].action.awaits()) {
			f.call, f.own = open[top].call, false
		} else {
			s.calls = append(s.calls, hostCall{begin: e.Time, end: trace.MaxTicks, enter: enters, references: noReferences, thread: thread, runtimeCall: call})
		}
		s.calls[f.call].take(s.refs)
		open = append(open, f)
	}, func(kind byte) {
		if kind == eventParameter && len(open) > 0 {
			s.readSite(&s.calls[open[len(open)-1].call].site)
		}
	})
}

// readStream collects kernels and copies. One that is still running when the next starts ends there.
func (s *gpuScan) readStream() (work []launches.Work) {
	running, foreign := false, int64(0)
	end := func(at trace.Ticks) {
		if running = false; len(work) > 0 {
			work[len(work)-1].End = at
		}
	}
	begin := func(at trace.Ticks, region trace.RegionID, class launches.Class) {
		if running {
			end(at)
		}
		work, running = append(work, launches.Work{Start: at, End: at, Region: region, Class: class}), true
	}
	s.walk(func(e *trace.Event) {
		switch region := s.archive.regions.describe(e.Region); {
		case region.Paradigm == trace.Kernel && e.Kind == trace.Enter:
			begin(e.Time, e.Region, launches.Kernel)
		case region.Paradigm == trace.Kernel:
			end(e.Time)
		case e.Kind == trace.Enter && region.Paradigm != trace.Flush && !strings.HasSuffix(strings.ToUpper(region.Name), "IDLE"):
			foreign++
		}
	}, func(kind byte) {
		switch {
		case kind == eventPut || kind == eventGet:
			class := s.direction(kind)
			begin(s.now, s.defs.copies[class], class)
		case kind == eventCopyComplete && len(work) > 0 && work[len(work)-1].Class != launches.Kernel:
			end(s.now)
		case kind == eventParameter && running:
			s.readSite(&work[len(work)-1].Site)
		}
	})
	if foreign > 0 {
		s.note(newFault(unknownRecords, fmt.Sprintf("%s is a GPU's stream, but has %s to regions that are no kernels; they are not analysed",
			s.file.path, text.Plural(foreign, "visit"))))
	}
	return slices.Clip(work)
}

// direction reads a copy, which is the stream's access to the memory of the host or of a stream.
func (s *gpuScan) direction(kind byte) launches.Class {
	window, _ := s.defs.windows.get(s.locals.global(mapWindow, s.fields.c32()))
	location, known := window.location(uint64(s.fields.c32()))
	switch _, isStream := s.streamOf[location]; {
	case known && isStream:
		return launches.WithinDevice
	case kind == eventGet:
		return launches.ToDevice
	}
	return launches.ToHost
}
