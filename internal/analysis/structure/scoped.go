package structure

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/match"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

const (
	// ScopedEdges is analysis.Edges for the messages sent in the job's scope.
	ScopedEdges table.Topic[analysis.Edge] = "scoped edges"
	// ReceivedEdges has those of them that have a receive.
	ReceivedEdges table.Topic[analysis.Edge] = "received edges"
)

// The topics that CountInScope reads and writes.
var (
	ScopedReads  = match.Reads.With(analysis.LocalPaths)
	ScopedWrites = table.Topics{ScopedEdges, ReceivedEdges}
)

// CountInScope writes the shard's ScopedEdges and ReceivedEdges.
func CountInScope(s *analysis.Shard) {
	sent, received := edgeSums{out: ScopedEdges.Writer(s.Out, s.ToCentral())}, edgeSums{out: ReceivedEdges.Writer(s.Out, s.ToCentral())}
	matcher := match.New(s.In)
	var paths []analysis.PathID
	for _, rank := range s.Ranks {
		paths = s.RankPaths(rank, paths)
		matcher.Each(rank, func(_ int64, op *analysis.Op, posting *analysis.MessageEnd) {
			sends := op.Flags.Has(analysis.IsSend) && op.Flags.Has(analysis.Starts) && op.Peer != trace.NoRank
			if !sends || !s.InPhase[paths[op.Path]] || !s.Scope.Holds(op.Time()) {
				return
			}
			if sent.add(rank, op); posting != nil {
				received.add(rank, op)
			}
		})
		sent.flush()
		received.flush()
	}
}

// edgeSums adds up one rank's sends by their peer.
type edgeSums struct {
	out   *table.Writer[analysis.Edge]
	edges []analysis.Edge
	index flatmap.Map
}

func (e *edgeSums) add(rank trace.Rank, send *analysis.Op) {
	i := e.index.Get(int64(send.Peer))
	if i < 0 {
		i, e.edges = int64(len(e.edges)), append(e.edges, analysis.Edge{From: rank, To: send.Peer})
		e.index.Put(int64(send.Peer), i)
	}
	e.edges[i].Messages++
	e.edges[i].Bytes += send.Bytes
}

func (e *edgeSums) flush() {
	e.out.Append(e.edges)
	e.edges = e.edges[:0]
	e.index.Clear()
}
