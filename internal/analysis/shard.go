// Package analysis holds what the analyses share: the view of a shard, and the
// rows that pass between stages. Each analysis is a package below it.
package analysis

import (
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Shard is all that one task of a stage can see and write.
type Shard struct {
	WS  *table.Workspace
	In  *table.Inbox
	Out *table.Outbox
	// Index is the shard's number, of Count, and Ranks its ranks in ascending order.
	Index, Count int
	Ranks        []trace.Rank
	// ShardOf and TrayOf are indexed by rank.
	ShardOf, TrayOf []int32
	Defs            *trace.Definitions
	Scope           Scope
	// Tree is the job's call tree, and InPhase marks its paths that Scope admits. Paths takes the
	// shard's own numbering of call paths to Tree's. The three are nil until scan has run.
	Tree    result.CallTree
	InPhase []bool
	Paths   []PathID
}

// Addresses beside those of shards.
const (
	// Everyone is read by all tasks.
	Everyone = -1
	// Central is read by the coordinator, by the stages that are not sharded, and by the shard that wrote it.
	Central = -2
)

// Own addresses a table to this shard's later stages.
func (s *Shard) Own() table.Address { return table.Address{Shard: s.Index, From: int64(s.Index)} }

// ToCentral addresses this shard's table to the stages that are not sharded.
func (s *Shard) ToCentral() table.Address {
	return table.Address{Shard: Central, To: int64(s.Index), From: int64(s.Index)}
}

// Home is the shard of a rank.
func (s *Shard) Home(rank trace.Rank) int { return int(s.ShardOf[rank]) }

// Tray is a rank's box in a tray mailer. A shard's trays hold its ranks in ascending order.
func (s *Shard) Tray(rank trace.Rank) int { return int(s.TrayOf[rank]) }

// Layout lists each shard's ranks, and deals them to its trays.
func Layout(shardOf []int32, shards int) (ranks [][]trace.Rank, trayOf []int32) {
	ranks, trayOf = make([][]trace.Rank, shards), make([]int32, len(shardOf))
	for rank, shard := range shardOf {
		ranks[shard] = append(ranks[shard], trace.Rank(rank))
	}
	for shard, own := range ranks {
		for i, rank := range own {
			trayOf[rank] = int32(shard*table.Trays + i*TraysInUse(shards)/len(own))
		}
	}
	return ranks, trayOf
}

// TraysInUse is fewer with very many shards, where each more would only make blocks shorter.
func TraysInUse(shards int) int { return min(table.Trays, max(1, 1024/shards)) }

// RankPaths returns the table that takes a rank's LocalPath to the job's PathID, in the space of paths.
func (s *Shard) RankPaths(rank trace.Rank, paths []PathID) []PathID {
	paths = paths[:0]
	LocalPaths.Each(s.In, int64(rank), func(own *PathID) { paths = append(paths, s.Paths[*own]) })
	return paths
}

// InScope is the part of a span in a call path that the job charges.
func (s *Shard) InScope(path PathID, from, to trace.Ticks) trace.Ticks {
	if !s.InPhase[path] {
		return 0
	}
	return s.Scope.Overlap(from, to)
}

// PathID numbers a call path within a job, or before they are merged, within a shard. 0 is the empty path.
type PathID int64

// LocalPath numbers a call path among those of one rank, so that a rank's vectors are short.
type LocalPath int64

// RecordKey names an operation by its rank and its number there, and sorts in that order.
// Its lowest bit is free to order rows of one record.
type RecordKey int64

const numberBits = 41

// KeyOf builds a key.
func KeyOf(rank trace.Rank, number int64) RecordKey {
	return RecordKey(int64(rank)<<numberBits | number<<1)
}

// Rank is the key's rank.
func (k RecordKey) Rank() trace.Rank { return trace.Rank(k >> numberBits) }

// Number is the key's number.
func (k RecordKey) Number() int64 { return int64(k) & (1<<numberBits - 1) >> 1 }
