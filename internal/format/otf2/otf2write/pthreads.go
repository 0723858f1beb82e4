package otf2write

import "longpole/internal/trace"

const (
	recordAttributes   = 6
	recordThreadCreate = 62
	recordThreadBegin  = 63
	recordThreadWait   = 64
	recordThreadEnd    = 65

	definitionAttribute = 11
	// OTF2 has no record for a semaphore, a condition or a barrier of threads. As in EZTrace's traces, an attribute names it.
	objectAttribute      = 0
	typeUint64      byte = 4
)

var rolesOfThreadCalls = map[string]Role{"pthread_create": 32, "pthread_join": 33}

// threadFields encodes the payload of an event of POSIX threads. The ids of mutexes count from 1 in the model, and from 0 here.
func (s *Stream) threadFields(e *trace.Event) {
	if e.Kind == trace.MutexAcquire || e.Kind == trace.MutexRelease {
		s.byte(byte(Pthread))
		s.compressed32(uint32(e.Request - 1))
		s.compressed32(e.Tag)
		return
	}
	s.compressed32(uint32(s.archive.contingent(s.rank)))
	s.compressed64(e.Request)
}

// contingent is the communicator of all a rank's threads. On first use it takes the next id.
func (a *Archive) contingent(rank trace.Rank) uint64 {
	if _, known := a.contingents[rank]; !known {
		a.contingents[rank] = a.addWholeTeam(rank, Pthread)
	}
	return a.contingents[rank]
}

func (a *Archive) addWholeTeam(rank trace.Rank, paradigm Paradigm) uint64 {
	threads := make([]int, max(1, a.options.Processes[rank].Threads))
	for i := range threads {
		threads[i] = i
	}
	id := a.AddTeam(rank, threads...)
	a.comms[id].paradigm = paradigm
	return id
}

func (s *Stream) writeObject() {
	s.bytes(recordAttributes, 0)
	start := len(s.buf)
	s.compressed32(1)
	s.compressed32(objectAttribute)
	s.byte(typeUint64)
	s.compressed64(s.object)
	s.buf[start-1], s.hasObject, s.archive.hasObjects = byte(len(s.buf)-start), false, true
}

func (a *Archive) defineObjects(f *definitionFile) {
	if a.hasObjects || a.hasGPUs() { // The ids of attributes must start at 0.
		f.define(definitionAttribute, objectAttribute, f.name("pthread object"), typeUint64, f.name("the mutex, semaphore or barrier of a call"))
	}
}
