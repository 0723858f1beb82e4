package otf2write

import (
	"fmt"
	"slices"

	"longpole/internal/trace"
)

const (
	recordWindowCollectiveBegin = 37
	recordWindowCollectiveEnd   = 38
	recordGroupSync             = 39
	recordRequestLock           = 40
	recordUnlock                = 43
	recordPut                   = 46
	recordGet                   = 47
	recordAtomic                = 48

	definitionWindow = 24
	// syncsAll is the level of a call that synchronises both processes and memory.
	syncsAll = 3
)

// windows defines a window for each communicator that an event uses as one, and a group for each list of partners.
type windows struct {
	comms    []trace.CommID
	ids      map[trace.CommID]uint32
	groups   [][]trace.Rank
	groupIDs map[string]uint32
}

func (w *windows) id(comm trace.CommID) uint32 {
	if w.ids == nil {
		w.ids, w.groupIDs = map[trace.CommID]uint32{}, map[string]uint32{}
	}
	if _, known := w.ids[comm]; !known {
		w.ids[comm], w.comms = uint32(len(w.comms)), append(w.comms, comm)
	}
	return w.ids[comm]
}

// group counts from 1, as these follow the group of all locations.
func (w *windows) group(members []trace.Rank) uint32 {
	key := fmt.Sprint(members)
	if _, known := w.groupIDs[key]; !known {
		w.groups = append(w.groups, slices.Clone(members))
		w.groupIDs[key] = uint32(len(w.groups))
	}
	return w.groupIDs[key]
}

func (a *Archive) defineWindows(f *definitionFile) {
	for id, comm := range a.windows.comms {
		f.define(definitionWindow, id, f.name(a.comms[comm].name), int(comm), 0)
	}
}

// writeWindow writes a fence's begin with its end. It is taken to begin with its call.
func (s *Stream) writeWindow(e *trace.Event) {
	if uint(e.Comm) >= uint(len(s.archive.comms)) {
		s.failf("window %d is not defined", e.Comm)
		return
	}
	window := s.archive.windows.id(e.Comm)
	switch e.Kind {
	case trace.WindowSync:
		s.partners, s.sync = append(s.partners, trace.Rank(e.Peer)), *e
	case trace.CollectiveEnd:
		s.record(s.last, recordWindowCollectiveBegin, func() {})
		s.record(e.Time, recordWindowCollectiveEnd, func() {
			s.byte(operationOf[trace.Barrier])
			s.compressed32(syncsAll)
			s.compressed32(window)
			s.compressed32(undefined)
			s.bytes(0, 0)
		})
	default:
		s.writeToTarget(e, window)
	}
}

func (s *Stream) writeToTarget(e *trace.Event, window uint32) {
	const fetchAndAccumulate = 7
	write := func(record byte, rest func()) {
		s.record(e.Time, record, func() {
			s.compressed32(window)
			s.compressed32(s.peer(e))
			rest()
		})
	}
	sizes := func(sizes ...int64) {
		for _, size := range sizes {
			s.compressed64(uint64(size))
		}
		s.compressed64(s.events) // matching id
	}
	switch {
	case e.Kind == trace.WindowLock:
		write(recordRequestLock, func() { s.bytes(0, byte(trace.Exclusive-e.Tag)) })
	case e.Kind == trace.WindowUnlock:
		write(recordUnlock, func() { s.byte(0) })
	case e.Received == 0:
		write(recordPut, func() { sizes(e.Bytes) })
	case e.Bytes == 0:
		write(recordGet, func() { sizes(e.Received) })
	default:
		write(recordAtomic, func() {
			s.byte(fetchAndAccumulate)
			sizes(e.Bytes, e.Received)
		})
	}
}

func (s *Stream) writeGroupSync() {
	w := &s.archive.windows
	group := w.group(s.partners)
	s.partners = s.partners[:0]
	s.record(s.sync.Time, recordGroupSync, func() {
		s.compressed32(syncsAll)
		s.compressed32(w.id(s.sync.Comm))
		s.compressed32(group)
	})
}

// record writes one that states its length.
func (s *Stream) record(t trace.Ticks, record byte, fields func()) {
	s.begin(t, record)
	s.byte(0)
	start := len(s.buf)
	fields()
	s.buf[start-1] = byte(len(s.buf) - start)
}
