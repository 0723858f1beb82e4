package live

import (
	"slices"

	"longpole/internal/record/journal"
	"longpole/internal/trace"
)

// windows pairs the calls that open and close one-sided epochs. Fences are collectives.
type windows struct {
	// exposures holds, oldest first, the active epochs of two ranks that have yet to close on both.
	exposures map[access][]*exposure
	locks     map[access]*lockEpoch
	// unlocked holds the epochs that have ended, while one that is open may have waited for them. None is open since before earliest.
	unlocked []*lockEpoch
	earliest trace.Ticks
}

// access has no target for a lock on all ranks.
type access struct {
	window         trace.CommID
	origin, target trace.Rank
}

// exposure has the four calls of an active epoch, from trace.WindowPost on.
type exposure [4]*operation

type lockEpoch struct{ lock, unlock *operation }

func newWindows() windows {
	return windows{exposures: map[access][]*exposure{}, locks: map[access]*lockEpoch{}}
}

func accessOf(part trace.WindowCall, window trace.CommID, own, peer trace.Rank) access {
	if part == trace.WindowPost || part == trace.WindowWait {
		return access{window, peer, own}
	}
	return access{window, own, peer}
}

func (p *pairing) noteWindow(c *call, e *trace.Event) {
	id := accessOf(c.window, e.Comm, c.thread.rank.id, trace.Rank(e.Peer))
	take := func() *operation {
		o := p.add(&operation{}, c, e)
		p.need(c, o)
		return o
	}
	switch open := p.windows.locks[id]; {
	case e.Kind == trace.WindowLock:
		p.windows.locks[id] = &lockEpoch{lock: take()}
	case e.Kind == trace.WindowUnlock && open != nil:
		delete(p.windows.locks, id)
		open.unlock, p.windows.unlocked = take(), append(p.windows.unlocked, open)
	case e.Kind == trace.WindowSync && c.window >= trace.WindowPost && c.window <= trace.WindowComplete && !p.absent[trace.Rank(e.Peer)]:
		p.expose(id, c.window-trace.WindowPost, take())
	}
}

func (p *pairing) expose(id access, part trace.WindowCall, o *operation) {
	queue := p.windows.exposures[id]
	i := len(queue)
	for i > 0 && queue[i-1][part] == nil {
		i--
	}
	if i == len(queue) {
		queue = append(queue, &exposure{})
	}
	queue[i][part] = o
	if whole := queue[0][:]; !slices.Contains(whole, nil) {
		for _, member := range whole {
			p.settle(member, whole)
		}
		queue = queue[1:]
	}
	if p.windows.exposures[id] = queue; len(queue) == 0 {
		delete(p.windows.exposures, id)
	}
}

// pairLocks settles the epochs whose unlock has returned, in one group with all that they may have waited for.
func (p *pairing) pairLocks(now trace.Ticks) {
	w := &p.windows
	w.unlocked = slices.DeleteFunc(w.unlocked, func(e *lockEpoch) bool {
		e.lock.group, e.unlock.group = nil, nil // Or all the past would stay reachable.
		return e.unlock.settled && e.unlock.first().Time < w.earliest
	})
	var group []*operation
	for _, e := range w.unlocked {
		group = append(group, e.lock, e.unlock)
	}
	w.earliest = now
	for _, e := range w.unlocked {
		if c := e.unlock.records[0].call; c.thread.open == c {
			w.earliest = min(w.earliest, e.lock.first().Time)
		} else if !e.unlock.settled {
			p.settle(e.lock, group)
			p.settle(e.unlock, group)
		}
	}
	for _, e := range w.locks {
		w.earliest = min(w.earliest, e.lock.first().Time)
	}
	w.earliest = max(w.earliest, now-p.patience)
}

// onWindow lists the ranks that a one-sided call waits for: those that have yet to post or complete, or that hold its lock.
func (a *awaited) onWindow(c longCall, await *journal.Await) (reasons []reason) {
	if await.Kind == trace.WindowLock {
		for id, e := range a.pairing.windows.locks {
			holder := &e.lock.records[0]
			if id.window == await.Comm && holder.call.thread.open != holder.call && (holder.event.Tag == trace.Exclusive || await.Tag == trace.Exclusive) &&
				(id.target == await.Peer || id.target == trace.NoRank || await.Peer == trace.NoRank) {
				reasons = append(reasons, reason{peer: id.origin, certain: true})
			}
		}
		slices.SortFunc(reasons, func(a, b reason) int { return int(a.peer - b.peer) })
		return reasons
	}
	own, other := a.source.Region(c.Region).Window, trace.WindowPost
	if own == trace.WindowWait {
		other = trace.WindowComplete
	}
	for _, e := range a.pairing.windows.exposures[accessOf(own, await.Comm, c.rank.id, await.Peer)] {
		if own > trace.WindowPost && own <= trace.WindowComplete && (e[own-trace.WindowPost] != nil || own == trace.WindowWait) && e[other-trace.WindowPost] == nil {
			return []reason{{peer: await.Peer, certain: true}}
		}
	}
	return nil
}
