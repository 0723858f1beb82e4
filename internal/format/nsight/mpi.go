package nsight

import (
	"slices"
	"strings"

	"longpole/internal/table"
	"longpole/internal/trace"
)

// An mpiCall is a row of one of the tables of MPI's calls. A call with several requests, or two messages, has a row for each.
type mpiCall struct {
	// comm is a position in export.commKeys, or none. peer is a place in it, and negative for MPI's special values.
	comm, peer, tag  int64
	bytes, received  int64
	handle, repeated int64
}

// An action is what a call of MPI does.
type action uint8

const (
	noAction action = iota
	sends
	receives
	sendsAndReceives
	startsSend
	postsReceive
	preparesSend
	preparesReceive
	startsPrepared
	completes
	// mayComplete lists requests of which only some need be complete.
	mayComplete
	meets
	startsMeeting
)

var actions = map[string]action{
	"send": sends, "bsend": sends, "ssend": sends, "rsend": sends, "recv": receives, "mrecv": receives,
	"sendrecv": sendsAndReceives, "sendrecv_replace": sendsAndReceives,
	"isend": startsSend, "ibsend": startsSend, "issend": startsSend, "irsend": startsSend, "irecv": postsReceive, "imrecv": postsReceive,
	"send_init": preparesSend, "bsend_init": preparesSend, "ssend_init": preparesSend, "rsend_init": preparesSend, "recv_init": preparesReceive,
	"start": startsPrepared, "startall": startsPrepared, "wait": completes, "waitall": completes,
	"waitany": mayComplete, "waitsome": mayComplete, "test": mayComplete, "testall": mayComplete, "testany": mayComplete, "testsome": mayComplete,
}

var collectives = map[string]trace.Collective{
	"barrier": trace.Barrier, "bcast": trace.Broadcast, "scatter": trace.Scatter, "scatterv": trace.ScatterV, "gather": trace.Gather,
	"gatherv": trace.GatherV, "reduce": trace.Reduce, "allgather": trace.AllGather, "allgatherv": trace.AllGatherV,
	"alltoall": trace.AllToAll, "alltoallv": trace.AllToAllV, "alltoallw": trace.AllToAllW, "allreduce": trace.AllReduce,
	"reduce_scatter": trace.ReduceScatter, "reduce_scatter_block": trace.ReduceScatterBlock, "scan": trace.Scan, "exscan": trace.ExScan,
}

func actionOf(name string) (action, trace.Collective) {
	call := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(name), "mpi_"), "_c")
	if collective, ok := collectives[call]; ok {
		return meets, collective
	}
	if collective, ok := collectives[strings.TrimPrefix(call, "i")]; ok {
		return startsMeeting, collective
	}
	return actions[call], trace.OtherCollective
}

func hasRoot(c trace.Collective) bool { return c >= trace.Broadcast && c <= trace.Reduce }

func (x *export) readMPI() {
	x.db.each("MPI_RANKS", "globalTid rank", func(r *row) {
		if owner, rank := r.integer(0), r.integer(1); owner != null && rank >= 0 && rank < trace.MaxRanks {
			x.process(owner >> idBits).Rank = rank
		}
	})
	x.readCommunicators()
	const columns = "start end globalTid textId requestHandle? commHandle? commUid? size? recvSize? tag? "
	x.db.each("MPI_P2P_EVENTS", columns+"remoteRank?", x.addMPI)
	x.db.each("MPI_COLLECTIVES_EVENTS", columns+"rootRank?", x.addMPI)
	x.db.each("MPI_START_WAIT_EVENTS", columns+"remoteRank?", x.addMPI)
	x.db.each("MPI_OTHER_EVENTS", columns+"remoteRank?", x.addMPI)
}

func (x *export) addMPI(r *row) {
	var position int64
	if x.into != nil {
		position = x.into.mpi.Len()
	}
	id := x.names.ofID(rangeName, r.integer(3))
	t := x.addSpan(r, inMPI, id, position)
	if t == nil {
		return
	}
	// MPI's negative values may be stored without their sign.
	signed := func(value int64) int64 {
		if value == null {
			return none
		}
		return int64(int32(value))
	}
	call := mpiCall{comm: none, peer: signed(r.integer(10)), tag: signed(r.integer(9)), bytes: r.integer(7), received: r.integer(8), handle: r.integer(4)}
	if n := x.names.all[id]; n.action != noAction && (n.action < startsPrepared || n.action >= meets) {
		key, use := x.useComm(t.process, r.integer(0), r.integer(5), r.integer(6))
		if n.action >= meets {
			use.Collectives++
		}
		if (n.action < meets || hasRoot(n.collective)) && call.peer < trace.MaxRanks {
			use.Highest = max(use.Highest, call.peer)
		}
		if _, known := x.commKeyAt[key]; !known {
			x.commKeyAt[key], x.commKeys = int64(len(x.commKeys)), append(x.commKeys, key)
		}
		call.comm = x.commKeyAt[key]
	}
	if x.into != nil {
		*x.into.mpi.Add() = call
	}
}

