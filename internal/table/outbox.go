package table

import (
	"encoding/binary"
	"io"
	"sync"
)

// Address says who reads a block. All blocks with one topic and one To form a table, in the order
// of From and then of writing. Both are below 2^31 and not negative. Two tasks of a stage that write
// to one table of a shard give it different Froms, as their blocks may come by different ways.
type Address struct {
	Shard    int
	To, From int64
}

// Section locates the index of the blocks that one blob has for one shard.
type Section struct {
	Shard int
	// Shared is set if it is for several shards instead. Shard is then the number of their group: see Groups.
	Shared bool
	// Topics has a bit for each of the outbox's topics that occurs: see Topics.Mask.
	Topics         uint64
	Offset, Length int64
}

// blockRef is a row of a section's index.
type blockRef struct {
	// Topic is the topic's ID, or until the index is written, its number in the outbox.
	Topic, To, From int64
	Offset, Length  int64
	// Rows is inStream for a stream, which is many blocks.
	Rows, FirstKey int64
	// Blob is set by the inbox. Until then it has the block's shard, which spares a column.
	Blob int64
}

func (r *blockRef) shard() int64 { return r.Blob }

// Outbox writes one task's blob.
type Outbox struct {
	ws      *Workspace
	to      io.Writer
	topics  Topics
	buffer  []byte
	flushed int64
	index   *Spill[blockRef]
	closers []func()
	grouping
}

const outboxBuffer = 256 << 10

var outboxBuffers = sync.Pool{New: func() any { return new([2 * outboxBuffer]byte) }}

// NewOutbox starts a blob for tables of the given topics. No block is split between two writes.
func NewOutbox(ws *Workspace, to io.Writer, topics Topics) *Outbox {
	buffer := outboxBuffers.Get().(*[2 * outboxBuffer]byte) //nolint:forcetypeassert // The pool holds nothing else.
	ws.cleanups = append(ws.cleanups, func() { outboxBuffers.Put(buffer) })
	o := &Outbox{ws: ws, to: to, topics: topics, buffer: buffer[:0], index: NewSpill[blockRef](ws)}
	o.index.limit = max(minPages, o.index.limit/4)
	return o
}

// filedRef sorts blocks by their section.
type filedRef struct {
	Section sectionKey
	blockRef
}

// Finish flushes every Writer and Mailer, writes the index, and returns the sections and the blob's size.
func (o *Outbox) Finish() (sections []Section, size int64) {
	for _, flush := range o.closers {
		flush()
	}
	refs := NewSorter[filedRef](o.ws)
	for i := range o.index.Len() {
		ref := o.index.At(i)
		*refs.Add() = filedRef{o.sectionOf(ref.shard()), *ref}
	}
	o.index.Reset()
	for _, ref := range o.heldRefs {
		*refs.Add() = filedRef{o.sectionOf(ref.shard()), ref}
	}
	w := indexWriter{out: o, refs: spaceFor[blockRef](rowsPerPage[blockRef]())}
	defer recycle(w.refs)
	for _, topic := range o.topics {
		w.ids = append(w.ids, topic.ID())
	}
	for refs.Sort(); refs.Peek() != nil; {
		sections = append(sections, w.section(refs))
	}
	o.flush()
	return sections, o.flushed
}

type indexWriter struct {
	out *Outbox
	// ids has the ID of each of the outbox's topics.
	ids []int64
	// refs is what is not yet encoded of the section at hand.
	refs           []blockRef
	encoded, block []byte
}

// section writes the next section: the blocks that are still held, so that one read can fetch both, and then the index.
func (w *indexWriter) section(refs *Sorter[filedRef]) Section {
	key := refs.Peek().Section
	section := key.section()
	for next := refs.Peek(); next != nil && next.Section == key; next = refs.Peek() {
		ref := next.blockRef
		if refs.Next(); ref.Offset < 0 {
			w.out.place(&ref)
		}
		if len(w.refs) == cap(w.refs) {
			w.encode()
		}
		section.Topics |= 1 << ref.Topic
		ref.Topic = w.ids[ref.Topic]
		w.refs = append(w.refs, ref)
	}
	w.encode()
	section.Offset, section.Length = w.out.size(), int64(len(w.encoded))
	w.out.buffer, w.encoded = append(w.out.buffer, w.encoded...), w.encoded[:0]
	w.out.flushIfFull()
	return section
}

func (w *indexWriter) encode() {
	w.block, w.refs = Encode(w.block[:0], w.refs), w.refs[:0]
	w.encoded = append(binary.AppendUvarint(w.encoded, uint64(len(w.block))), w.block...)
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
	ref := blockRef{Topic: topic, To: at.To, From: at.From, Rows: int64(len(rows)), FirstKey: Key(&rows[0]), Blob: int64(at.Shard)}
	o.addBlock(ref, func(to []byte) []byte { return Encode(to, rows) })
}

// addBlock takes a block from a function that appends it, and finds the rest of its ref.
func (o *Outbox) addBlock(ref blockRef, appendTo func([]byte) []byte) {
	if o.isMail(ref.shard()) {
		start := len(o.held)
		o.held = appendTo(o.held)
		o.hold(ref, start)
		return
	}
	ref.Offset = o.size()
	o.buffer = appendTo(o.buffer)
	ref.Length = o.size() - ref.Offset
	*o.index.Add() = ref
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
