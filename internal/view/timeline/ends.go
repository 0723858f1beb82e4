package timeline

import (
	"cmp"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Message is a send with its receive.
type Message struct {
	From, To             trace.Rank
	FromThread, ToThread int64
	// Sent is when the send started, and Received when the receive completed.
	Sent, Received trace.Ticks
	Bytes          int64
	Tag            uint32
	// NoSend or NoReceive is set if that end was not found, and has the time of the other. Unless the message is Unmatched, its rank was not read.
	NoSend, NoReceive, Unmatched bool
}

// Transfer says that a call starts or completes one end of a message.
type Transfer struct {
	// Lane and Enter tell which communication call it is.
	Lane
	Enter trace.Ticks
	Peer  trace.Rank
	Sends bool
	// Time is the message's Sent or Received.
	Time  trace.Ticks
	Bytes int64
	Tag   uint32
}

// messageEnd is a send's start or a receive's completion.
type messageEnd struct {
	Time trace.Ticks
	envelope
	// Number counts the rank's earlier ends with the same envelope, in the order in which they started.
	Number int64
	Bytes  int64
	// Started and Completed are the same call if that blocks.
	Started, Completed site
}

// site is a communication call of a rank.
type site struct {
	Thread int64
	Enter  trace.Ticks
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
	in site
}

func (n *numberer) start(threaded bool, write func([]messageEnd)) {
	n.threaded, n.write, n.held, n.queue, n.counts = threaded, write, nil, n.queue[:0], map[envelope]*int64{}
	n.pending.Clear()
}

func endOf(e *trace.Event, in site, sends int64) messageEnd {
	return messageEnd{Time: e.Time, envelope: envelope{trace.Rank(e.Peer), analysis.ChannelOf(e.Comm, e.Tag), sends}, Bytes: e.Bytes, Started: in, Completed: in}
}

// add takes a record of a message, and the call that it lies in.
func (n *numberer) add(e *trace.Event, in site) {
	if n.threaded {
		n.held = append(n.held, heldEvent{*e, in})
		return
	}
	switch e.Kind {
	case trace.Send:
		n.queue = append(n.queue, endOf(e, in, 1))
	case trace.Receive:
		n.queue = append(n.queue, endOf(e, in, 0))
	case trace.SendStart:
		n.pending.Start(e.Kind, e.Request, len(n.queue))
		n.queue = append(n.queue, endOf(e, in, 1))
	case trace.ReceivePost:
		n.pending.Start(e.Kind, e.Request, len(n.queue))
		n.queue = append(n.queue, messageEnd{envelope: envelope{Peer: trace.NoRank}, Started: in})
	default:
		n.complete(e, in)
	}
	if len(n.queue) >= blockRows && n.pending.Len() == 0 {
		n.drain()
	}
}

func (n *numberer) complete(e *trace.Event, in site) {
	switch at, _, ending := n.pending.End(e.Kind, e.Request); {
	case ending == trace.Cancelled:
		n.queue[at].Peer = trace.NoRank
	case ending == trace.Completed && e.Kind == trace.SendDone:
		n.queue[at].Completed = in
	case e.Kind != trace.ReceiveDone:
	case ending == trace.Completed:
		end := endOf(e, in, 0)
		end.Started = n.queue[at].Started
		n.queue[at] = end
	default:
		n.queue = append(n.queue, endOf(e, in, 0))
	}
}

func (n *numberer) finish() {
	n.threaded = false
	slices.SortStableFunc(n.held, func(a, b heldEvent) int { return cmp.Compare(a.Time, b.Time) })
	for i := range n.held {
		n.add(&n.held[i].Event, n.held[i].in)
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
