package conformance

import (
	"slices"

	"longpole/internal/trace"
	"longpole/internal/trace/mpi"
)

// A channel is an envelope. Its k-th send matches its k-th receive.
type channel struct {
	comm     trace.CommID
	from, to int
	tag      uint32
	// sent and posted hold the times of its sends and receives.
	sent, posted []trace.Ticks
}

// message is the event for one end of the k-th message.
func (c *channel) message(kind trace.Kind, k int) trace.Event {
	e := trace.Event{Kind: kind, Comm: c.comm, Tag: c.tag, Peer: int32(c.from), Bytes: int64(k % 4 * 512)}
	if kind == trace.Send || kind == trace.SendStart {
		e.Peer = int32(c.to)
	}
	return e
}

type request struct {
	// done is the event that ends it.
	done trace.Event
	// ready makes the other ranks do their part, and says when it can end.
	ready func() trace.Ticks
}

type requestID struct {
	rank int
	id   uint64
}

func atOnce() trace.Ticks { return 0 }

func (g *generator) addChannel() {
	c := channel{comm: g.someComm(), tag: pick[uint32](g, 0, 0, 1, 70000, trace.NeighbourTag)}
	members := g.members[c.comm]
	order := g.random.Perm(len(members))
	c.from, c.to = int(members[order[0]]), int(members[order[1]])
	switch {
	case g.oneIn(10):
		c.comm, c.to = pick(g, c.comm, self), c.from
	case (c.from+c.to)%2 == 1 && g.oneIn(5):
		c.comm = evenToOdd
	}
	if !slices.ContainsFunc(g.channels, func(o *channel) bool {
		return o.comm == c.comm && o.from == c.from && o.to == c.to && o.tag == c.tag
	}) {
		g.channels = append(g.channels, &c)
	}
}

// start records the start of a request under the lowest free id.
func (g *generator) start(a *actor, e trace.Event, r *request, uses ...any) trace.Ticks {
	for slices.ContainsFunc(g.pending[a.rank], func(open *request) bool { return open.done.Request == e.Request }) {
		e.Request++
	}
	r.done.Request = e.Request
	g.pending[a.rank] = append(g.pending[a.rank], r)
	return g.emit(a, e, append(uses, requestID{a.rank, e.Request})...)
}

func (g *generator) finish(a *actor, r *request) {
	a.await(r.ready())
	g.emit(a, r.done, requestID{a.rank, r.done.Request})
	g.pending[a.rank] = slices.DeleteFunc(g.pending[a.rank], func(open *request) bool { return open == r })
}

// sentAt is the time of a channel's k-th send, which it brings about if need be.
func (g *generator) sentAt(c *channel, k int) trace.Ticks {
	for len(c.sent) <= k {
		g.send(c, false)
	}
	return c.sent[k]
}

func (g *generator) postedAt(c *channel, k int) trace.Ticks {
	for len(c.posted) <= k {
		g.receive(c)
	}
	return c.posted[k]
}

func (g *generator) send(c *channel, mayBlock bool) {
	a, k := g.actorOf(c.from), len(c.sent)
	name := pick(g, "MPI_Send", "MPI_Send", "MPI_Bsend", "MPI_Isend", "MPI_Isend", "MPI_Issend", "MPI_Ibsend", "MPI_Start")
	mayBlock = mayBlock && c.from != c.to
	if mayBlock && g.oneIn(5) {
		name = "MPI_Ssend"
	} else if k < len(c.posted) && g.oneIn(5) {
		name = pick(g, "MPI_Rsend", "MPI_Irsend")
		a.await(c.posted[k])
	}
	ready := atOnce
	if name == "MPI_Ssend" || name == "MPI_Issend" || (name == "MPI_Isend" || name == "MPI_Send" && mayBlock) && g.oneIn(2) {
		ready = func() trace.Ticks { return g.postedAt(c, k) }
	}
	defer g.call(a, name)()
	if slices.Contains([]string{"MPI_Send", "MPI_Ssend", "MPI_Bsend", "MPI_Rsend"}, name) {
		c.sent = append(c.sent, g.emit(a, c.message(trace.Send, k), &c.sent))
		a.await(ready())
		return
	}
	c.sent = append(c.sent, g.start(a, c.message(trace.SendStart, k), &request{trace.Event{Kind: trace.SendDone}, ready}, &c.sent))
}

