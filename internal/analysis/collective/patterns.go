package collective

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// pattern is how one kind of collective makes its members wait.
type pattern struct {
	analyse     func(c *combiner, in *instance, wait metric.ID)
	wait        metric.ID
	rooted      bool
	needsNoData bool
}

var (
	nxn        = pattern{analyse: (*combiner).allToAll, wait: metric.WaitNxN}
	unevenNxN  = pattern{analyse: (*combiner).unevenAllToAll, wait: metric.WaitAllToAllV}
	fromRoot   = pattern{analyse: (*combiner).oneToAll, wait: metric.LateBroadcast, rooted: true}
	towardRoot = pattern{analyse: (*combiner).allToOne, wait: metric.EarlyReduce, rooted: true}
	prefix     = pattern{analyse: (*combiner).scan, wait: metric.EarlyScan}
)

var patterns = [...]pattern{
	trace.Barrier:  {analyse: (*combiner).barrier, wait: metric.WaitBarrier, needsNoData: true},
	trace.StartUp:  {analyse: (*combiner).boundary, wait: metric.None, needsNoData: true},
	trace.ShutDown: {analyse: (*combiner).boundary, wait: metric.WaitFinalize, needsNoData: true},

	trace.AllReduce: nxn, trace.AllGather: nxn, trace.AllGatherV: nxn, trace.AllToAll: nxn,
	trace.ReduceScatter: nxn, trace.ReduceScatterBlock: nxn,
	trace.AllToAllV: unevenNxN, trace.AllToAllW: unevenNxN,
	trace.Broadcast: fromRoot, trace.Scatter: fromRoot, trace.ScatterV: fromRoot,
	trace.Reduce: towardRoot, trace.Gather: towardRoot, trace.GatherV: towardRoot,
	trace.Scan: prefix, trace.ExScan: prefix,
	trace.Spawn: {analyse: (*combiner).spawn, wait: metric.None, rooted: true, needsNoData: true},
}

// meetAll makes everyone wait for the last to begin.
func (c *combiner) meetAll(in *instance, wait metric.ID) {
	cause := in.latest(anyone)
	c.judgeMutual(in, cause, c.choose(in.members, cause, anyone), wait)
}

func (c *combiner) barrier(in *instance, wait metric.ID) {
	c.meetAll(in, wait)
	c.couple(in, anyone, anyone)
}

// boundary is a barrier for a replay only if the run reaches beyond it.
func (c *combiner) boundary(in *instance, wait metric.ID) {
	if c.meetAll(in, wait); in.group != analysis.Everybody {
		c.couple(in, anyone, anyone)
	}
}

// allToAll is a barrier, unless someone left before the last came: then only those who need data can have waited.
func (c *combiner) allToAll(in *instance, wait metric.ID) {
	if in.overlaps() {
		c.barrier(in, wait)
		return
	}
	if cause := in.latest((*member).sends); cause != nil {
		c.judgeMutual(in, cause, c.choose(in.members, cause, earlyReceivers(cause)), wait)
		c.couple(in, (*member).sends, (*member).receives)
	}
}

// unevenAllToAll is a barrier if it behaved as one. Otherwise the trace does not say who needed whom.
func (c *combiner) unevenAllToAll(in *instance, wait metric.ID) {
	if in.overlaps() {
		c.barrier(in, wait)
	}
}

// oneToAll makes receivers wait for the root.
func (c *combiner) oneToAll(in *instance, wait metric.ID) {
	root := in.root
	if !root.sends() {
		return
	}
	if others := c.choose(in.members, root, earlyReceivers(root)); len(others) > 0 {
		c.judge(root, others, earliestEnd(others), analysis.Verdict{Metric: wait})
	}
	c.couple(in, func(m *member) bool { return m == root }, func(m *member) bool { return m != root && m.receives() })
}

// spawn is no wait, as the child did not exist before. It is the two ranks' first synchronisation, and a replay's dependency.
func (c *combiner) spawn(in *instance, wait metric.ID) {
	isChild := func(m *member) bool { return m != in.root }
	children := c.choose(in.members, in.root, isChild)
	c.judge(in.root, children, trace.MaxTicks, analysis.Verdict{Metric: wait})
	c.couple(in, func(m *member) bool { return m == in.root }, isChild)
}

// allToOne makes the root wait for the last sender.
func (c *combiner) allToOne(in *instance, wait metric.ID) {
	root, cause := in.root, in.latest((*member).sends)
	if !root.receives() || cause == nil {
		return
	}
	if root.begin < cause.begin {
		c.others = append(c.others[:0], root)
		c.judge(cause, c.others, min(root.end, cause.end), analysis.Verdict{Metric: wait})
	}
	c.couple(in, (*member).sends, func(m *member) bool { return m == root })
}

// scan makes each member wait for the last sender at or below it.
func (c *combiner) scan(in *instance, wait metric.ID) {
	var cause *member
	first := 0
	judge := func(end int) {
		if cause == nil {
			return
		}
		early := func(m *member) bool { return m.begin < cause.begin }
		if others := c.choose(in.members[first:end], cause, early); len(others) > 0 {
			c.judge(cause, others, earliestEnd(others), analysis.Verdict{Metric: wait})
		}
	}
	for i := range in.members {
		if m := &in.members[i]; m.sends() && m.later(cause) {
			judge(i)
			cause, first = m, i
		}
	}
	judge(len(in.members))
	c.coupleScan(in)
}

func earlyReceivers(cause *member) func(*member) bool {
	return func(m *member) bool { return m.receives() && m.begin < cause.begin }
}
