package otf2

import (
	"cmp"
	"errors"
	"io"

	"longpole/internal/source/files"
)

// The bytes that frame chunks and records.
const (
	markChunkEnd = 0x00
	markFileEnd  = 0x02
	markChunk    = 0x03
	orderLittle  = 0x42
	orderBig     = 0x23
	longLength   = 0xFF

	chunkHeaderSize = 18
)

const (
	// windowSize is how much is read at once: little enough to stay in the
	// processor's cache between the kernel's copy and the decoding.
	windowSize = 1 << 16
	// windowSlack lets a whole word be loaded at any position in the window.
	windowSlack = 16
)

// A chunkFile splits a definition or event file into records.
// One value serves any number of files in turn.
type chunkFile struct {
	system files.System
	path   string
	file   files.File
	isOpen bool

	// buf[pos:end] is read but not consumed, and never reaches into the next chunk.
	buf      []byte
	pos, end int
	// base is the offset in the file of buf[0].
	base                int64
	chunkSize, chunkEnd int64
	bigEndian           bool
	// sizeUnknown is set while chunkSize is only the largest possible.
	sizeUnknown bool

	hasEvents bool
	// events counts the event records consumed. By the chunk's end it must reach lastEvent.
	events, lastEvent uint64
}

// open starts on a file and reads its first chunk header. A chunkSize of 0 is found out.
func (f *chunkFile) open(path string, chunkSize int64, hasEvents bool) error {
	f.reset(path, chunkSize, hasEvents)
	return f.start(f.system.Open(path))
}

func (f *chunkFile) reset(path string, chunkSize int64, hasEvents bool) {
	f.close()
	if f.buf == nil {
		f.buf = make([]byte, windowSize+windowSlack)
	}
	*f = chunkFile{system: f.system, path: path, buf: f.buf, chunkSize: cmp.Or(chunkSize, maxChunkSize), sizeUnknown: chunkSize == 0, hasEvents: hasEvents}
}

// start takes the outcome of opening the file.
func (f *chunkFile) start(file files.File, err error) error {
	if err != nil {
		return systemError("open", f.path, err)
	}
	f.file, f.isOpen = file, true
	return f.nextChunk()
}

func (f *chunkFile) close() {
	if f.isOpen {
		_ = f.file.Close() // Nothing was written, so nothing can be lost.
		f.isOpen = false
	}
}

func (f *chunkFile) offset() int64 { return f.base + int64(f.pos) }

// need makes the next n bytes of the chunk available at buf[pos:].
func (f *chunkFile) need(n int) error {
	if f.end-f.pos >= n {
		return nil
	}
	return f.refill(n)
}

func (f *chunkFile) refill(n int) error {
	if int64(n) > f.chunkEnd-f.offset() {
		return f.overrun()
	}
	f.base, f.pos, f.end = f.offset(), 0, copy(f.buf, f.buf[f.pos:f.end])
	want := int(min(int64(max(n, windowSize)), f.chunkEnd-f.base))
	for f.end < n {
		// The buffer grows with the bytes that are really there, not with a length that claims them.
		if f.end == len(f.buf) {
			f.buf = append(f.buf, make([]byte, min(len(f.buf), want-f.end))...)
		}
		got, err := f.file.ReadSome(f.buf[f.end:min(want, len(f.buf))], f.base+int64(f.end))
		if err != nil {
			return systemError("read", f.path, err)
		}
		if got == 0 {
			return truncated(f.path, f.base+int64(f.end))
		}
		f.end += got
	}
	return nil
}

func (f *chunkFile) overrun() error {
	return corrupt(f.path, "the record at byte %d runs past the end of its chunk", f.offset())
}

// malformed describes the record that was just consumed.
func (f *chunkFile) malformed(kind byte) error {
	return corrupt(f.path, "the record of type %d that ends at byte %d is malformed", kind, f.offset())
}

func (f *chunkFile) nextChunk() error {
	f.base, f.pos, f.end = f.chunkEnd, 0, 0
	f.chunkEnd += f.chunkSize
	if err := f.need(chunkHeaderSize); err != nil {
		return err
	}
	if f.buf[0] != markChunk || f.buf[1] != orderLittle && f.buf[1] != orderBig {
		return corrupt(f.path, "there is no chunk header at byte %d", f.base)
	}
	f.bigEndian = f.buf[1] == orderBig
	header := f.take(2, chunkHeaderSize-2)
	first := header.u64()
	f.lastEvent = header.u64()
	if f.hasEvents && first != f.events+1 {
		return corrupt(f.path, "the chunk at byte %d starts with event %d, not %d", f.base, first, f.events+1)
	}
	return nil
}

// take consumes skip+n available bytes and returns the last n.
func (f *chunkFile) take(skip, n int) cursor {
	f.pos += skip + n
	return cursor{data: f.buf[f.pos-n : f.pos], bigEndian: f.bigEndian}
}

// next consumes a record, whose fields stay valid until the next call. After the last it returns io.EOF.
func (f *chunkFile) next(fields *cursor) (kind byte, err error) {
	if kind, err = f.nextKind(); err != nil {
		return 0, err
	}
	skip, n, err := f.measure(kind)
	if err == nil {
		err = f.need(skip + n)
	}
	if err != nil {
		return 0, err
	}
	*fields = f.take(skip, n)
	return kind, nil
}

// nextKind passes over the ends of chunks, and returns the type of the record at pos.
func (f *chunkFile) nextKind() (byte, error) {
	for {
		kind := byte(markChunkEnd)
		if f.offset() < f.chunkEnd {
			if err := f.need(1); err != nil {
				return 0, err
			}
			kind = f.buf[f.pos]
		}
		switch {
		case kind != markChunkEnd && kind != markFileEnd && (kind != markChunk || !f.sizeUnknown):
			return kind, nil
		case f.hasEvents && f.events != f.lastEvent:
			return 0, corrupt(f.path, "a chunk ends at byte %d after event %d, but its header says %d", f.offset(), f.events, f.lastEvent)
		case kind == markFileEnd:
			return 0, io.EOF
		case f.sizeUnknown:
			if err := f.findChunkEnd(); err != nil {
				return 0, err
			}
		}
		if err := f.nextChunk(); err != nil {
			return 0, err
		}
	}
}

// measure finds how many bytes frame the record at pos, and how many its fields take.
func (f *chunkFile) measure(kind byte) (skip, n int, err error) {
	if f.hasEvents && kind == recordTimestamp {
		return 1, 8, nil
	}
	if err := f.need(2); err != nil {
		return 0, 0, err
	}
	length := int(f.buf[f.pos+1])
	switch bare := f.hasEvents && lacksLength(kind); {
	case bare && length == allOnes:
		return 1, 1, nil
	case bare && length > 8:
		return 0, 0, corrupt(f.path, "the record of type %d at byte %d is malformed", kind, f.offset())
	case bare:
		return 1, 1 + length, nil
	case length != longLength:
		return 2, length, nil
	}
	if err := f.need(10); err != nil {
		return 0, 0, err
	}
	field := cursor{data: f.buf[f.pos+2 : f.pos+10], bigEndian: f.bigEndian}
	long := field.u64()
	if long > uint64(f.chunkSize) {
		return 0, 0, f.overrun()
	}
	return 10, int(long), nil
}

// readDefinitions passes each record of an open definition file to visit.
func (f *chunkFile) readDefinitions(fields *cursor, visit func(kind byte)) error {
	for {
		kind, err := f.next(fields)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if kind < firstDefinition {
			return f.malformed(kind)
		}
		if visit(kind); fields.bad {
			return f.malformed(kind)
		}
	}
}
