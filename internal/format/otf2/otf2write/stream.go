package otf2write

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"longpole/internal/trace"
)

const (
	eventChunk = minChunk
	// longestEvent bounds a timestamp and a record, with the bytes that compressed64 writes in passing.
	longestEvent = 64
)

// The types of event record.
const (
	recordTimestamp          = 5
	recordBufferFlush        = 10
	recordMeasurement        = 11
	recordEnter              = 12
	recordLeave              = 13
	recordSend               = 14
	recordIsend              = 15
	recordIsendComplete      = 16
	recordIrecvRequest       = 17
	recordRecv               = 18
	recordIrecv              = 19
	recordRequestTest        = 20
	recordRequestCancelled   = 21
	recordCollectiveBegin    = 22
	recordCollectiveEnd      = 23
	recordFork               = 53
	recordJoin               = 54
	recordTeamBegin          = 55
	recordTeamEnd            = 56
	recordAcquire            = 57
	recordRelease            = 58
	recordCollectiveRequest  = 85
	recordCollectiveComplete = 86
)

var recordOf = [...]byte{
	trace.Enter: recordEnter, trace.Leave: recordLeave,
	trace.Send: recordSend, trace.SendStart: recordIsend, trace.SendDone: recordIsendComplete,
	trace.Receive: recordRecv, trace.ReceivePost: recordIrecvRequest, trace.ReceiveDone: recordIrecv,
	trace.Cancel: recordRequestCancelled, trace.Mark: recordRequestTest,
	trace.CollectiveBegin: recordCollectiveBegin, trace.CollectiveEnd: recordCollectiveEnd,
	trace.CollectiveStart: recordCollectiveRequest, trace.CollectiveDone: recordCollectiveComplete,
	trace.Fork: recordFork, trace.Join: recordJoin, trace.TeamBegin: recordTeamBegin, trace.TeamEnd: recordTeamEnd,
	trace.Acquire: recordAcquire, trace.Release: recordRelease,
	trace.ThreadCreate: recordThreadCreate, trace.ThreadBegin: recordThreadBegin, trace.ThreadWait: recordThreadWait, trace.ThreadEnd: recordThreadEnd,
	trace.MutexAcquire: recordAcquire, trace.MutexRelease: recordRelease,
}

var operationOf = [...]byte{
	trace.Barrier: 0, trace.Broadcast: 1, trace.Gather: 2, trace.GatherV: 3, trace.Scatter: 4, trace.ScatterV: 5,
	trace.AllGather: 6, trace.AllGatherV: 7, trace.AllToAll: 8, trace.AllToAllV: 9, trace.AllToAllW: 10,
	trace.AllReduce: 11, trace.Reduce: 12, trace.ReduceScatter: 13, trace.Scan: 14, trace.ExScan: 15,
	trace.ReduceScatterBlock: 16, trace.OtherCollective: 17, trace.FreeHandle: 18,
}

// A Stream takes the events of one thread, in order of time.
type Stream struct {
	encoder
	archive *Archive
	// room is the length of buf up to which another event fits in both buffer and chunk.
	room   int
	events uint64
	last   trace.Ticks
	// timed is set once the chunk has a timestamp.
	timed bool
	// flushed counts the bytes in the file, and chunkEnd is where the open chunk will end.
	flushed, chunkEnd int64
	rank              trace.Rank
	index             int
	auxiliary         bool
	offsets           []clockOffset
	// teams holds the ids of those that the thread is in, innermost last.
	teams []uint32
	// object is an attribute for the next record, if hasObject is set.
	object    uint64
	hasObject bool
	// refs are attributes for the next record too.
	refs references
	// entered is the region of the last Enter or Leave.
	entered trace.RegionID
	// partners collects the WindowSync events of one call, of which sync is the last.
	partners []trace.Rank
	sync     trace.Event
}

type clockOffset struct{ at, offset trace.Ticks }

