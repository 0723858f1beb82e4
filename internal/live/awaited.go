package live

import (
	"slices"

	"longpole/internal/record/journal"
	"longpole/internal/trace"
)

// awaited works out whom a call waits for. A call names all its operations, so those
// whose other side has begun, and which are done or under way, must be left out.
type awaited struct {
	*watcher
	states []journal.Rank
	// unreceived counts, by envelope, the sends that no receive has taken or is waiting to take.
	unreceived map[envelope]int
	// answered holds the receives that have such a send.
	answered map[*journal.Await]bool
}

// A reason is an operation that has not found its other side, without what does not matter to whom it waits for.
type reason struct {
	// peer is NoRank for a receive from any source, and for a collective.
	peer         trace.Rank
	isCollective bool
	collective   trace.Collective
	instance     instanceID
}

func newAwaited(w *watcher, states []journal.Rank, long []longCall) *awaited {
	a := &awaited{w, states, map[envelope]int{}, map[*journal.Await]bool{}}
	inbox := map[trace.Rank][]envelope{}
	for e, ch := range w.pairing.channels {
		a.unreceived[e], inbox[e.to] = len(ch.sends)-len(ch.receives), append(inbox[e.to], e)
	}
	for _, c := range long {
		for i := range c.Awaits {
			await := &c.Awaits[i]
			found := slices.IndexFunc(inbox[c.rank.id], func(e envelope) bool {
				return await.Kind == trace.Receive && a.unreceived[e] > 0 && e.comm == await.Comm &&
					(await.Peer == trace.NoRank || await.Peer == e.from) && (await.Tag == journal.AnyTag || await.Tag == int64(e.tag))
			})
			if found >= 0 {
				a.unreceived[inbox[c.rank.id][found]]--
				a.answered[await] = true
			}
		}
	}
	return a
}

func (a *awaited) reasons(c longCall) (reasons []reason) {
	if a.source.Region(c.Region).Traits.Has(trace.Finalize) {
		return []reason{{peer: trace.NoRank, isCollective: true, instance: instanceID{series: series{comm: finalizeComm}}}}
	}
	for i := range c.Awaits {
		switch await := &c.Awaits[i]; {
		case await.Comm == trace.NoComm || a.answered[await]:
		case await.Kind == trace.CollectiveBegin:
			instance := instanceID{series{comm: await.Comm}, c.rank.collectives[series{comm: await.Comm}]}
			if o := c.rank.pending[await.Request]; o != nil && await.Request != 0 {
				instance = o.instance
			} else if await.Request != 0 {
				continue
			}
			reasons = append(reasons, reason{trace.NoRank, true, await.Collective, instance})
		case await.Kind == trace.Receive && await.Peer == trace.NoRank:
			reasons = append(reasons, reason{peer: trace.NoRank, instance: instanceID{series: series{comm: await.Comm}}})
		case await.Kind == trace.Receive || a.unreceived[envelope{await.Comm, c.rank.id, await.Peer, uint32(await.Tag)}] > 0:
			reasons = append(reasons, reason{peer: await.Peer})
		}
	}
	return reasons
}

// ranks lists those that a rank waits for, and reports whether a message from any of some would do.
func (a *awaited) ranks(waiter *rank, reasons []reason) (ranks []int, wildcard bool) {
	ranks = []int{}
	for _, r := range reasons {
		switch {
		case r.peer != trace.NoRank:
			ranks = append(ranks, int(r.peer))
		case r.instance.comm == finalizeComm:
			for id, other := range a.watcher.ranks {
				if other.collectives[r.instance.series] == 0 && a.states[id].Ending != journal.Absent {
					ranks = append(ranks, id)
				}
			}
		default:
			wildcard = wildcard || !r.isCollective
			for _, id := range a.source.Reach(r.instance.comm, waiter.id) {
				if !r.isCollective || !a.hasJoined(id, r) {
					ranks = append(ranks, int(id))
				}
			}
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks), wildcard
}

// hasJoined reports whether a member is in a collective, or has been.
func (a *awaited) hasJoined(id trace.Rank, r reason) bool {
	joined := a.watcher.ranks[id].collectives[r.instance.series]
	if joined > r.instance.number {
		return true
	}
	return !r.instance.nonBlocking && joined == r.instance.number && slices.ContainsFunc(a.states[id].Calls, func(c journal.Call) bool {
		return slices.ContainsFunc(c.Awaits, func(other journal.Await) bool {
			return other.Kind == trace.CollectiveBegin && other.Request == 0 && other.Comm == r.instance.comm && other.Collective == r.collective
		})
	})
}
