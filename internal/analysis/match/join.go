package match

import (
	"cmp"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// join matches one side of a rank by sorting, which takes no memory however far out of order its messages are.
// On each envelope the k-th start has the k-th end, as in the search that it replaces.
type join struct {
	ends    *table.Sorter[peerEnd]
	starts  [2]*table.Sorter[start]
	matches *table.Sorter[numberedEnd]
}

type peerEnd struct {
	channel analysis.Channel
	peer    trace.Rank
	end     analysis.MessageEnd
}

// start is sorted twice: with the peer as its key and the channel as other, and then the other way round.
type start struct{ key, other, number int64 }

type numberedEnd struct {
	number int64
	end    analysis.MessageEnd
}

func newJoin(ws *table.Workspace) *join {
	return &join{
		ends: table.NewSorter[peerEnd](ws), matches: table.NewSorter[numberedEnd](ws),
		starts: [2]*table.Sorter[start]{table.NewSorter[start](ws), table.NewSorter[start](ws)},
	}
}

// run finds the matches of the side's operations from a number on.
func (j *join) run(s *side, from int64) {
	byPeer, byEnvelope := j.starts[0], j.starts[1]
	var number int64
	analysis.Operations.Each(s.in, int64(s.rank), func(op *analysis.Op) {
		if op.Flags.Has(s.takenBy) && op.Flags.Has(analysis.Starts) {
			*byPeer.Add() = start{int64(op.Peer), int64(op.Channel), number}
		}
		number++
	})
	byPeer.Drain(func(s *start) { *byEnvelope.Add() = start{s.other, s.key, s.number} })
	// The ends come peer by peer already.
	for block := range s.ends.Blocks() {
		peer := trace.Rank(s.ends.Sender(block))
		for _, end := range s.ends.Block(block) {
			*j.ends.Add() = peerEnd{end.Channel, peer, end}
		}
	}
	byEnvelope.Sort()
	j.ends.Drain(func(e *peerEnd) {
		for next := byEnvelope.Peek(); next != nil; next = byEnvelope.Peek() {
			order := cmp.Or(cmp.Compare(next.key, int64(e.channel)), cmp.Compare(next.other, int64(e.peer)))
			if order > 0 {
				return
			}
			if order == 0 && next.number >= from {
				*j.matches.Add() = numberedEnd{next.number, e.end}
			}
			if byEnvelope.Next(); order == 0 {
				return
			}
		}
	})
	discard(byEnvelope)
	j.matches.Sort()
}

// take returns the match of an operation, or nil. Ask for each in turn.
func (j *join) take(number int64) *analysis.MessageEnd {
	next := j.matches.Peek()
	if next == nil || next.number != number {
		return nil
	}
	j.matches.Next()
	return &next.end
}

// discard reads a sorter to its end, after which it can be used again.
func discard[T any](s *table.Sorter[T]) {
	for len(s.Batch()) > 0 {
		continue
	}
}
