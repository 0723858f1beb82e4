// Package sion reads and writes the containers of SIONlib, in which many tasks share one file.
//
// A container starts with meta block 1, which gives each task a chunk size. Blocks follow, each with one chunk
// of every task. Meta block 2 comes last, is written on closing, and says how much of each chunk is used. A task's
// chunks, joined, are a run of records: a key, a length and that many bytes. The records of a key, joined, are its value.
package sion

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"longpole/internal/source/files"
)

const (
	magic = "sion"
	// The offsets of the fields of meta block 1. The global ranks follow its fixed part.
	atOrder, atVersion, atPatch, atFormat     = 4, 8, 12, 16
	atBlockSize, atTasks, atCount, atNumber   = 20, 24, 28, 32
	atMode, fixedSize                         = 36, 1076
	keyedFormat, inlineKeys, recordHeaderSize = 5, 51, 16

	// These bounds are beyond any run, and keep every offset from overflowing.
	maxTasks, maxChunk, maxBlock, maxOffset = 1 << 22, 1 << 40, 1 << 56, 1 << 60

	// firstRead is how much is fetched of a range before it is known that more of it is wanted.
	firstRead = 64 << 10
)

// Damage is an error in a container itself, which no second attempt will mend.
type Damage struct {
	// Truncated is set if bytes are lacking, and not wrong.
	Truncated bool
	Reason    string
}

func (d *Damage) Error() string { return d.Reason }

func corrupt(format string, args ...any) *Damage {
	return &Damage{Reason: fmt.Sprintf(format, args...)}
}

// ErrUnsupported is the Damage of a container that is sound, but not of the kind that OTF2 writes.
var ErrUnsupported = &Damage{Reason: "it is not a SION container of format 5 with inline keys, as OTF2 has written since 1.5"}

var errNoHeader = &Damage{Truncated: true, Reason: "it ends within the header of its SION container"}

