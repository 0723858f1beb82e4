package replay

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/match"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// CompileReads is the topics that Compile reads.
var CompileReads = match.Reads | SurveyReads | ownRounds.Set() | analysis.Couplings.Set()

type compiler struct {
	*Experiment
	program
	couplings *table.Sorter[analysis.Coupling]
	// nodes holds, by slot, what a completion needs of its start.
	nodes []dependency
	// needs are the dependencies of the calls that are open, innermost last.
	needs []dependency
	// ignored takes those of other threads.
	ignored dependency
	// spawned is set if another rank has started this one.
	spawned bool
}

// dependency is something that a call cannot return before.
type dependency struct {
	// code is depend or peek with its count, or 0 if there is nothing to wait for.
	code code
	node analysis.RecordKey
	// ready is when the node was complete in the measured run.
	ready trace.Ticks
	cut   Kind
	bytes int64
	// row identifies the call.
	row int64
	// blocking marks a blocking collective, which lasts longer on a slower network even if it waits for nobody.
	blocking bool
	// covered marks a call that contributes to the node itself, so that the flight includes the call's overhead.
	covered bool
}

// programMemory is what Run may spend on reading each rank's program.
func programMemory(s *analysis.Shard) int64 {
	const enough = 16 << 10
	return min(s.WS.Memory()*3/4/int64(len(s.ShardOf)), enough)
}

// Compile writes the programs of the shard's ranks.
func Compile(s *analysis.Shard, e *Experiment) {
	c := &compiler{Experiment: e, couplings: analysis.Couplings.Sorted(s.In)}
	c.out = programs.StreamWriter(s.Out, table.Address{Shard: analysis.Central}, programMemory(s))
	c.timeline, c.owed = analysis.Timelines.Cursor(s.In, 0), make([]float64, len(e.Scenarios))
	c.levers = newLevers(s, e.Scenarios)
	views, matcher := newRankViews(s), match.New(s.In)
	for _, rank := range s.Ranks {
		if view := views.open(rank); view.run.Recorded != 0 {
			c.start(view)
			c.spawned = s.Defs.Processes[rank].Spawned
			matcher.Each(rank, c.visit)
			c.advance(view.run.End)
		}
	}
}

func (c *compiler) visit(number int64, op *analysis.Op, other *analysis.Half) {
	flags := op.Flags
	switch {
	case !flags.Has(analysis.Starts | analysis.Completes):
	case flags.Has(analysis.IsProbe):
		if flags.Has(analysis.Completes) {
			c.startCoupled(number, op, c.need(op))
		}
	case !flags.Has(analysis.Starts):
		if started := &c.nodes[flags.Slot()]; started.code != 0 && op.Thread == 0 {
			c.needs = append(c.needs, *started)
			c.needs[len(c.needs)-1].row = op.Row
		}
	case flags.Has(analysis.IsCollective):
		c.startCoupled(number, op, c.need(op))
	default:
		c.startMessage(number, op, other, c.need(op))
	}
	if flags.Has(analysis.Closes) && op.Thread == 0 && len(c.needs) > 0 {
		c.closeCall(op)
	}
}

// need returns an empty dependency: of the operation's call if it completes there, or else for its completion to find.
func (c *compiler) need(op *analysis.Op) *dependency {
	var need *dependency
	switch {
	case !op.Flags.Has(analysis.Completes):
		for op.Flags.Slot() >= len(c.nodes) {
			c.nodes = append(c.nodes, dependency{})
		}
		need = &c.nodes[op.Flags.Slot()]
	case op.Thread > 0:
		need = &c.ignored
	default:
		c.needs = append(c.needs, dependency{})
		need = &c.needs[len(c.needs)-1]
	}
	need.code, need.row, need.blocking, need.covered = 0, op.Row, false, false
	return need
}

// startMessage publishes a send or a posting if anything depends on it, and fills in what its completion depends on.
// Both ends decide alike, from the same facts. A rendezvous is one node that both ends contribute to and read.
func (c *compiler) startMessage(number int64, op *analysis.Op, other *analysis.Half, need *dependency) {
	if other == nil {
		return
	}
	send, posting := other.Flags, op.Flags
	if op.Thread > 0 {
		posting |= analysis.OffThread
	}
	need.cut, need.node, need.bytes = CutReceives, analysis.KeyOf(op.Peer, other.Number), other.Bytes
	sending, posted := &other.Call, op.Enter
	if op.Flags.Has(analysis.IsSend) {
		send, posting, sending, posted = posting, send, &op.Call, other.Enter
		need.cut, need.node, need.bytes = CutSends, analysis.KeyOf(c.view.rank, number), op.Bytes
	}
	if send.Has(analysis.OffThread) || !posting.Has(analysis.Finishes) {
		return
	}
	needsReceive := send.Has(analysis.Synchronous) || !send.Has(analysis.Buffered) &&
		(c.Network.NeedsReceive(need.bytes) || c.releasedBy(sending, posted))
	switch {
	case needsReceive && send.Has(analysis.Finishes) && !posting.Has(analysis.OffThread):
		c.publish(need.node, 2, op.Enter, op)
		need.code, need.ready, need.covered = depend.with(2), max(op.Enter, other.Enter), op.Flags.Blocking()
	case op.Flags.Has(analysis.IsSend):
		c.publish(need.node, 1, op.Enter, op)
	default:
		need.code, need.ready = depend.with(1), other.Enter
	}
}

