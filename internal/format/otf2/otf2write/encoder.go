package otf2write

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	endOfFile = 2
	// undefined is the 32-bit id of nothing.
	undefined = math.MaxUint32
	// chunkHeader is the size of a chunk's header, whose last 8 bytes number its last event.
	chunkHeader = 18
	// endMark is the room that a chunk keeps free for the end of the file.
	endMark = 2
)

// encoder appends OTF2's kinds of value to a buffer.
type encoder struct {
	buf       []byte
	bigEndian bool
}

func (e *encoder) byte(b byte)     { e.buf = append(e.buf, b) }
func (e *encoder) bytes(b ...byte) { e.buf = append(e.buf, b...) }
func (e *encoder) text(s string)   { e.buf = append(append(e.buf, s...), 0) }

func (e *encoder) fixed32(v uint32) {
	if e.bigEndian {
		v = bits.ReverseBytes32(v)
	}
	e.buf = binary.LittleEndian.AppendUint32(e.buf, v)
}

func (e *encoder) fixed64(v uint64) {
	if e.bigEndian {
		v = bits.ReverseBytes64(v)
	}
	e.buf = binary.LittleEndian.AppendUint64(e.buf, v)
}

func (e *encoder) compressed32(v uint32) {
	if v == undefined {
		e.byte(0xff)
		return
	}
	e.compressed64(uint64(v))
}

// compressed64 appends a count of bytes and then that many of v's.
func (e *encoder) compressed64(v uint64) {
	if v == math.MaxUint64 {
		e.byte(0xff)
		return
	}
	size := (bits.Len64(v) + 7) / 8
	if e.bigEndian {
		v = bits.ReverseBytes64(v) >> (64 - 8*size)
	}
	buf := binary.LittleEndian.AppendUint64(append(e.buf, byte(size)), v)
	e.buf = buf[:len(buf)-8+size]
}

func (e *encoder) byteOrder() {
	if e.bigEndian {
		e.bytes(3, 0x23)
	} else {
		e.bytes(3, 0x42)
	}
}

// header starts a chunk that has no events yet.
func (e *encoder) header(firstEvent uint64) {
	e.byteOrder()
	e.fixed64(firstEvent)
	e.fixed64(firstEvent - 1)
}