func (g *generator) receive(c *channel) {
	a, k := g.actorOf(c.to), len(c.posted)
	arrival := func() trace.Ticks { return g.sentAt(c, k) }
	r := &request{c.message(trace.ReceiveDone, k), arrival}
	post := func() { c.posted = append(c.posted, g.start(a, trace.Event{Kind: trace.ReceivePost}, r, &c.posted)) }
	inCall := func(name string, from trace.Ticks, records func()) {
		defer g.call(a, name)()
		a.await(from)
		records()
	}
	if g.oneIn(6) {
		name, sent := pick(g, "MPI_Probe", "MPI_Probe", "MPI_Iprobe"), arrival()
		g.spin(a, name, sent)
		inCall(name, sent, func() {})
	}
	switch g.random.IntN(10) {
	case 0:
		inCall("MPI_Mprobe", arrival(), post)
		inCall("MPI_Mrecv", 0, func() { g.finish(a, r) })
	case 1, 2, 3, 4:
		inCall(pick(g, "MPI_Irecv", "MPI_Irecv", "MPI_Start"), 0, post)
	default:
		sent := arrival()
		inCall("MPI_Recv", 0, func() {
			entered := a.now
			a.await(sent)
			g.emit(a, c.message(trace.Receive, k), &c.posted)
			c.posted = append(c.posted, entered)
		})
	}
}

// cancel starts a send or a receive that will match nothing.
func (g *generator) cancel(c *channel) {
	a, name, e := g.actorOf(c.to), "MPI_Irecv", trace.Event{Kind: trace.ReceivePost}
	if g.oneIn(2) {
		a, name, e = g.actorOf(c.from), "MPI_Isend", c.message(trace.SendStart, 1)
	}
	defer g.call(a, name)()
	g.start(a, e, &request{trace.Event{Kind: trace.Cancel}, atOnce})
}

// spin makes polls that find nothing until a time, if the name is a poll's. Their times follow from it, so some have work between them.
func (g *generator) spin(a *actor, name string, until trace.Ticks) {
	if !callTraits[name].Has(trace.Repeats) || slices.ContainsFunc(a.open, mpi.IsCall) {
		return
	}
	for stream := &g.events[a.rank][a.thread]; a.now < until; a.now += 1 + until%5/4*(a.now%4) {
		*stream = append(*stream, trace.Event{Time: a.now, Kind: trace.Enter, Region: g.regionID(name)})
		a.now += (until-a.now)/(2+until%7) + 1
		*stream = append(*stream, trace.Event{Time: a.now, Kind: trace.Leave, Region: g.regionID(name)})
	}
}

// complete ends some of a rank's requests, in any order.
func (g *generator) complete(a *actor) {
	chosen := slices.Clone(g.pending[a.rank])
	g.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	if len(chosen) == 0 || g.oneIn(10) {
		defer g.call(a, "MPI_Test")()
		g.emit(a, trace.Event{Kind: trace.Mark})
		return
	}
	name := pick(g, "MPI_Waitall", "MPI_Waitall", "MPI_Waitall", "MPI_Waitsome", "MPI_Testall", "MPI_Testsome")
	if g.oneIn(2) {
		name, chosen = pick(g, "MPI_Wait", "MPI_Wait", "MPI_Wait", "MPI_Waitany", "MPI_Test", "MPI_Testany"), chosen[:1]
	}
	var ready trace.Ticks
	for _, r := range chosen {
		ready = max(ready, r.ready())
	}
	g.spin(a, name, ready)
	defer g.call(a, name)()
	for _, r := range chosen {
		if c := pick(g, g.channels...); g.nested && c.to == a.rank {
			g.receive(c)
		}
		g.finish(a, r)
	}
}

// shift passes a message round a communicator with MPI_Sendrecv.
func (g *generator) shift() {
	comm := g.someComm()
	members := g.members[comm]
	distance := 1 + g.random.IntN(len(members))
	incoming, leave := map[trace.Rank]*channel{}, map[trace.Rank]func(){}
	for i, rank := range members {
		a, to := g.actors[rank][0], members[(i+distance)%len(members)]
		c := &channel{comm: comm, from: int(rank), to: int(to), tag: 9}
		leave[rank], incoming[to] = g.call(a, pick(g, "MPI_Sendrecv", "MPI_Sendrecv_replace")), c
		c.sent = append(c.sent, g.emit(a, c.message(trace.Send, 1)))
	}
	for _, rank := range members {
		a := g.actors[rank][0]
		a.await(incoming[rank].sent[0])
		g.emit(a, incoming[rank].message(trace.Receive, 1))
		leave[rank]()
	}
}

// drain gives every message both its ends, and completes all requests but a few sends.
func (g *generator) drain() {
	for busy := true; busy; {
		busy = false
		for _, c := range g.channels {
			if last := max(len(c.sent), len(c.posted)) - 1; last >= 0 {
				g.sentAt(c, last)
				g.postedAt(c, last)
			}
		}
		for rank, open := range g.pending {
			if slices.ContainsFunc(open, func(r *request) bool { return r.done.Kind != trace.SendDone }) || len(open) > 1 {
				busy = true
				g.complete(g.actorOf(rank))
			}
		}
	}
}