// releasedBy reports whether a long blocking send ended just after its receive was posted, and so needed it whatever its size.
// Over shared memory even small sends can, and in a call that also receives no wait shows it.
func (c *compiler) releasedBy(send *analysis.Call, posted trace.Ticks) bool {
	const longCall, soon = 20, 4
	held, rest := posted-send.Enter, send.Leave()-posted
	return rest >= 0 && held/soon > rest && held/longCall > c.Network.Overhead
}

// startCoupled does the same for a collective or a probe, whose dependencies earlier stages have found.
func (c *compiler) startCoupled(number int64, op *analysis.Op, need *dependency) {
	row := c.couplings.Peek()
	if row == nil || row.Record != analysis.KeyOf(c.view.rank, number) {
		return
	}
	c.couplings.Next()
	need.node, need.ready, need.bytes = row.Node, row.Ready, row.Bytes
	if op.Flags.Has(analysis.IsProbe) {
		need.code, need.cut = peek, CutReceives
		return
	}
	if row.Contributors > 0 {
		if row.Feeds >= 0 {
			c.addFor(feed, row.Feeds)
		}
		c.publish(row.Node, row.Contributors, row.Begin, op)
	}
	if need.cut, need.blocking = CutCollectives, !op.Flags.Has(analysis.Deferred); row.Readers > 0 {
		need.code = depend.with(row.Readers)
	}
	if number == 0 {
		c.awaitSpawn(op, need)
	}
}

func (c *compiler) publish(node analysis.RecordKey, contributors int64, at trace.Ticks, op *analysis.Op) {
	c.advance(at)
	c.takeOn(op.Leave())
	s := c.addFor(publish.with(contributors), node)
	s.Time, s.Offset = at, at-c.now
}

// closeCall makes a call last until the latest of its own overhead and its dependencies. What it took beyond that stays as it was.
func (c *compiler) closeCall(op *analysis.Op) {
	first := len(c.needs)
	for first > 0 && c.needs[first-1].row == op.Row {
		first--
	}
	needs := c.needs[first:]
	if c.needs = c.needs[:first]; !slices.ContainsFunc(needs, func(need dependency) bool { return need.code != 0 || need.blocking }) {
		return
	}
	c.advance(op.Enter)
	c.takeOn(op.Leave())
	if !slices.ContainsFunc(needs, func(need dependency) bool { return need.blocking || need.covered }) {
		c.advance(min(c.now+c.Network.Overhead, op.Leave()))
	}
	open := c.view.kinds[op.Path] == communicationPath && c.view.scope.Overlap(op.Enter-1, op.Leave()) > 0
	until := c.now
	for i := range needs {
		if needs[i].code != 0 {
			until = max(until, c.depend(&needs[i], op, open))
		}
	}
	c.skip(until)
	for i := range needs {
		if need := &needs[i]; need.blocking && open {
			if slower := c.slowerBy(need.bytes, op.Leave()-until); slower != 0 {
				c.add(delay).Offset = slower
			}
		}
	}
}

// depend writes a dependency, and returns when it was met in the measured run. open says whether changes apply to it.
func (c *compiler) depend(need *dependency, op *analysis.Op, open bool) trace.Ticks {
	if need.ready > op.Leave() {
		// Skewed clocks, or a send that did not need its receive after all.
		c.addFor(discard.with(need.code.count()), need.node)
		return c.now
	}
	var flight trace.Ticks
	if !need.blocking {
		flight = min(c.Network.Flight(need.bytes), op.Leave()-need.ready)
	}
	s := c.addFor(need.code, need.node)
	s.Time, s.Offset = need.ready+flight, flight
	if open {
		s.Flight, s.Offset, s.Cuts = flight, 0, c.cuts(need.cut, op)
		if !need.blocking {
			s.Offset = c.slowerBy(need.bytes, flight)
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
