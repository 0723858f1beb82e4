package otf2

import "longpole/internal/trace"

// The types of record in an event file that are not skipped.
const (
	recordTimestamp  = 5
	recordAttributes = 6
	firstEvent       = 10

	eventBufferFlush       = 10
	eventMeasurement       = 11
	eventEnter             = 12
	eventLeave             = 13
	eventSend              = 14
	eventIsend             = 15
	eventIsendComplete     = 16
	eventIrecvRequest      = 17
	eventRecv              = 18
	eventIrecv             = 19
	eventRequestTest       = 20
	eventRequestCancelled  = 21
	eventCollectiveBegin   = 22
	eventCollectiveEnd     = 23
	eventOmpFork           = 24
	eventOmpTaskCreate     = 28
	eventOmpTaskSwitch     = 29
	eventOmpTaskComplete   = 30
	eventMetric            = 31
	eventContextEnter      = 66
	eventContextLeave      = 67
	eventProgramBegin      = 83
	eventProgramEnd        = 84
	eventCollectiveRequest = 85
	eventCollectiveDone    = 86

	measurementOff = 2
)

// lacksLength reports whether an event is just its type and one compressed integer.
func lacksLength(kind byte) bool {
	const kinds uint64 = 1<<eventEnter | 1<<eventLeave | 1<<eventIsendComplete | 1<<eventIrecvRequest |
		1<<eventRequestTest | 1<<eventRequestCancelled | 1<<eventOmpFork |
		1<<eventOmpTaskCreate | 1<<eventOmpTaskSwitch | 1<<eventOmpTaskComplete
	return kinds>>kind&1 != 0
}

// eventKinds gives the kind of Event for the types of record that always yield the same one.
var eventKinds = [256]trace.Kind{
	eventEnter: trace.Enter, eventContextEnter: trace.Enter, eventProgramBegin: trace.Enter,
	eventLeave: trace.Leave, eventContextLeave: trace.Leave, eventProgramEnd: trace.Leave,
	eventSend: trace.Send, eventIsend: trace.SendStart, eventIsendComplete: trace.SendDone,
	eventRecv: trace.Receive, eventIrecvRequest: trace.ReceivePost, eventIrecv: trace.ReceiveDone,
	eventRequestCancelled: trace.Cancel,
	eventCollectiveBegin:  trace.CollectiveBegin, eventCollectiveEnd: trace.CollectiveEnd,
	eventCollectiveRequest: trace.CollectiveStart, eventCollectiveDone: trace.CollectiveDone,
}

// collectives is indexed by OTF2's operation. The rest are OtherCollective.
var collectives = [256]trace.Collective{
	trace.Barrier, trace.Broadcast, trace.Gather, trace.GatherV, trace.Scatter, trace.ScatterV,
	trace.AllGather, trace.AllGatherV, trace.AllToAll, trace.AllToAllV, trace.AllToAllW,
	trace.AllReduce, trace.Reduce, trace.ReduceScatter, trace.Scan, trace.ExScan, trace.ReduceScatterBlock,
	18: trace.FreeHandle, 20: trace.FreeHandle, 22: trace.FreeHandle,
}

// maxBytes is more than one call has ever moved. A size above it is an undefined
// or negative count, and reads as 0.
const maxBytes = 1 << 48

func byteCount(n uint64) int64 {
	if n > maxBytes {
		return 0
	}
	return int64(n)
}

// step consumes one record of any type, and returns how many events it wrote. With an error, that is none.
func (r *reader) step(out []trace.Event) (int, error) {
	kind, err := r.file.next(&r.fields)
	switch {
	case err != nil:
		return 0, err
	case kind == recordAttributes && r.namesObjects && r.timed && !r.flush.pending:
		return r.decodeObject(out), nil
	case kind == recordAttributes, kind == recordTimestamp && r.countOnly && !r.sampled:
		return 0, nil
	case kind == recordTimestamp:
		return 0, r.advance(r.fields.u64())
	case kind < firstEvent:
		return 0, r.file.malformed(kind)
	case kind == eventMetric && r.sampled && r.timed:
		return r.queueSamples(out)
	case r.countOnly:
		r.file.events++
		return 0, nil
	case !r.timed:
		return 0, corrupt(r.file.path, "its first event has no timestamp")
	case kind == eventBufferFlush:
		return r.startFlush(out)
	}
	e := trace.Event{Time: r.now, Kind: eventKinds[kind]}
	used := r.decode(kind, &e)
	if r.fields.bad {
		return 0, r.file.malformed(kind)
	}
	r.file.events++
	if !used {
		return 0, nil
	}
	n := 0
	if r.now > r.flush.start {
		n = r.endFlush(out, r.now)
	}
	out[n] = e
	return n + 1, nil
}

