package kineto

import (
	"longpole/internal/trace"
)

// describeGloo takes an operator of c10d or an annotation of gloo. They say nothing unless shapes were recorded.
func describeGloo(m *meaning, r *record) detail {
	d := detail{number: -1, tag: -1, peer: trace.NoRank, group: -1, comm: trace.NoComm, collective: m.collective}
	if r.inputs == nil {
		return d
	}
	switch {
	case m.role >= glooCollective:
		d.in = r.firstInputBytes()
	case m.anySource:
		d.tag = r.inputs.item(2).number()
	case m.role != collectiveOperator:
		d.peer, d.tag = trace.Rank(r.inputs.item(2).number()), r.inputs.item(3).number()
	case m.collective == trace.Broadcast:
		d.peer = trace.Rank(r.inputs.item(2).number())
	case m.collective == trace.Reduce, m.collective == trace.Gather, m.collective == trace.Scatter:
		d.peer = trace.Rank(r.inputs.item(3).number())
	}
	return d
}

// pairMessages makes one call of each of gloo's sends and receives on a thread. Its annotation starts in the
// operator and lasts until wait() returns, so that it crosses the operator and, after isend or irecv, anything else.
func (c *converter) pairMessages(l *lane) {
	if l.has[glooSend]+l.has[glooReceive] == 0 {
		return
	}
	// ends has those of the annotations and operators that are open, and call the position of the latest operator.
	var ends []trace.Ticks
	call := int64(-1)
	for i := l.first; i < l.end; i++ {
		s := *c.spans.At(i)
		for len(ends) > 0 && ends[len(ends)-1] <= s.From {
			ends = ends[:len(ends)-1]
		}
		switch r := c.roleOf(&s); {
		case r == sendOperator || r == receiveOperator:
			call = i
		case r == glooSend || r == glooReceive:
			if call < 0 || (c.roleOf(c.spans.At(call)) == sendOperator) != (r == glooSend) {
				call = i
			}
			c.pairMessage(l, call, i, len(ends) > 0 && ends[len(ends)-1] < s.To)
			call = -1
		case !r.isFrame() && len(ends) < maxDepth:
			ends = append(ends, s.To)
		}
	}
}

// pairMessage takes the positions of an operator and its annotation, which are the same if the first is missing.
func (c *converter) pairMessage(l *lane, call, lasting int64, outlastsCaller bool) {
	operator, annotation := *c.spans.At(call), *c.spans.At(lasting)
	d := c.detailOf(&operator)
	d.in, d.comm, d.action = c.detailOf(&annotation).in, c.glooMessages(), receives
	if c.roleOf(&annotation) == glooSend {
		d.action = sends
	}
	if d.peer >= trace.Rank(len(c.defs.Processes)) || !c.glooPlacesAreRanks() {
		d.peer = trace.NoRank
	}
	d.lasts = trace.Span{From: operator.From, To: max(operator.To, annotation.To)}
	*c.details.Edit(operator.detail - 1) = d
	c.spans.Edit(lasting).flags |= dropped

	// A call blocks if nothing but the library's own frames comes before its end.
	blocking, next := !outlastsCaller, lasting+1
	for ; blocking && next < l.end && c.spans.At(next).From < annotation.To; next++ {
		s := c.spans.At(next)
		blocking = s.From < operator.To || c.roleOf(s) == libraryFrame
	}
	if blocking {
		for inner := call + 1; inner < next; inner++ {
			if s := c.spans.Edit(inner); s.flags&launched == 0 {
				s.flags |= dropped
			}
		}
		operator.To, operator.meaning = d.lasts.To, annotation.meaning
	} else {
		if call == lasting {
			operator.To = operator.From
		}
		operator.id, operator.meaning = c.newID(), c.nonBlocking(d.action)
		c.hand(l, max(d.lasts.To-1, operator.To), handover{kind: completesMessage, id: operator.id, until: d.lasts.To, detail: operator.detail})
	}
	operator.flags |= carriesMessage
	*c.spans.Edit(call) = operator
}

func (c *converter) nonBlocking(a action) int32 {
	if a == sends {
		return c.meaningOf(annotations, value("gloo:isend"))
	}
	return c.meaningOf(annotations, value("gloo:irecv"))
}

