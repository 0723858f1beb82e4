package structure

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/match"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// ScopedEdges is analysis.Edges for the messages sent in the job's scope.
const ScopedEdges table.Topic[analysis.Edge] = "scoped edges"

// The topics that CountInScope reads and writes.
var (
	ScopedReads  = match.Reads.With(analysis.LocalPaths)
	ScopedWrites = table.Topics{ScopedEdges, analysis.StoredPages}
)

// CountInScope writes the shard's ScopedEdges, and stores those of their messages that have a receive.
func CountInScope(s *analysis.Shard) {
	pages := analysis.NewPageWriter(s)
	scoped, stored := ScopedEdges.Writer(s.Out, s.ToCentral()), result.NewRowWriter[result.Edge](pages, result.ReceivedTable(s.Index))
	var sent, received edgeSums
	matcher := match.New(s)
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
		scoped.Append(sent.take())
		for _, edge := range received.take() {
			stored.Add(result.Edge(edge))
		}
	}
	table.Check(stored.Close())
	pages.Flush()
}

// edgeSums adds up one rank's sends by their peer.
type edgeSums struct {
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

// take returns the sums, which are valid until the next add, and starts again.
func (e *edgeSums) take() (edges []analysis.Edge) {
	edges, e.edges = e.edges, e.edges[:0]
	e.index.Clear()
	return edges
}
