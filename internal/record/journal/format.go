package journal

import (
	"encoding/binary"
	"math"
)

// ../lib/format.h describes the format, and has these definitions under the same names.

const magic = "LPJRNL01"

type header struct {
	Magic                [8]byte
	Rank, Ranks          uint32
	ClockID              uint64
	Start, CalendarStart int64
	Host                 [64]byte
}

const headerSize, blockSize = 104, 24

const (
	streamDefinitions = math.MaxUint32 - iota
	streamEnded
	streamCapped
	streamFailed
)

// maxThreads and maxBlock are more than the recorder writes.
const maxThreads, maxBlock = 16384, 256 << 20

type block struct {
	stream, length uint32
	complete, left int64
}

func parseBlock(data []byte) block {
	le := binary.LittleEndian
	return block{le.Uint32(data), le.Uint32(data[4:]), int64(le.Uint64(data[8:])), int64(le.Uint64(data[16:]))}
}

const (
	defineCall = iota
	defineModule
	defineComm
	defineClock
)

const (
	recordTime = iota
	recordEnter
	recordLeave
	recordSend
	recordReceived
	recordPost
	recordSent
	recordCancelled
	recordCollective
	recordCollectiveDone
	recordAwait
	recordStack
	recordSample
	recordFunction
	recordFunctionEnd
	recordRegion
	recordRegionEnd
	recordProbe
	recordPause
	recordResume
	recordThreadEnd
	recordStalled
)

const recordCollectiveOn, opFree = 80, 80

// A cursor reads the fields of records. Once bad, it is empty and yields zeros.
type cursor struct {
	data []byte
	bad  bool
}

func (c *cursor) fail() { c.data, c.bad = nil, true }

func (c *cursor) number() uint64 {
	if len(c.data) > 0 && c.data[0] < 0x80 {
		n := c.data[0]
		c.data = c.data[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.data = c.data[size:]
	return n
}

func (c *cursor) upTo(most int) int {
	n := c.number()
	if n > uint64(most) {
		c.fail()
		return 0
	}
	return int(n)
}

func (c *cursor) text() []byte {
	length := c.number()
	if length > uint64(len(c.data)) {
		c.fail()
		return nil
	}
	text := c.data[:length]
	c.data = c.data[length:]
	return text
}
