package analysis

import "longpole/internal/trace"

// Infer fills in what a recorder has left out of a collective's members: see trace.Unstated. It does
// nothing for members that all name a root, or none. member returns each of count, in any order.
func Infer(count int, member func(int) *Member) {
	// At most one of two is the root.
	if count < 2 || member(0).Root != trace.Unstated && member(1).Root != trace.Unstated {
		return
	}
	root, claims, moves := trace.NoRank, 0, false
	for i := range count {
		m := member(i)
		if m.Root != trace.Unstated {
			root, claims = m.Root, claims+1
		}
		moves = moves || m.Sent > 0 || m.Received > 0
	}
	if claims != 1 {
		root = likelyRoot(count, member)
	}
	for i := range count {
		m := member(i)
		if m.Root = root; !moves && trace.Collective(m.Operation) != trace.Barrier {
			m.Sent, m.Received = 1, 1
		}
	}
}

// likelyRoot goes by time. A root that gathers is the first to begin of those that last until all have
// begun. One that scatters is the last to begin of those that begin before any has ended.
func likelyRoot(count int, member func(int) *Member) trace.Rank {
	lastBegin, firstEnd := -trace.MaxTicks, trace.MaxTicks
	for i := range count {
		m := member(i)
		lastBegin, firstEnd = max(lastBegin, m.Enter+m.Begin), min(firstEnd, m.Enter+m.End)
	}
	root, best := trace.NoRank, trace.Ticks(0)
	for i := range count {
		m := member(i)
		score, fits := m.Enter+m.Begin, false
		switch trace.Collective(m.Operation) {
		case trace.Reduce, trace.Gather, trace.GatherV:
			score, fits = -score, m.Enter+m.End >= lastBegin
		case trace.Broadcast, trace.Scatter, trace.ScatterV:
			fits = score <= firstEnd
		}
		if rank := m.Record.Rank(); fits && (root == trace.NoRank || score > best || score == best && rank < root) {
			root, best = rank, score
		}
	}
	return root
}
