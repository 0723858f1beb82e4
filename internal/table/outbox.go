package table

import (
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"sync"
)

// Address says who reads a block. All blocks with one topic and one To form a
// table, in the order of From and then of writing. Both are below 2^31 and not negative.
type Address struct {
	Shard    int
	To, From int64
}

// Section locates the index of the blocks that one blob has for one shard.
type Section struct {
	Shard int
	// Topics has a bit for each of the outbox's topics that occurs: see Topics.Mask.
	Topics         uint64
	Offset, Length int64
}

// blockRef is a row of a section's index.
type blockRef struct {
	// Topic is the topic's ID, or until the index is written, its number in the outbox.
	Topic, To, From int64
	Offset, Length  int64
	Rows, FirstKey  int64
	// Blob is set on reading.
	Blob int64
}

// Outbox writes one task's blob.
type Outbox struct {
	ws      *Workspace
	to      io.Writer
	topics  Topics
	buffer  []byte
	flushed int64
	index   map[int][]blockRef
	closers []func()
}

const outboxBuffer = 256 << 10

var outboxBuffers = sync.Pool{New: func() any { return new([2 * outboxBuffer]byte) }}

// NewOutbox starts a blob for tables of the given topics. No block is split between two writes.
func NewOutbox(ws *Workspace, to io.Writer, topics Topics) *Outbox {
	buffer := outboxBuffers.Get().(*[2 * outboxBuffer]byte) //nolint:forcetypeassert // The pool holds nothing else.
	ws.cleanups = append(ws.cleanups, func() { outboxBuffers.Put(buffer) })
	return &Outbox{ws: ws, to: to, topics: topics, buffer: buffer[:0], index: map[int][]blockRef{}}
}

// Finish flushes every Writer and Mailer, writes the index, and returns the sections and the blob's size.
func (o *Outbox) Finish() ([]Section, int64) {
	for _, flush := range o.closers {
		flush()
	}
	sections := make([]Section, 0, len(o.index))
	for shard := range o.index {
		sections = append(sections, Section{Shard: shard})
	}
	slices.SortFunc(sections, func(a, b Section) int { return cmp.Compare(a.Shard, b.Shard) })
	var block []byte
	var ids []int64
	for _, topic := range o.topics {
		ids = append(ids, topic.ID())
	}
	for i := range sections {
		section := &sections[i]
		section.Offset = o.size()
		refs := o.index[section.Shard]
		for r := range refs {
			section.Topics |= 1 << refs[r].Topic
			refs[r].Topic = ids[refs[r].Topic]
		}
		for part := range slices.Chunk(refs, rowsPerPage[blockRef]()) {
			block = Encode(block[:0], part)
			o.buffer = append(binary.AppendUvarint(o.buffer, uint64(len(block))), block...)
		}
		section.Length = o.size() - section.Offset
	}
	o.flush()
	return sections, o.flushed
}

func (o *Outbox) size() int64 { return o.flushed + int64(len(o.buffer)) }

func (o *Outbox) flushIfFull() {
	if len(o.buffer) >= outboxBuffer {
		o.flush()
	}
}

func (o *Outbox) flush() {
	o.ws.Poll()
	_, err := o.to.Write(o.buffer)
	Check(err)
	o.flushed, o.buffer = o.size(), o.buffer[:0]
}

func writeBlock[T any](o *Outbox, topic int64, at Address, rows []T) {
	if len(rows) == 0 {
		return
	}
	offset := o.size()
	o.buffer = Encode(o.buffer, rows)
	o.index[at.Shard] = append(o.index[at.Shard], blockRef{
		Topic: topic, To: at.To, From: at.From,
		Offset: offset, Length: o.size() - offset, Rows: int64(len(rows)), FirstKey: Key(&rows[0]),
	})
	o.flushIfFull()
}

// Writer writes one table after another.
type Writer[T any] struct {
	topic   int64
	out     *Outbox
	at      Address
	rows    []T
	done    int64
	streams bool
}

// Writer returns a writer of the table at an address.
func (t Topic[T]) Writer(o *Outbox, at Address) *Writer[T] {
	w := &Writer[T]{topic: t.numberIn(o), out: o, at: at, rows: spaceFor[T](rowsPerPage[T]())}
	space := w.rows
	o.ws.cleanups = append(o.ws.cleanups, func() { recycle(space) })
	o.closers = append(o.closers, w.flush)
	return w
}

