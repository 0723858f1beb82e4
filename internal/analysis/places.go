package analysis

import "longpole/internal/trace"

// Places numbers the lanes of some shards from 0, shard after shard, for a task that keeps something for each.
type Places struct {
	// Of is indexed by lane, and Lanes by place.
	Of    []int32
	Lanes []trace.Lane
	first int
	ends  []int32
}

// Places is those of the shards from first up to end.
func (l *Layout) Places(first, end int) *Places {
	p := &Places{Of: make([]int32, l.Lanes.Count()), first: first, ends: []int32{0}}
	for _, ranks := range l.RanksOf[first:end] {
		for _, rank := range ranks {
			for thread := range l.Lanes.Threads(rank) {
				lane := l.Lanes.Main(rank) + trace.Lane(thread)
				p.Of[lane], p.Lanes = int32(len(p.Lanes)), append(p.Lanes, lane)
			}
		}
		p.ends = append(p.ends, int32(len(p.Lanes)))
	}
	return p
}

// In bounds the places of a shard.
func (p *Places) In(shard int) (first, end int32) {
	return p.ends[shard-p.first], p.ends[shard-p.first+1]
}
