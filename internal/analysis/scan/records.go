package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Record is an operation with all that its events say. Like an event's, its
// fields from Peer on have a meaning only if its Kind sets them, or pairing has.
type Record struct {
	Time trace.Ticks
	analysis.Call
	Flags        analysis.OpFlags
	Path, Thread int32

	Peer       int32
	Kind       trace.Kind
	Collective trace.Collective
	unit       uint8
	Channel    analysis.Channel
	// Bytes is a message's size, or what a collective sent.
	Bytes, Received int64
	Request         uint64
	// OtherEnd is a blocking collective's begin, or a non-blocking one's end.
	OtherEnd trace.Ticks
}

// noUnit is the unit of a record that only its own shard needs.
const noUnit = 0

// recordQueue holds a rank's records until all is known of them: when their call returned, and
// how their request ended. It empties whenever nothing is pending, which keeps it in the
// processor's cache; a request that stays open makes it spill.
type recordQueue struct {
	records *table.Spill[Record]
	sorter  *table.Sorter[Record]
	out     *table.Writer[analysis.Op]
	// units is indexed by Record.unit.
	units []Unit
	// settler is the one at settles, or nil.
	settler Settler
	settles uint8

	lanes *trace.Lanes
	rank  trace.Rank
	main  trace.Lane
	// threaded ranks are paired only once all their lanes' records are in order.
	threaded bool
	pairing
	// bytes is the last message's size. Operations that have none repeat it, which takes no space.
	bytes int64
}

// drainAt is the length from which an idle queue is emptied.
const drainAt = 128

const sendModes = analysis.Synchronous | analysis.Buffered

func newRecordQueue(s *analysis.Shard) *recordQueue {
	return &recordQueue{
		records: table.NewSpill[Record](s.WS), sorter: table.NewSorter[Record](s.WS),
		out: analysis.Operations.Writer(s.Out, s.ToSelf()), units: []Unit{noUnit: nil}, lanes: s.Lanes, pairing: newPairing(s.WS),
	}
}

func (q *recordQueue) startRank(rank trace.Rank, main trace.Lane, threads int) {
	q.rank, q.main, q.threaded = rank, main, threads > 1
	q.near.Clear()
	q.out.Start(int64(rank))
}

func (q *recordQueue) closeCall(call *openCall, at trace.Ticks, outermost bool) {
	for i := call.first; i < call.last; i++ {
		if r := q.records.Edit(i); r.Row == call.row && !r.Flags.Has(analysis.Closes) {
			r.Length = at - call.enter
		}
	}
	last := q.records.Edit(call.last)
	last.Length, last.Flags = at-call.enter, last.Flags|analysis.Closes
	if outermost && !q.threaded {
		q.pair()
		if q.paired >= drainAt && q.near.Len() == 0 && !q.hasFar {
			q.drain()
		}
	}
}

func (q *recordQueue) endRank() {
	if q.threaded {
		if q.settler != nil {
			q.settler.EndLanes()
		}
		q.interleave()
	}
	q.pair()
	q.drain()
	for _, unit := range q.units[noUnit+1:] {
		unit.EndRank()
	}
}

// interleave orders the records, which were queued lane by lane, by time.
func (q *recordQueue) interleave() {
	for i := range q.records.Len() {
		r := q.sorter.Add()
		if *r = *q.records.At(i); q.countsAtItsEnd(r) {
			r.Time, r.OtherEnd = r.Leave(), r.Time
		}
	}
	q.records.Reset()
	q.sorter.Drain(func(r *Record) {
		if q.countsAtItsEnd(r) {
			r.Time = r.OtherEnd
		}
		if q.settler == nil || r.unit != q.settles {
			*q.records.Add() = *r
			return
		}
		for left := q.settler.Copies(r); left > 0; left-- {
			copied := q.records.Add()
			if *copied = *r; left > 1 {
				copied.Flags &^= analysis.Closes
			}
		}
	})
}

// countsAtItsEnd is true of a queue's send. Delay costs take a rank's waits in the order of its operations,
// so its wait would otherwise be over before all that the rank's other queues do meanwhile.
func (q *recordQueue) countsAtItsEnd(r *Record) bool {
	return r.Kind == trace.Send && r.Flags.Has(analysis.Closes) && q.lanes.IsQueue(q.main+trace.Lane(r.Thread))
}

func (q *recordQueue) drain() {
	if q.hasFar {
		q.pairFar()
	}
	for i := int64(0); i < q.records.Len(); {
		records := q.records.From(i)
		if q.hasFar {
			q.settleFar(records, i)
		}
		for j := range records {
			if records[j].Flags.Has(blocking | analysis.Closes | analysis.IsProbe) {
				q.emit(&records[j])
			}
		}
		i += int64(len(records))
	}
	q.records.Reset()
	q.restart()
}

func (q *recordQueue) emit(r *Record) {
	number := q.out.Len()
	op := q.out.Add()
	op.Enter, op.Length, op.Row, op.Offset = r.Enter, r.Length, r.Row, r.Time-r.Enter
	op.Path, op.Flags, op.Thread, op.Peer, op.Channel = analysis.LocalPath(r.Path), r.Flags, int64(r.Thread), q.rank, 0
	if r.Flags.Has(analysis.IsSend|analysis.IsReceive) && r.Flags.Has(blocking) {
		if op.Peer, q.bytes = trace.Rank(r.Peer), r.Bytes; r.Flags.Has(analysis.Starts) {
			op.Channel = r.Channel
		}
	} else if r.Flags.Has(analysis.IsCollective) && r.Flags.Has(analysis.Starts) {
		op.Channel = analysis.ChannelOf(r.Channel.Comm(), 0)
	}
	op.Bytes = q.bytes
	if r.unit != noUnit && r.Flags.Has(analysis.Starts) {
		q.units[r.unit].Operation(r, analysis.KeyOf(q.main+trace.Lane(r.Thread), number))
	}
}
