package analysis

import (
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The tables of operations and messages.
const (
	// Operations is by rank.
	Operations table.Topic[Op] = "operations"
	// Sends is by receiving rank, from the sender, and Postings by sending rank, from the receiver.
	Sends    table.Topic[MessageEnd] = "sends"
	Postings table.Topic[MessageEnd] = "postings"
	// Edges is central, by shard.
	Edges table.Topic[Edge] = "edges"
)

// Call is the span in which an operation may wait, such as the communication call around its record.
type Call struct {
	Enter, Length trace.Ticks
	// Row is the timeline's row for Enter. With the thread, it identifies the call.
	Row int64
}

// Leave is when the call returned.
func (c *Call) Leave() trace.Ticks { return c.Enter + c.Length }

// Op is a record at which a dependency may start or end. A rank's operations are numbered from 0 in the order of the records of all its lanes.
type Op struct {
	Call
	// Offset is the record's time less Enter.
	Offset trace.Ticks
	Path   LocalPath
	Flags  OpFlags
	Thread int64
	// Peer, Channel and Bytes describe a message at both its start and its completion. The start of a collective has a Channel too.
	Peer    trace.Rank
	Channel Channel
	Bytes   int64
}

// Time is the record's timestamp.
func (o *Op) Time() trace.Ticks { return o.Enter + o.Offset }

// Channel is a communicator and a tag.
type Channel int64

// ChannelOf builds a channel.
func ChannelOf(comm trace.CommID, tag uint32) Channel { return Channel(comm)<<32 | Channel(tag) }

// Comm is the channel's communicator.
func (c Channel) Comm() trace.CommID { return trace.CommID(c >> 32) }

// Tag is the channel's tag.
func (c Channel) Tag() uint32 { return uint32(c) }

// OpFlags says what an operation is. One that is neither a start nor a completion was dropped, or is a probe's Enter.
type OpFlags int64

// The flags of an operation.
const (
	// Starts marks a send's start, a receive's posting or a collective's begin.
	Starts OpFlags = 1 << iota
	// Completes marks the end of the same. A blocking message or collective has both, and so has a probe's Leave.
	Completes
	// Closes marks the last operation of a call.
	Closes
	// At most one of the next four is set, and none between the lanes of one rank.
	IsSend
	IsReceive
	IsCollective
	IsProbe
	// Polls and AwaitsReceiver are the call's traits.
	Polls
	AwaitsReceiver
	// Synchronous and Buffered are the traits of the call that started a send.
	Synchronous
	Buffered
	// Finishes marks the start of a request that is completed.
	Finishes
	// Deferred marks an operation whose wait comes as an Offer, as that of a non-blocking collective does.
	Deferred
	// Polled marks a call that stands for a loop of polls, which may notice late what it waits for.
	Polled
	// IsOneSided marks one on a window.
	IsOneSided

	slotShift = iota
)

// Has reports whether any of the flags is set.
func (f OpFlags) Has(some OpFlags) bool { return f&some != 0 }

// IsLocal reports whether the operation is between the lanes of one rank.
func (f OpFlags) IsLocal() bool {
	return !f.Has(IsSend | IsReceive | IsCollective | IsProbe | IsOneSided)
}

// Blocking reports whether the operation both starts and completes.
func (f OpFlags) Blocking() bool { return f&(Starts|Completes) == Starts|Completes }

// Slot is a number that a start which Finishes shares with its completion, and with no operation between the two. See Pending.
func (f OpFlags) Slot() int { return int(f >> slotShift) }

// WithSlot adds a slot to flags that have none.
func (f OpFlags) WithSlot(slot int) OpFlags { return f | OpFlags(slot)<<slotShift }

// MessageEnd is what the other end of a message learns of a send's start or a receive's posting.
type MessageEnd struct {
	Number int64
	Call
	Offset  trace.Ticks
	Channel Channel
	Bytes   int64
	// Flags holds only Synchronous, Buffered and Finishes, and the thread in place of a slot.
	Flags OpFlags
}

// Thread is that of the record.
func (e *MessageEnd) Thread() int { return e.Flags.Slot() }

// Time is the record's timestamp.
func (e *MessageEnd) Time() trace.Ticks { return e.Enter + e.Offset }

// Edge sums up the messages that one rank sent to another, over the whole run. A shard's edges are ordered by From.
type Edge struct {
	From, To        trace.Rank
	Messages, Bytes int64
}
