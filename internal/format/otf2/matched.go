package otf2

import (
	"math"

	"longpole/internal/trace"
)

// The records that OTF2 3.2 has added, for probes and for receives of the message that a probe has matched.
const (
	eventProbe = 89 + iota
	eventMrecv
	eventImrecvRequest
	eventImrecv
	firstUnknownEvent
)

// matches holds, as the events that will complete them, the messages that a thread has matched and not yet received.
type matches struct{ byMessage, byRequest map[uint64]trace.Event }

// decodeMatch makes a matching probe the posting of a receive, since that is where it takes its place in the order of messages.
func (r *reader) decodeMatch(kind byte, e *trace.Event) bool {
	c, m := &r.fields, &r.matches
	if m.byMessage == nil {
		*m = matches{map[uint64]trace.Event{}, map[uint64]trace.Event{}}
	}
	switch now := e.Time; kind {
	case eventProbe:
		peer, comm, tag, message := c.c32(), r.comm(c.c32()), c.c32(), c.c64()
		if message == math.MaxUint64 { // MPI_Probe and MPI_Iprobe match nothing.
			return false
		}
		// The top bit keeps it apart from the ids of requests, which are counts or addresses.
		e.Kind, e.Request = trace.ReceivePost, message^1<<63
		m.byMessage[message] = trace.Event{Kind: trace.ReceiveDone, Peer: comm.peer(uint64(peer)), Comm: comm.id, Tag: tag, Request: e.Request}
	case eventImrecvRequest:
		done := takeMatch(m.byMessage, c.c64())
		m.byRequest[c.c64()] = done
		return false
	case eventMrecv:
		*e = takeMatch(m.byMessage, c.c64())
		e.Time, e.Bytes = now, byteCount(c.c64())
	case eventImrecv:
		*e = takeMatch(m.byRequest, c.c64())
		e.Time, e.Bytes = now, byteCount(c.c64())
	}
	return true
}

// takeMatch gives a message that another thread has probed no sender, so that it is reported as unmatched.
func takeMatch(from map[uint64]trace.Event, id uint64) trace.Event {
	done, ok := from[id]
	if !ok {
		return trace.Event{Kind: trace.Receive, Peer: int32(trace.NoRank), Comm: trace.NoComm}
	}
	delete(from, id)
	return done
}
