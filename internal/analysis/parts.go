package analysis

import "longpole/internal/trace"

// This file says which lanes belong to which part of an exchange.

// Parts counts them. Each shard is one, unless the job has OnePart.
func (s *Shard) Parts() int {
	if s.OnePart {
		return 1
	}
	return s.Count
}

// PartOf is a lane's.
func (s *Shard) PartOf(lane trace.Lane) int {
	if s.OnePart {
		return 0
	}
	return s.Home(lane)
}

// ShardsOf bounds the shards of a part.
func (s *Shard) ShardsOf(part int) (first, end int) {
	if s.OnePart {
		return 0, s.Count
	}
	return part, part + 1
}

// Places numbers the lanes of some parts from 0, shard after shard, for a task that keeps something for each.
type Places struct {
	// Of is indexed by lane, and Lanes by place.
	Of    []int32
	Lanes []trace.Lane
	first int
	ends  []int32
}

// Places is those of the parts from first up to end.
func (s *Shard) Places(first, end int) *Places {
	p := &Places{Of: make([]int32, s.Lanes.Count()), first: first, ends: []int32{0}}
	for part := first; part < end; part++ {
		from, to := s.ShardsOf(part)
		for _, ranks := range s.RanksOf[from:to] {
			for _, rank := range ranks {
				for thread := range s.Lanes.Threads(rank) {
					lane := s.Lanes.Main(rank) + trace.Lane(thread)
					p.Of[lane], p.Lanes = int32(len(p.Lanes)), append(p.Lanes, lane)
				}
			}
		}
		p.ends = append(p.ends, int32(len(p.Lanes)))
	}
	return p
}

// In bounds the places of a part.
func (p *Places) In(part int) (first, end int32) {
	return p.ends[part-p.first], p.ends[part-p.first+1]
}
