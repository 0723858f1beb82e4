package table

import (
	"math"
	"slices"
	"sync"

	"longpole/internal/table/flatmap"
)

// If every shard wrote a section for every other, n shards would cost n*n sections, and as many
// openings of a blob. So the shards are dealt to about √n groups, and a task with mail for many writes one
// section for each group. Where many tasks have done so, Forward gathers a group's mail into one blob.

const (
	// mostDirect is the most shards for which a task writes sections of their own.
	mostDirect = 64
	// fewestGroups keeps the task that forwards one group's mail short.
	fewestGroups = 32
	// A shard that gets more than one in largeMail of a task's mail keeps its section, as copying so much costs more than it saves.
	largeMail = 32
)

// Groups is the number of groups among so many shards, or 0 if they are too few to need any. A
// shard's group is its number modulo this, which parts neighbours, as those tend to be busy together.
func Groups(shards int) int {
	if shards <= mostDirect {
		return 0
	}
	return max(fewestGroups, int(math.Ceil(math.Sqrt(float64(shards)))))
}

// grouping is what an outbox keeps of its mail, which is what it writes for other shards than its own.
type grouping struct {
	groups, own int64
	// sent has the bytes of mail by shard, and total their sum.
	sent  flatmap.Map
	total int64
	// held has the latest blocks of mail, up to heldLimit bytes. They are written in the order of their
	// readers, since a server sends far more than a small block for each request. Their offsets are complemented.
	held      []byte
	heldRefs  []blockRef
	heldLimit int64
}

type heldSpace struct {
	blocks []byte
	refs   []blockRef
}

var heldPool = sync.Pool{New: func() any { return new(heldSpace) }}

// Among tells the outbox that it is that of one of so many shards, which lets it write shared sections. Call it first.
func (o *Outbox) Among(own, shards int) {
	const mostHeld = 8 << 20
	if o.groups, o.own = int64(Groups(shards)), int64(own); o.groups == 0 {
		return
	}
	space := heldPool.Get().(*heldSpace) //nolint:forcetypeassert // The pool holds nothing else.
	o.held, o.heldRefs, o.heldLimit = space.blocks[:0], space.refs[:0], min(int64(o.ws.sharePages())*pageBytes/2, mostHeld)
	o.ws.cleanups = append(o.ws.cleanups, func() {
		space.blocks, space.refs = o.held, o.heldRefs
		heldPool.Put(space)
	})
}

func (g *grouping) isMail(shard int64) bool { return g.groups > 0 && shard >= 0 && shard != g.own }

func (g *grouping) count(shard, bytes int64) {
	g.sent.Put(shard, max(0, g.sent.Get(shard))+bytes)
	g.total += bytes
}

// sectionKey is a shard, or firstGroup plus a group.
type sectionKey int64

const firstGroup sectionKey = 1 << 31

func (k sectionKey) section() Section {
	return Section{Shard: int(k % firstGroup), Shared: k >= firstGroup}
}

// sectionOf says where a shard's blocks are listed, once all have been counted.
func (g *grouping) sectionOf(shard int64) sectionKey {
	if g.sent.Len() <= mostDirect || !g.isMail(shard) || g.sent.Get(shard)*largeMail > g.total {
		return sectionKey(shard)
	}
	return firstGroup + sectionKey(shard%g.groups)
}

// hold notes the block that held has from start on.
func (o *Outbox) hold(ref blockRef, start int) {
	// A block costs its ref, and two keys to sort by.
	const overhead = 96
	ref.Offset, ref.Length = ^int64(start), int64(len(o.held)-start)
	o.count(ref.shard(), ref.Length)
	if o.heldRefs = append(o.heldRefs, ref); int64(len(o.held)+overhead*len(o.heldRefs)) > o.heldLimit {
		o.release()
	}
}

// release writes the held blocks, by group and shard.
func (o *Outbox) release() {
	order := make([]keyed, len(o.heldRefs))
	var varying uint64
	for i := range order {
		shard := o.heldRefs[i].shard()
		order[i] = keyed{uint64(shard%o.groups<<32 | shard), int64(i)}
		varying |= order[i].key ^ order[0].key
	}
	order, _ = radixSort(order, make([]keyed, len(order)), varying)
	for _, k := range order {
		ref := &o.heldRefs[k.row]
		o.place(ref)
		*o.index.Add() = *ref
	}
	o.held, o.heldRefs = o.held[:0], o.heldRefs[:0]
}

// place writes a held block, and gives it its offset.
func (o *Outbox) place(ref *blockRef) {
	block := o.held[^ref.Offset:][:ref.Length]
	ref.Offset, o.buffer = o.size(), append(o.buffer, block...)
	o.flushIfFull()
}

// Forward copies every block of the parts, whichever shard it is for, with its address and in its
// order. The outbox must have their topics.
func (o *Outbox) Forward(open func(name string) (Blob, error), parts []Part) {
	// The task has no shard of its own, and no other use for its memory.
	o.own, o.heldLimit = -1, 4*o.heldLimit
	f := forwarder{in: NewInbox(o.ws, open, nil, nil), out: o}
	for _, topic := range o.topics {
		f.ids = append(f.ids, topic.ID())
	}
	for _, part := range parts {
		f.in.eachIndexPage(part, f.copy)
	}
}

type forwarder struct {
	in    *Inbox
	out   *Outbox
	ids   []int64
	space []byte
}

func (f *forwarder) copy(blob int64, refs []blockRef) {
	// unread starts with the next block, if it is not empty.
	var unread []byte
	for i, ref := range refs {
		if ref.Topic = int64(slices.Index(f.ids, ref.Topic)); ref.Topic < 0 {
			f.in.check(blob, errCorrupt)
		}
		if ref.Rows == inStream {
			f.copyStream(blob, ref)
			continue
		}
		if len(unread) == 0 {
			unread = f.in.readInto(&f.space, blob, ref.Offset, adjoining(refs[i:]))
		}
		if int64(len(unread)) < ref.Length {
			f.in.check(blob, errCorrupt)
		}
		block := unread[:ref.Length]
		unread = unread[ref.Length:]
		f.out.addBlock(ref, func(to []byte) []byte { return append(to, block...) })
	}
}

// adjoining is the length of the first block and of some that follow it without a gap.
func adjoining(refs []blockRef) (length int64) {
	for i := 0; i < len(refs) && length < outboxBuffer && refs[i].Rows != inStream && refs[i].Offset == refs[0].Offset+length; i++ {
		length += refs[i].Length
	}
	return length
}

func (f *forwarder) copyStream(blob int64, ref blockRef) {
	r := streamReader{in: f.in, refs: []blockRef{{Offset: ref.Offset, Length: ref.Length, Blob: blob}}, readSize: largestStreamRead}
	for block := r.next(); block != nil; block = r.next() {
		start := len(f.out.buffer)
		f.out.buffer = append(f.out.buffer, block...)
		f.out.extendStream(ref, start)
	}
}
