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
	root         trace.Rank
	instance     instanceID
	// certain is set if it cannot end without each of its ranks. A send may have been buffered, and a
	// collective with a root may need only some members.
	certain bool
}

// needsAll lists the collectives that no member leaves before all have entered.
var needsAll = []trace.Collective{trace.Barrier, trace.Fence, trace.AllReduce, trace.AllGather, trace.AllToAll, trace.OtherCollective}

func newAwaited(w *watcher, states []journal.Rank, long []longCall) *awaited {
	a := &awaited{w, states, map[envelope]int{}, map[*journal.Await]bool{}}
	inbox := map[trace.Rank][]envelope{}
	for e, ch := range w.pairing.channels {
		a.unreceived[e], inbox[e.to] = len(ch.sends)-len(ch.receives), append(inbox[e.to], e)
	}
	// Wildcards go last, or one could take the only send of a receive that has long had it.
	for wildcards := range 3 {
		for _, c := range long {
			for i := range c.Awaits {
				if await := &c.Awaits[i]; await.Kind == trace.Receive && wildcardsOf(await) == wildcards {
					a.answer(await, inbox[c.rank.id])
				}
			}
		}
	}
	return a
}

func wildcardsOf(receive *journal.Await) (n int) {
	if receive.Peer == trace.NoRank {
		n++
	}
	if receive.Tag == journal.AnyTag {
		n++
	}
	return n
}

func (a *awaited) answer(receive *journal.Await, inbox []envelope) {
	for _, e := range inbox {
		if a.unreceived[e] > 0 && e.comm == receive.Comm &&
			(receive.Peer == trace.NoRank || receive.Peer == e.from) && (receive.Tag == journal.AnyTag && e.tag != trace.NeighbourTag || receive.Tag == int64(e.tag)) {
			a.unreceived[e]--
			a.answered[receive] = true
			return
		}
	}
}

// endsWithOne reports whether any one of a call's operations may be enough for it.
func (a *awaited) endsWithOne(c longCall) bool {
	name := a.source.Region(c.Region).Name
	return a.polls(c) || name == "MPI_Waitany" || name == "MPI_Waitsome"
}

func (a *awaited) polls(c longCall) bool { return a.source.Region(c.Region).Traits.Has(trace.Repeats) }

func (a *awaited) reasons(c longCall) (reasons []reason) {
	if a.source.Region(c.Region).Traits.Has(trace.Finalize) {
		return []reason{{peer: trace.NoRank, isCollective: true, instance: instanceID{series: series{comm: finalizeComm}}, certain: true}}
	}
	for i := range c.Awaits {
		switch await := &c.Awaits[i]; {
		case await.Comm == trace.NoComm || a.answered[await]:
		case await.Kind.OfWindows():
			reasons = append(reasons, a.onWindow(c, await)...)
		case await.Kind == trace.CollectiveBegin:
			blocking := series{comm: await.Comm, of: await.Collective.Series()}
			instance := instanceID{blocking, c.rank.collectives[blocking]}
			if o, pending := c.rank.pending.Peek(await.Request); pending && await.Request != 0 {
				instance = o.instance
			} else if await.Request != 0 {
				continue
			}
			reasons = append(reasons, reason{trace.NoRank, true, await.Collective, await.Peer, instance, slices.Contains(needsAll, await.Collective)})
		case await.Kind == trace.Receive && await.Peer == trace.NoRank:
			reasons = append(reasons, reason{peer: trace.NoRank, instance: instanceID{series: series{comm: await.Comm}}})
		case await.Kind == trace.Receive || a.unreceived[envelope{await.Comm, c.rank.id, await.Peer, uint32(await.Tag)}] > 0:
			reasons = append(reasons, reason{peer: await.Peer, certain: await.Kind == trace.Receive})
		}
	}
	if a.endsWithOne(c) && !a.polls(c) && len(reasons) < len(c.Awaits) {
		return nil // One is under way.
	}
	if a.endsWithOne(c) || !slices.ContainsFunc(reasons, func(r reason) bool { return r.certain }) {
		return reasons
	}
	// Most likely the sends are done, and their ranks would only mislead.
	return slices.DeleteFunc(reasons, func(r reason) bool { return !r.certain && r.peer != trace.NoRank })
}

// needed lists the ranks without each of which a call cannot return.
func (a *awaited) needed(c longCall, reasons []reason) []int {
	if a.endsWithOne(c) {
		return nil
	}
	ranks, _ := a.ranks(c.rank, slices.DeleteFunc(slices.Clone(reasons), func(r reason) bool { return !r.certain }))
	return ranks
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
			return other.Kind == trace.CollectiveBegin && other.Request == 0 && other.Comm == r.instance.comm && other.Collective == r.collective &&
				(other.Peer == r.root || other.Peer == trace.NoRank || r.root == trace.NoRank) // An inter-communicator's root names none.
		})
	})
}
