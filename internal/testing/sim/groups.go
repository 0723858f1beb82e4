package sim

import (
	"slices"

	"longpole/internal/metric"
	"longpole/internal/trace"
)

// AddInterComm defines an inter-communicator, for collectives without a root. They hold both groups until all have come.
func (p *Program) AddInterComm(name string, first, second []int) Comm {
	c := p.AddComm(name, slices.Concat(first, second))
	p.comms[c-1].first = len(first)
	return c
}

// CommDup blocks until all members have entered it. The copy is of no use.
func (r *Rank) CommDup(c Comm) {
	r.collective(collective{callCommDup, trace.OtherCollective, metric.WaitHandle}, c, noRoot, 0)
}

// NeighbourAlltoall exchanges a message with each of some ranks, which must name this one too.
func (r *Rank) NeighbourAlltoall(neighbours []int, bytes int64) {
	r.enterCall(callNeighbour)
	var edges []request
	for _, peer := range neighbours {
		m := Message{Peer: peer, Tag: trace.NeighbourTag, Bytes: bytes}
		r.lastRequest += 2
		r.record(&trace.Event{Time: r.now + r.margin(), Kind: trace.ReceivePost, Request: uint64(r.lastRequest)})
		edges = append(edges, request{id: r.lastRequest, transfer: r.post(m)}, r.send(callNeighbour, m, r.lastRequest-1))
	}
	r.complete(edges...)
}

// TreeReduce reduces to rank 0 of World along a binomial tree, whose messages the trace does not show.
func (r *Rank) TreeReduce(bytes int64) {
	const tag = trace.NeighbourTag + 1
	r.enterCall(callReduce)
	r.record(&trace.Event{Time: r.now, Kind: trace.CollectiveBegin})
	end, wait := trace.Event{Kind: trace.CollectiveEnd, Collective: trace.Reduce, Bytes: bytes}, metric.WaitTree
	if r.id == 0 {
		end.Received, wait = bytes, metric.EarlyReduce
	}
	r.unseen(wait, func() {
		step := 1
		for ; r.id&step == 0 && step < r.Size(); step *= 2 {
			if r.id+step < r.Size() {
				r.Recv(Message{Peer: r.id + step, Tag: tag})
			}
		}
		if r.id > 0 {
			r.Send(Message{Peer: r.id - step, Tag: tag, Bytes: bytes})
		}
	})
	end.Time = r.now
	r.record(&end)
	r.leaveCall(r.now)
}

// unseen passes messages inside the open call, which the trace does not show.
func (r *Rank) unseen(wait metric.ID, exchange func()) {
	open := r.call
	r.hidden, r.hiddenWait = true, wait
	exchange()
	r.hidden, r.call = false, open
}

// waitForSender is the metric of the open call's wait for a message.
func (r *Rank) waitForSender() metric.ID {
	switch {
	case r.call == callNeighbour:
		return metric.WaitNeighbour
	case r.hidden:
		return r.hiddenWait
	}
	return metric.LateSender
}
