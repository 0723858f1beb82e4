package live

import (
	"math"
	"slices"

	"longpole/internal/trace"
)

type envelope struct {
	comm     trace.CommID
	from, to trace.Rank
	tag      uint32
}

// A channel holds the unpaired sends and completed receives of one envelope, each in the order of their starts.
type channel struct {
	envelope
	sends, receives []*operation
	busy            bool
}

func (p *pairing) channel(e envelope) *channel {
	ch := p.channels[e]
	if ch == nil {
		ch = &channel{envelope: e}
		p.channels[e] = ch
	}
	return ch
}

func (p *pairing) touch(ch *channel) {
	if len(ch.sends) > 0 && len(ch.receives) > 0 && !ch.busy {
		ch.busy, p.busy = true, append(p.busy, ch)
	}
}

func sentOn(r *rank, e *trace.Event) envelope {
	return envelope{e.Comm, r.id, trace.Rank(e.Peer), e.Tag}
}

func (p *pairing) isUnheard(peer int32) bool {
	return trace.Rank(peer) == trace.NoRank || len(p.absent) > 0 && p.absent[trace.Rank(peer)]
}

func (p *pairing) send(r *rank, o *operation) *operation {
	if p.isUnheard(o.first().Peer) {
		p.settle(o, nil)
		return o
	}
	ch := p.channel(sentOn(r, o.first()))
	ch.sends = append(ch.sends, o)
	p.touch(ch)
	return o
}

// post makes a receive the one that its thread's latest probes saw.
func (p *pairing) post(c *call, o *operation) *operation {
	for _, probe := range c.thread.probes {
		p.need(probe, o)
		probe.missing--
	}
	c.thread.probes = nil
	return o
}

func (p *pairing) noteReceive(c *call, e *trace.Event) {
	r := c.thread.rank
	var o *operation
	if e.Kind == trace.ReceiveDone {
		o, _, _ = r.pending.End(e.Kind, e.Request)
	}
	if o == nil {
		o = p.post(c, &operation{})
	}
	p.complete(c, p.add(o, c, e), !c.traits.Has(trace.Polls))
	if p.isUnheard(e.Peer) {
		p.settle(o, nil)
		return
	}
	ch := p.channel(envelope{e.Comm, trace.Rank(e.Peer), r.id, e.Tag})
	at := len(ch.receives)
	for at > 0 && ch.receives[at-1].number > o.number {
		at--
	}
	ch.receives = slices.Insert(ch.receives, at, o)
	p.touch(ch)
}

func (p *pairing) cancel(r *rank, request uint64) {
	o, _, _ := r.pending.End(trace.Cancel, request)
	if o == nil || o.settled {
		return
	}
	if ch := p.channels[sentOn(r, o.first())]; ch != nil && o.kind == trace.SendStart {
		ch.sends = slices.DeleteFunc(ch.sends, func(other *operation) bool { return other == o })
		p.dropIfEmpty(ch)
	}
	// Only probes need a receive that is pending, and they go on to the next.
	for _, probe := range o.waiting {
		probe.needs, probe.thread.probes = nil, append(probe.thread.probes, probe)
	}
}

func (p *pairing) dropIfEmpty(ch *channel) {
	if len(ch.sends)+len(ch.receives) == 0 {
		delete(p.channels, ch.envelope)
	}
}

// pairMessages pairs sends and receives in order, as far as that is certain. Unless the second send came too late
// for a receive, it is not while the first may yet be cancelled, or turn out to belong to a receive that is still pending.
func (p *pairing) pairMessages(now trace.Ticks, last bool) {
	oldest := map[*rank]int64{}
	busy := p.busy
	p.busy = nil
	for _, ch := range busy {
		for len(ch.sends) > 0 && len(ch.receives) > 0 {
			send, receive := ch.sends[0], ch.receives[0]
			r := receive.records[0].call.thread.rank
			if _, known := oldest[r]; !known {
				oldest[r] = r.oldestPosting(now - p.patience)
			}
			inDoubt := oldest[r] < receive.number || send.last().Kind == trace.SendStart && send.first().Time > now-p.patience
			if inDoubt && !last && len(ch.sends) > 1 && ch.sends[1].first().Time <= receive.last().Time {
				break
			}
			group := []*operation{send, receive}
			p.settle(send, group)
			p.settle(receive, group)
			ch.sends[0], ch.receives[0] = nil, nil
			ch.sends, ch.receives = ch.sends[1:], ch.receives[1:]
		}
		ch.busy = false
		p.touch(ch)
		p.dropIfEmpty(ch)
	}
}

// oldestPosting is the number of the first pending receive that was posted after a time.
func (r *rank) oldestPosting(after trace.Ticks) int64 {
	oldest := int64(math.MaxInt64)
	for kind, o := range r.pending.Pending {
		if kind == trace.ReceivePost && o.first().Time > after {
			oldest = min(oldest, o.number)
		}
	}
	return oldest
}
