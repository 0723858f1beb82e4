package table

import "slices"

// Bytes names a kind of table that holds plain bytes, for a reader that takes small pieces from many places.
type Bytes = Topic[byte]

// WriteBytes appends to the table at an address.
func WriteBytes(o *Outbox, topic Bytes, at Address, data []byte) {
	if len(data) == 0 {
		return
	}
	ref := blockRef{Topic: topic.numberIn(o), To: at.To, From: at.From, Blob: int64(at.Shard)}
	o.addBlock(ref, func(to []byte) []byte { return append(to, data...) })
}

// ByteReader reads a table of bytes at any offset.
type ByteReader struct {
	in   *Inbox
	refs []blockRef
	// ends has the offset at which each block ends.
	ends []int64
}

// ReadBytes opens the table of a reader.
func ReadBytes(in *Inbox, topic Bytes, to int64) *ByteReader {
	r, end := &ByteReader{in: in, refs: topic.blocks(in, to)}, int64(0)
	for i := range r.refs {
		end += r.refs[i].Length
		r.ends = append(r.ends, end)
	}
	return r
}

// Fill reads as many bytes as fit, which the table must have.
func (r *ByteReader) Fill(into []byte, offset int64) {
	for block, _ := slices.BinarySearch(r.ends, offset+1); len(into) > 0; block++ {
		ref, left := &r.refs[block], r.ends[block]-offset
		n := copy(into, r.in.read(ref.Blob, ref.Offset+ref.Length-left, min(left, int64(len(into)))))
		into, offset = into[n:], offset+int64(n)
	}
}

// EachBlock visits what each WriteBytes wrote, in order. A block is valid until the inbox is read again.
func (r *ByteReader) EachBlock(visit func(block []byte)) {
	for i := range r.refs {
		visit(r.in.read(r.refs[i].Blob, r.refs[i].Offset, r.refs[i].Length))
	}
}
