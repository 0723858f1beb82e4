package conformance

import (
	"slices"

	"longpole/internal/trace"
)

// windowCalls is kept apart from the readers' own table, as callTraits is.
var windowCalls = map[string]trace.WindowCall{
	"MPI_Win_fence": trace.WindowFence, "MPI_Win_post": trace.WindowPost, "MPI_Win_wait": trace.WindowWait,
	"MPI_Win_start": trace.WindowStart, "MPI_Win_complete": trace.WindowComplete, "MPI_Win_flush": trace.WindowFlush,
}

func (g *generator) defineWindows() {
	for _, comm := range []trace.CommID{world, g.someComm()} {
		g.windowComms = append(g.windowComms, trace.CommID(len(g.defs.Comms)))
		g.addComm(g.members[comm])
	}
}

func (g *generator) useWindow() {
	window := pick(g, g.windowComms...)
	var actors []*actor
	for _, i := range g.random.Perm(len(g.members[window])) {
		actors = append(actors, g.actors[g.members[window][i]][0])
	}
	pick(g, g.fence, g.expose, g.expose, g.takeLocks, g.takeLocks)(window, actors)
}

// onWindow makes a call that lasts until a time, with a record for each peer. It returns when the call began.
func (g *generator) onWindow(a *actor, name string, until trace.Ticks, e trace.Event, peers ...*actor) trace.Ticks {
	defer g.call(a, name)()
	entered := a.now
	a.await(until)
	if len(peers) == 0 {
		g.emit(a, e)
	}
	for _, peer := range peers {
		e.Time, e.Peer = a.now, int32(peer.rank)
		g.events[a.rank][a.thread] = append(g.events[a.rank][a.thread], e)
	}
	return entered
}

func (g *generator) fence(window trace.CommID, actors []*actor) {
	var leaves []func()
	var last trace.Ticks
	for _, a := range actors {
		leaves = append(leaves, g.call(a, "MPI_Win_fence"))
		last = max(last, a.now)
	}
	synchronises := !g.oneIn(4)
	for i, a := range actors {
		if synchronises {
			a.await(last)
		}
		g.emit(a, trace.Event{Kind: trace.CollectiveEnd, Collective: trace.Fence, Comm: window, Peer: int32(trace.NoRank)})
		leaves[i]()
	}
}

// blockedIn spreads a wait over an epoch's three calls: the library blocks in just one.
func (g *generator) blockedIn(until trace.Ticks) (times [3]trace.Ticks) {
	times[g.random.IntN(3)] = until
	return times
}

func (g *generator) expose(window trace.CommID, actors []*actor) {
	split := 1 + g.random.IntN(min(2, len(actors)-1))
	targets, origins := actors[:split], actors[split:min(len(actors), split+3)]
	sync := trace.Event{Kind: trace.WindowSync, Comm: window}
	var posted, completed trace.Ticks
	for _, a := range targets {
		posted = max(posted, g.onWindow(a, "MPI_Win_post", 0, sync, origins...))
	}
	for _, a := range origins {
		until := g.blockedIn(posted)
		g.onWindow(a, "MPI_Win_start", until[0], sync, targets...)
		g.onWindow(a, "MPI_Put", until[1], trace.Event{Kind: trace.WindowTransfer, Comm: window, Bytes: 8}, pick(g, targets...))
		entered := g.onWindow(a, "MPI_Win_complete", until[2], sync, targets...)
		completed = max(completed, pick(g, entered, a.now))
	}
	for _, a := range targets {
		g.onWindow(a, "MPI_Win_wait", completed, sync, origins...)
	}
}

// takeLocks has some ranks lock one in turn. A flush or an unlock may also need that one to call MPI.
func (g *generator) takeLocks(window trace.CommID, actors []*actor) {
	target := actors[0]
	var anyFreed, exclusiveFreed trace.Ticks
	for _, a := range slices.Backward(actors[g.random.IntN(2):min(len(actors), 4)]) {
		lock, names, freed := trace.Event{Kind: trace.WindowLock, Comm: window, Peer: int32(target.rank)}, "", exclusiveFreed
		if g.oneIn(5) {
			lock.Peer, names = int32(trace.NoRank), "_all"
		} else if !g.oneIn(4) {
			lock.Tag, freed = trace.Exclusive, anyFreed
		}
		until := [3]trace.Ticks{freed}
		if window != g.windowComms[0] {
			until = g.blockedIn(freed)
		}
		g.onWindow(a, "MPI_Win_lock"+names, until[0], lock)
		g.onWindow(a, "MPI_Get", 0, trace.Event{Kind: trace.WindowTransfer, Comm: window, Received: 8}, target)
		if a != target && g.oneIn(2) {
			target.await(a.now + 1000)
			until[1+g.random.IntN(2)] = max(freed, g.onWindow(target, "MPI_Comm_rank", 0, trace.Event{Kind: trace.Mark}))
		}
		if until[1] > 0 {
			g.onWindow(a, "MPI_Win_flush", until[1], trace.Event{Kind: trace.Mark})
		}
		g.compute(a)
		unlocked := g.onWindow(a, "MPI_Win_unlock"+names, until[2], trace.Event{Kind: trace.WindowUnlock, Comm: window, Peer: lock.Peer})
		if anyFreed = max(anyFreed, unlocked); lock.Tag == trace.Exclusive {
			exclusiveFreed = max(exclusiveFreed, unlocked)
		}
	}
}
