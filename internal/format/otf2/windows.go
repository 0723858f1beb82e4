package otf2

import "longpole/internal/trace"

// The records of one-sided communication that yield events.
const (
	eventWindowCollective = 38
	eventGroupSync        = 39
	eventRequestLock      = 40
	eventUnlock           = 43
	eventPut              = 46
	eventGet              = 47
	eventAtomic           = 48
)

type windowDef struct{ name, comm uint32 }

// windowComm is the communicator that stands for a window, and the archive's id of the one that it was made from.
type windowComm struct {
	id     trace.CommID
	parent uint32
}

// addWindows leaves out those of other paradigms than MPI, such as a GPU's memory.
func (b *commBuilder) addWindows() {
	for _, w := range b.globals.windows {
		def, _ := b.globals.comms.get(w.value.comm)
		group, _ := b.globals.groups.get(def.group)
		if i, known := b.sides.index(uint64(w.value.comm)); known && group.paradigm == paradigmMPI && !def.inter {
			b.windows = append(b.windows, row[windowComm]{w.id, windowComm{trace.CommID(len(b.comms)), w.value.comm}})
			b.comms = append(b.comms, trace.Comm{Name: b.globals.texts.get(w.value.name), Group: b.comms[i].Group})
		}
	}
	for i := 0; i < len(b.globals.groups) && len(b.windows) > 0; i++ {
		id := b.globals.groups[i].id
		if s := b.side(uint32(id)); s != nil {
			b.partners = append(b.partners, row[[]trace.Rank]{id, s.group.Members})
		}
	}
}

// YieldWindows makes the reader a trace.WindowReader.
func (r *reader) YieldWindows() { r.yieldsWindows = r.archive.definitions.HasWindows }

func (r *reader) isWindowEvent(kind byte) bool {
	const kinds uint64 = 1<<eventWindowCollective | 1<<eventGroupSync | 1<<eventRequestLock | 1<<eventUnlock | 1<<eventPut | 1<<eventGet | 1<<eventAtomic
	return r.yieldsWindows && kinds>>kind&1 != 0
}

func (r *reader) window(local uint32) commView {
	w, known := r.archive.comms.windows.get(r.locals.global(mapWindow, local))
	if !known {
		return commView{id: trace.NoComm}
	}
	return commView{w.id, r.archive.comms.view(w.parent, r.rank).peers}
}

func (r *reader) decodeWindowEvent(kind byte, e *trace.Event) bool {
	c := &r.fields
	switch kind {
	case eventWindowCollective:
		operation, _ := c.u8(), c.c32()
		e.Kind, e.Collective, e.Comm, e.Peer = trace.CollectiveEnd, trace.Fence, r.window(c.c32()).id, int32(trace.NoRank)
		return collectives[operation] == trace.Barrier && e.Comm != trace.NoComm
	case eventGroupSync:
		return r.decodeGroupSync(e)
	}
	window := r.window(c.c32())
	e.Kind, e.Comm, e.Peer = trace.WindowTransfer, window.id, window.peer(uint64(c.c32()))
	switch kind {
	case eventRequestLock:
		const exclusive = 0
		c.c64()
		if e.Kind = trace.WindowLock; c.u8() == exclusive {
			e.Tag = trace.Exclusive
		}
	case eventUnlock:
		e.Kind = trace.WindowUnlock
	case eventPut:
		e.Bytes = byteCount(c.c64())
	case eventGet:
		e.Received = byteCount(c.c64())
	default:
		c.u8()
		e.Bytes, e.Received = byteCount(c.c64()), byteCount(c.c64())
	}
	return e.Comm != trace.NoComm
}

// decodeGroupSync yields the group's first member, and queues the rest as it would samples.
func (r *reader) decodeGroupSync(e *trace.Event) bool {
	c := &r.fields
	c.c32()
	e.Kind, e.Comm = trace.WindowSync, r.window(c.c32()).id
	partners, _ := r.archive.comms.partners.get(r.locals.global(mapGroup, c.c32()))
	if len(partners) == 0 || e.Comm == trace.NoComm || c.bad {
		return false
	}
	r.samples, r.nextSample = r.samples[:0], 0
	for _, partner := range partners[1:] {
		e.Peer = int32(partner)
		r.samples = append(r.samples, *e)
	}
	e.Peer = int32(partners[0])
	return true
}