// Recognises reports whether a file that starts with these bytes is a container.
func Recognises(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// A Container is what the meta blocks say, in 16 bytes a task. It never changes, and holds no open file.
type Container struct {
	// Count is the number of containers that were written together, and Number is this one's among them.
	Count, Number int

	order binary.ByteOrder
	// firstRank is that of task 0 if the tasks have consecutive global ranks, and otherwise negative.
	firstRank int64
	// data is the offset of the first block. In each, task t has the bytes from starts[t] to starts[t+1].
	data   int64
	starts []int64
	// used counts each task's bytes. It is nil without a sound meta block 2.
	used []int64
}

// Read reads the meta blocks. The second may be lacking, as after a kill: the records then have to show where they end.
func Read(file files.File) (*Container, error) {
	c := &Container{}
	blocks, end, err := c.readFirst(file)
	if isEnd(err) {
		return nil, errNoHeader
	} else if err != nil {
		return nil, err
	}
	if blocks > 0 && blocks <= maxOffset/c.blockSize() && end == c.data+blocks*c.blockSize() {
		if c.used, err = c.readSecond(file, blocks, end); err != nil && !isEnd(err) {
			return nil, err
		}
	}
	return c, nil
}

// Tasks returns how many share the container.
func (c *Container) Tasks() int { return len(c.starts) - 1 }

// Used returns the size of a task's records, with their headers. It is not known unless the container was closed.
func (c *Container) Used(task int) (size int64, known bool) {
	if c.used == nil {
		return 0, false
	}
	return c.used[task], true
}

func (c *Container) blockSize() int64         { return c.starts[c.Tasks()] }
func (c *Container) chunkSize(task int) int64 { return c.starts[task+1] - c.starts[task] }

// firstSize is the size of meta block 1.
func firstSize(tasks int64) int64 { return fixedSize + 16*tasks + 12 }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// readFirst returns the number of blocks and the offset of meta block 2, which are 0 until the container is closed.
func (c *Container) readFirst(file files.File) (blocks, end int64, err error) {
	var head [fixedSize]byte
	n, err := io.ReadFull(&section{file, 0, fixedSize}, head[:])
	if n >= len(magic) && !Recognises(head[:]) {
		return 0, 0, corrupt("it is not a SION container")
	} else if err != nil {
		return 0, 0, err
	}
	if c.order = binary.ByteOrder(binary.LittleEndian); head[atOrder]&1 != 0 {
		c.order = binary.BigEndian
	}
	field := func(at int) int64 { return int64(int32(c.order.Uint32(head[at:]))) }
	unit, tasks := field(atBlockSize), field(atTasks)
	c.Count, c.Number = int(field(atCount)), int(field(atNumber))
	switch {
	case field(atFormat) != keyedFormat || c.order.Uint64(head[atMode:])>>32 != inlineKeys:
		return 0, 0, ErrUnsupported
	case unit < 1 || tasks < 1 || tasks > maxTasks || c.Number < 0 || c.Number >= c.Count:
		return 0, 0, corrupt("it claims to be SION container %d of %d, with %d tasks and blocks of %d bytes", c.Number, c.Count, tasks, unit)
	}
	c.data = roundUp(firstSize(tasks), unit)
	in := c.integers(file, fixedSize, firstSize(tasks))
	c.firstRank = in.next(8)
	for t := int64(1); t < tasks && in.err == nil; t++ {
		if in.next(8) != c.firstRank+t {
			c.firstRank = -maxOffset
		}
	}
	if in.err != nil {
		return 0, 0, in.err
	}
	c.starts = make([]int64, tasks+1)
	for t := range tasks {
		size := in.next(8)
		if in.err != nil {
			return 0, 0, in.err
		}
		if c.starts[t+1] = c.starts[t] + size; size < 1 || size > maxChunk || size%unit != 0 || c.starts[t+1] > maxBlock {
			return 0, 0, corrupt("its SION container gives task %d chunks of %d bytes", t, size)
		}
	}
	if blocks, end = in.next(4), in.next(8); isEnd(in.err) {
		return 0, 0, nil
	}
	return blocks, end, in.err
}

// readSecond returns nil for a block that contradicts itself or the first.
func (c *Container) readSecond(file files.File, blocks, at int64) ([]int64, error) {
	tasks := int64(c.Tasks())
	in := c.integers(file, at, at+8*tasks*(blocks+1))
	chunks, used, rows := make([]int64, tasks), make([]int64, tasks), int64(0)
	for t := range chunks {
		if chunks[t] = in.next(8); chunks[t] < 1 || chunks[t] > blocks {
			return nil, in.err
		}
		rows = max(rows, chunks[t])
	}
	for j := range rows {
		for t := range used {
			size, full := in.next(8), c.chunkSize(t)
			if in.err != nil || size < 0 || size > full || j+1 < chunks[t] && size < full || j >= chunks[t] && size > 0 {
				return nil, in.err
			}
			used[t] += size
		}
	}
	return used, nil
}

// integers reads a range of signed integers. After an error they are all 0.
type integers struct {
	in    *bufio.Reader
	order binary.ByteOrder
	word  [8]byte
	err   error
}

func (c *Container) integers(file files.File, from, to int64) *integers {
	return &integers{in: bufio.NewReaderSize(&section{file, from, to}, int(min(to-from, firstRead))), order: c.order}
}

func (r *integers) next(width int) int64 {
	if r.err == nil {
		_, r.err = io.ReadFull(r.in, r.word[:width])
	}
	switch {
	case r.err != nil:
		return 0
	case width == 4:
		return int64(int32(r.order.Uint32(r.word[:])))
	}
	return int64(r.order.Uint64(r.word[:]))
}

// errEnd is the end of a file or a range. Unlike io.EOF, it cannot be confused with a broken connection.
var errEnd = errors.New("the container ends")

func isEnd(err error) bool { return errors.Is(err, errEnd) }

// A section reads a range of a file, and has nothing else fetched.
type section struct {
	file    files.File
	at, end int64
}

func (s *section) Read(p []byte) (int, error) {
	n, err := files.ReadWithin(s.file, p, s.at, s.end)
	if s.at += int64(n); n == 0 && err == nil {
		err = errEnd
	}
	return n, err
}
