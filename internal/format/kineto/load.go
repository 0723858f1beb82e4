package kineto

import (
	"fmt"
	"sort"

	"longpole/internal/format/gpu"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// A span is a record with a duration. It is a row of package table.
type span struct {
	// key is for whichever sorter has it.
	key int64
	trace.Span
	// id is the correlation of a call or of its work, or the request of a message. launch is for the flag startsWork.
	id, launch int64
	// detail is a position in the file's details, from 1, or 0.
	detail int64
	// event and stream are what a call names, if it has the flag named. stream is a lane, or noLane.
	event  int64
	stream int32
	lane   int32
	// meaning is a position in the file's meanings.
	meaning int32
	flags   flags
}

type flags uint32

const (
	// launched marks a call with work, and work with a call. launchesNCCL is for such a call too.
	launched flags = 1 << iota
	launchesNCCL
	// blocks marks a copy's call that waits for it.
	blocks
	named
	// joins marks a stream wait that is taken to be for NCCL's kernels.
	joins
	// startsWork marks the first span of a piece of a host queue's work.
	startsWork
	// carriesMessage marks a send or a receive of gloo. It blocks unless it has an id.
	carriesMessage
	// dropped spans yield no events.
	dropped
)

const noLane = -1

// detail is what a record says, or is found out, about some communication. It is a row of package table.
type detail struct {
	// in and out are sizes in bytes, or 0.
	in, out int64
	// number and tag are -1 if they are unknown. peer is also a root.
	number, tag int64
	peer        trace.Rank
	// lasts reaches from the posting of a message of gloo to its completion.
	lasts trace.Span
	// group is a position in groups.described, or -1, and comm what follows from that.
	group      int32
	comm       trace.CommID
	collective trace.Collective
	action     action
}

type action uint8

const (
	unknownAction action = iota
	// meets is a collective, and waits is the wait() of any request.
	meets
	sends
	receives
	waits
)

// A process is a rank, with its own lanes.
type process struct {
	rank trace.Rank
	// position counts the file's processes.
	position int64
	own      []*lane
	// namesGroups is set if any of NCCL's kernels does, and namesWaits if there are cuda_sync records.
	namesGroups, namesWaits, usesNCCL bool
}

type laneKey struct {
	rank trace.Rank
	// For a stream these are its device and its number.
	pid, tid int64
	isStream bool
}

// A lane is a thread or a stream.
type lane struct {
	laneKey
	process *process
	// has counts its records by role, and records all of them. A stream that is only named has none.
	has     [ncclKernel + 1]int64
	records int64
	// Its spans are those from first up to end.
	first, end int64
	// thread is its number in the event model, and isQueue is set if it is one of the Queues there.
	thread  int
	isQueue bool
	// Its gaps, where the survey has noted those, are from firstGap up to endGap.
	firstGap, endGap int64
}

const (
	maxThreads = 1 << 14
	// A key of byCorrelation has a process above correlationBits, and an order below them.
	correlationBits, orderBits = 39, 2
)

// The orders: what names a call comes before it, and its work after.
const (
	namesCall = iota
	namesRecord
	isCall
	isWork
)

func (f *file) process(rank trace.Rank) *process {
	p := f.processes[rank]
	if p == nil {
		p = &process{rank: rank, position: int64(len(f.processes))}
		f.processes[rank] = p
	}
	return p
}

func (f *file) laneOf(key laneKey) int32 {
	id, known := f.laneIDs[key]
	if !known {
		l := &lane{laneKey: key, process: f.process(key.rank)}
		if len(l.process.own) == maxThreads-1 {
			table.Check(fmt.Errorf("%s has a rank with more than %d threads and streams, which is the limit", f.job.Path, maxThreads-1))
		}
		id = int32(len(f.lanes))
		f.laneIDs[key], f.lanes, l.process.own = id, append(f.lanes, l), append(l.process.own, l)
	}
	return id
}

func (f *file) streamOf(rank trace.Rank, r *record, stream value) int32 {
	device := r.device
	if device == nil {
		device = r.pid
	}
	return f.laneOf(laneKey{rank, device.id(), stream.id(), true})
}

func (f *file) load(r *record) bool {
	f.poll()
	f.job.Records++
	c := categoryOf(r.category)
	if c == ignored || !r.hasDuration() {
		return true
	}
	rank := trace.Rank(r.rank.number())
	if len(f.processes) == 0 {
		f.merged = rank >= 0
	}
	times, ok := r.times()
	if !f.merged {
		rank = trace.NoRank
	} else if rank < 0 || rank >= trace.MaxRanks {
		ok = false
	}
	switch {
	case !ok:
		f.unusable++
	case c == synchronisations:
		f.loadSynchronisation(rank, r)
	default:
		f.loadSpan(rank, c, r, span{Span: times, meaning: f.meaningOf(c, r.name), stream: noLane})
	}
	return true
}

func (f *file) loadSpan(rank trace.Rank, c category, r *record, s span) {
	m := &f.meanings[s.meaning]
	switch {
	case m.role == hidden:
		return
	case c != kernels && c != copies:
		s.lane = f.laneOf(laneKey{rank, r.pid.id(), r.tid.id(), false})
	case r.stream != nil:
		s.lane = f.streamOf(rank, r, r.stream)
	default:
		s.lane = f.streamOf(rank, r, r.tid)
	}
	l := f.lanes[s.lane]
	l.has[m.role]++
	l.records++
	if f.earliest = min(f.earliest, s.From); s.From > 0 {
		f.firstPositive = min(f.firstPositive, s.From)
	}
	switch m.role {
	case ncclKernel, describingOperator:
		s.detail = f.addDetail(f.describeNCCL(l.process, m, r))
	case collectiveOperator, sendOperator, receiveOperator, glooCollective, glooSend, glooReceive:
		s.detail = f.addDetail(describeGloo(m, r))
	}
	order := int64(isWork)
	if c == runtimeCalls {
		order = isCall
	}
	if (c == runtimeCalls || l.isStream) && f.correlate(l.process, r.correlation, order, s) {
		return
	}
	f.addToLane(&s)
}

func (f *file) addToLane(s *span) {
	s.key = int64(s.lane)
	*f.byLane.Add() = *s
}

func (f *file) addDetail(d detail) int64 {
	*f.details.Add() = d
	return f.details.Len()
}

func (f *file) detailOf(s *span) detail { return *f.details.At(s.detail - 1) }

func correlationOf(v value) int64 { return max(v.number(), 0) & (1<<correlationBits - 1) }

// correlate reports whether there is a correlation to file a span under.
func (f *file) correlate(p *process, correlation value, order int64, s span) bool {
	if s.id = correlationOf(correlation); s.id != 0 {
		s.key = (p.position<<correlationBits|s.id)<<orderBits | order
		*f.byCorrelation.Add() = s
	}
	return s.id != 0
}

// loadSynchronisation leaves word for the call that a cuda_sync record describes, and for the one that recorded its event.
func (f *file) loadSynchronisation(rank trace.Rank, r *record) {
	p, word := f.process(rank), span{stream: noLane}
	if p.namesWaits = true; r.stream.number() >= 0 {
		word.stream = f.streamOf(rank, r, r.stream)
	}
	if r.awaitedStream.number() >= 0 && f.correlate(p, r.awaitedRecord, namesRecord, span{stream: f.streamOf(rank, r, r.awaitedStream)}) {
		word.event = correlationOf(r.awaitedRecord)
	}
	f.correlate(p, r.correlation, namesCall, word)
}

// link takes the spans of each correlation together. Ids rise with time, so an event's record comes before any wait for it.
func (f *file) link() {
	recorded := table.NewSpill[int64](f.ws)
	defer recorded.Reset()
	wasRecorded := func(key int64) bool {
		i := sort.Search(int(recorded.Len()), func(i int) bool { return *recorded.At(int64(i)) >= key })
		return int64(i) < recorded.Len() && *recorded.At(int64(i)) == key
	}
	f.byCorrelation.Sort()
	for first := f.byCorrelation.Peek(); first != nil; first = f.byCorrelation.Peek() {
		key := first.key >> orderBits
		call, word, found := f.linkOne(key)
		if !found {
			continue
		}
		hasStream := word.stream != noLane && f.lanes[word.stream].records > 0
		hasEvent := word.event != 0 && wasRecorded(key-call.id+word.event)
		var isNamed bool
		switch f.meanings[call.meaning].call {
		case gpu.RecordsEvent:
			if isNamed, word.event = hasStream, call.id; isNamed {
				*recorded.Add() = key
			}
		case gpu.SynchronisesStream:
			isNamed = hasStream
		case gpu.SynchronisesEvent:
			isNamed = hasEvent
		case gpu.WaitsForEvent:
			isNamed = hasEvent && hasStream
		}
		if isNamed {
			call.flags, call.stream, call.event = call.flags|named, word.stream, word.event
		}
		f.addToLane(&call)
	}
}

// linkOne passes on the work of one correlation, and returns its call with the word that was left for that.
func (f *file) linkOne(key int64) (call, word span, found bool) {
	word.stream = noLane
	for s := f.byCorrelation.Peek(); s != nil && s.key>>orderBits == key; s = f.byCorrelation.Peek() {
		switch order := s.key & (1<<orderBits - 1); {
		case order < isCall:
			word = *s
		case order == isCall && !found:
			call, found = *s, true
		case order == isWork && found:
			m := &f.meanings[s.meaning]
			call.flags, s.flags = call.flags|launched, launched
			if m.role == ncclKernel {
				call.flags |= launchesNCCL
			}
			if gpu.CopyBlocks(f.meanings[call.meaning].call, m.direction, m.pageable) {
				call.flags |= blocks
			}
			fallthrough
		default:
			f.addToLane(s)
		}
		f.byCorrelation.Next()
	}
	return call, word, found
}
