package otf2write

import (
	"fmt"
	"strings"

	"longpole/internal/trace"
)

const (
	recordParameter    = 34
	recordCopyComplete = 49

	definitionParameter = 23

	streamAttribute, eventAttribute      = 1, 2
	typeString, typeLocation        byte = 11, 13
	siteParameter                        = 0
)

// Kernel is a function that runs on a GPU's stream.
func Kernel(name string) Region {
	return Region{Name: name, File: "CUDA_KERNEL", Paradigm: CUDA, Role: RoleFunction}
}

// RuntimeCall is a call of a GPU's runtime or driver.
func RuntimeCall(name string) Region { return Region{Name: name, Paradigm: CUDA, Role: RoleWrapper} }

// references are the attributes of a call of a GPU's runtime. They name a stream by its thread. Either is 0 if it is absent.
type references struct {
	stream int
	event  uint64
}

// Refer makes the next record name one of the rank's streams, by its thread, and an event. Either may be 0 for none.
func (s *Stream) Refer(stream int, event uint64) { s.refs = references{stream, event} }

func (s *Stream) writeReferences() {
	s.bytes(recordAttributes, 0)
	start := len(s.buf)
	s.compressed64(uint64(min(s.refs.stream, 1)) + min(s.refs.event, 1))
	if s.refs.event != 0 {
		s.compressed32(eventAttribute)
		s.byte(typeUint64)
		s.compressed64(s.refs.event)
	}
	if s.refs.stream != 0 {
		s.compressed32(streamAttribute)
		s.byte(typeLocation)
		s.compressed64(s.archive.Stream(s.rank, s.refs.stream).location())
	}
	s.buf[start-1], s.refs = byte(len(s.buf)-start), references{}
}

// Site gives the launch or the kernel that has just been entered the number of its place in the code.
func (s *Stream) Site(id uint64) {
	s.record(s.last, recordParameter, func() {
		s.compressed32(siteParameter)
		s.compressed64(id)
	})
}

// BeginCopy starts a copy on a GPU's stream. Its name must hold HtoD or DtoH, or it is one within the device.
func (s *Stream) BeginCopy(t trace.Ticks, name string) {
	record, remote := byte(recordGet), 0
	if strings.Contains(name, "DtoH") {
		record = recordPut
	} else if !strings.Contains(name, "HtoD") {
		remote = s.index
	}
	s.record(t, record, func() {
		s.compressed32(s.archive.memory(s.rank))
		s.compressed32(uint32(remote))
		s.bytes(0, 0) // size and matching id
	})
}

// EndCopy ends the copy that was begun last.
func (s *Stream) EndCopy(t trace.Ticks) {
	s.record(t, recordCopyComplete, func() {
		s.compressed32(s.archive.memory(s.rank))
		s.byte(0)
	})
}

// memory is the window of all a rank's lanes. On first use its communicator takes the next id.
func (a *Archive) memory(rank trace.Rank) uint32 {
	if _, known := a.memories[rank]; !known {
		a.memories[rank] = a.windows.id(trace.CommID(a.addWholeTeam(rank, CUDA)))
	}
	return a.memories[rank]
}

// queue is nil unless the stream is a GPU's.
func (s *Stream) queue() *trace.Queue {
	if q := s.archive.options.Processes[s.rank].Queue(s.index); q != nil && q.Device != trace.OnHost {
		return q
	}
	return nil
}

func (s *Stream) queueName() string { return fmt.Sprintf("CUDA[%d:%d]", s.queue().Device, s.index) }

var orderProperties = map[trace.StreamOrder]string{trace.DefaultStream: "hipNullStream", trace.BlockingStream: "hipStreamPriority"}

func (a *Archive) hasGPUs() bool {
	return (&trace.Definitions{Processes: a.options.Processes}).HasGPUs()
}

func (a *Archive) defineGPUs(f *definitionFile) {
	const unsigned byte = 2
	if !a.hasGPUs() {
		return
	}
	f.define(definitionAttribute, streamAttribute, f.name("CUDA_STREAM_REF"), typeLocation, f.name(""))
	f.define(definitionAttribute, eventAttribute, f.name("CUDA_EVENT_REF"), typeUint64, f.name(""))
	f.define(definitionParameter, siteParameter, f.name("callsite id"), unsigned)
	for i := range a.streams {
		if q := a.streams[i].queue(); q != nil && q.Order != trace.Independent {
			f.define(definitionLocationProperty, a.streams[i].location(), f.name(orderProperties[q.Order]), f.name("1"), typeString, f.name("1"))
		}
	}
}
