package timeline

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Message is a send matched with its receive.
type Message struct {
	From, To             trace.Rank
	FromThread, ToThread int64
	// Sent is when the send started, and Received when the receive completed.
	Sent, Received trace.Ticks
	Bytes          int64
	Tag            uint32
}

// messageEnd is a send's start or a receive's completion.
type messageEnd struct {
	Time trace.Ticks
	envelope
	// Number counts the rank's earlier ends with the same envelope, in the order in which they started.
	Number int64
	Bytes  int64
	Thread int64
}

type envelope struct {
	Peer    trace.Rank
	Channel analysis.Channel
	// Sends is 1 for a send and 0 for a receive.
	Sends int64
}

// numberer numbers a rank's message ends as the analysis pairs them, which it
// can do only once it knows how each earlier request ended.
type numberer struct {
	write func([]messageEnd)
	// threaded ranks hold their events back until those of all threads can be put in order.
	threaded bool
	held     []heldEvent
	// queue is in the order of starts. An end without a peer is dropped.
	queue   []messageEnd
	pending trace.Requests[int]
	counts  map[envelope]*int64
}

type heldEvent struct {
	trace.Event
	thread int64
}

func (n *numberer) start(threaded bool, write func([]messageEnd)) {
	n.threaded, n.write, n.held, n.queue, n.counts = threaded, write, nil, n.queue[:0], map[envelope]*int64{}
	n.pending.Clear()
}

func endOf(e *trace.Event, thread, sends int64) messageEnd {
	return messageEnd{Time: e.Time, envelope: envelope{trace.Rank(e.Peer), analysis.ChannelOf(e.Comm, e.Tag), sends}, Bytes: e.Bytes, Thread: thread}
}

func (n *numberer) add(e *trace.Event, thread int64) {
	if e.Kind > trace.Cancel {
		return
	}
	if n.threaded {
		n.held = append(n.held, heldEvent{*e, thread})
		return
	}
	switch e.Kind {
	case trace.Send:
		n.queue = append(n.queue, endOf(e, thread, 1))
	case trace.Receive:
		n.queue = append(n.queue, endOf(e, thread, 0))
	case trace.SendStart:
		n.pending.Start(e.Kind, e.Request, len(n.queue))
		n.queue = append(n.queue, endOf(e, thread, 1))
	case trace.ReceivePost:
		n.pending.Start(e.Kind, e.Request, len(n.queue))
		n.queue = append(n.queue, messageEnd{envelope: envelope{Peer: trace.NoRank}})
	default:
		n.complete(e, thread)
	}
	if len(n.queue) >= blockRows && n.pending.Len() == 0 {
		n.drain()
	}
}

func (n *numberer) complete(e *trace.Event, thread int64) {
	switch at, _, ending := n.pending.End(e.Kind, e.Request); {
	case ending == trace.Cancelled:
		n.queue[at].Peer = trace.NoRank
	case e.Kind != trace.ReceiveDone:
	case ending == trace.Completed:
		n.queue[at] = endOf(e, thread, 0)
	default:
		n.queue = append(n.queue, endOf(e, thread, 0))
	}
}

func (n *numberer) finish() {
	n.threaded = false
	slices.SortStableFunc(n.held, func(a, b heldEvent) int { return cmp.Compare(a.Time, b.Time) })
	for i := range n.held {
		n.add(&n.held[i].Event, n.held[i].thread)
	}
	n.drain()
}

func (n *numberer) drain() {
	ends := slices.DeleteFunc(n.queue, func(end messageEnd) bool { return end.Peer == trace.NoRank })
	for i := range ends {
		count := n.counts[ends[i].envelope]
		if count == nil {
			count = new(int64)
			n.counts[ends[i].envelope] = count
		}
		ends[i].Number = *count
		*count++
	}
	for part := range slices.Chunk(ends, blockRows) {
		n.write(part)
	}
	n.queue = n.queue[:0]
}

type messageID struct {
	from, to trace.Rank
	channel  analysis.Channel
	number   int64
}

func (e *messageEnd) id(rank trace.Rank) messageID {
	if e.Sends == 1 {
		return messageID{rank, e.Peer, e.Channel, e.Number}
	}
	return messageID{e.Peer, rank, e.Channel, e.Number}
}

// pairing is a message with the ends that have been found, indexed by envelope.Sends.
type pairing struct {
	Message
	found [2]bool
}

func (p *pairing) take(e *messageEnd) {
	if p.found[e.Sends] = true; e.Sends == 1 {
		p.Sent, p.Bytes, p.FromThread = e.Time, e.Bytes, e.Thread
	} else {
		p.Received, p.ToThread = e.Time, e.Thread
	}
}

// messages finds those among the window's ranks that have an end in it. It is false if there are over limit.
func (r *reading) messages(limit int) ([]Message, bool) {
	pairs := map[messageID]*pairing{}
	for row, t := range r.tracks {
		for i := range t.ends {
			if b := &t.ends[i]; b.from < r.To && b.to >= r.From {
				if r.collectEnds(r.Ranks[row], b, pairs); len(pairs) > limit {
					return nil, false
				}
			}
		}
	}
	missing := map[trace.Rank]int{}
	for _, p := range pairs {
		if !p.found[0] {
			missing[p.To]++
		} else if !p.found[1] {
			missing[p.From]++
		}
	}
	for row, rank := range r.Ranks {
		r.findEnds(row, missing[rank], pairs)
	}
	var messages []Message
	for _, p := range pairs {
		if p.found[0] && p.found[1] {
			messages = append(messages, p.Message)
		}
	}
	slices.SortFunc(messages, func(a, b Message) int {
		return cmp.Or(cmp.Compare(a.Sent, b.Sent), cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To),
			cmp.Compare(a.Received, b.Received), cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Bytes, b.Bytes))
	})
	return messages, true
}

func (r *reading) collectEnds(rank trace.Rank, b *block, pairs map[messageID]*pairing) {
	r.ends = readBlock(r, b, r.ends)
	for i := range r.ends {
		e := &r.ends[i]
		if e.Time < r.From || e.Time >= r.To {
			continue
		}
		if _, shown := slices.BinarySearch(r.Ranks, e.Peer); !shown {
			continue
		}
		id := e.id(rank)
		if pairs[id] == nil {
			pairs[id] = &pairing{Message: Message{From: id.from, To: id.to, Tag: uint32(id.channel)}}
		}
		pairs[id].take(e)
	}
}

// findEnds looks for a rank's missing ends outside the window, nearest first.
func (r *reading) findEnds(row, missing int, pairs map[messageID]*pairing) {
	if missing == 0 {
		return
	}
	distance := func(b block) trace.Ticks { return max(0, b.from-r.To, r.From-b.to) }
	blocks := slices.SortedFunc(slices.Values(r.tracks[row].ends), func(a, b block) int { return cmp.Compare(distance(a), distance(b)) })
	for b := 0; b < len(blocks) && missing > 0; b++ {
		r.ends = readBlock(r, &blocks[b], r.ends)
		for i := range r.ends {
			e := &r.ends[i]
			if p := pairs[e.id(r.Ranks[row])]; p != nil && !p.found[e.Sends] {
				p.take(e)
				missing--
			}
		}
	}
}
