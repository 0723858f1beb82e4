// Package match pairs a rank's sends and receives with their other ends.
package match

import (
	"math"
	"slices"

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
	// pending holds the other end of each message that has started.
	pending analysis.Pending[analysis.MessageEnd]
}

// New returns a matcher for the ranks of a shard.
func New(s *analysis.Shard) *Matcher {
	return &Matcher{
		in: s.In, sends: newSide(s, analysis.Sends, analysis.IsReceive), posts: newSide(s, analysis.Postings, analysis.IsSend),
		pending: analysis.NewPending[analysis.MessageEnd](s.WS),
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
			visit(first+int64(i), &ops[i], m.match(first+int64(i), &ops[i]))
		}
		first += int64(len(ops))
	})
}

func (m *Matcher) match(number int64, op *analysis.Op) *analysis.MessageEnd {
	if !op.Flags.Has(analysis.IsSend|analysis.IsReceive) || !op.Flags.Has(analysis.Starts|analysis.Completes) {
		return nil
	}
	if !op.Flags.Has(analysis.Starts) {
		return m.pending.Complete(op)
	}
	far := &m.sends
	if op.Flags.Has(analysis.IsSend) {
		far = &m.posts
	}
	other := far.next(number, envelope{op.Peer, op.Channel})
	m.pending.Start(op, other)
	return other
}

// side is what the peers sent in one direction. Each peer's ends come in the order of their
// start, so on most channels matching just takes the next.
type side struct {
	ws *table.Workspace
	in *table.Inbox
	// takenBy is the flag of the operations that these ends match.
	takenBy analysis.OpFlags
	rank    trace.Rank
	ends    *table.Table[analysis.MessageEnd]
	// byPeer indexes cursors.
	byPeer  flatmap.Map
	cursors []cursor
	windows []analysis.MessageEnd
	// passed queues the rows that a search for another channel went by. They lie in held, whose places from free on are unused.
	passed     map[envelope]passedQueue
	held       []passedEnd
	free       int32
	mostPassed int
	// joined is set once too many were passed. join then has the rest of the rank's matches.
	joined bool
	join   *join
	// touched keeps touch from being optimised away.
	touched analysis.Channel
}

type cursor struct {
	block, row, endBlock int
	// ahead is what has been read up to there, and not yet looked at. It lies in window, if there is one.
	ahead, window []analysis.MessageEnd
}

type envelope struct {
	peer    trace.Rank
	channel analysis.Channel
}

type passedQueue struct{ first, last int32 }

// passedEnd is a link of a list, which ends at none.
type passedEnd struct {
	end  analysis.MessageEnd
	next int32
}

const none = -1

func newSide(s *analysis.Shard, ends table.Topic[analysis.MessageEnd], takenBy analysis.OpFlags) side {
	// With its entry in the map, an end that was passed takes twice the room of its row. The two sides have one share.
	return side{ws: s.WS, in: s.In, takenBy: takenBy, ends: ends.Table(s.In), mostPassed: min(table.RowsInShare[analysis.MessageEnd](s.WS)/4, math.MaxInt32)}
}

func (s *side) open(rank trace.Rank) {
	if s.joined {
		discard(s.join.matches)
	}
	s.ends.Open(int64(rank))
	s.byPeer.Clear()
	s.rank, s.cursors, s.passed, s.held, s.free, s.joined = rank, s.cursors[:0], nil, s.held[:0], none, false
	for block := range s.ends.Blocks() {
		if peer := s.ends.Sender(block); block == 0 || peer != s.ends.Sender(block-1) {
			s.byPeer.Put(peer, int64(len(s.cursors)))
			s.cursors = append(s.cursors, cursor{block: block})
		}
		s.cursors[len(s.cursors)-1].endBlock = block + 1
	}
	s.ends.Keep(2 * len(s.cursors))
	// A master that goes round more peers than blocks fit in memory would decode a block for each row.
	const rowsInBlock, fewestRows = 512, 8
	share := table.RowsInShare[analysis.MessageEnd](s.ws)
	if rows := min(share, int(s.ends.Len())) / max(1, len(s.cursors)); len(s.cursors)*rowsInBlock > share && rows >= fewestRows {
		s.ends.Keep(0)
		s.windows = slices.Grow(s.windows[:0], rows*len(s.cursors))
		for i := range s.cursors {
			s.cursors[i].window = s.windows[i*rows : (i+1)*rows]
		}
	}
}

// take returns a peer's next row, or nil.
func (s *side) take(c *cursor) *analysis.MessageEnd {
	if len(c.ahead) == 0 {
		if c.block == c.endBlock {
			return nil
		}
		rows := s.ends.Block(c.block)[c.row:]
		if c.ahead = rows[:1]; c.window != nil {
			c.ahead = c.window[:copy(c.window, rows)]
		} else if c.row%touchRows == 0 {
			s.touch(rows)
		}
		if c.row += len(c.ahead); len(c.ahead) == len(rows) {
			c.block, c.row = c.block+1, 0
		}
	}
	end := &c.ahead[0]
	c.ahead = c.ahead[1:]
	return end
}

// next returns the other end of the operation with a number, or nil.
func (s *side) next(number int64, wanted envelope) *analysis.MessageEnd {
	if s.joined {
		return s.join.take(number)
	}
	if len(s.passed) > 0 {
		if end := s.takePassed(wanted); end != nil {
			return end
		}
	}
	at := s.byPeer.Get(int64(wanted.peer))
	if at < 0 {
		return nil
	}
	for end := s.take(&s.cursors[at]); end != nil; end = s.take(&s.cursors[at]) {
		if end.Channel == wanted.channel {
			return end
		}
		if s.free == none && len(s.held) == s.mostPassed {
			s.startJoin(number)
			return s.join.take(number)
		}
		s.pass(wanted.peer, end)
	}
	return nil
}

func (s *side) startJoin(number int64) {
	if s.join == nil {
		s.join = newJoin(s.ws)
	}
	s.passed, s.held, s.joined = nil, nil, true
	s.join.run(s, number)
}

const touchRows = 16

// touch loads a peer's next rows together, so that their cache misses overlap. A master reads too many
// blocks in turn for the processor to fetch ahead. The master-worker pattern of loadtest shows it.
func (s *side) touch(rows []analysis.MessageEnd) {
	for i := range min(len(rows), touchRows) {
		s.touched ^= rows[i].Channel
	}
}

func (s *side) pass(peer trace.Rank, end *analysis.MessageEnd) {
	at := s.free
	if at == none {
		at, s.held = int32(len(s.held)), append(s.held, passedEnd{})
	} else {
		s.free = s.held[at].next
	}
	if s.held[at] = (passedEnd{*end, none}); s.passed == nil {
		s.passed = map[envelope]passedQueue{}
	}
	key := envelope{peer, end.Channel}
	queue, waits := s.passed[key]
	if waits {
		s.held[queue.last].next = at
	} else {
		queue.first = at
	}
	s.passed[key] = passedQueue{queue.first, at}
}

func (s *side) takePassed(key envelope) *analysis.MessageEnd {
	queue, waits := s.passed[key]
	if !waits {
		return nil
	}
	first := &s.held[queue.first]
	if first.next == none {
		delete(s.passed, key)
	} else {
		s.passed[key] = passedQueue{first.next, queue.last}
	}
	first.next, s.free = s.free, queue.first
	return &first.end
}
