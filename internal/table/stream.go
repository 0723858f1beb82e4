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

const lengthBytes = 4

func writeStreamBlock[T any](o *Outbox, topic int64, at Address, rows []T) {
	if len(rows) == 0 {
		return
	}
	offset, start := o.size(), len(o.buffer)
	o.buffer = Encode(append(o.buffer, make([]byte, lengthBytes)...), rows)
	binary.LittleEndian.PutUint32(o.buffer[start:], uint32(len(o.buffer)-start-lengthBytes))
	refs := o.index[at.Shard]
	if last := len(refs) - 1; last >= 0 && refs[last].Topic == topic && refs[last].To == at.To && refs[last].Offset+refs[last].Length == offset {
		refs[last].Length = o.size() - refs[last].Offset
	} else {
		o.index[at.Shard] = append(refs, blockRef{Topic: topic, To: at.To, From: at.From, Offset: offset, Length: o.size() - offset})
	}
	o.flushIfFull()
}

// Stream reads what a StreamWriter wrote, in about so many bytes of memory.
func (t Topic[T]) Stream(in *Inbox, to, memory int64) Source[T] {
	const smallestRead, largestRead = 1 << 10, 32 << 10
	refs, readSize := t.blocks(in, to), min(max(memory/2, smallestRead), largestRead)
	// done is how much of refs[0] has been decoded, and unread holds some of what follows.
	var done int64
	var space, unread []byte
	var rows []T
	nextSize := func() int64 {
		if len(unread) < lengthBytes {
			return lengthBytes
		}
		return lengthBytes + int64(binary.LittleEndian.Uint32(unread))
	}
	return func() []T {
		if len(refs) > 0 && done == refs[0].Length {
			refs, done = refs[1:], 0
		}
		if len(refs) == 0 {
			space, unread, rows = nil, nil, nil
			return nil
		}
		ref := &refs[0]
		for int64(len(unread)) < nextSize() {
			if nextSize() > ref.Length-done {
				in.check(ref.Blob, errCorrupt)
			}
			unread = in.readInto(&space, ref.Blob, ref.Offset+done, min(max(readSize, nextSize()), ref.Length-done))
		}
		size := nextSize()
		decoded, err := Decode(rows, unread[lengthBytes:size])
		in.check(ref.Blob, err)
		rows, unread, done = decoded, unread[size:], done+size
		return rows
	}
}
