package clocks

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Violations describes things that seem to have happened before their causes, and by how much.
type Violations struct {
	Count      int64
	Worst, Sum trace.Ticks
}

// Add notes something that came so much too early, if it did.
func (v *Violations) Add(early trace.Ticks) {
	if early > 0 {
		v.Merge(Violations{1, early, early})
	}
}

// Merge adds other violations.
func (v *Violations) Merge(other Violations) {
	v.Count, v.Worst, v.Sum = v.Count+other.Count, max(v.Worst, other.Worst), min(v.Sum+other.Sum, trace.MaxTicks)
}

// Faults tells whether the clocks need a fit. The stages that match messages and collectives find it in passing,
// over the whole trace whatever the job's scope. Merging is commutative and associative.
type Faults struct {
	// Messages were received before they were sent.
	Messages Violations
	// Calls are collectives and synchronous sends that ended before a call which they need had begun.
	Calls Violations
	// Apart are the collectives of GPUs whose members seem to have left far apart. That breaks no bound.
	Apart Violations
	// Init and Finalize are by how much some rank left those before another came.
	Init, Finalize trace.Ticks
	// Step divides the lengths of all calls, and the times between them. Instant is set if a call took no time.
	Step    trace.Ticks
	Instant bool
}

// Merge adds the faults of another shard or stage.
func (f *Faults) Merge(other Faults) {
	f.Messages.Merge(other.Messages)
	f.Calls.Merge(other.Calls)
	f.Apart.Merge(other.Apart)
	f.Init, f.Finalize = max(f.Init, other.Init), max(f.Finalize, other.Finalize)
	f.Step, f.Instant = gcd(f.Step, other.Step), f.Instant || other.Instant
}

// EarlyCalls is Calls with Init and Finalize. Neither has to synchronise, so they count only together, as one.
func (f *Faults) EarlyCalls() Violations {
	calls := f.Calls
	calls.Add(min(f.Init, f.Finalize))
	return calls
}

// All sums up the violations of every kind.
func (f *Faults) All() Violations {
	all := f.EarlyCalls()
	all.Merge(f.Messages)
	return all
}

// Skewed reports whether some violation is more than good clocks can show. Recorded offsets are rounded to a tick.
// A timer so coarse that calls take no time puts events of two nodes out of order by less than its step.
func (f *Faults) Skewed() bool {
	worst := f.All().Worst
	return worst > 1 && (worst >= f.Step || !f.Instant)
}

// LeaveApart reports whether several collectives of GPUs end about equally far apart, as an offset between clocks makes them.
func (f *Faults) LeaveApart() bool {
	const several = 3
	return f.Apart.Count >= several && 2*(f.Apart.Sum/trace.Ticks(f.Apart.Count)) >= f.Apart.Worst
}

// apart is the time between the first and the last end among some members of a collective whose kernels end together. It is 0 if that is slight.
func apart(defs *trace.Definitions, members []analysis.Member) trace.Ticks {
	const slightSeconds = 100e-6
	first := &members[0]
	queue := defs.Processes[first.Rank].Queue(int(first.Thread))
	if queue == nil || queue.Device == trace.OnHost || !needsAll(trace.Collective(first.Operation)) {
		return 0
	}
	earliest, latest := first.Ended(), first.Ended()
	for i := range members {
		earliest, latest = min(earliest, members[i].Ended()), max(latest, members[i].Ended())
	}
	if defs.Seconds(latest-earliest) <= slightSeconds {
		return 0
	}
	return latest - earliest
}

// needsAll reports whether each receiver of a collective needs every sender.
func needsAll(c trace.Collective) bool {
	return slices.Contains([]trace.Collective{trace.AllReduce, trace.AllGather, trace.AllGatherV, trace.AllToAll, trace.ReduceScatter, trace.ReduceScatterBlock}, c)
}

func gcd(a, b trace.Ticks) trace.Ticks {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// Checker finds the faults of one task.
type Checker struct {
	Faults
	// whole takes all ranks for one clock, which any violation then tears.
	whole   gatherer
	members []analysis.Member
	// rank made the last call, at entered.
	rank    trace.Rank
	entered trace.Ticks
}

// NewChecker returns a checker that has seen nothing.
func NewChecker(defs *trace.Definitions) *Checker {
	return &Checker{whole: gatherer{defs: defs}, rank: trace.NoRank}
}

// Operation checks what match.Matcher visits, rank after rank.
func (c *Checker) Operation(rank trace.Rank, op *analysis.Op, other *analysis.MessageEnd) {
	if c.Step != 1 {
		if c.Step = gcd(op.Length, c.Step); rank == c.rank {
			c.Step = gcd(op.Enter-c.entered, c.Step)
		}
		c.rank, c.entered = rank, op.Enter
	}
	c.Instant = c.Instant || op.Length == 0
	switch {
	case other == nil || !op.Flags.Has(analysis.Completes) || op.Peer == rank:
	case op.Flags.Has(analysis.IsReceive):
		c.Messages.Add(other.Time() - op.Time())
	case op.Flags.Has(analysis.Synchronous):
		c.Calls.Add(other.Enter - op.Leave())
	}
}

// Collective checks an instance whose members are as recorded, before analysis.Infer.
func (c *Checker) Collective(members []analysis.Member) {
	lastBegin, firstEnd := noBegin, noEnd
	for i := range members {
		m := &members[i]
		lastBegin, firstEnd = max(lastBegin, m.Began()), min(firstEnd, m.Ended())
	}
	if c.Apart.Add(apart(c.whole.defs, members)); lastBegin <= firstEnd {
		return
	}
	c.members = append(c.members[:0], members...)
	g := &c.whole
	if g.Of == nil {
		g.Layout = Layout{Of: make([]Clock, len(g.defs.Processes)), Count: 1}
	}
	g.worstTear = 0
	g.collective(c.members)
	c.Calls.Add(g.worstTear)
	c.Init, c.Finalize = max(0, lack(g.Init)), max(0, lack(g.Finalize))
}