// Write appends an event. Its region, communicator, counter or team must have been added. Peers and roots are ranks
// of the whole run. A Mark becomes a test of the event's request, and a Fork asks for Tag threads.
func (s *Stream) Write(e *trace.Event) {
	if e.Kind == trace.Object {
		s.object, s.hasObject = e.Request, true
		return
	}
	if e.UsesFile() {
		s.writeFileUse(e)
		return
	}
	if e.Kind == trace.Sample {
		s.WriteProbe(e)
		return
	}
	if e.Kind == trace.Missed || e.Kind >= trace.Launch {
		return // OTF2 has no such records.
	}
	if e.Kind.OfWindows() || e.Kind == trace.CollectiveEnd && e.Collective == trace.Fence {
		s.writeWindow(e)
		return
	}
	s.begin(e.Time, recordOf[e.Kind])
	switch e.Kind {
	case trace.Enter, trace.Leave:
		if uint(e.Region) >= uint(len(s.archive.regions)) {
			s.failf("region %d is not defined", e.Region)
		}
		s.entered = e.Region
		s.compressed64(uint64(e.Region))
	case trace.SendDone, trace.ReceivePost, trace.Cancel, trace.Mark:
		s.compressed64(e.Request)
	default:
		s.byte(0)
		start := len(s.buf)
		s.fields(e)
		s.buf[start-1] = byte(len(s.buf) - start)
	}
}

// fields encodes the payload of the records that state their length.
func (s *Stream) fields(e *trace.Event) {
	switch e.Kind {
	case trace.Send, trace.SendStart, trace.Receive, trace.ReceiveDone:
		s.compressed32(s.peer(e))
		s.compressed32(uint32(e.Comm))
		s.compressed32(e.Tag)
		s.compressed64(uint64(e.Bytes))
	case trace.CollectiveEnd, trace.CollectiveDone:
		s.byte(operationOf[e.Collective])
		s.compressed32(uint32(e.Comm))
		s.compressed32(s.peer(e))
		s.compressed64(uint64(e.Bytes))
		s.compressed64(uint64(e.Received))
	case trace.Fork, trace.Join, trace.TeamBegin, trace.TeamEnd, trace.Acquire, trace.Release:
		s.teamFields(e)
	case trace.ThreadCreate, trace.ThreadBegin, trace.ThreadWait, trace.ThreadEnd, trace.MutexAcquire, trace.MutexRelease:
		s.threadFields(e)
	}
	switch e.Kind {
	case trace.SendStart, trace.ReceiveDone, trace.CollectiveStart, trace.CollectiveDone:
		s.compressed64(e.Request)
	}
}

func (s *Stream) peer(e *trace.Event) uint32 {
	const mpiRoot = undefined - 1
	peer := trace.Rank(e.Peer)
	if peer == trace.NoRank || e.Comm == trace.NoComm {
		return undefined
	}
	if uint(e.Comm) >= uint(len(s.archive.comms)) {
		s.failf("communicator %d is not defined", e.Comm)
		return undefined
	}
	comm := &s.archive.comms[e.Comm]
	if peer == s.rank && comm.isInter() && (e.Kind == trace.CollectiveEnd || e.Kind == trace.CollectiveDone) {
		return mpiRoot
	}
	position, ok := comm.position(s.rank, peer)
	if !ok {
		s.failf("communicator %d does not reach rank %d", e.Comm, peer)
	}
	return uint32(position)
}

// BufferFlush records that the tracer was writing its buffer between two times.
func (s *Stream) BufferFlush(start, stop trace.Ticks) {
	s.begin(start, recordBufferFlush)
	s.byte(8)
	s.fixed64(s.timestamp(stop))
}

// Measurement records that the tracer was switched on or off.
func (s *Stream) Measurement(t trace.Ticks, on bool) {
	s.begin(t, recordMeasurement)
	if on {
		s.bytes(1, 1)
	} else {
		s.bytes(1, 2)
	}
}

