package live

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

const finalizeComm = analysis.FinalizeComm

// A series is those collectives of a communicator that match in order, as in analysis.FirstInstance.
type series struct {
	comm        trace.CommID
	nonBlocking bool
	of          uint8
}

func seriesOf(e *trace.Event) series {
	return series{e.Comm, e.Kind != trace.CollectiveEnd, e.Collective.Series()}
}

type instanceID struct {
	series
	number int64
}

// members is nil for a communicator whose collectives are not analysed.
func (p *pairing) members(comm trace.CommID) *trace.Group {
	if comm == trace.NoComm || p.defs.Comms[comm].Everyone() == trace.NoGroup {
		return nil
	}
	return &p.defs.Groups[p.defs.Comms[comm].Everyone()]
}

func (p *pairing) isAnalysed(r *rank, e *trace.Event) bool {
	group := p.members(e.Comm)
	if group == nil {
		return false
	}
	_, isMember := group.Position(r.id)
	return isMember
}

func (p *pairing) noteCollective(c *call, e *trace.Event) {
	r := c.thread.rank
	switch {
	case e.Kind == trace.CollectiveBegin:
		c.begin = e.Time
	case !p.isAnalysed(r, e):
	case e.Kind == trace.CollectiveEnd:
		c.collective = p.add(&operation{}, c, &trace.Event{Time: c.begin, Kind: trace.CollectiveBegin})
		p.add(c.collective, c, e).instance = r.nextInstance(seriesOf(e))
	case e.Kind == trace.CollectiveStart:
		r.pending.Start(e.Kind, e.Request, p.add(&operation{instance: r.nextInstance(seriesOf(e))}, c, e))
	default:
		o, _, _ := r.pending.End(e.Kind, e.Request)
		if o == nil {
			o = &operation{instance: r.nextInstance(seriesOf(e))}
		}
		p.complete(c, p.add(o, c, e), !c.traits.Has(trace.Polls))
		p.join(o)
	}
}

func (r *rank) nextInstance(s series) instanceID {
	r.collectives[s]++
	return instanceID{s, r.collectives[s] - 1}
}

// isWhole reports whether all of a communicator's members are recorded.
func (p *pairing) isWhole(comm trace.CommID) bool {
	if len(p.absent) == 0 || comm == finalizeComm {
		return len(p.absent) == 0
	}
	if _, known := p.whole[comm]; !known {
		p.whole[comm] = !slices.ContainsFunc(p.members(comm).Members, func(id trace.Rank) bool { return p.absent[id] })
	}
	return p.whole[comm]
}

// join adds a member that has completed, and settles the instance if that was the last.
func (p *pairing) join(o *operation) {
	if !p.isWhole(o.instance.comm) {
		p.settle(o, nil)
		return
	}
	size := len(p.defs.Processes)
	if o.instance.comm != finalizeComm {
		size = len(p.members(o.instance.comm).Members)
	}
	members := append(p.instances[o.instance], o) //nolint:gocritic // It is stored below.
	if len(members) < size {
		p.instances[o.instance] = members
		return
	}
	delete(p.instances, o.instance)
	for _, member := range members {
		p.settle(member, members)
	}
}
