package table

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sort"
)

// Blob is an earlier task's output.
type Blob interface {
	io.ReaderAt
	io.Closer
}

// A MemoryBlob lends its bytes, which spares a copy. Of a range, it gives the part that was written together with its start.
type MemoryBlob interface {
	Bytes(offset, length int64) []byte
}

// Part is a section of a named blob.
type Part struct {
	Blob           string
	Offset, Length int64
	// Shared is the section's. Of such a one, only the blocks for Shard are read.
	Shared bool
	Shard  int
}

// maxOpenBlobs lets eight tasks fit under the usual limit of 1,024 open files.
const maxOpenBlobs = 64

// Inbox reads what earlier tasks have addressed to this one.
type Inbox struct {
	ws    *Workspace
	open  func(name string) (Blob, error)
	names []string
	// blobs is indexed like names. opened lists those that are not nil, oldest first.
	blobs  []Blob
	opened []int64
	// index is keyed by the IDs of the topics that may be read.
	index  map[int64][]blockRef
	buffer []byte
	lines  lineCache
}

// NewInbox loads the index of the given topics from the parts.
func NewInbox(ws *Workspace, open func(name string) (Blob, error), parts []Part, topics Topics) *Inbox {
	in := &Inbox{ws: ws, open: open, index: map[int64][]blockRef{}}
	for _, topic := range topics {
		in.index[topic.ID()] = nil
	}
	ws.cleanups = append(ws.cleanups, func() {
		for _, blob := range in.opened {
			_ = in.blobs[blob].Close() // It was only read.
		}
	})
	for _, part := range parts {
		in.eachIndexPage(part, func(blob int64, refs []blockRef) {
			for _, ref := range refs {
				if part.Shared && ref.shard() != int64(part.Shard) {
					continue
				}
				if earlier, wanted := in.index[ref.Topic]; wanted {
					ref.Blob = blob
					in.index[ref.Topic] = append(earlier, ref)
				}
			}
		})
	}
	for _, refs := range in.index {
		sortByAddress(refs)
	}
	return in
}

// sortByAddress keeps the order of writing among blocks with one address.
func sortByAddress(refs []blockRef) {
	if slices.IsSortedFunc(refs, func(a, b blockRef) int { return cmp.Compare(a.To<<32|a.From, b.To<<32|b.From) }) {
		return
	}
	order, spare := make([]keyed, len(refs)), make([]keyed, len(refs))
	var varying uint64
	for i := range refs {
		order[i] = keyed{uint64(refs[i].To<<32 | refs[i].From), int64(i)}
		varying |= order[i].key ^ order[0].key
	}
	order, _ = radixSort(order, spare, varying)
	unsorted := slices.Clone(refs)
	for i, k := range order {
		refs[i] = unsorted[k.row]
	}
}

// eachIndexPage visits a part's index, with the number that its blob gets here.
func (in *Inbox) eachIndexPage(part Part, visit func(blob int64, refs []blockRef)) {
	if len(in.names) == 0 || in.names[len(in.names)-1] != part.Blob {
		in.names, in.blobs = append(in.names, part.Blob), append(in.blobs, nil)
	}
	blob, p := int64(len(in.names)-1), newPage()
	defer pagePool.Put(p)
	for data := in.read(blob, part.Offset, part.Length); len(data) > 0; {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			in.check(blob, errCorrupt)
		}
		refs, err := Decode(rowsOf[blockRef](p), data[n:][:size])
		in.check(blob, err)
		visit(blob, refs)
		data = data[n:][size:]
	}
}

// read returns bytes that are valid until the next call.
func (in *Inbox) read(blob, offset, length int64) []byte {
	return in.readInto(&in.buffer, blob, offset, length)
}

// readInto returns at least the start of a range, and all of it if it was written at once. It may use space.
func (in *Inbox) readInto(space *[]byte, blob, offset, length int64) []byte {
	in.ws.Poll()
	if in.blobs[blob] == nil {
		if len(in.opened) == maxOpenBlobs {
			_ = in.blobs[in.opened[0]].Close() // It was only read.
			in.blobs[in.opened[0]], in.opened = nil, in.opened[1:]
		}
		opened, err := in.open(in.names[blob])
		in.check(blob, err)
		in.blobs[blob], in.opened = opened, append(in.opened, blob)
	}
	if memory, lends := in.blobs[blob].(MemoryBlob); lends {
		return memory.Bytes(offset, length)
	}
	*space = slices.Grow((*space)[:0], int(length))[:length]
	if n, err := in.blobs[blob].ReadAt(*space, offset); n < len(*space) {
		in.check(blob, err)
	}
	return *space
}

func (in *Inbox) check(blob int64, err error) {
	if err != nil {
		Check(fmt.Errorf("reading scratch file %s: %w", in.names[blob], err))
	}
}

func (t Topic[T]) blocks(in *Inbox, to int64) []blockRef {
	refs, declared := in.index[t.ID()]
	if !declared {
		panic("a task reads the table " + string(t) + ", which its stage does not list")
	}
	refs = refs[sort.Search(len(refs), func(i int) bool { return refs[i].To >= to }):]
	return refs[:sort.Search(len(refs), func(i int) bool { return refs[i].To > to })]
}

func decodeBlock[T any](in *Inbox, ref *blockRef, into []T) []T {
	rows, err := Decode(into, in.readBlock(ref))
	in.check(ref.Blob, err)
	return rows
}

// Source reads a table from start to end, into a buffer no larger than its blocks.
func (t Topic[T]) Source(in *Inbox, to int64) Source[T] {
	refs := t.blocks(in, to)
	var rows []T
	return func() []T {
		if len(refs) == 0 {
			rows = nil
			return nil
		}
		rows, refs = decodeBlock(in, &refs[0], rows), refs[1:]
		return rows
	}
}

// Each visits the rows of a table in order.
func (t Topic[T]) Each(in *Inbox, to int64, visit func(*T)) {
	t.EachBlock(in, to, func(rows []T) {
		for i := range rows {
			visit(&rows[i])
		}
	})
}

// EachBlock visits the rows of a table in order, a block at a time.
func (t Topic[T]) EachBlock(in *Inbox, to int64, visit func([]T)) {
	p := newPage()
	defer pagePool.Put(p)
	refs := t.blocks(in, to)
	for b := range refs {
		visit(decodeBlock(in, &refs[b], rowsOf[T](p)))
	}
}

// Sorted returns the rows that were mailed to this shard: bucket by bucket, and within a bucket by their first column.
func (t Topic[T]) Sorted(in *Inbox) *Sorter[T] {
	s, bucket := NewSorter[T](in.ws), int64(0)
	s.refill = func() bool {
		for ; bucket < Buckets && s.rows.Len() == 0; bucket++ {
			t.EachBlock(in, bucket, s.Append)
		}
		return s.rows.Len() > 0
	}
	return s
}
