package conformance

import (
	"slices"
	"strings"

	"longpole/internal/trace"
)

var collectiveNames = []string{
	trace.OtherCollective: "Comm_dup", trace.Barrier: "Barrier",
	trace.Broadcast: "Bcast", trace.Scatter: "Scatter", trace.ScatterV: "Scatterv",
	trace.Gather: "Gather", trace.GatherV: "Gatherv", trace.Reduce: "Reduce",
	trace.AllGather: "Allgather", trace.AllGatherV: "Allgatherv", trace.AllToAll: "Alltoall", trace.AllReduce: "Allreduce",
	trace.ReduceScatter: "Reduce_scatter", trace.ReduceScatterBlock: "Reduce_scatter_block",
	trace.AllToAllV: "Alltoallv", trace.AllToAllW: "Alltoallw", trace.Scan: "Scan", trace.ExScan: "Exscan",
}

// A part is what one rank does in a collective.
type part struct {
	*actor
	begin trace.Ticks
	done  trace.Event
	leave func()
}

type commUser struct {
	comm trace.CommID
	rank int
}

func (g *generator) collective() {
	if g.oneIn(10) {
		g.unrecordedCollective()
		return
	}
	op := trace.Collective(g.random.IntN(len(collectiveNames)))
	if g.oneIn(3) {
		op = pick(g, trace.Barrier, trace.AllReduce, trace.Broadcast, trace.Reduce, trace.Scan, trace.AllToAllV)
	}
	parts := g.parts(op)
	everyoneWaits := op == trace.Barrier || g.oneIn(2)
	ready := func(i int) trace.Ticks {
		var t trace.Ticks
		for j, other := range parts {
			feeds := other.done.Bytes > 0 && parts[i].done.Received > 0 && (j <= i || op != trace.Scan && op != trace.ExScan)
			if feeds || everyoneWaits {
				t = max(t, other.begin)
			}
		}
		return t
	}
	if g.oneIn(3) {
		for i, p := range parts {
			leave := g.call(p.actor, "MPI_I"+strings.ToLower(collectiveNames[op]))
			p.done.Kind = trace.CollectiveDone
			r := &request{p.done, func() trace.Ticks { return ready(i) }}
			p.begin = g.start(p.actor, trace.Event{Kind: trace.CollectiveStart}, r, commUser{p.done.Comm, p.rank})
			leave()
		}
		return
	}
	for _, p := range parts {
		p.leave = g.call(p.actor, "MPI_"+collectiveNames[op])
		if !g.oneIn(10) {
			g.emit(p.actor, trace.Event{Kind: trace.CollectiveBegin})
		}
		p.begin = p.now
	}
	for i, p := range parts {
		p.await(ready(i))
		g.emit(p.actor, p.done, commUser{p.done.Comm, p.rank})
		p.leave()
	}
}

// parts picks a communicator, a root, and who sends and receives. Some members, or all, may move no byte.
func (g *generator) parts(op trace.Collective) []*part {
	comm := g.someComm()
	if g.oneIn(5) && op != trace.Scan && op != trace.ExScan {
		comm = evenToOdd
	}
	members := g.members[comm]
	if g.oneIn(20) {
		comm, members = self, members[:1]
	}
	root := trace.NoRank
	if hasRoot(op) {
		root = pick(g, members...)
	}
	fromRoot := op == trace.Broadcast || op == trace.Scatter || op == trace.ScatterV
	emptyPercent := pick(g, 0, 0, 0, 0, 30, 30, 70, 100)
	size := func(moves bool) int64 {
		if !moves || op == trace.Barrier || g.random.IntN(100) < emptyPercent {
			return 0
		}
		return pick[int64](g, 8, 4096)
	}
	var parts []*part
	for _, rank := range members {
		parts = append(parts, &part{actor: g.actorOf(int(rank)), done: trace.Event{
			Kind: trace.CollectiveEnd, Collective: op, Comm: comm, Peer: int32(root),
			Bytes:    size(rank == root || !fromRoot),
			Received: size(rank == root || fromRoot || root == trace.NoRank),
		}})
		if comm == evenToOdd && root != trace.NoRank && rank%2 == root%2 {
			parts[len(parts)-1].done.Peer = int32(trace.NoRank)
		}
	}
	return parts
}

// defineInter gives evenToOdd its groups.
func (g *generator) defineInter(everyone []trace.Rank) {
	both := slices.Clone(everyone)
	slices.SortStableFunc(both, func(a, b trace.Rank) int { return int(a%2 - b%2) })
	inter := &g.defs.Comms[evenToOdd]
	inter.Both, inter.FirstSize, g.members[evenToOdd] = g.groupOf(both), (len(both)+1)/2, both
}

// unrecordedCollective is a call of which the trace has only the region. Each member needs the next, or all.
func (g *generator) unrecordedCollective() {
	name, members := pick(g, "MPI_Comm_split", "MPI_Neighbor_alltoall"), g.members[pick(g, world, g.someComm())]
	var parts []*part
	var last trace.Ticks
	for _, rank := range members {
		p := &part{actor: g.actors[rank][0]}
		p.leave = g.call(p.actor, name)
		p.begin, last, parts = p.now, max(last, p.now), append(parts, p)
	}
	for i, p := range parts {
		if p.await(parts[(i+1)%len(parts)].begin); name == "MPI_Comm_split" {
			p.await(last)
		}
		p.leave()
	}
}
