package analysis

import "longpole/internal/trace"

// Call is the communication call around a record.
type Call struct {
	Enter, Length trace.Ticks
	// Row is the timeline's row for Enter. With the thread, it identifies the call.
	Row int64
}

// Leave is when the call returned.
func (c *Call) Leave() trace.Ticks { return c.Enter + c.Length }

// Op is a communication record. A rank's operations are numbered from 0 in the order of its records.
type Op struct {
	Call
	// Offset is the record's time less Enter.
	Offset trace.Ticks
	Path   LocalPath
	Flags  OpFlags
	Thread int64
	// Peer, Channel and Bytes describe a message at both its start and its completion.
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

// OpFlags says what an operation is. An operation that is neither a start nor a completion was dropped.
type OpFlags int64

// The flags of an operation.
const (
	// Starts marks a send's start, a receive's posting, a collective's begin, or a probe's Enter.
	Starts OpFlags = 1 << iota
	// Completes marks the end of the same. A blocking message or collective has both.
	Completes
	// Closes marks the last operation of a call.
	Closes
	// Exactly one of the next four is set.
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
	// Finishes marks the start of a send that thread 0 completes, and the posting of such a receive.
	Finishes
	// Deferred marks a non-blocking collective.
	Deferred
	// OffThread marks a Half whose record is not on thread 0.
	OffThread

	slotShift = iota
)

// Has reports whether any of the flags is set.
func (f OpFlags) Has(some OpFlags) bool { return f&some != 0 }

// Blocking reports whether the operation both starts and completes.
func (f OpFlags) Blocking() bool { return f&(Starts|Completes) == Starts|Completes }

// Slot is a small number that a start shares with its completion, and with no operation between the two.
func (f OpFlags) Slot() int { return int(f >> slotShift) }

// WithSlot adds a slot to flags that have none.
func (f OpFlags) WithSlot(slot int) OpFlags { return f | OpFlags(slot)<<slotShift }

// Half is what the other end of a message learns of a send's start or a receive's posting.
type Half struct {
	Number int64
	Call
	Offset  trace.Ticks
	Channel Channel
	Bytes   int64
	// Flags holds only Synchronous, Buffered, Finishes and OffThread.
	Flags OpFlags
}

// Time is the record's timestamp.
func (h *Half) Time() trace.Ticks { return h.Enter + h.Offset }

// Edge sums up the messages that one rank sent to another, over the whole run. A shard's edges are ordered by From.
type Edge struct {
	From, To        trace.Rank
	Messages, Bytes int64
}

// Run holds those Facts that a rank's own shard needs again.
type Run struct {
	Recorded          int64
	First, Start, End trace.Ticks
}

// Facts is what the coordinator learns of a rank's thread 0.
type Facts struct {
	// Recorded is false for a thread without records. The times are then all 0, unless WorkersOnly is set:
	// then they span the rank's other threads, and Useful is that of the busiest.
	Recorded, WorkersOnly bool
	// First and Last are the times of the first and the last record.
	First, Last trace.Ticks
	// InitEnter and Start are the Enter and Leave of the Init call, or else First.
	InitEnter, Start trace.Ticks
	// End is the Enter of the Finalize call, or else Last.
	End                    trace.Ticks
	Initialises, Finalizes bool
	// Active is the time in scope from Start to End, and Useful its part outside communication calls.
	Active, Useful trace.Ticks
	// Stuck is the length of the communication call with which the records end, or else 0.
	Stuck trace.Ticks
	Teams TeamFacts
}

// Present reports whether any thread of the rank has records. A rank without any is unknown, not idle.
func (f *Facts) Present() bool { return f.Recorded || f.WorkersOnly }
