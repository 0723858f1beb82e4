package otf2write

import "longpole/internal/trace"

const (
	recordIOBegin    = 75
	recordIOIssued   = 77
	recordIOComplete = 78

	definitionIOParadigm  = 8
	definitionIOHandle    = 40
	definitionHandleState = 41

	modeRead, modeWrite     byte   = 0, 1
	nonBlocking, collective uint32 = 1, 2
)

// The event model names no files. So one handle stands for all that are used through the C library, one
// for those of MPI's independent calls, and one for those of each communicator's collective calls.
type ioHandle struct {
	mpi  bool
	comm trace.CommID
}

// FileCall is a call of the C library on a file.
func FileCall(name string) Region {
	const noParadigm Paradigm = 22
	return Region{Name: name, Paradigm: noParadigm, Role: RoleFileIO}
}

func (a *Archive) handle(h ioHandle) uint32 {
	if _, known := a.handleIDs[h]; !known {
		if a.handleIDs == nil {
			a.handleIDs = map[ioHandle]uint32{}
		}
		a.handleIDs[h], a.handles = uint32(len(a.handles)), append(a.handles, h)
	}
	return a.handleIDs[h]
}

// writeFileUse writes an event that UsesFile. A blocking operation begins at the stream's last record, which is its call's Enter.
func (s *Stream) writeFileUse(e *trace.Event) {
	read, written := e.FileBytes()
	h, flags, mode, match := ioHandle{true, e.Comm}, collective, modeWrite, uint64(0)
	if read > 0 {
		mode = modeRead
	}
	switch e.Kind {
	case trace.FileRead, trace.FileWrite:
		regions := s.archive.regions
		h, flags = ioHandle{uint(s.entered) < uint(len(regions)) && regions[s.entered].Paradigm == MPI, trace.NoComm}, 0
	case trace.CollectiveStart, trace.CollectiveDone:
		flags, match = collective|nonBlocking, e.Request
	}
	handle, began := s.archive.handle(h), e.Time
	if flags&nonBlocking == 0 && s.events > 0 {
		began = s.last
	}
	if e.Kind != trace.CollectiveDone {
		start := s.beginIO(began, recordIOBegin, handle)
		s.byte(mode)
		s.compressed32(flags)
		s.compressed64(uint64(read + written))
		s.endIO(start, match)
	}
	if e.Kind == trace.CollectiveStart {
		s.endIO(s.beginIO(e.Time, recordIOIssued, handle), match)
		return
	}
	start := s.beginIO(e.Time, recordIOComplete, handle)
	s.compressed64(uint64(read + written))
	s.endIO(start, match)
}

// beginIO returns where the payload starts.
func (s *Stream) beginIO(at trace.Ticks, record byte, handle uint32) int {
	s.begin(at, record)
	s.byte(0)
	start := len(s.buf)
	s.compressed32(handle)
	return start
}

func (s *Stream) endIO(start int, match uint64) {
	s.compressed64(match)
	s.buf[start-1] = byte(len(s.buf) - start)
}

func (a *Archive) defineHandles(f *definitionFile) {
	const posix, mpiIO, serial, parallel, readWrite, noProperties byte = 0, 1, 0, 1, 2, 0
	const ofTheSystem, preCreated = 1, 1
	if len(a.handles) == 0 {
		return
	}
	f.define(definitionIOParadigm, posix, f.name("POSIX"), f.name("POSIX I/O"), serial, ofTheSystem, noProperties)
	f.define(definitionIOParadigm, mpiIO, f.name("MPI-IO"), f.name("MPI I/O"), parallel, 0, noProperties)
	for id, h := range a.handles {
		paradigm := posix
		if h.mpi {
			paradigm = mpiIO
		}
		f.define(definitionIOHandle, id, f.name("any file"), none, paradigm, preCreated, uint32(h.comm), none)
		f.define(definitionHandleState, id, readWrite, 0)
	}
}
