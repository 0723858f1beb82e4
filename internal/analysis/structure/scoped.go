package structure

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// ScopedEdges is analysis.Edges for the messages sent in the job's scope.
const ScopedEdges table.Topic[analysis.Edge] = "scoped edges"

// ScopedReads is the topics that CountInScope reads.
var ScopedReads = table.Topics{analysis.Operations, analysis.LocalPaths}

// CountInScope writes the shard's ScopedEdges.
func CountInScope(s *analysis.Shard) {
	out := ScopedEdges.Writer(s.Out, s.ToCentral())
	var paths []analysis.PathID
	var edges []analysis.Edge
	var index flatmap.Map
	for _, rank := range s.Ranks {
		paths, edges = s.RankPaths(rank, paths), edges[:0]
		index.Clear()
		analysis.Operations.Each(s.In, int64(rank), func(op *analysis.Op) {
			sends := op.Flags.Has(analysis.IsSend) && op.Flags.Has(analysis.Starts) && op.Peer != trace.NoRank
			if !sends || !s.InPhase[paths[op.Path]] || !s.Scope.Holds(op.Time()) {
				return
			}
			i := index.Get(int64(op.Peer))
			if i < 0 {
				i, edges = int64(len(edges)), append(edges, analysis.Edge{From: rank, To: op.Peer})
				index.Put(int64(op.Peer), i)
			}
			edges[i].Messages++
			edges[i].Bytes += op.Bytes
		})
		for _, edge := range edges {
			*out.Add() = edge
		}
	}
}
