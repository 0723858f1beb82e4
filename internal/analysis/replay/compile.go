package replay

import (
	"math"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

type compiler struct {
	*Experiment
	program
	// needs are the dependencies of the calls that are open, innermost last.
	needs *table.Spill[need]
	// handshook is the last node with both ends of a message whose receive the lane has posted.
	handshook analysis.RecordKey
}

// need is a node that a call cannot return before.
type need struct {
	role analysis.Role
	node analysis.RecordKey
	// ready is when the node was complete in the measured run.
	ready trace.Ticks
	bytes int64
	// row identifies the call.
	row int64
	// covered is set if the call's overhead is part of its flight, or of the time after it.
	covered bool
}

// threadOp is an operation with its dependency, whose Order is analysis.NoNode if there is none.
type threadOp struct {
	thread     int64
	op         analysis.Op
	dependency analysis.Dependency
}

// Compile writes the programs of the shard's lanes.
func Compile(s *analysis.Shard, e *Experiment) {
	c := &compiler{Experiment: e, needs: table.NewSpill[need](s.WS), handshook: analysis.NoNode}
	c.out = newStepWriter(s)
	c.timeline, c.owed = analysis.Timelines.Cursor(s.In, 0), make([]float64, len(e.Scenarios))
	c.alterations = newAlterations(s, e.Scenarios)
	view, reader, later := newLaneView(s), analysis.NewDependencyReader(s), table.NewSorter[threadOp](s.WS)
	operations, probed := analysis.Operations.Table(s.In), probedMessages{}
	for _, rank := range s.Ranks {
		main := s.Lanes.Main(rank)
		c.start(view.open(main))
		c.out.lookAhead = lookAhead(s, e, operations.Open(int64(rank)).Len())
		// The operations of all lanes come mixed, so those of the others wait for their turn.
		reader.Each(rank, func(_ int64, op *analysis.Op, d *analysis.Dependency) {
			if d != nil && (len(probed) > 0 || d.Role.Has(analysis.Peeks)) {
				probed.note(op, d)
			}
			if op.Thread == 0 {
				c.visit(op, d)
			} else if row := later.Add(); d == nil {
				row.thread, row.op, row.dependency.Order = op.Thread, *op, analysis.NoNode
			} else {
				*row = threadOp{op.Thread, *op, *d}
			}
		})
		workersOnly := view.Ends == 0
		later.Drain(func(row *threadOp) {
			c.moveTo(main+trace.Lane(row.thread), workersOnly)
			if row.dependency.Order == analysis.NoNode {
				c.visit(&row.op, nil)
			} else {
				c.visit(&row.op, &row.dependency)
			}
		})
		if workersOnly {
			c.moveTo(main+trace.Lane(max(0, s.Lanes.Threads(rank)-1)), true)
		}
		c.endLane()
		clear(probed)
	}
	c.out.close()
}

// probedMessages has the thread that has probed each of a rank's messages that is still to be received.
type probedMessages map[analysis.RecordKey]int64

// note keeps a node for good, by giving it one reader too many, if another thread receives it: the replay may run that one first.
func (probed probedMessages) note(op *analysis.Op, d *analysis.Dependency) {
	if d.Role.Has(analysis.Peeks) {
		probed[d.Node()] = op.Thread
	} else if thread, ok := probed[d.Node()]; ok && op.Flags.Has(analysis.Completes) && d.Role.Readers() > 0 {
		if delete(probed, d.Node()); thread != op.Thread {
			d.Role = d.Role.With(int(d.Role.Contributors()), int(d.Role.Readers())+1)
		}
	}
}

// moveTo goes on to a lane of the same rank, through every one between if they have to be run to their ends.
func (c *compiler) moveTo(lane trace.Lane, throughAll bool) {
	for c.view.lane < lane {
		next := lane
		if c.endLane(); throughAll {
			next = c.view.lane + 1
		}
		c.start(c.view.open(next))
	}
}

func (c *compiler) endLane() {
	if c.view.Ends != 0 {
		c.advance(c.view.End)
	}
}

func (c *compiler) visit(op *analysis.Op, d *analysis.Dependency) {
	if d != nil {
		if c.fills != 0 && op.Flags.Has(analysis.Completes) {
			c.fill(op.Enter, waitedIn(op, d, &c.view.shard.Scope))
		}
		role, ready, covered := d.Role, d.Ready, !d.Role.Has(analysis.Flies)
		if c.Network.Handshakes(d) {
			// The send becomes a reader, beside those that the receive counts.
			role, ready, covered = role.With(2, 1+max(1, int(role.Readers()))), max(ready, d.Begin), op.Flags.Blocking()
			if op.Flags.Has(analysis.Starts) && role.Has(analysis.Receiving) {
				c.handshook = d.Node()
			}
		} else if role.Has(analysis.Peeks) && d.ReadNode() == c.handshook {
			// A matching probe has posted the receive, so it finds the send as the node's second part.
			role, ready = role|analysis.Handshake, max(ready, op.Enter)
		}
		if op.Flags.Has(analysis.Starts) && role.Contributors() > 0 {
			c.publish(d, role.Contributors(), op)
		}
		if op.Flags.Has(analysis.Completes) && (role.Readers() > 0 || role.Has(analysis.Peeks|analysis.Lingers)) {
			*c.needs.Add() = need{role, d.ReadNode(), ready, d.Bytes, op.Row, covered}
		}
		if role.Has(analysis.Spawned) && op.Enter == c.view.First && ready <= op.Leave() {
			// No step has yet taken the clock to the measured start.
			c.work -= c.view.First
		}
	}
	if op.Flags.Has(analysis.Closes) && c.needs.Len() > 0 {
		c.closeCall(op)
	}
	if op.Flags.IsLocal() && op.Flags.Blocking() && op.Flags.Has(analysis.Closes) && op.Length > 0 {
		// What is left of a fork, a join or getting a lock is the runtime's, though it lies in the program's call path.
		c.advance(op.Enter)
		c.keep(op.Leave())
	}
}

func (c *compiler) publish(d *analysis.Dependency, contributors int64, op *analysis.Op) {
	if d.Feeds != analysis.NoNode {
		c.addFor(feed, d.Feeds)
	}
	c.advance(d.Begin)
	c.takeOn(op.Leave())
	s := c.addFor(publish.with(contributors), d.Node())
	s.Time, s.Offset = d.Begin, d.Begin-c.now
}

// closeCall makes a call last until the latest of its own overhead and its dependencies. What it took beyond that stays as it was.
func (c *compiler) closeCall(op *analysis.Op) {
	first, end, covered := c.needs.Len(), c.needs.Len(), false
	for ; first > 0 && c.needs.At(first-1).row == op.Row; first-- {
		covered = covered || c.needs.At(first-1).covered
	}
	if first == end {
		return
	}
	c.advance(op.Enter)
	if c.takeOn(op.Leave()); !covered {
		c.advance(min(c.now+c.Network.Overhead, op.Leave()))
	}
	open := (c.view.kinds[op.Path] == communicationPath || c.needs.At(first).role.Has(analysis.Synchronising)) && c.view.scope.Overlap(op.Enter-1, op.Leave()) > 0
	until := c.now
	for i := first; i < end; i++ {
		if n := c.needs.At(i); n.role.Readers() > 0 || n.role.Has(analysis.Peeks) {
			until = max(until, c.depend(n, op, open))
		}
	}
	c.skip(until)
	for i := first; i < end; i++ {
		if n := c.needs.At(i); n.role.Has(analysis.Lingers) && open {
			if slower := c.slowerBy(n.bytes, op.Leave()-until); slower != 0 {
				c.add(delay).Offset = slower
			}
		}
	}
	for range end - first {
		c.needs.Pop()
	}
}

// depend writes a dependency, and returns when it was met in the measured run. open says whether changes apply to it.
func (c *compiler) depend(n *need, op *analysis.Op, open bool) trace.Ticks {
	if n.ready > op.Leave() {
		// Skewed clocks, or a send that did not need its receive after all.
		c.addFor(discard.with(n.role.Readers()), n.node)
		return c.now
	}
	code, flight := depend.with(n.role.Readers()), trace.Ticks(0)
	if n.role.Has(analysis.Peeks) {
		code = peek
		if n.role.Has(analysis.Handshake) {
			code = depend
		}
	}
	// A kernel moves its data itself.
	if n.role.Has(analysis.Flies) && !c.view.isKernel(op.Path) {
		flight = min(c.Network.Flight(n.bytes), op.Leave()-n.ready)
	}
	s := c.addFor(code, n.node)
	if s.Time, s.Offset = n.ready+flight, flight; open {
		if s.Flight, s.Offset, s.Cuts = flight, 0, c.cuts(n.role, op); n.role.Has(analysis.Flies) {
			s.Offset = c.slowerBy(n.bytes, flight)
		}
	}
	return s.Time
}

// slowerBy is how much longer a transfer takes on the experiment's network than it did.
func (c *compiler) slowerBy(bytes int64, took trace.Ticks) trace.Ticks {
	if c.Latency == 0 && c.TicksPerByte == 0 {
		return 0
	}
	if c.Scenarios[0].IdealNetwork {
		took = 0
	}
	more := float64(c.Latency)
	if wire := c.TicksPerByte * float64(bytes); wire > 0 && c.Network.TicksPerByte > 0 {
		more += wire - min(float64(took), c.Network.TicksPerByte*float64(bytes))
	} else {
		// The trace does not tell latency from bandwidth, so the new bandwidth can only be a floor.
		more += max(0, wire-float64(took))
	}
	return max(-took, trace.Ticks(math.Round(min(more, tooLong))))
}
