package live

import (
	"longpole/internal/trace"
)

// An operation is one rank's side of a message or a collective.
type operation struct {
	// number orders a rank's operations by their starts.
	number int64
	kind   trace.Kind
	// records holds its start and its completion, or the one record that is both.
	records [2]record
	count   int
	// settled is set once its partners are known. group then holds them and itself, unless there are none.
	settled bool
	group   []*operation
	// waiting holds the calls that need it until then.
	waiting []*call
	// instance is that of a collective.
	instance instanceID
	inWindow bool
}

// A record is an event of a call. Calls do not point to their records, or all the past would stay reachable.
type record struct {
	call   *call
	number int64
	event  trace.Event
}

func (o *operation) first() *trace.Event { return &o.records[0].event }
func (o *operation) last() *trace.Event  { return &o.records[o.count-1].event }

// pairing finds out when all that a call may have waited for has happened.
type pairing struct {
	defs     *trace.Definitions
	patience trace.Ticks
	records  int64
	channels map[envelope]*channel
	// busy holds the channels that have both sends and receives.
	busy      []*channel
	instances map[instanceID][]*operation
	done      []*call
	windows   windows
	// absent holds the ranks that are not recorded, for which nothing must be kept. whole says which communicators have none.
	absent map[trace.Rank]bool
	whole  map[trace.CommID]bool
}

func newPairing(defs *trace.Definitions, patience trace.Ticks) *pairing {
	return &pairing{
		defs: defs, patience: patience, windows: newWindows(), channels: map[envelope]*channel{},
		instances: map[instanceID][]*operation{}, absent: map[trace.Rank]bool{}, whole: map[trace.CommID]bool{},
	}
}

func (p *pairing) enter(c *call) {
	switch {
	case c.traits.Has(trace.Probes):
		c.missing++
		c.thread.probes = append(c.thread.probes, c)
	case c.traits.Has(trace.Finalize) && c.thread.index == 0:
		c.collective = &operation{instance: c.thread.rank.nextInstance(series{comm: finalizeComm})}
	}
}

// leave joins a blocking collective only now, so that all its members are ready in the same window.
func (p *pairing) leave(c *call) {
	if o := c.collective; o != nil {
		p.need(c, o)
		p.join(o)
	}
	c.collective = nil
	p.release(c)
}

func (p *pairing) release(c *call) {
	if c.missing--; c.missing == 0 && len(c.needs) > 0 {
		p.done = append(p.done, c)
	}
}

func (p *pairing) need(c *call, o *operation) {
	if c.needs = append(c.needs, o); !o.settled {
		c.missing++
		o.waiting = append(o.waiting, c)
	}
}

func (p *pairing) settle(o *operation, group []*operation) {
	o.settled, o.group = true, group
	for _, c := range o.waiting {
		p.release(c)
	}
	o.waiting = nil
}

// add gives an operation a record. Its number serves as a request id that is never used twice.
func (p *pairing) add(o *operation, c *call, e *trace.Event) *operation {
	if p.records++; o.count == 0 {
		o.number, o.kind = p.records, e.Kind
	}
	o.records[o.count] = record{c, p.records, *e}
	o.records[o.count].event.Request = uint64(o.number)
	o.count++
	return o
}

// note takes an event inside a call.
func (p *pairing) note(c *call, e *trace.Event) {
	r := c.thread.rank
	switch e.Kind {
	case trace.Send:
		p.complete(c, p.send(r, p.add(&operation{}, c, e)), c.traits.Has(trace.AwaitsReceiver))
	case trace.SendStart:
		r.pending.Start(e.Kind, e.Request, p.send(r, p.add(&operation{}, c, e)))
	case trace.SendDone:
		if o, _, _ := r.pending.End(e.Kind, e.Request); o != nil {
			p.complete(c, p.add(o, c, e), c.traits.Has(trace.AwaitsReceiver))
		}
	case trace.ReceivePost:
		r.pending.Start(e.Kind, e.Request, p.post(c, p.add(&operation{}, c, e)))
	case trace.Receive, trace.ReceiveDone:
		p.noteReceive(c, e)
	case trace.Polled:
		if c.polled = true; c.traits.Has(trace.Polls) {
			c.traits = c.traits&^trace.Polls | trace.AwaitsReceiver
		} else if c.traits.Has(trace.Peeks) {
			c.traits |= trace.Probes
			p.enter(c)
		}
	case trace.Cancel:
		p.cancel(r, e.Request)
	case trace.CollectiveBegin, trace.CollectiveEnd, trace.CollectiveStart, trace.CollectiveDone:
		p.noteCollective(c, e)
	case trace.WindowSync, trace.WindowLock, trace.WindowUnlock:
		p.noteWindow(c, e)
	}
}

func (p *pairing) complete(c *call, o *operation, mayWait bool) {
	if mayWait {
		p.need(c, o)
	}
}

// ready returns the calls that have become ready since it was last asked. After the last window, all are.
func (p *pairing) ready(now trace.Ticks, last bool) []*call {
	p.pairMessages(now, last)
	p.pairLocks(now)
	if last {
		for _, ch := range p.channels {
			p.abandon(ch.sends)
			p.abandon(ch.receives)
		}
		for _, members := range p.instances {
			p.abandon(members)
		}
	}
	done := p.done
	p.done = nil
	return done
}

func (p *pairing) abandon(operations []*operation) {
	for _, o := range operations {
		p.settle(o, nil)
	}
}
