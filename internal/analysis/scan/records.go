package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// record is an operation that is still being put together. Like an event's, its
// fields from peer on have a meaning only if its kind sets them, or pairing has.
type record struct {
	time, enter, leave trace.Ticks
	row                int64
	flags              analysis.OpFlags
	path, thread       int32

	peer       int32
	kind       trace.Kind
	collective trace.Collective
	channel    analysis.Channel
	// bytes is a message's size, or what a collective sent.
	bytes, received int64
	request         uint64
	// otherEnd is a blocking collective's begin, or a non-blocking one's end.
	otherEnd trace.Ticks
}

func (r *record) finishes() analysis.OpFlags {
	if r.thread > 0 {
		return 0
	}
	return analysis.Finishes
}

// recordQueue holds a rank's records until all is known of them: when their call returned, and
// how their request ended. It empties whenever nothing is pending, which keeps it in the
// processor's cache; a request that stays open makes it spill.
type recordQueue struct {
	queue   *table.Spill[record]
	sorter  *table.Sorter[record]
	emitter *emitter
	// threaded ranks are paired only once all their threads' records are in order.
	threaded bool
	// paired is how many records of the queue have been seen by pair.
	paired int64
	// pending takes a request's id to its slot, and starts takes a slot to its record.
	pending   flatmap.Map
	starts    []int64
	freeSlots []int
}

// drainAt is the length from which an idle queue is emptied.
const drainAt = 128

const (
	lifeFlags = analysis.Starts | analysis.Completes
	kindFlags = analysis.IsSend | analysis.IsReceive | analysis.IsCollective
	sendModes = analysis.Synchronous | analysis.Buffered
)

func newRecordQueue(ws *table.Workspace, e *emitter) *recordQueue {
	return &recordQueue{queue: table.NewSpill[record](ws), sorter: table.NewSorter[record](ws), emitter: e}
}

func (q *recordQueue) startRank(rank trace.Rank, threads int) {
	q.threaded, q.starts, q.freeSlots = threads > 1, q.starts[:0], q.freeSlots[:0]
	q.pending.Clear()
	q.emitter.startRank(rank)
}

func (q *recordQueue) closeCall(call *openCall, at trace.Ticks, outermost bool) {
	for i := call.first; i < call.last; i++ {
		if r := q.queue.Edit(i); r.row == call.row {
			r.leave = at
		}
	}
	last := q.queue.Edit(call.last)
	last.leave, last.flags = at, last.flags|analysis.Closes
	if outermost && !q.threaded {
		q.pair()
		if q.paired >= drainAt && q.pending.Len() == 0 {
			q.drain()
		}
	}
}

func (q *recordQueue) finishRank(ledger *analysis.Ledger) {
	if q.threaded {
		q.interleave()
	}
	q.pair()
	q.drain()
	q.emitter.finishRank(ledger)
}

// interleave orders the records, which were queued thread by thread, by time.
func (q *recordQueue) interleave() {
	for i := range q.queue.Len() {
		*q.sorter.Add() = *q.queue.At(i)
	}
	q.queue.Reset()
	q.sorter.Drain(func(r *record) { *q.queue.Add() = *r })
}

func (q *recordQueue) drain() {
	for i := int64(0); i < q.queue.Len(); {
		records := q.queue.From(i)
		for j := range records {
			q.emitter.emit(&records[j])
		}
		i += int64(len(records))
	}
	q.queue.Reset()
	q.paired = 0
}

func (q *recordQueue) pair() {
	for ; q.paired < q.queue.Len(); q.paired++ {
		switch r := q.queue.Edit(q.paired); {
		case r.flags.Blocking():
			r.flags |= r.finishes()
		case r.flags.Has(analysis.IsProbe) || !r.flags.Has(lifeFlags):
		case r.flags.Has(analysis.Starts):
			q.start(r)
		default:
			q.complete(*r)
		}
	}
}

func (q *recordQueue) start(r *record) {
	slot := len(q.starts)
	if last := len(q.freeSlots) - 1; last >= 0 {
		slot, q.freeSlots = q.freeSlots[last], q.freeSlots[:last]
		q.starts[slot] = q.paired
	} else {
		q.starts = append(q.starts, q.paired)
	}
	// A request whose id is used again will never end.
	if abandoned := q.pending.Swap(int64(r.request), int64(slot)); abandoned >= 0 {
		q.freeSlots = append(q.freeSlots, int(abandoned))
	}
	r.flags = r.flags.WithSlot(slot)
	if !r.flags.Has(analysis.IsSend) {
		// Only its completion says what it was, so it counts as dropped until then.
		r.flags &^= analysis.Starts
	}
}

func (q *recordQueue) complete(end record) {
	slot := q.pending.Take(int64(end.request))
	var start *record
	if slot >= 0 {
		q.freeSlots = append(q.freeSlots, int(slot))
		start = q.queue.Edit(q.starts[slot])
	}
	switch {
	case start != nil && end.kind == trace.Cancel:
		start.flags &^= analysis.Starts
		q.queue.Edit(q.paired).flags &^= lifeFlags
	case start != nil && start.flags&kindFlags == end.flags&kindFlags && end.kind == trace.SendDone:
		start.flags |= end.finishes()
		mode, peer, bytes := start.flags&(sendModes|analysis.Finishes), start.peer, start.bytes
		r := q.queue.Edit(q.paired)
		r.flags, r.peer, r.bytes = (r.flags&^sendModes | mode).WithSlot(int(slot)), peer, bytes
	case start != nil && start.flags&kindFlags == end.flags&kindFlags:
		start.flags |= analysis.Starts | end.finishes()
		start.peer, start.channel, start.bytes, start.received = end.peer, end.channel, end.bytes, end.received
		start.collective, start.otherEnd = end.collective, end.time
		q.queue.Edit(q.paired).flags = end.flags.WithSlot(int(slot))
	case end.kind == trace.ReceiveDone || end.kind == trace.CollectiveDone:
		r := q.queue.Edit(q.paired)
		r.flags, r.otherEnd = r.flags|analysis.Starts|end.finishes(), end.time
	default:
		q.queue.Edit(q.paired).flags &^= lifeFlags
	}
}