// followGloo pairs each collective on gloo's workers with the operator that queued it, in the order of their starts.
func (c *converter) followGloo() {
	const maxQueued = 1 << 12
	comms, counts := c.groupWorkers(), map[trace.CommID]int64{}
	queued := map[trace.Collective][]int64{}
	// gloo has no reduce-scatter, and makes one or several all-reduces of it.
	scattering := int64(-1)
	c.glooSpans.Drain(func(r *reference) {
		s := *c.spans.At(r.span)
		kind := c.meanings[s.meaning].collective
		if c.roleOf(&s) == collectiveOperator {
			if kind == trace.ReduceScatter {
				kind = trace.AllReduce
			}
			queued[kind] = append(queued[kind][max(0, len(queued[kind])-maxQueued):], r.span)
			return
		}
		call := int64(-1)
		if len(queued[kind]) > 0 {
			call, queued[kind], scattering = queued[kind][0], queued[kind][1:], -1
		} else if kind == trace.AllReduce {
			call = scattering
		}
		d := c.detailOf(&s)
		if d.comm = comms[c.lanes[s.lane]]; d.comm != trace.NoComm {
			d.action, d.number, d.out = meets, counts[d.comm], d.in
			counts[d.comm]++
		}
		if call >= 0 {
			operator := *c.spans.At(call)
			if c.meanings[operator.meaning].collective == trace.ReduceScatter {
				scattering = call
			}
			d.peer = c.memberAt(d.comm, c.detailOf(&operator).peer)
			c.handToGloo(call, r.span)
		}
		*c.details.Edit(s.detail - 1) = d
	})
}

// handToGloo takes the positions of an operator and of its work.
func (c *converter) handToGloo(call, work int64) {
	operator, id := *c.spans.At(call), c.newID()
	caller := c.lanes[operator.lane]
	c.startWork(work, id)
	c.hand(caller, operator.From, handover{kind: launches, id: id})
	lasts := c.spans.At(work).Span
	waiting, found := c.findWait(caller, call, lasts)
	if !found && caller.isQueue {
		// The backward pass ends with a wait, and meanwhile it is the main thread that has a gap.
		caller = c.threads[0]
		waiting, found = c.findWait(caller, call, lasts)
	}
	if !found {
		c.hand(caller, max(lasts.To, operator.To), handover{kind: owesGloo, id: id, until: lasts.To})
		return
	}
	// A worker may lose its core between waking the caller and ending its annotation.
	lasts.To = min(lasts.To, waiting.To)
	c.spans.Edit(work).To = lasts.To
	c.hand(caller, waiting.From, handover{kind: awaitsGloo, id: id, until: lasts.To})
}

// findWait looks for the gap in which a thread waits for some work: one that ends about when that does.
// The gap straight after the operator is preferred, and then the one that has most time in common with the work.
func (c *converter) findWait(l *lane, call int64, work trace.Span) (best gap, found bool) {
	// No collective is over in less than quickest. A caller seldom wakes more than early before the annotation ends.
	const quickest, early = 60e3, 1.5e6
	operator := *c.spans.At(call)
	var bestScore trace.Ticks
	for i := c.gapAfter(l, max(operator.From, work.To-wakeUp)); i < l.endGap; i++ {
		g := *c.gaps.At(i)
		direct, length := g.follows == call, g.To-g.From
		if g.From > max(work.To, operator.To) {
			break
		}
		fits := g.operator == noOperator && (!l.isQueue || direct) || g.operator != noOperator && g.operator <= operator.From
		switch late := g.To - work.To; {
		case late < 0:
			fits = fits && g.To >= work.From+quickest && (length >= -late || direct && -late <= early)
		case !direct:
			afterBackward := g.follows >= 0 && c.roleOf(c.spans.At(g.follows)) == backwardOperator
			fits = fits && g.From < work.To && (afterBackward || late <= max(wakeUp, length/10))
		}
		score := min(g.To, work.To) - max(g.From, operator.From)
		if direct {
			score += maxTicks
		}
		if fits && (!found || score > bestScore) {
			best, bestScore, found = g, score, true
		}
	}
	return best, found
}
