// Package analysis holds what the analyses share: the view of a shard, and the rows that
// pass between them. Each analysis is a package below it. docs/architecture.md is the guide.
package analysis

import (
	"slices"

	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Shard is all that one task of a stage can see and write.
type Shard struct {
	WS  *table.Workspace
	In  *table.Inbox
	Out *table.Outbox
	*Layout
	// Index is the shard's number, and Ranks its ranks in ascending order.
	Index int
	Ranks []trace.Rank
	Defs  *trace.Definitions
	Scope Scope
	// Classic is set if the job is limited to the classic kinds of wait.
	Classic bool
	// OnePart is set if the exchanges have one part for all shards.
	OnePart bool
	// Tree is the job's call tree, and InPhase marks its paths that Scope admits. Paths takes the
	// shard's own numbering of call paths to Tree's. The three are nil until scan has run.
	Tree    result.CallTree
	InPhase []bool
	Paths   []PathID
}

// Layout says where each rank and lane is analysed. All lanes of a rank lie in one shard.
type Layout struct {
	// Count is the number of shards.
	Count int
	Lanes *trace.Lanes
	// ShardOf is indexed by rank, and RanksOf by shard.
	ShardOf []int32
	RanksOf [][]trace.Rank
	// bucketOf is indexed by lane.
	bucketOf []int32
}

// NewLayout lists each shard's ranks, and deals them to its buckets in ascending order.
func NewLayout(processes []trace.Process, shardOf []int32, shards int) *Layout {
	l := &Layout{Count: shards, Lanes: trace.NewLanes(processes), ShardOf: shardOf, RanksOf: make([][]trace.Rank, shards)}
	for rank, shard := range shardOf {
		l.RanksOf[shard] = append(l.RanksOf[shard], trace.Rank(rank))
	}
	l.bucketOf = make([]int32, l.Lanes.Count())
	for shard, ranks := range l.RanksOf {
		for i, rank := range ranks {
			for thread := range l.Lanes.Threads(rank) {
				l.bucketOf[int(l.Lanes.Main(rank))+thread] = int32(shard*table.Buckets + i*l.BucketsInUse()/len(ranks))
			}
		}
	}
	return l
}

// BucketsInUse is fewer with very many shards, where each more would only make blocks shorter.
func (l *Layout) BucketsInUse() int { return min(table.Buckets, max(1, 1024/l.Count)) }

// Bucket is a lane's box in a bucket mailer.
func (l *Layout) Bucket(lane trace.Lane) int { return int(l.bucketOf[lane]) }

// Home is the shard of a lane.
func (l *Layout) Home(lane trace.Lane) int { return int(uint32(l.bucketOf[lane]) / table.Buckets) }

// Addresses beside those of shards.
const (
	// Everyone is read by all tasks.
	Everyone = -1
	// Central is read by the coordinator, by the stages that are not sharded, and by the shard that wrote it.
	Central = -2
)

// ToSelf addresses a table to this shard's later stages.
func (s *Shard) ToSelf() table.Address { return table.Address{Shard: s.Index, From: int64(s.Index)} }

// ToCentral addresses this shard's table to the stages that are not sharded.
func (s *Shard) ToCentral() table.Address {
	return table.Address{Shard: Central, To: int64(s.Index), From: int64(s.Index)}
}

// RankPaths returns the table that takes a rank's LocalPath to the job's PathID, in the space of paths.
func (s *Shard) RankPaths(rank trace.Rank, paths []PathID) []PathID {
	paths = slices.Grow(paths[:0], len(s.Paths))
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

// LocalPaths has, by rank, the shard's number of each LocalPath.
const LocalPaths table.Topic[PathID] = "local paths"

// RecordKey names an operation by its lane and its number in its rank, and sorts in that order.
// Its lowest bit is free to order rows of one record.
type RecordKey int64

const numberBits = 37

// KeyOf builds a key.
func KeyOf(lane trace.Lane, number int64) RecordKey {
	return RecordKey(int64(lane)<<numberBits | number<<1)
}

// Lane is the key's lane.
func (k RecordKey) Lane() trace.Lane { return trace.Lane(k >> numberBits) }

// Number is the key's number.
func (k RecordKey) Number() int64 { return int64(k) & (1<<numberBits - 1) >> 1 }
