package otf2

import "longpole/internal/trace"

const (
	eventIOBegin     = 75
	eventIOComplete  = 78
	eventIOCancelled = 79

	defIOHandle = 40
	mapIOHandle = 13

	modeRead, modeFlush         = 0, 2
	ioNonBlocking, ioCollective = 1, 2
)

// ioKey names an operation on a file from its begin to its end.
type ioKey struct {
	handle uint32
	match  uint64
}

// maxOpenIO bounds memory where operations never end.
const maxOpenIO = 1 << 16

// YieldFiles makes the reader a trace.FileReader.
func (r *reader) YieldFiles() { r.yieldsFiles = true }

func (r *reader) isFileEvent(kind byte) bool {
	return r.yieldsFiles && (kind == eventIOBegin || kind == eventIOComplete || kind == eventIOCancelled)
}

// decodeFileEvent yields a blocking operation when it ends, with the bytes that it moved. Another
// counts where it begins, with those that it asks for, and needs its end only if it is collective.
func (r *reader) decodeFileEvent(kind byte, e *trace.Event) bool {
	c := &r.fields
	key := ioKey{handle: c.c32()}
	if kind == eventIOBegin {
		return r.beginIO(key, e)
	}
	var bytes int64
	if kind == eventIOComplete {
		bytes = byteCount(c.c64())
	}
	key.match = c.c64()
	begun, known := r.openIO[key]
	delete(r.openIO, key)
	begun.Time = e.Time
	switch *e = begun; {
	case kind == eventIOCancelled:
		e.Kind = trace.Cancel
		return known && begun.Kind == trace.CollectiveStart
	case e.Kind == trace.CollectiveStart:
		e.Kind = trace.CollectiveDone
	case e.Kind != trace.CollectiveEnd:
		e.Bytes = bytes
		return known && bytes > 0
	case e.Received > 0:
		e.Received = bytes
	case e.Bytes > 0:
		e.Bytes = bytes
	}
	return known
}

func (r *reader) beginIO(key ioKey, e *trace.Event) bool {
	c := &r.fields
	mode, flags, bytes := c.u8(), c.c32(), byteCount(c.c64())
	key.match = c.c64()
	if e.Kind, e.Bytes = trace.FileWrite, bytes; mode == modeRead {
		e.Kind = trace.FileRead
	}
	comm, shared := r.archive.handleComms.get(r.locals.global(mapIOHandle, key.handle))
	switch {
	case mode >= modeFlush:
		return false
	case flags&ioCollective != 0 && shared && comm != undefined:
		e.Received, e.Bytes = e.FileBytes()
		e.Kind, e.Collective, e.Comm, e.Peer = trace.CollectiveEnd, trace.FileAccess, r.archive.comms.view(comm, r.rank).id, int32(trace.NoRank)
		if flags&ioNonBlocking != 0 {
			e.Kind, e.Request = trace.CollectiveStart, key.match
		}
	case flags&ioNonBlocking != 0:
		return bytes > 0
	}
	if r.openIO == nil || len(r.openIO) == maxOpenIO {
		r.openIO = map[ioKey]trace.Event{}
	}
	r.openIO[key] = *e
	return e.Kind == trace.CollectiveStart
}
