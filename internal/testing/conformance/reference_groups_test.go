package conformance

import (
	"maps"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// This file has the collectives beyond the classic ones.

var groupIDs = []metric.ID{metric.WaitNeighbour, metric.WaitHandle, metric.WaitTree}

func (r *reference) waitForSend(start *record) metric.ID {
	if start.Tag == trace.NeighbourTag && !r.classic {
		return metric.WaitNeighbour
	}
	return metric.LateSender
}

func (r *reference) groups(members []*member) []group {
	done := members[0].done
	op, inter := done.Collective, r.defs.Comms[done.Comm].IsInter()
	switch {
	case op == trace.FileAccess:
		return inFile(handleGroups(members, len(r.membersOf(done.Comm)), true))
	case op == trace.Fence:
		return fenceGroups(members)
	case op.OnHandle():
		creates := !slices.ContainsFunc(members, func(m *member) bool { return m.done.Collective == trace.FreeHandle })
		return handleGroups(members, len(r.membersOf(done.Comm)), creates)
	case hasRoot(op) && inter:
		members = r.rootAndOtherGroup(members)
		return r.treeGroups(op, members, members[0])
	case hasRoot(op):
		return r.treeGroups(op, members, filter(members, func(m *member) bool { return m.rank == int(done.Peer) })[0])
	case inter && !isSynchronised(members) && op != trace.AllToAllV && op != trace.AllToAllW:
		return groupsAcross(op, r.sides(members))
	}
	return classicGroups(op, members, nil)
}

func isSynchronised(members []*member) bool { return earliestEnd(members) > latest(members).begin }

func (r *reference) sides(members []*member) [2][]*member {
	comm := members[0].done.Comm
	first := r.membersOf(comm)[:r.defs.Comms[comm].FirstSize]
	inFirst := func(m *member) bool { return slices.Contains(first, trace.Rank(m.rank)) }
	return [2][]*member{filter(members, inFirst), filter(members, func(m *member) bool { return !inFirst(m) })}
}

// rootAndOtherGroup is nil unless one group names a root in the other.
func (r *reference) rootAndOtherGroup(members []*member) []*member {
	sides := r.sides(members)
	for i, side := range sides {
		for _, root := range sides[1-i] {
			if !slices.ContainsFunc(side, func(m *member) bool { return int(m.done.Peer) != root.rank }) {
				return append([]*member{root}, side...)
			}
		}
	}
	return nil
}

func groupsAcross(op trace.Collective, sides [2][]*member) (found []group) {
	for i, side := range sides {
		cause, wait := latest(sides[1-i]), metric.WaitBarrier
		if op != trace.Barrier {
			cause, wait, side = latestSender(sides[1-i]), metric.WaitNxN, filter(side, (*member).receives)
		}
		if early := filter(side, func(m *member) bool { return cause != nil && m.begin < cause.begin }); len(early) > 0 {
			found = append(found, group{cause, early, wait, metric.None, true})
		}
	}
	return found
}

// inferredCause looks at the time from an instant on. It is nil if the member has none.
func inferredCause(m *member, among []*member, from trace.Ticks) *member {
	cause, last := latest(filter(among, func(other *member) bool { return other.begin <= m.end })), latest(among)
	if m.done.Kind == trace.CollectiveDone || cause.begin-max(from, m.begin) <= 2*max(m.end-cause.begin, last.end-last.begin) {
		return nil
	}
	return cause
}

func inferredGroups(waiters, among []*member, from trace.Ticks, wait metric.ID) (found []group) {
	for _, cause := range among {
		if others := filter(waiters, func(m *member) bool { return inferredCause(m, among, from) == cause }); len(others) > 0 {
			found = append(found, group{cause, others, wait, metric.None, true})
		}
	}
	return found
}

func (r *reference) treeGroups(op trace.Collective, members []*member, root *member) []group {
	found := classicGroups(op, members, root)
	spreads := op == trace.Broadcast || op == trace.Scatter || op == trace.ScatterV
	switch {
	case r.classic:
	case spreads && root.sends():
		among := filter(members, func(m *member) bool { return m == root || m.receives() })
		for i := range found {
			found[i].others = filter(found[i].others, func(m *member) bool { return inferredCause(m, among, root.begin) == nil })
		}
		found = append(found, inferredGroups(among, among, root.begin, metric.WaitTree)...)
	case !spreads && root.receives():
		senders := filter(members, func(m *member) bool { return m != root && m.sends() })
		found = append(found, inferredGroups(senders, append(slices.Clone(senders), root), -trace.MaxTicks, metric.WaitTree)...)
	}
	return filter(found, func(g group) bool { return len(g.others) > 0 })
}

func handleGroups(members []*member, size int, creates bool) []group {
	first := best(members, func(a, b *member) int {
		if latest([]*member{a, b}) == a {
			return 1
		}
		return -1
	})
	if len(members) == size && isSynchronised(members) && (creates || inferredCause(first, members, first.begin) != nil) {
		return []group{behindLatest(members, metric.WaitHandle, metric.None)}
	}
	return inferredGroups(members, members, -trace.MaxTicks, metric.WaitHandle)
}

// unrecordedCollectives takes the calls of which the trace has only the region.
func (r *reference) unrecordedCollectives() {
	visits := map[trace.RegionID][][]*member{}
	for rank, p := range r.ranks {
		seen := map[trace.RegionID]int{}
		for _, rec := range p.records {
			if c := rec.call; r.endsUnrecordedCollective(rec) {
				if seen[c.region] == len(visits[c.region]) {
					visits[c.region] = append(visits[c.region], nil)
				}
				visits[c.region][seen[c.region]] = append(visits[c.region][seen[c.region]], &member{rank, c.enter, c.leave, rec, rec})
				seen[c.region]++
			}
		}
	}
	for _, region := range slices.Sorted(maps.Keys(visits)) {
		for _, members := range visits[region] {
			found := inferredGroups(members, members, -trace.MaxTicks, metric.WaitNeighbour)
			if members[0].done.call.traits.Has(trace.ManagesHandle) {
				found = handleGroups(members, len(r.ranks), false)
			}
			if members[0].done.call.traits.Has(trace.SharesFile) {
				found = inFile(handleGroups(members, len(r.ranks), false))
			}
			for _, g := range found {
				r.block(g)
			}
		}
	}
}

func (r *reference) endsUnrecordedCollective(rec *record) bool {
	c := rec.call
	if r.classic || c == nil || rec != c.last || !c.traits.Has(trace.ManagesHandle|trace.MeetsNeighbours|trace.SharesFile) {
		return false
	}
	return !slices.ContainsFunc(c.thread.records[c.first.position:rec.position], func(in *record) bool {
		return in.call == c && in.Kind >= trace.Send && in.Kind <= trace.CollectiveDone && in.Kind != trace.CollectiveBegin
	})
}
