package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// This file pairs the records that start a rank's requests with those that end them.
//
// Most requests end while their start is still in memory, and a hash table finds it. One that stays open for longer is
// *far*: its start goes to a sorter, and so do all later records that may have its id. At the rank's end those are paired
// in the order of their ids, and what each learns of the other is sorted back into the order of the queue.

// half is what one end of a request needs to know of the other.
type half struct {
	// key sorts: first by request, and then by the place of the other end. at is the own place in the queue.
	key, at         int64
	time            trace.Ticks
	channel         analysis.Channel
	bytes, received int64
	peer            int32
	kind            trace.Kind
	collective      trace.Collective
	mode            uint8
	ending          trace.Ending
}

// modeShift fits sendModes into a byte.
const modeShift = 8

const _ = uint8(sendModes >> modeShift)

func (r *Record) half(at int64) half {
	return half{
		key: int64(r.Request), at: at, time: r.Time, channel: r.Channel, bytes: r.Bytes, received: r.Received,
		peer: r.Peer, kind: r.Kind, collective: r.Collective, mode: uint8(r.Flags & sendModes >> modeShift),
	}
}

// endedBy tells a start of its end.
func (r *Record) endedBy(end *half, slot int) {
	if end.ending == trace.Cancelled {
		r.Flags &^= analysis.Starts
		return
	}
	if r.Flags = (r.Flags | analysis.Starts | analysis.Finishes).WithSlot(slot); end.kind != trace.SendDone {
		r.Peer, r.Channel, r.Bytes, r.Received, r.Collective, r.OtherEnd = end.peer, end.channel, end.bytes, end.received, end.collective, end.time
	}
}

// ends tells an end of its start, if it has one.
func (r *Record) ends(start *half, slot int) {
	switch {
	case start.ending == trace.Completed && r.Kind == trace.SendDone:
		r.Flags, r.Peer, r.Bytes = (r.Flags&^sendModes | analysis.OpFlags(start.mode)<<modeShift).WithSlot(slot), start.peer, start.bytes
	case start.ending == trace.Completed:
		r.Flags = r.Flags.WithSlot(slot)
	case r.Kind == trace.ReceiveDone || r.Kind == trace.CollectiveDone:
		r.Flags, r.OtherEnd = r.Flags|analysis.Starts|analysis.Finishes, r.Time
	default:
		r.Flags &^= blocking
	}
}

// pairing is the state of a rank's requests.
type pairing struct {
	// paired is how many of the records pair has seen. near holds the places of the recent starts.
	paired int64
	near   trace.Requests[int64]
	// A start is far once it lies more than stride records back, which is checked at every stride-th record.
	stride, nextCheck int64
	// mayBeFar has a bit for each hash of an id. It is all zero unless hasFar is set.
	mayBeFar      [1 << (farBits - 6)]uint64
	hasFar        bool
	far, outcomes *table.Sorter[half]
}

const farBits = 16

func newPairing(ws *table.Workspace) pairing {
	stride := int64(min(table.RowsInShare[Record](ws)/4, analysis.FarSlots/2))
	return pairing{stride: stride, nextCheck: stride, far: table.NewSorter[half](ws), outcomes: table.NewSorter[half](ws)}
}

func (p *pairing) farBit(id uint64) (word *uint64, bit uint64) {
	hash := flatmap.Scatter(id) >> (64 - farBits)
	return &p.mayBeFar[hash/64], 1 << (hash % 64)
}

func (p *pairing) isFar(id uint64) bool {
	if !p.hasFar {
		return false
	}
	word, bit := p.farBit(id)
	return *word&bit != 0
}

// restart is for a queue that has been emptied.
func (p *pairing) restart() {
	if p.paired, p.nextCheck = 0, p.stride; p.hasFar {
		p.hasFar = false
		clear(p.mayBeFar[:])
	}
}

func (q *recordQueue) pair() {
	for ; q.paired < q.records.Len(); q.paired++ {
		if q.paired == q.nextCheck {
			q.moveFar()
		}
		switch r := q.records.Edit(q.paired); {
		case r.Flags.Blocking():
		case r.Flags.Has(analysis.Starts):
			q.start(r)
		case r.Flags.Has(analysis.Completes):
			q.complete(r)
		}
	}
}

func (q *recordQueue) start(r *Record) {
	if !r.Flags.Has(analysis.IsSend) {
		r.Flags &^= analysis.Starts // Only its completion says what it was, so it counts as dropped until then.
	}
	if !q.isFar(r.Request) {
		q.near.Start(r.Kind, r.Request, q.paired)
		return
	}
	q.near.End(trace.Cancel, r.Request)
	*q.far.Add() = r.half(q.paired)
}

func (q *recordQueue) complete(r *Record) {
	if q.isFar(r.Request) {
		if _, isNear := q.near.Peek(r.Request); !isNear {
			*q.far.Add() = r.half(q.paired)
			return
		}
	}
	at, slot, ending := q.near.End(r.Kind, r.Request)
	if ending == trace.Stray {
		r.ends(&half{}, 0)
		return
	}
	end := r.half(q.paired)
	r = q.records.Edit(at)
	start := r.half(at)
	start.ending, end.ending = ending, ending
	r.endedBy(&end, slot)
	q.records.Edit(q.paired).ends(&start, slot)
}

func (q *recordQueue) moveFar() {
	for _, at := range q.near.Pending {
		if q.paired-at <= q.stride {
			continue
		}
		r := q.records.At(at)
		q.near.End(trace.Cancel, r.Request)
		word, bit := q.farBit(r.Request)
		*word, q.hasFar = *word|bit, true
		*q.far.Add() = r.half(at)
	}
	q.nextCheck += q.stride
}

// pairFar leaves in outcomes, for each far record that has one, its other end. A stray end gets a half without an ending.
func (p *pairing) pairFar() {
	var start half
	open := false
	p.far.Drain(func(h *half) {
		if h.kind.StartsRequest() {
			start, open = *h, true
			return
		}
		if open && start.key == h.key {
			h.ending = trace.EndingOf(start.kind, h.kind)
		}
		if open = false; h.ending != trace.Stray {
			h.key = start.at
			*p.outcomes.Add() = *h
		}
		start.key, start.ending = h.at, h.ending
		*p.outcomes.Add() = start
	})
	p.outcomes.Sort()
}

// settleFar gives their outcomes to the records from a place in the queue on.
func (p *pairing) settleFar(records []Record, first int64) {
	for other := p.outcomes.Peek(); other != nil && other.key < first+int64(len(records)); other = p.outcomes.Peek() {
		if r := &records[other.key-first]; r.Kind.StartsRequest() {
			r.endedBy(other, analysis.FarSlots+int(other.at))
		} else {
			r.ends(other, analysis.FarSlots+int(other.key))
		}
		p.outcomes.Next()
	}
}