// decode fills in an event's fields, and reports false for a type that yields no event.
func (r *reader) decode(kind byte, e *trace.Event) bool {
	c, regions := &r.fields, r.archive.regions
	switch kind {
	case eventEnter, eventLeave:
		e.Region = r.region(c.c32())
	case eventContextEnter, eventContextLeave:
		global, ok := regions.contexts.get(r.locals.global(mapContext, c.c32()))
		if !ok {
			global = undefined
		}
		e.Region, _ = r.globalRegion(global)
	case eventProgramBegin:
		r.beginProgram(r.locals.global(mapString, c.c32()))
		e.Region = r.program
	case eventProgramEnd:
		e.Region = r.program
	case eventMeasurement:
		e.Kind, e.Region = trace.Leave, regions.off
		if c.u8() == measurementOff {
			e.Kind = trace.Enter
		}
	case eventSend, eventRecv, eventIsend, eventIrecv:
		peer, comm := c.c32(), r.comm(c.c32())
		e.Peer, e.Comm, e.Tag, e.Bytes = comm.peer(uint64(peer)), comm.id, c.c32(), byteCount(c.c64())
		if kind == eventIsend || kind == eventIrecv {
			e.Request = c.c64()
		}
	case eventIsendComplete, eventIrecvRequest, eventRequestCancelled, eventCollectiveRequest:
		e.Request = c.c64()
	case eventCollectiveBegin:
	case eventCollectiveEnd, eventCollectiveDone:
		e.Collective = collectives[c.u8()]
		comm := r.comm(c.c32())
		e.Comm, e.Peer = comm.id, comm.peer(uint64(c.c32()))
		e.Bytes, e.Received = byteCount(c.c64()), byteCount(c.c64())
		if kind == eventCollectiveDone {
			e.Request = c.c64()
		}
	case eventProbe, eventMrecv, eventImrecvRequest, eventImrecv:
		return r.decodeMatch(kind, e)
	case eventIOBegin, eventIOComplete, eventIOCancelled:
		return r.yieldsFiles && r.decodeFileEvent(kind, e)
	default:
		if kind >= firstUnknownEvent {
			r.unknown, r.unknownKind = r.unknown+1, kind
		}
		if r.isWindowEvent(kind) {
			return r.decodeWindowEvent(kind, e)
		}
		return r.isTeamEvent(kind) && r.decodeTeamEvent(kind, e)
	}
	return true
}

// ticks corrects a raw time and makes it relative. It fails beyond trace.MaxTicks.
func (r *reader) ticks(in *interval, raw uint64) (trace.Ticks, bool) {
	corrected, ok := in.correct(raw)
	t := trace.Ticks(corrected - r.archive.origin)
	return t, ok && -trace.MaxTicks <= t && t <= trace.MaxTicks
}

// advance applies a timestamp record.
func (r *reader) advance(raw uint64) error {
	r.interval = r.locals.interval(raw)
	t, ok := r.ticks(&r.interval, raw)
	if !ok {
		return corrupt(r.file.path, "the timestamp that ends at byte %d is far outside the run", r.file.offset())
	}
	if t < r.now && r.damage == nil && !r.locals.mayRunBackwards {
		r.note(corrupt(r.file.path, "time runs backwards at byte %d; events there were given the time of the one before", r.file.offset()))
	}
	r.now, r.timed = max(r.now, t), true
	return nil
}

// startFlush holds a flush back. A recorder gives it the time of the event that
// filled the buffer and writes it first, but the flush comes after that event.
func (r *reader) startFlush(out []trace.Event) (int, error) {
	raw := r.fields.u64()
	in := r.locals.interval(raw)
	stop, ok := r.ticks(&in, raw)
	if r.fields.bad {
		return 0, r.file.malformed(eventBufferFlush)
	}
	if !ok {
		stop = r.now // Its end was not recorded.
	}
	r.file.events++
	n := r.endFlush(out, r.now)
	r.flush = flush{pending: true, start: r.now, stop: max(stop, r.now)}
	return n, nil
}

// endFlush writes the pending flush, if any, cut short by the next record's time.
func (r *reader) endFlush(out []trace.Event, next trace.Ticks) int {
	if !r.flush.pending {
		return 0
	}
	r.flush.pending = false
	region := r.archive.regions.flush
	out[0] = trace.Event{Time: r.flush.start, Kind: trace.Enter, Region: region}
	out[1] = trace.Event{Time: min(r.flush.stop, next), Kind: trace.Leave, Region: region}
	return 2
}
