package sim

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// A window is a communicator that is used for nothing else. Its targets never need to call MPI for an origin's sake.

// The tags of the messages that open and close an exposure, which the trace does not show.
const (
	postTag = trace.NeighbourTag + 2 + iota
	completeTag
)

// Fence blocks until all members have entered it.
func (r *Rank) Fence(window Comm) {
	r.enterCall(callFence)
	ready := r.meet(window, noRoot)
	r.engine.waits[metric.WaitFence] += ready - r.now
	r.now = ready + r.engine.network.delivery(0)
	r.record(&trace.Event{Time: r.now, Kind: trace.CollectiveEnd, Collective: trace.Fence, Comm: trace.CommID(window), Peer: int32(noRoot)})
	r.engine.events++ // OTF2 has two records for it.
	r.leaveCall(r.now)
}

// Put starts a transfer.
func (r *Rank) Put(window Comm, target int, bytes int64) {
	r.enterCall(callPut)
	r.record(&trace.Event{Time: r.now, Kind: trace.WindowTransfer, Comm: trace.CommID(window), Peer: int32(target), Bytes: bytes})
	r.leaveCall(r.now + r.engine.network.Overhead)
}

// Post exposes a window to an origin.
func (r *Rank) Post(window Comm, origin int) {
	r.synchronise(callPost, window, origin, metric.None, func() { r.Send(Message{Peer: origin, Tag: postTag}) })
}

// Start blocks until a target has posted.
func (r *Rank) Start(window Comm, target int) {
	r.synchronise(callStart, window, target, metric.LatePost, func() { r.Recv(Message{Peer: target, Tag: postTag}) })
}

// Complete ends the access that Start began.
func (r *Rank) Complete(window Comm, target int) {
	r.synchronise(callComplete, window, target, metric.None, func() { r.Send(Message{Peer: target, Tag: completeTag}) })
}

// AwaitComplete blocks until an origin has completed its access.
func (r *Rank) AwaitComplete(window Comm, origin int) {
	r.synchronise(callWinWait, window, origin, metric.EarlyWait, func() { r.Recv(Message{Peer: origin, Tag: completeTag}) })
}

func (r *Rank) synchronise(c call, window Comm, peer int, wait metric.ID, exchange func()) {
	r.enterCall(c)
	r.unseen(wait, exchange)
	r.record(&trace.Event{Time: r.now, Kind: trace.WindowSync, Comm: trace.CommID(window), Peer: int32(peer)})
	r.leaveCall(r.now)
}

// WithWindowLock runs a body while no other rank has the lock of a target's window.
func (r *Rank) WithWindowLock(window Comm, target int, body func()) {
	e, event := r.engine, trace.Event{Kind: trace.WindowLock, Comm: trace.CommID(window), Peer: int32(target), Tag: trace.Exclusive}
	r.enterCall(callLock)
	l := e.ranks[target].lock(window)
	r.awaitTurn(l)
	e.waits[metric.WaitWindowLock] += max(0, l.released-r.now)
	event.Time = max(r.now, l.released) + e.network.delivery(0)
	r.record(&event)
	r.leaveCall(event.Time)
	body()
	r.enterCall(callUnlock)
	r.passOn(l)
	event.Kind, event.Time = trace.WindowUnlock, r.now
	r.record(&event)
	r.leaveCall(r.now + e.network.Overhead)
}