// Start ends the current table and begins that of another reader in the same shard.
func (w *Writer[T]) Start(to int64) {
	w.flush()
	w.at.To, w.done = to, 0
}

// Len is the number of rows in the current table.
func (w *Writer[T]) Len() int64 { return w.done + int64(len(w.rows)) }

// Add appends a row of arbitrary content, for the caller to fill.
func (w *Writer[T]) Add() *T {
	if len(w.rows) == cap(w.rows) {
		w.flush()
	}
	w.rows = w.rows[:len(w.rows)+1]
	return &w.rows[len(w.rows)-1]
}

// Append appends rows.
func (w *Writer[T]) Append(rows []T) {
	for i := range rows {
		*w.Add() = rows[i]
	}
}

func (w *Writer[T]) flush() {
	if w.streams {
		writeStreamBlock(w.out, w.topic, w.at, w.rows)
	} else {
		writeBlock(w.out, w.topic, w.at, w.rows)
	}
	w.done, w.rows = w.Len(), w.rows[:0]
}

// Mailer writes to many addresses at once, each through a numbered box.
type Mailer[T any] struct {
	topic   int64
	out     *Outbox
	address func(box int) Address
	boxes   [][]T
	// used is one more than the highest box since the last flush, and held the rows that the boxes have room for.
	used, held, limit int
}

// Mailer returns a mailer whose boxes have the given addresses.
func (t Topic[T]) Mailer(o *Outbox, address func(box int) Address) *Mailer[T] {
	m := &Mailer[T]{topic: t.numberIn(o), out: o, address: address, limit: o.ws.sharePages() * rowsPerPage[T]() / 2}
	o.closers = append(o.closers, m.Flush)
	o.ws.cleanups = append(o.ws.cleanups, m.release)
	return m
}

// ShardMailer returns a mailer with a box for each shard, whose rows form the table To 0 there.
func (t Topic[T]) ShardMailer(o *Outbox, from int) *Mailer[T] {
	return t.Mailer(o, func(shard int) Address { return Address{Shard: shard, From: int64(from)} })
}

// Buckets is how many parts a shard's mail can be sent in. Sorting one at a time keeps it in the processor's cache.
const Buckets = 16

// BucketMailer returns a mailer with Buckets boxes for each shard, to be read with Sorted.
func (t Topic[T]) BucketMailer(o *Outbox, from int) *Mailer[T] {
	return t.Mailer(o, func(box int) Address {
		return Address{Shard: box / Buckets, To: int64(box % Buckets), From: int64(from)}
	})
}

// Add appends a row of arbitrary content to a box, for the caller to fill.
func (m *Mailer[T]) Add(box int) *T {
	if box >= m.used || len(m.boxes[box]) == cap(m.boxes[box]) {
		m.makeRoom(box)
	}
	rows := m.boxes[box]
	rows = rows[:len(rows)+1]
	m.boxes[box] = rows
	return &rows[len(rows)-1]
}

func (m *Mailer[T]) makeRoom(box int) {
	if m.held > m.limit {
		m.Flush()
		m.release()
	}
	for len(m.boxes) <= box {
		m.boxes = append(m.boxes, nil)
	}
	m.used = max(m.used, box+1)
	switch rows := m.boxes[box]; {
	case len(rows) < cap(rows):
	case len(rows) == rowsPerPage[T]():
		writeBlock(m.out, m.topic, m.address(box), rows)
		m.boxes[box] = rows[:0]
	default:
		m.boxes[box] = append(spaceFor[T](max(4, 4*len(rows))), rows...)
		m.held += cap(m.boxes[box]) - len(rows)
	}
}

func (m *Mailer[T]) release() {
	for _, rows := range m.boxes {
		recycle(rows)
	}
	clear(m.boxes)
	m.held = 0
}

// Flush writes out all boxes, after which their addresses may change.
func (m *Mailer[T]) Flush() {
	for box, rows := range m.boxes[:m.used] {
		if len(rows) > 0 {
			writeBlock(m.out, m.topic, m.address(box), rows)
			m.boxes[box] = rows[:0]
		}
	}
	m.used = 0
}
