package sim

import (
	"math/bits"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Any matches all as a receive's Peer or Tag. Only Recv takes it as a Peer.
const Any = -1

// Message describes a send or a receive. Threads of a rank that are not ordered by
// their synchronisation must keep their messages apart, by tag or communicator.
type Message struct {
	// Peer is the other end's number in World, whatever the communicator.
	Peer int
	Tag  int
	Comm Comm
	// Bytes and Value are the sender's to set. Value is the content, which the trace does not show.
	Bytes int64
	Value int
}

// Request names a send or receive that has been started.
type Request uint64

// transfer is a message from when either end starts it until both are done with it.
type transfer struct {
	source     int
	tag, value int
	comm       Comm
	bytes      int64
	// sent and posted are when the ends entered their calls, or never.
	sent, posted trace.Ticks
	rendezvous   bool
	// ends counts the ends that still need it.
	ends int
	// awaitedBy is the rank that sleeps until it is matched.
	awaitedBy *Rank
	// sendCall is the call that completed the send before it was matched, if that may yet prove a wait.
	sendCall *sendCall
}

func (t *transfer) matched() bool { return t.sent != never && t.posted != never }

type request struct {
	// id is 0 in a blocking call.
	id       Request
	transfer *transfer
	isSend   bool
}

// Send blocks until the message has left, or if it is large, arrived.
func (r *Rank) Send(m Message) { r.complete(r.send(callSend, m, 0)) }

// Ssend blocks until the message has arrived.
func (r *Rank) Ssend(m Message) { r.complete(r.send(callSsend, m, 0)) }

// Isend starts a send.
func (r *Rank) Isend(m Message) Request {
	r.lastRequest++
	return r.started(r.send(callIsend, m, r.lastRequest))
}

// Recv blocks until a message has arrived, and returns it. From Any peer it takes the one sent first.
func (r *Rank) Recv(m Message) Message {
	r.enterCall(callRecv)
	if m.Peer == Any {
		r.awaitEarliest(m)
	}
	t := r.post(m)
	t.ends++
	r.complete(request{transfer: t})
	m = Message{Peer: t.source, Tag: t.tag, Comm: t.comm, Bytes: t.bytes, Value: t.value}
	r.engine.release(t)
	return m
}

// Irecv posts a receive.
func (r *Rank) Irecv(m Message) Request {
	r.checkPeer(m.Peer)
	r.lastRequest++
	r.enterCall(callIrecv)
	r.record(&trace.Event{Time: r.now + r.margin(), Kind: trace.ReceivePost, Request: uint64(r.lastRequest)})
	return r.started(request{id: r.lastRequest, transfer: r.post(m)})
}

// Wait blocks until a request is complete.
func (r *Rank) Wait(id Request) {
	i := slices.IndexFunc(r.requests, func(q request) bool { return q.id == id })
	if i < 0 {
		r.failf("waits for request %d, which is not open", id)
	}
	r.enterCall(callWait)
	r.complete(r.requests[i])
	r.requests = slices.Delete(r.requests, i, i+1)
}

// Waitall blocks until all the thread's open requests are complete.
func (r *Rank) Waitall() {
	r.enterCall(callWaitall)
	r.complete(r.requests...)
	r.requests = r.requests[:0]
}

// margin is how far inside its call a record lies.
func (r *Rank) margin() trace.Ticks { return r.engine.network.Overhead / 4 }

func (r *Rank) checkPeer(peer int) {
	if peer < 0 || peer >= r.Size() {
		r.failf("addresses rank %d of %d", peer, r.Size())
	}
}

func (r *Rank) started(q request) Request {
	r.requests = append(r.requests, q)
	r.leaveCall(r.now + r.engine.network.Overhead)
	return q.id
}

func (m *Message) accepts(t *transfer) bool {
	return (m.Peer == Any || m.Peer == t.source) && (m.Tag == Any || m.Tag == t.tag) && m.Comm == t.comm
}

func (r *Rank) send(c call, m Message, id Request) request {
	e := r.engine
	r.checkPeer(m.Peer)
	// A rank that only sends would otherwise fill its peers' inboxes with its whole run.
	const longInbox, sendsPerTurn = 64, 16
	to := e.ranks[m.Peer]
	if len(to.inbox) > longInbox {
		if r.surplusSends++; r.surplusSends%sendsPerTurn == 0 {
			e.wakeAt(r, r.now)
			r.sleep()
		}
	}
	kind := trace.Send
	if id != 0 {
		kind = trace.SendStart
	}
	if c != callNeighbour {
		r.enterCall(c)
	}
	r.record(&trace.Event{
		Time: r.now + r.margin(), Kind: kind, Request: uint64(id),
		Peer: int32(m.Peer), Comm: trace.CommID(m.Comm), Tag: uint32(m.Tag), Bytes: m.Bytes,
	})
	if !r.hidden {
		e.messages++
		e.crossings[bits.Len(r.block^to.block)]++
	}
	t := to.takePosted(r.id, m)
	t.source, t.tag, t.value, t.bytes, t.sent = r.id, m.Tag, m.Value, m.Bytes, r.now
	t.rendezvous = c == callSsend || m.Bytes > e.network.EagerLimit
	if t.matched() {
		e.match(t)
	} else {
		to.inbox.push(entry[*transfer]{t.sent, int64(r.id)<<40 | e.messages, t})
		for i := range to.threads {
			if receiver := &to.threads[i]; receiver.wildcard != nil && receiver.wildcard.accepts(t) {
				e.wakeAt(receiver, max(receiver.now, t.sent))
			}
		}
	}
	return request{id, t, true}
}

// takePosted returns the first posted receive that a send matches, or else a new transfer.
func (r *Rank) takePosted(source int, m Message) *transfer {
	for i, t := range r.posted {
		if t.source == source && (t.tag == Any || t.tag == m.Tag) && t.comm == m.Comm {
			r.posted = slices.Delete(r.posted, i, i+1)
			return t
		}
	}
	return r.engine.newTransfer(m.Comm)
}

// earliest is the index in the inbox of the first message sent that a receive accepts, or -1.
func (r *Rank) earliest(m *Message) int {
	best := -1
	for i := range r.inbox {
		if (best < 0 || r.inbox[i].before(&r.inbox[best])) && m.accepts(r.inbox[i].value) {
			if best = i; i == 0 {
				break
			}
		}
	}
	return best
}

// awaitEarliest sleeps until the inbox has a message that no rank can still precede with another.
func (r *Rank) awaitEarliest(m Message) {
	if i := r.earliest(&m); i >= 0 {
		r.engine.wakeAt(r, max(r.now, r.inbox[i].time))
	}
	r.wildcard = &m
	r.sleep()
	r.wildcard = nil
}

func (r *Rank) post(m Message) *transfer {
	if i := r.earliest(&m); i >= 0 {
		t := r.inbox.remove(i).value
		t.posted = r.now
		r.engine.match(t)
		return t
	}
	r.checkPeer(m.Peer)
	t := r.engine.newTransfer(m.Comm)
	t.source, t.tag, t.posted = m.Peer, m.Tag, r.now
	r.posted = append(r.posted, t)
	return t
}

func (e *engine) newTransfer(comm Comm) *transfer {
	if len(e.spare) == 0 {
		e.spare = append(e.spare, new(transfer))
	}
	t := e.spare[len(e.spare)-1]
	e.spare = e.spare[:len(e.spare)-1]
	*t = transfer{comm: comm, sent: never, posted: never, ends: 2}
	return t
}

func (e *engine) release(t *transfer) {
	if t.ends--; t.ends == 0 {
		e.spare = append(e.spare, t)
	}
}

// match is called when the second end of a transfer starts.
func (e *engine) match(t *transfer) {
	if t.sendCall != nil {
		e.waits[metric.LateReceiver] += t.sendCall.awaited(t.posted)
	}
	if r := t.awaitedBy; r != nil {
		if r.unmatched--; r.unmatched == 0 {
			e.wake(r)
		}
	}
}

// complete ends the call that the rank is in once the requests are complete.
func (r *Rank) complete(requests ...request) {
	e := r.engine
	for _, q := range requests {
		if t := q.transfer; !t.matched() && (t.rendezvous || !q.isSend) {
			t.awaitedBy = r
			r.unmatched++
		}
	}
	if r.unmatched > 0 {
		r.sleep()
	}
	leave := r.now + e.network.Overhead
	for _, q := range requests {
		if t := q.transfer; t.rendezvous {
			leave = max(leave, max(t.sent, t.posted)+e.network.delivery(t.bytes))
		} else if !q.isSend {
			leave = max(leave, t.sent+e.network.delivery(t.bytes))
		}
	}
	if wait := r.waitForSender(); wait != metric.None {
		e.countWaits(r.now, leave, requests, wait)
	}
	if r.call == callTest {
		r.recordMisses(leave - r.margin())
	}
	for _, q := range requests {
		r.recordCompletion(q, leave-r.margin())
		e.release(q.transfer)
	}
	r.leaveCall(leave)
}

func (r *Rank) recordCompletion(q request, at trace.Ticks) {
	t := q.transfer
	event := trace.Event{
		Time: at, Kind: trace.ReceiveDone, Request: uint64(q.id),
		Peer: int32(t.source), Comm: trace.CommID(t.comm), Tag: uint32(t.tag), Bytes: t.bytes,
	}
	switch {
	case q.isSend && q.id == 0:
		return
	case q.isSend:
		event.Kind = trace.SendDone
	case q.id == 0:
		event.Kind = trace.Receive
	}
	r.record(&event)
}
