package table

import "encoding/binary"

// A stream is a table for a reader that has very many open at once, and so can hold only a few
// rows of each. Its blocks are small and each follows its length, so that the index needs one
// entry for the stream, not one for each block.

// StreamWriter returns a writer of streams, for a reader that can spend so many bytes on each.
func (t Topic[T]) StreamWriter(o *Outbox, at Address, readerBytes int64) *Writer[T] {
	const fewestRows = 16
	w := t.Writer(o, at)
	w.rows, w.streams = w.rows[:0:min(max(fewestRows, int(readerBytes)/2/8/columns[T]()), cap(w.rows))], true
	return w
}

const (
	lengthBytes = 4
	inStream    = -1
)

func writeStreamBlock[T any](o *Outbox, topic int64, at Address, rows []T) {
	if len(rows) == 0 {
		return
	}
	start := len(o.buffer)
	o.buffer = Encode(append(o.buffer, make([]byte, lengthBytes)...), rows)
	binary.LittleEndian.PutUint32(o.buffer[start:], uint32(len(o.buffer)-start-lengthBytes))
	o.extendStream(blockRef{Topic: topic, To: at.To, From: at.From, Rows: inStream, Blob: int64(at.Shard)}, start)
}

// extendStream adds the end of the buffer, from start on, to the stream that ref addresses.
func (o *Outbox) extendStream(ref blockRef, start int) {
	offset, length := o.flushed+int64(start), int64(len(o.buffer)-start)
	if o.isMail(ref.shard()) {
		o.count(ref.shard(), length)
	}
	if o.index.Len() > 0 {
		last := o.index.Edit(o.index.Len() - 1)
		if ref.Offset, ref.Length = last.Offset, offset-last.Offset; ref == *last {
			last.Length += length
			o.flushIfFull()
			return
		}
	}
	ref.Offset, ref.Length = offset, length
	*o.index.Add() = ref
	o.flushIfFull()
}

// Stream reads what a StreamWriter wrote, in about so many bytes of memory.
func (t Topic[T]) Stream(in *Inbox, to, memory int64) Source[T] {
	const smallestRead = 1 << 10
	r := streamReader{in: in, refs: t.blocks(in, to), readSize: min(max(memory/2, smallestRead), largestStreamRead)}
	var rows []T
	return func() []T {
		block := r.next()
		if block == nil {
			rows = nil
			return nil
		}
		decoded, err := Decode(rows, block[lengthBytes:])
		in.check(r.refs[0].Blob, err)
		rows = decoded
		return rows
	}
}

const largestStreamRead = 32 << 10

type streamReader struct {
	in       *Inbox
	refs     []blockRef
	readSize int64
	// done is how much of refs[0] has been taken, and unread holds some of what follows.
	done          int64
	space, unread []byte
}

// next returns a block with its length before it, or nil at the end.
func (r *streamReader) next() []byte {
	if len(r.refs) > 0 && r.done == r.refs[0].Length {
		r.refs, r.done = r.refs[1:], 0
	}
	if len(r.refs) == 0 {
		r.space, r.unread = nil, nil
		return nil
	}
	ref := &r.refs[0]
	for int64(len(r.unread)) < r.nextSize() {
		if r.nextSize() > ref.Length-r.done {
			r.in.check(ref.Blob, errCorrupt)
		}
		r.unread = r.in.readInto(&r.space, ref.Blob, ref.Offset+r.done, min(max(r.readSize, r.nextSize()), ref.Length-r.done))
	}
	block := r.unread[:r.nextSize()]
	r.unread, r.done = r.unread[len(block):], r.done+int64(len(block))
	return block
}

func (r *streamReader) nextSize() int64 {
	if len(r.unread) < lengthBytes {
		return lengthBytes
	}
	return lengthBytes + int64(binary.LittleEndian.Uint32(r.unread))
}
