package conformance

import (
	"cmp"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// A member is one rank's part in an instance of a collective.
type member struct {
	rank       int
	begin, end trace.Ticks
	// start is the record that stands for it as a cause, and done the one at which it waits.
	start, done *record
}

func (m *member) sends() bool    { return m.done.Bytes > 0 }
func (m *member) receives() bool { return m.done.Received > 0 }

// A group is a cause, and the members that may have waited for it.
type group struct {
	cause            *member
	others           []*member
	wait, completion metric.ID
	// fansOut marks broadcasts and scans, whose other members meet only the cause.
	fansOut bool
}

func (r *reference) collectiveWaits(ops []*operation, held heldWaits) {
	candidates := map[*call][]*wait{}
	for _, members := range r.instances(ops) {
		done := members[0].done
		for _, g := range r.groups(members) {
			if done.Kind == trace.CollectiveEnd {
				r.block(g)
				continue
			}
			for _, m := range g.others {
				if c := m.done.call; !c.traits.Has(trace.Polls) {
					candidates[c] = append(candidates[c], waitInCall(metric.WaitNonblockingCollective, m.done, g.cause.start, g.cause.begin))
				}
			}
		}
	}
	for c, waits := range candidates {
		if w, message := longest(waits), held.byCall[c]; w != nil && (message == nil || w.length() > message.length()) {
			held.byCall[c] = w
		}
	}
	r.unrecordedCollectives()
	if members := r.everyRanksFirst(trace.Init); members != nil {
		r.block(behindLatest(members, metric.None, metric.InitCompletion))
	}
	if members := r.everyRanksFirst(trace.Finalize); members != nil {
		r.block(behindLatest(members, metric.WaitFinalize, metric.None))
	}
}

// everyRanksFirst is the instance that the first calls with a trait form, or nil.
func (r *reference) everyRanksFirst(trait trace.Traits) []*member {
	var members []*member
	for rank, p := range r.ranks {
		c := p.main().firstCall(trait)
		if c == nil {
			return nil
		}
		members = append(members, &member{rank, c.enter, c.leave, c.last, c.last})
	}
	return members
}

// instances returns the whole instances, each in communicator order, and counts the others.
func (r *reference) instances(ops []*operation) [][]*member {
	type series struct {
		comm trace.CommID
		kind trace.Kind
		of   uint8
	}
	type participant struct {
		series
		rank int
	}
	var all [][]*member
	places := map[series][]int{}
	seen := map[participant]int{}
	for _, op := range ops {
		rank := op.done.thread.rank
		if op.done.Collective.OnHandle() && (r.classic || op.start.call.traits.Has(trace.Init|trace.Finalize)) ||
			!slices.Contains(r.membersOf(op.done.Comm), trace.Rank(rank)) {
			continue
		}
		s := series{op.done.Comm, op.done.Kind, op.done.Collective.Series()}
		k := seen[participant{s, rank}]
		seen[participant{s, rank}]++
		if k == len(places[s]) {
			places[s] = append(places[s], len(all))
			all = append(all, nil)
		}
		all[places[s][k]] = append(all[places[s][k]], &member{rank, beginOf(op), op.done.Time, op.start, op.done})
	}
	return filter(all, func(members []*member) bool {
		lowest := members[0]
		order := r.membersOf(lowest.done.Comm)
		if lowest.done.Collective.Series() == 0 && !r.isWhole(members, order) {
			r.charge(metric.IncompleteCollectives, lowest.start.call, 1)
			return false
		}
		slices.SortFunc(members, func(a, b *member) int {
			return slices.Index(order, trace.Rank(a.rank)) - slices.Index(order, trace.Rank(b.rank))
		})
		return true
	})
}

// membersOf is empty for a communicator whose collectives are not analysed.
func (r *reference) membersOf(comm trace.CommID) []trace.Rank {
	if comm == trace.NoComm || r.defs.Comms[comm].Everyone() == trace.NoGroup || r.classic && r.defs.Comms[comm].IsInter() {
		return nil
	}
	return r.defs.Groups[r.defs.Comms[comm].Everyone()].Members
}

func beginOf(op *operation) trace.Ticks {
	if op.done.Kind == trace.CollectiveDone {
		return op.start.Time
	}
	c := op.done.call
	for _, rec := range slices.Backward(c.thread.records[c.first.position:op.done.position]) {
		if rec.Kind == trace.CollectiveBegin && rec.call == c {
			return rec.Time
		}
	}
	return c.enter
}

func hasRoot(op trace.Collective) bool {
	return slices.Contains([]trace.Collective{trace.Broadcast, trace.Scatter, trace.ScatterV, trace.Reduce, trace.Gather, trace.GatherV}, op)
}

func (r *reference) isWhole(members []*member, ranks []trace.Rank) bool {
	first := members[0].done
	rooted := hasRoot(first.Collective)
	if rooted && r.defs.Comms[first.Comm].IsInter() {
		if rooted = false; r.rootAndOtherGroup(members) == nil {
			return false
		}
	}
	disagrees := func(m *member) bool {
		return m.done.Collective != first.Collective || rooted && m.done.Peer != first.Peer
	}
	return len(members) == len(ranks) && !slices.ContainsFunc(members, disagrees) &&
		(!rooted || slices.Contains(ranks, trace.Rank(first.Peer)))
}

func latest(members []*member) *member {
	return best(members, func(a, b *member) int { return cmp.Or(cmp.Compare(b.begin, a.begin), a.rank-b.rank) })
}

func latestSender(members []*member) *member { return latest(filter(members, (*member).sends)) }

func earliestEnd(members []*member) trace.Ticks {
	return best(members, func(a, b *member) int { return cmp.Compare(a.end, b.end) }).end
}

func behindLatest(members []*member, wait, completion metric.ID) group {
	cause := latest(members)
	return group{cause, filter(members, func(m *member) bool { return m != cause }), wait, completion, false}
}

func earlyReceivers(members []*member, cause *member) []*member {
	return filter(members, func(m *member) bool { return m.receives() && m.begin < cause.begin })
}

func classicGroups(op trace.Collective, members []*member, root *member) []group {
	if op == trace.Barrier {
		return []group{behindLatest(members, metric.WaitBarrier, metric.BarrierCompletion)}
	}
	if !slices.ContainsFunc(members, func(m *member) bool { return m.sends() || m.receives() }) {
		return nil
	}
	synchronised := earliestEnd(members) > latest(members).begin
	sender := latestSender(members)
	var found []group
	switch {
	case op == trace.Scan || op == trace.ExScan:
		found = scanGroups(members)
	case hasRoot(op):
		found = rootedGroups(op, members, root)
	case op == trace.AllToAllV || op == trace.AllToAllW:
		if synchronised {
			return []group{behindLatest(members, metric.WaitAllToAllV, metric.None)}
		}
	case synchronised:
		return []group{behindLatest(members, metric.WaitNxN, metric.NxNCompletion)}
	case sender != nil:
		return []group{{sender, earlyReceivers(members, sender), metric.WaitNxN, metric.NxNCompletion, false}}
	}
	return filter(found, func(g group) bool { return len(g.others) > 0 })
}

func rootedGroups(op trace.Collective, members []*member, root *member) []group {
	if op == trace.Broadcast || op == trace.Scatter || op == trace.ScatterV {
		if root.sends() {
			return []group{{root, earlyReceivers(members, root), metric.LateBroadcast, metric.None, true}}
		}
	} else if sender := latestSender(members); sender != nil {
		return []group{{sender, earlyReceivers([]*member{root}, sender), metric.EarlyReduce, metric.None, false}}
	}
	return nil
}

func scanGroups(members []*member) []group {
	var found []group
	for _, cause := range members {
		g := group{cause, nil, metric.EarlyScan, metric.None, true}
		for i, m := range members {
			if latestSender(members[:i+1]) == cause && m.begin < cause.begin {
				g.others = append(g.others, m)
			}
		}
		found = append(found, g)
	}
	return found
}

func ranksOf(members []*member) []partner {
	var ranks []partner
	for _, m := range members {
		ranks = append(ranks, partner{m.rank, anyThread})
	}
	return ranks
}

// block adds the waits, completions and points of a blocking group.
func (r *reference) block(g group) {
	everyone := append([]*member{g.cause}, g.others...)
	firstOut, partnersOfCause, partnersOfOthers := earliestEnd(everyone), ranksOf(everyone), ranksOf(everyone)
	if g.fansOut {
		firstOut, partnersOfCause, partnersOfOthers = earliestEnd(g.others), ranksOf(g.others), ranksOf(everyone[:1])
	}
	part := func(m *member, partners []partner) *point {
		c := m.done.call
		completion := max(0, m.end-max(firstOut, g.cause.begin))
		if g.completion != metric.None {
			r.charge(g.completion, c, float64(completion))
		}
		return pointInCall(m.done, c.leave-c.enter-completion, partners...)
	}
	causing := part(g.cause, partnersOfCause)
	for _, m := range g.others {
		own := part(m, partnersOfOthers)
		if g.wait != metric.None {
			r.addWait(&wait{
				kind: g.wait, at: m.done, cause: g.cause.done,
				start: m.begin, stop: min(g.cause.begin, m.end), own: own, causing: causing,
			})
		}
	}
}
