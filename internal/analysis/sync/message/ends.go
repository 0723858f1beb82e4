package message

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Kind is what the scan does with messages.
var Kind = scan.Kind{
	Events: []trace.Kind{trace.Send, trace.SendStart, trace.Receive, trace.ReceivePost, trace.ReceiveDone},
	Writes: table.Topics{analysis.Sends, analysis.Postings, analysis.Edges},
	New:    newMailer,
}

// mailer tells each peer of a rank's sends and postings.
type mailer struct {
	*scan.Env
	sends, postings *table.Mailer[analysis.MessageEnd]
	edges           *table.Writer[analysis.Edge]
	// boxes takes a peer to its index in peers, which is also its box in the mailers.
	boxes flatmap.Map
	peers []analysis.Edge
}

func newMailer(e *scan.Env) scan.Unit {
	m := &mailer{Env: e, edges: analysis.Edges.Writer(e.Shard.Out, e.Shard.ToCentral())}
	toPeer := func(box int) table.Address {
		edge := &m.peers[box]
		return table.Address{Shard: int(e.Shard.ShardOf[edge.To]), To: int64(edge.To), From: int64(edge.From)}
	}
	m.sends, m.postings = analysis.Sends.Mailer(e.Shard.Out, toPeer), analysis.Postings.Mailer(e.Shard.Out, toPeer)
	return m
}

func (m *mailer) Operation(r *scan.Record, key analysis.RecordKey) {
	if trace.Rank(r.Peer) == trace.NoRank {
		return
	}
	box := m.boxes.Get(int64(r.Peer))
	if box < 0 {
		box = int64(len(m.peers))
		m.boxes.Put(int64(r.Peer), box)
		m.peers = append(m.peers, analysis.Edge{From: m.Rank, To: trace.Rank(r.Peer)})
	}
	mailer := m.postings
	if r.Flags.Has(analysis.IsSend) {
		mailer = m.sends
		m.peers[box].Messages++
		m.peers[box].Bytes += r.Bytes
	}
	end := mailer.Add(int(box))
	end.Number, end.Enter, end.Length, end.Row, end.Offset = key.Number(), r.Enter, r.Length, r.Row, r.Time-r.Enter
	end.Channel, end.Bytes = r.Channel, r.Bytes
	end.Flags = (r.Flags & (analysis.Synchronous | analysis.Buffered | analysis.Finishes)).WithSlot(int(r.Thread))
}

func (m *mailer) EndRank() {
	m.sends.Flush()
	m.postings.Flush()
	for _, edge := range m.peers {
		if edge.Messages == 0 {
			continue
		}
		*m.edges.Add() = edge
		m.Summary.Messages += edge.Messages
		if int(m.Shard.ShardOf[edge.To]) != m.Shard.Index {
			m.Summary.Crossing += edge.Messages
		}
	}
	m.peers = m.peers[:0]
	m.boxes.Clear()
}
