// Package match pairs a rank's sends and receives with their other ends.
package match

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Reads is the topics that a Matcher reads.
var Reads = table.Topics{analysis.Operations, analysis.Sends, analysis.Postings}

// Matcher walks the operations of one rank after another.
type Matcher struct {
	in           *table.Inbox
	sends, posts side
	// pending holds, by slot, the other end of each message that has started.
	pending []otherEnd
}

type otherEnd struct {
	end     analysis.MessageEnd
	matched bool
}

// New returns a matcher for the ranks of a shard.
func New(in *table.Inbox) *Matcher {
	return &Matcher{
		in:    in,
		sends: side{ends: analysis.Sends.Table(in)},
		posts: side{ends: analysis.Postings.Table(in)},
	}
}

// Each visits a rank's operations in order. At a message's start and at its completion, other is
// the send's start or the receive's posting at the far end; it is nil if there is none, and for
// any other operation. The pointers are valid only during the call.
func (m *Matcher) Each(rank trace.Rank, visit func(number int64, op *analysis.Op, other *analysis.MessageEnd)) {
	m.sends.open(rank)
	m.posts.open(rank)
	var first int64
	analysis.Operations.EachBlock(m.in, int64(rank), func(ops []analysis.Op) {
		for i := range ops {
			visit(first+int64(i), &ops[i], m.match(&ops[i]))
		}
		first += int64(len(ops))
	})
}

func (m *Matcher) match(op *analysis.Op) *analysis.MessageEnd {
	if !op.Flags.Has(analysis.IsSend|analysis.IsReceive) || !op.Flags.Has(analysis.Starts|analysis.Completes) {
		return nil
	}
	if !op.Flags.Has(analysis.Starts) {
		if kept := &m.pending[op.Flags.Slot()]; kept.matched {
			return &kept.end
		}
		return nil
	}
	far := &m.sends
	if op.Flags.Has(analysis.IsSend) {
		far = &m.posts
	}
	other := far.next(op.Peer, op.Channel)
	if !op.Flags.Has(analysis.Completes) {
		for op.Flags.Slot() >= len(m.pending) {
			m.pending = append(m.pending, otherEnd{})
		}
		kept := &m.pending[op.Flags.Slot()]
		if kept.matched = other != nil; kept.matched {
			kept.end = *other
		}
	}
	return other
}

// side is what the peers sent in one direction. Each peer's ends come in the order of their
// start, so on most channels matching just takes the next.
type side struct {
	ends *table.Table[analysis.MessageEnd]
	// byPeer indexes cursors.
	byPeer  flatmap.Map
	cursors []cursor
	// passed queues the numbers of the rows that a search for another channel went by.
	passed map[envelope][]int64
	// touched keeps touch from being optimised away.
	touched analysis.Channel
}

type cursor struct{ block, row, endBlock int }

type envelope struct {
	peer    trace.Rank
	channel analysis.Channel
}

func (s *side) open(rank trace.Rank) {
	s.ends.Open(int64(rank))
	s.byPeer.Clear()
	s.cursors, s.passed = s.cursors[:0], nil
	for block := range s.ends.Blocks() {
		if peer := s.ends.Sender(block); block == 0 || peer != s.ends.Sender(block-1) {
			s.byPeer.Put(peer, int64(len(s.cursors)))
			s.cursors = append(s.cursors, cursor{block: block})
		}
		s.cursors[len(s.cursors)-1].endBlock = block + 1
	}
	s.ends.Keep(2 * len(s.cursors))
}

func (s *side) next(peer trace.Rank, channel analysis.Channel) *analysis.MessageEnd {
	if len(s.passed) > 0 {
		if end := s.takePassed(envelope{peer, channel}); end != nil {
			return end
		}
	}
	at := s.byPeer.Get(int64(peer))
	if at < 0 {
		return nil
	}
	for c := &s.cursors[at]; c.block < c.endBlock; {
		rows, block, row := s.ends.Block(c.block), c.block, c.row
		if row%touchRows == 0 {
			s.touch(rows[row:])
		}
		if c.row++; c.row == len(rows) {
			c.block, c.row = c.block+1, 0
		}
		if rows[row].Channel == channel {
			return &rows[row]
		}
		if s.passed == nil {
			s.passed = map[envelope][]int64{}
		}
		key := envelope{peer, rows[row].Channel}
		s.passed[key] = append(s.passed[key], s.ends.Start(block)+int64(row))
	}
	return nil
}

const touchRows = 16

// touch loads a peer's next rows together, so that their cache misses overlap. A master reads too many
// blocks in turn for the processor to fetch ahead. The master-worker pattern of loadtest shows it.
func (s *side) touch(rows []analysis.MessageEnd) {
	for i := range min(len(rows), touchRows) {
		s.touched ^= rows[i].Channel
	}
}

func (s *side) takePassed(key envelope) *analysis.MessageEnd {
	queue := s.passed[key]
	switch len(queue) {
	case 0:
		return nil
	case 1:
		delete(s.passed, key)
	default:
		s.passed[key] = queue[1:]
	}
	return s.ends.At(queue[0])
}