// ClockOffset says what to add to the stream's clock when it reads at. Readers
// interpolate between these, which must come in order, and ignore a lone one.
func (s *Stream) ClockOffset(at, offset trace.Ticks) {
	s.offsets = append(s.offsets, clockOffset{at, offset})
}

func (s *Stream) timestamp(t trace.Ticks) uint64 { return s.archive.options.Start + uint64(t) }

func (s *Stream) failf(format string, args ...any) {
	s.archive.fail(fmt.Errorf("rank %d, thread %d, event %d: %s", s.rank, s.index, s.events, fmt.Sprintf(format, args...)))
}

// begin writes what comes before an event's length or payload.
func (s *Stream) begin(t trace.Ticks, record byte) {
	if len(s.partners) > 0 {
		s.writeGroupSync()
	}
	if len(s.buf) >= s.room {
		s.makeRoom()
	}
	s.events++
	if t != s.last || !s.timed {
		switch {
		case t < s.last && s.events > 1:
			s.failf("time falls from %d to %d", s.last, t)
		case t < 0 && uint64(-t) > s.archive.options.Start:
			s.failf("time %d is before the clock's zero", t)
		}
		s.byte(recordTimestamp)
		s.fixed64(s.timestamp(t))
		s.last, s.timed = t, true
	}
	if s.hasObject {
		s.writeObject()
	} else if s.refs != (references{}) {
		s.writeReferences()
	}
	s.byte(record)
}

// makeRoom empties the buffer, and starts a chunk if the open one is full.
func (s *Stream) makeRoom() {
	if s.buf == nil {
		s.buf = make([]byte, 0, s.archive.bufferSize)
	}
	full := s.flushed+int64(len(s.buf))+longestEvent+endMark >= s.chunkEnd
	s.flush(full)
	if full {
		// Writing past the end of the file pads the old chunk with zeros.
		s.flushed = s.chunkEnd
		s.chunkEnd += eventChunk
		s.header(s.events + 1)
		s.timed = false
	}
	s.room = min(cap(s.buf), int(s.chunkEnd-s.flushed)-endMark) - longestEvent
}

// flush appends the buffer to the file. At the end of a chunk it also completes that chunk's header.
func (s *Stream) flush(endsChunk bool) {
	data := s.buf
	s.buf = s.buf[:0]
	if len(data) == 0 || s.archive.err != nil {
		return
	}
	file, err := s.openFile()
	if err != nil {
		s.archive.fail(err)
		return
	}
	_, err = file.WriteAt(data, s.flushed)
	s.flushed += int64(len(data))
	if endsChunk && err == nil {
		lastEvent := encoder{bigEndian: s.bigEndian}
		lastEvent.fixed64(s.events)
		_, err = file.WriteAt(lastEvent.buf, s.chunkEnd-eventChunk+chunkHeader-8)
	}
	s.archive.fail(errors.Join(err, file.Close()))
}

type eventFile interface {
	io.WriterAt
	io.Closer
}

func (s *Stream) openFile() (eventFile, error) {
	if s.archive.spread.Containers > 0 {
		return spooler{s}, nil
	}
	return os.OpenFile(s.path(".evt"), os.O_WRONLY|os.O_CREATE, 0o666)
}

// location numbers streams as Score-P does.
func (s *Stream) location() uint64 { return uint64(s.index)<<32 | uint64(s.rank) }

func (s *Stream) path(suffix string) string {
	return filepath.Join(s.archive.dir, archiveName, strconv.FormatUint(s.location(), 10)+suffix)
}

// close ends the events, and returns the local definitions.
func (s *Stream) close(definitionChunk int) []byte {
	const definitionClockOffset = 6
	if s.events == 0 {
		s.header(1)
		s.chunkEnd = eventChunk
	}
	s.bytes(endOfFile, 1)
	s.flush(true)
	s.buf = nil

	local := newDefinitionFile(s.bigEndian, definitionChunk)
	for _, o := range s.offsets {
		local.define(definitionClockOffset, fixed(s.timestamp(o.at)), uint64(o.offset), fixed(0))
	}
	return local.finish()
}
