package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// emitter turns finished records into operations, and into what peers and collectives need of them.
type emitter struct {
	shard   *analysis.Shard
	paths   *pathIndex
	summary *Summary

	operations   *table.Writer[analysis.Op]
	sends, posts *table.Mailer[analysis.Half]
	members      *table.Mailer[analysis.Member]
	edges        *table.Writer[analysis.Edge]

	rank trace.Rank
	// boxes takes a peer to its index in peers, which is also its box in the mailers.
	boxes flatmap.Map
	peers []analysis.Edge
	// instances counts the collectives so far, by analysis.FirstInstance.
	instances flatmap.Map
	// moved is indexed by thread and local path.
	moved [][]traffic
	// bytes is the last message's size. Operations that have none repeat it, which takes no space.
	bytes int64
}

type traffic struct{ sent, received int64 }

func newEmitter(s *analysis.Shard, paths *pathIndex, summary *Summary) *emitter {
	e := &emitter{
		shard: s, paths: paths, summary: summary,
		operations: analysis.Operations.Writer(s.Out, s.Own()),
		members:    analysis.Members.TrayMailer(s.Out, s.Index),
		edges:      analysis.Edges.Writer(s.Out, s.ToCentral()),
	}
	toPeer := func(box int) table.Address {
		return table.Address{Shard: s.Home(e.peers[box].To), To: int64(e.peers[box].To), From: int64(e.rank)}
	}
	e.sends, e.posts = analysis.Sends.Mailer(s.Out, toPeer), analysis.Posts.Mailer(s.Out, toPeer)
	return e
}

func (e *emitter) startRank(rank trace.Rank) {
	e.rank, e.peers = rank, e.peers[:0]
	e.boxes.Clear()
	e.instances.Clear()
	e.operations.Start(int64(rank))
}

func (e *emitter) finishRank(ledger *analysis.Ledger) {
	e.sends.Flush()
	e.posts.Flush()
	for _, edge := range e.peers {
		if edge.Messages == 0 {
			continue
		}
		*e.edges.Add() = edge
		e.summary.Messages += edge.Messages
		if e.shard.Home(edge.To) != e.shard.Index {
			e.summary.Crossing += edge.Messages
		}
	}
	for thread, byPath := range e.moved {
		for path, moved := range byPath {
			at := analysis.CellAt(e.rank, int64(thread), e.paths.nodes[path].shardPath)
			ledger.Add(at, metric.BytesSent, moved.sent)
			ledger.Add(at, metric.BytesReceived, moved.received)
		}
		e.moved[thread] = byPath[:0]
	}
}

func (e *emitter) emit(r *record) {
	switch r.kind {
	case trace.Send, trace.SendStart:
		e.count(r, r.bytes, 0)
	case trace.Receive, trace.ReceiveDone:
		e.count(r, 0, r.bytes)
	case trace.CollectiveEnd, trace.CollectiveDone:
		e.count(r, r.bytes, r.received)
	}
	if !r.flags.Has(lifeFlags | analysis.Closes) {
		return
	}
	number := e.operations.Len()
	op := e.operations.Add()
	op.Enter, op.Length, op.Row, op.Offset = r.enter, r.leave-r.enter, r.row, r.time-r.enter
	op.Path, op.Flags, op.Thread = analysis.LocalPath(r.path), r.flags, int64(r.thread)
	op.Peer, op.Channel = e.rank, 0
	if r.flags.Has(analysis.IsSend|analysis.IsReceive) && r.flags.Has(lifeFlags) {
		op.Peer, e.bytes = trace.Rank(r.peer), r.bytes
		if r.flags.Has(analysis.Starts) {
			op.Channel = r.channel
			e.tellPeer(op, number)
		}
	} else if r.flags.Has(analysis.IsCollective) && r.flags.Has(analysis.Starts) {
		e.join(r, op, number)
	}
	op.Bytes = e.bytes
}

func (e *emitter) count(r *record, sent, received int64) {
	if !e.shard.Scope.Holds(r.time) {
		return
	}
	for int(r.thread) >= len(e.moved) {
		e.moved = append(e.moved, nil)
	}
	for int(r.path) >= len(e.moved[r.thread]) {
		e.moved[r.thread] = append(e.moved[r.thread], traffic{})
	}
	moved := &e.moved[r.thread][r.path]
	moved.sent, moved.received = moved.sent+sent, moved.received+received
}

func (e *emitter) tellPeer(op *analysis.Op, number int64) {
	if op.Peer == trace.NoRank {
		return
	}
	box := e.boxes.Get(int64(op.Peer))
	if box < 0 {
		box = int64(len(e.peers))
		e.boxes.Put(int64(op.Peer), box)
		e.peers = append(e.peers, analysis.Edge{From: e.rank, To: op.Peer})
	}
	mailer := e.posts
	if op.Flags.Has(analysis.IsSend) {
		mailer = e.sends
		e.peers[box].Messages++
		e.peers[box].Bytes += e.bytes
	}
	half := mailer.Add(int(box))
	half.Number, half.Call, half.Offset = number, op.Call, op.Offset
	half.Channel, half.Bytes, half.Flags = op.Channel, e.bytes, op.Flags&(sendModes|analysis.Finishes)
	if op.Thread > 0 {
		half.Flags |= analysis.OffThread
	}
}

// belongsTo reports whether the rank is a member of a communicator whose collectives are analysed.
func (e *emitter) belongsTo(comm trace.CommID) bool {
	if comm >= analysis.InitComm {
		return true
	}
	if comm == trace.NoComm || e.shard.Defs.Comms[comm].Group == trace.NoGroup {
		return false
	}
	_, member := e.shard.Defs.Groups[e.shard.Defs.Comms[comm].Group].Position(e.rank)
	return member
}

func (e *emitter) join(r *record, op *analysis.Op, number int64) {
	comm := r.channel.Comm()
	if r.collective == trace.OtherCollective || !e.belongsTo(comm) {
		return
	}
	begin, end := r.otherEnd, r.time
	if r.flags.Has(analysis.Deferred) {
		begin, end = end, begin
	}
	series := analysis.FirstInstance(comm, r.flags.Has(analysis.Deferred))
	count := max(0, e.instances.Get(int64(series)))
	e.instances.Put(int64(series), count+1)
	instance := series + analysis.Instance(count)
	*e.members.Add(instance.Tray(e.shard.Count)) = analysis.Member{
		Instance: instance, Record: analysis.KeyOf(e.rank, number), Call: op.Call, Begin: begin - op.Enter, End: end - op.Enter,
		Thread: op.Thread, Path: e.paths.nodes[r.path].shardPath,
		Operation: int64(r.collective), Root: trace.Rank(r.peer), Sent: r.bytes, Received: r.received,
	}
}
