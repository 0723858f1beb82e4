package sim

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

type communicator struct {
	group trace.Group
	// entered counts the collectives that each member has entered.
	entered []int
	// open holds the instances that some member has yet to enter, and closed counts those before them.
	open   []*instance
	closed int
}

// instance is one collective call of all members of a communicator.
type instance struct {
	call    call
	root    int
	missing int
	// latest and rootEntered are when the last member so far and the root entered.
	latest, rootEntered trace.Ticks
	sleepers            []*Rank
}

// collective describes a kind of call.
type collective struct {
	call      call
	operation trace.Collective
	wait      metric.ID
}

const noRoot = int(trace.NoRank)

// Barrier blocks until all members have entered it.
func (r *Rank) Barrier(c Comm) {
	r.collective(collective{callBarrier, trace.Barrier, metric.WaitBarrier}, c, noRoot, 0)
}

// Allreduce blocks until all members have entered it. In this and the other
// collectives, bytes is all that the rank sends or receives, and is positive.
func (r *Rank) Allreduce(c Comm, bytes int64) {
	r.collective(collective{callAllreduce, trace.AllReduce, metric.WaitNxN}, c, noRoot, bytes)
}

// Allgather blocks until all members have entered it.
func (r *Rank) Allgather(c Comm, bytes int64) {
	r.collective(collective{callAllgather, trace.AllGather, metric.WaitNxN}, c, noRoot, bytes)
}

// Alltoall blocks until all members have entered it.
func (r *Rank) Alltoall(c Comm, bytes int64) {
	r.collective(collective{callAlltoall, trace.AllToAll, metric.WaitNxN}, c, noRoot, bytes)
}

// Alltoallv blocks until all members have entered it.
func (r *Rank) Alltoallv(c Comm, bytes int64) {
	r.collective(collective{callAlltoallv, trace.AllToAllV, metric.WaitAllToAllV}, c, noRoot, bytes)
}

// Bcast blocks until the root, given by its number in World, has entered it.
func (r *Rank) Bcast(c Comm, root int, bytes int64) {
	r.collective(collective{callBcast, trace.Broadcast, metric.LateBroadcast}, c, root, bytes)
}

// Reduce blocks the root, given by its number in World, until all members have entered it.
func (r *Rank) Reduce(c Comm, root int, bytes int64) {
	r.collective(collective{callReduce, trace.Reduce, metric.EarlyReduce}, c, root, bytes)
}

func (r *Rank) collective(kind collective, c Comm, root int, bytes int64) {
	e := r.engine
	if bytes <= 0 && kind.call != callBarrier && kind.call != callCommDup {
		r.failf("calls %s with %d bytes", callNames[kind.call], bytes)
	}
	r.enterCall(kind.call)
	r.record(&trace.Event{Time: r.now, Kind: trace.CollectiveBegin})
	ready := r.meet(c, root)
	leave := ready + e.network.delivery(bytes)
	// On a network that costs nothing, an all-to-all-v does not show that it synchronised.
	if kind.call != callAlltoallv || e.network.delivery(1) > 0 {
		e.waits[kind.wait] += ready - r.now
	}
	end := trace.Event{
		Time: leave, Kind: trace.CollectiveEnd, Collective: kind.operation,
		Comm: trace.CommID(c), Peer: int32(root), Bytes: bytes, Received: bytes,
	}
	if kind.call == callBcast && r.id != root {
		end.Bytes = 0
	}
	if kind.call == callReduce && r.id != root {
		end.Received = 0
	}
	r.record(&end)
	r.leaveCall(leave)
}

// meet enters the rank's next instance on a communicator, and returns when all that it needs have.
func (r *Rank) meet(c Comm, root int) trace.Ticks {
	in := r.join(&r.engine.comms[c], root)
	in.latest = max(in.latest, r.now)
	if r.id == root {
		in.rootEntered = r.now
	}
	if in.call == callReduce && r.id != root && in.missing > 0 {
		return r.now
	}
	if in.ready() == never {
		in.sleepers = append(in.sleepers, r)
		r.sleep()
	} else {
		for _, sleeper := range in.sleepers {
			r.engine.wake(sleeper)
		}
		in.sleepers = nil
	}
	if in.call == callReduce && r.id != root {
		return r.now
	}
	return max(r.now, in.ready())
}

// ready is when the members that wait in the instance can go on, or never if that is not known yet.
func (in *instance) ready() trace.Ticks {
	switch {
	case in.call == callBcast:
		return in.rootEntered
	case in.missing > 0:
		return never
	}
	return in.latest
}

func (r *Rank) join(c *communicator, root int) *instance {
	position, isMember := c.group.Position(trace.Rank(r.id))
	if !isMember {
		r.failf("calls %s on a communicator that it is not in", callNames[r.call])
	}
	i := c.entered[position] - c.closed
	c.entered[position]++
	if i == len(c.open) {
		c.open = append(c.open, &instance{call: r.call, root: root, missing: len(c.entered), rootEntered: never})
	}
	in := c.open[i]
	if in.call != r.call || in.root != root {
		r.failf("calls %s with root %d where another calls %s with root %d", callNames[r.call], root, callNames[in.call], in.root)
	}
	if in.missing--; in.missing == 0 {
		c.open, c.closed = c.open[1:], c.closed+1
	}
	return in
}

// libraryTime is how long MPI_Init and MPI_Finalize take once all ranks are there.
const libraryTime = 10 * Microsecond

func (r *Rank) startUp() {
	r.enterCall(callInit)
	r.leaveCall(r.meet(World, noRoot) + libraryTime)
	r.engine.started, r.useful = r.now, 0
}

func (r *Rank) shutDown() {
	e := r.engine
	r.enterCall(callFinalize)
	e.finished = r.meet(World, noRoot)
	e.waits[metric.WaitFinalize] += e.finished - r.now
	r.leaveCall(e.finished + libraryTime)
}