// repeatFinder marks the rows of tests and the like whose request is named again later, and so was not yet complete. It takes calls in the order of time.
type repeatFinder struct {
	calls *table.Spill[mpiCall]
	// latest takes a process and a request to its last row, if that may have completed it.
	latest map[[2]int64]int64
}

func (f *repeatFinder) take(p *process, a action, position int64) {
	key := [2]int64{p.ID, f.calls.At(position).handle}
	if before, ok := f.latest[key]; ok && (a == completes || a == mayComplete) {
		f.calls.Edit(before).repeated = 1
	}
	if delete(f.latest, key); a == mayComplete {
		f.latest[key] = position
	}
}

// mpiWriter makes the events of one rank's calls.
type mpiWriter struct {
	*translator
	process *process
	// pending and prepared take a request's handle to the event that completes it.
	pending, prepared map[int64]trace.Event
	requests          uint64
}

// call writes the events at the start of a call, and returns those for its end. rows are in the file's order.
func (w *mpiWriter) call(n *name, at trace.Ticks, rows []int64) (atEnd []trace.Event) {
	slices.Sort(rows)
	for i, position := range rows {
		c, a := *w.into.mpi.At(position), n.action
		if a == sendsAndReceives && len(rows) != 2 {
			w.unplaced++
			continue
		} else if a == sendsAndReceives {
			a = []action{sends, receives}[i]
		}
		var done trace.Event
		var ok bool
		switch a {
		case noAction:
		case completes, mayComplete:
			if done, ok = w.pending[c.handle]; ok && c.repeated == 0 {
				delete(w.pending, c.handle)
				atEnd = append(atEnd, done)
			}
		case startsPrepared:
			if done, ok = w.prepared[c.handle]; ok {
				w.start(at, c.handle, done)
			}
		case meets:
			if done, ok = w.collective(&c, n.collective); ok {
				w.out.Write(&trace.Event{Time: at, Kind: trace.CollectiveBegin})
				atEnd = append(atEnd, done)
			}
		case startsMeeting:
			if done, ok = w.collective(&c, n.collective); ok {
				done.Kind = trace.CollectiveDone
				w.start(at, c.handle, done)
			}
		default:
			atEnd = w.message(a, &c, at, atEnd)
		}
	}
	return atEnd
}

func (w *mpiWriter) message(a action, c *mpiCall, at trace.Ticks, atEnd []trace.Event) []trace.Event {
	delete(w.prepared, c.handle)
	comm, id := w.comm(c.comm)
	receiving := a == receives || a == postsReceive || a == preparesReceive
	if comm == nil || c.peer < 0 || c.tag < 0 {
		// A send to MPI_PROC_NULL is no message. A receive from it looks like one from anyone, as libraries number them differently.
		if comm == nil || receiving && (c.bytes != 0 || c.peer >= 0) {
			w.unplaced++
		}
		return atEnd
	}
	peer, present := comm.Members[c.peer]
	if !present {
		w.defs.OmitsMessages = true
		return atEnd
	}
	e := trace.Event{Time: at, Kind: trace.SendDone, Comm: id, Peer: int32(peer), Tag: uint32(c.tag), Bytes: max(0, c.bytes)}
	if receiving {
		e.Kind = trace.ReceiveDone
	}
	switch a {
	case sends:
		e.Kind = trace.Send
		w.out.Write(&e)
	case receives:
		e.Kind = trace.Receive
		return append(atEnd, e)
	case preparesSend, preparesReceive:
		w.prepared[c.handle] = e
	default:
		w.start(at, c.handle, e)
	}
	return atEnd
}

// start begins a request. An earlier one with its handle is complete by now, even if no recorded call says so.
func (w *mpiWriter) start(at trace.Ticks, handle int64, done trace.Event) {
	if earlier, ok := w.pending[handle]; ok {
		earlier.Time = at
		w.out.Write(&earlier)
	}
	w.requests++
	done.Time, done.Request = at, w.requests
	w.pending[handle] = done
	switch done.Kind {
	case trace.SendDone:
		done.Kind = trace.SendStart
	case trace.ReceiveDone:
		done.Kind = trace.ReceivePost
	default:
		done.Kind = trace.CollectiveStart
	}
	w.out.Write(&done)
}

func (w *mpiWriter) collective(c *mpiCall, is trace.Collective) (trace.Event, bool) {
	comm, id := w.comm(c.comm)
	if comm == nil || !comm.Whole {
		w.unplaced++
		return trace.Event{}, false
	}
	e := trace.Event{Kind: trace.CollectiveEnd, Collective: is, Comm: id, Peer: int32(trace.NoRank), Bytes: max(0, c.bytes), Received: max(0, c.received)}
	if c.bytes == null || c.received == null {
		e.Bytes = max(e.Bytes, e.Received)
		e.Received = e.Bytes
	}
	sized := c.bytes != null || c.received != null
	root, present := comm.Members[c.peer]
	switch {
	case is == trace.Barrier:
	case hasRoot(is) && c.peer >= 0 && !present:
		// All members know that the root is missing, so all leave the call out.
		return e, false
	case hasRoot(is) && present && (sized || root == w.process.rank):
		e.Peer = int32(root)
	case hasRoot(is) || !sized:
		e.Peer = int32(trace.Unstated)
	}
	return e, true
}
