package message

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// depend makes a message one node, named after its send, which its receive reads. Both ends
// decide alike, from the same facts, whether the send needs the receive too.
func (r *resolver) depend(number int64, op *analysis.Op, other *analysis.MessageEnd) {
	d := r.dependencies.Add()
	d.Order, d.Begin, d.Ready = analysis.KeyOf(r.main, number), 0, other.Enter-op.Enter
	d.Feeds, d.Reads = analysis.NoNode, analysis.NoNode
	if op.Flags.Has(analysis.IsSend) {
		d.Lane, d.Number, d.Bytes = r.main+trace.Lane(op.Thread), number, op.Bytes
		d.Role = (analysis.Sending | analysis.Flies | r.handshake(op.Flags, &op.Call, other.Enter)).With(1, 0)
	} else {
		d.Lane, d.Number, d.Bytes = r.shard.Lanes.Main(op.Peer)+trace.Lane(other.Thread()), other.Number, other.Bytes
		d.Role = (analysis.Receiving | analysis.Flies | r.handshake(other.Flags, &other.Call, op.Enter)).With(0, 1)
	}
}

// handshake says whether a send needs its receive. One that lasted long and ended just after that was posted did,
// whatever its size: over shared memory even small sends can, and in a call that also receives no wait shows it.
func (r *resolver) handshake(send analysis.OpFlags, call *analysis.Call, posted trace.Ticks) analysis.Role {
	const longCall, soon = 20, 4
	switch held, rest := posted-call.Enter, call.Leave()-posted; {
	case !send.Has(analysis.Finishes):
		return 0
	case send.Has(analysis.Synchronous):
		return analysis.Handshake
	case send.Has(analysis.Buffered):
		return 0
	case held > 0 && rest >= 0 && held/soon > rest && held/longCall > r.overhead:
		return analysis.Handshake
	}
	return analysis.HandshakeIfLarge
}

// offer lets a call wait for the Enter of the call at the other end of a message.
func (r *resolver) offer(c *call, slot *candidate, m metric.ID, number int64, op *analysis.Op, other *analysis.MessageEnd) {
	if length := c.waitUntil(other.Enter); slot.losesTo(length, op.Peer) {
		slot.length, slot.metric, slot.number = length, m, number
		slot.causeRank, slot.cause, slot.causeCall = op.Peer, r.keyOf(op.Peer, other), other.Call
		slot.sent, slot.bytes, slot.standard = other.Time(), op.Bytes, m == metric.LateReceiver && isStandard(op)
	}
}

func isStandard(send *analysis.Op) bool {
	return !send.Flags.Has(analysis.Synchronous | analysis.Buffered)
}

// send finds late receivers: a call that completes a send waits until the receive is posted, if it is still running then.
func (r *resolver) send(number int64, op *analysis.Op, posting *analysis.MessageEnd) {
	if op.Flags.Has(analysis.Starts) {
		if posting == nil {
			r.count(op, metric.UnmatchedSends)
		} else {
			r.depend(number, op, posting)
		}
	}
	switch {
	case posting == nil || !op.Flags.Has(analysis.Completes) || posting.Enter <= op.Enter:
	case posting.Enter >= op.Leave():
		if isStandard(op) {
			r.summary.Network.Of(op.Bytes).Overtook++
		}
	case op.Flags.Has(analysis.AwaitsReceiver):
		c := r.callOf(op)
		r.offer(c, &c.lateReceiver, metric.LateReceiver, number, op, posting)
	}
}

// receive finds late senders: a call that completes a receive, and does not just poll, waits until the send starts.
func (r *resolver) receive(number int64, op *analysis.Op, send *analysis.MessageEnd) {
	if op.Flags.Has(analysis.Starts) {
		if len(r.probes)+len(r.open) > 0 {
			r.answerProbes(op, send)
		}
		if send != nil {
			r.depend(number, op, send)
		}
	}
	if !op.Flags.Has(analysis.Completes) {
		return
	}
	if send == nil {
		r.count(op, metric.UnmatchedReceives)
		return
	}
	if early := send.Time() - op.Time(); early > 0 && r.count(op, metric.ClockViolations) {
		r.summary.Violations.Add(early)
	}
	r.checkOrder(op.Thread, send.Time())
	if send.Enter > op.Enter && !op.Flags.Has(analysis.Polls) {
		c, wait := r.callOf(op), metric.LateSender
		if send.Channel.Tag() == trace.NeighbourTag && !r.shard.Classic {
			wait = metric.WaitNeighbour
		}
		r.offer(c, &c.lateSender, wait, number, op, send)
	}
}

// probe notes the two ends of a probe, whose message is that of the next receive that its thread posts.
func (r *resolver) probe(number int64, op *analysis.Op) {
	if c := r.callOf(op); op.Flags.Has(analysis.Completes) {
		c.probeEnd = number
	} else {
		c.awaitsPosting = true
	}
}

// answerProbes finds waits in probes: each waits until the send starts, if it is still running then.
func (r *resolver) answerProbes(posting *analysis.Op, send *analysis.MessageEnd) {
	answer := func(c *call, returned bool) bool {
		if !c.awaitsPosting || c.thread != posting.Thread {
			return false
		}
		if c.awaitsPosting = false; send != nil && send.Enter <= c.Leave() {
			r.offer(c, &c.probe, metric.WaitProbe, 0, posting, send)
			// A matching probe posts the receive itself.
			if returned || posting.Row == c.Row && !posting.Flags.Has(analysis.Completes) {
				c.seen, c.seenAt = r.keyOf(posting.Peer, send), send.Enter
			}
		}
		return true
	}
	for i := range r.open {
		answer(&r.open[i], false)
	}
	waiting := r.probes[:0]
	for i := range r.probes {
		if c := &r.probes[i]; answer(c, true) {
			r.settle(c)
		} else {
			waiting = append(waiting, *c)
		}
	}
	r.probes = waiting
}

// lateSender is a wait that is in the wrong order if its thread later receives something sent earlier.
type lateSender struct {
	sent, charged trace.Ticks
	at            analysis.CellKey
}

// rememberOrder stacks a late sender. The stack ascends by sent. The wait's own receive
// has removed any later one, but for those of calls inside its own.
func (r *resolver) rememberOrder(c *call, w *candidate) {
	for int(c.thread) >= len(r.inOrder) {
		r.inOrder = append(r.inOrder, nil)
	}
	if r.inOrder[c.thread] == nil {
		r.inOrder[c.thread] = table.NewSpill[lateSender](r.shard.WS)
	}
	stack := r.inOrder[c.thread]
	i := stack.Len()
	for stack.Add(); i > 0 && stack.At(i-1).sent > w.sent; i-- {
		later := *stack.At(i - 1)
		*stack.Edit(i) = later
	}
	*stack.Edit(i) = lateSender{w.sent, r.shard.Scope.Overlap(c.Enter, c.Enter+w.length), c.at}
}

func (r *resolver) checkOrder(thread int64, sent trace.Ticks) {
	if int(thread) >= len(r.inOrder) || r.inOrder[thread] == nil {
		return
	}
	for stack := r.inOrder[thread]; stack.Len() > 0; stack.Pop() {
		top := stack.At(stack.Len() - 1)
		if top.sent <= sent {
			return
		}
		r.AddTicks(top.at, metric.LateSenderWrongOrder, top.charged)
	}
}
