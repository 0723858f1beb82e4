package collective

import (
	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// pattern is how one kind of collective makes its members wait.
type pattern struct {
	analyse                     func(*combiner)
	wait, completion            metric.ID
	rooted, needsNoData, spawns bool
	// goesByTimes is set instead of analyse if the operation does not say who needs whom.
	goesByTimes bool
}

const none = metric.None

var (
	nxn        = pattern{analyse: (*combiner).allToAll, wait: metric.WaitNxN, completion: metric.NxNCompletion}
	unevenNxN  = pattern{analyse: (*combiner).unevenAllToAll, wait: metric.WaitAllToAllV, completion: none}
	fromRoot   = pattern{analyse: (*combiner).oneToAll, wait: metric.LateBroadcast, completion: none, rooted: true}
	towardRoot = pattern{analyse: (*combiner).allToOne, wait: metric.EarlyReduce, completion: none, rooted: true}
	onHandle   = pattern{wait: metric.WaitHandle, completion: none, goesByTimes: true}
	inTree     = pattern{wait: metric.WaitTree, completion: none}
	prefix     = pattern{analyse: (*combiner).scan, wait: metric.EarlyScan, completion: none}
)

var patterns = [...]pattern{
	trace.Barrier:  {analyse: (*combiner).barrier, wait: metric.WaitBarrier, completion: metric.BarrierCompletion, needsNoData: true},
	trace.StartUp:  {analyse: (*combiner).barrier, wait: none, completion: metric.InitCompletion, needsNoData: true},
	trace.ShutDown: {analyse: (*combiner).barrier, wait: metric.WaitFinalize, completion: none, needsNoData: true},

	trace.AllReduce: nxn, trace.AllGather: nxn, trace.AllGatherV: nxn, trace.AllToAll: nxn,
	trace.ReduceScatter: nxn, trace.ReduceScatterBlock: nxn,
	trace.AllToAllV: unevenNxN, trace.AllToAllW: unevenNxN,
	trace.Broadcast: fromRoot, trace.Scatter: fromRoot, trace.ScatterV: fromRoot,
	trace.Reduce: towardRoot, trace.Gather: towardRoot, trace.GatherV: towardRoot,
	trace.Scan: prefix, trace.ExScan: prefix,
	trace.Fence: {analyse: (*combiner).fence, wait: metric.WaitFence, completion: none, needsNoData: true},
	trace.Spawn: {analyse: (*combiner).spawn, wait: none, completion: none, rooted: true, needsNoData: true, spawns: true},

	trace.OtherCollective: onHandle, trace.FreeHandle: onHandle,
	trace.FileAccess:        {wait: metric.WaitFile, completion: none, goesByTimes: true},
	trace.NeighbourExchange: {wait: metric.WaitNeighbour, completion: none, goesByTimes: true},
}

// barrier makes everyone wait for the last to begin. Init and Finalize are no dependencies, unless the run reaches beyond them.
func (c *combiner) barrier() {
	cause := c.latest(anyone)
	if c.inter != nil && !c.overlap(cause) {
		c.across(anyone, anyone)
		return
	}
	c.meetMutually(cause, c.choose(c.members, cause, anyone))
	if comm := cause.Instance.Comm(); comm != analysis.InitComm && comm != analysis.FinalizeComm {
		c.depend(cause, anyone, anyone)
	}
}

// allToAll is a barrier, unless someone left before the last came: then only those who need data can have waited.
func (c *combiner) allToAll() {
	if c.overlap(c.latest(anyone)) {
		c.barrier()
	} else if c.inter != nil {
		c.across(sends, receives)
	} else if cause := c.latest(sends); cause != nil {
		c.meetMutually(cause, c.choose(c.members, cause, earlyReceivers(cause)))
		c.depend(cause, sends, receives)
	}
}

// unevenAllToAll is a barrier if it behaved as one. Otherwise the trace does not say who needed whom.
func (c *combiner) unevenAllToAll() {
	if c.overlap(c.latest(anyone)) {
		c.barrier()
	}
}

func (c *combiner) isRoot(m *member) bool { return m == c.root }

// oneToAll makes receivers wait for the root.
func (c *combiner) oneToAll() {
	if sends(c.root) && !c.downTree() {
		others := c.choose(c.members, c.root, earlyReceivers(c.root))
		c.meet(c.root, others, earliestEnd(others), analysis.Pair)
		c.depend(c.root, c.isRoot, func(m *member) bool { return m != c.root && receives(m) })
	}
}

// spawn is no wait, as the child did not exist before. It is the two ranks' first synchronisation.
func (c *combiner) spawn() {
	c.meet(c.root, c.choose(c.members, c.root, anyone), trace.MaxTicks, analysis.Pair)
	c.depend(c.root, c.isRoot, func(m *member) bool { return m != c.root })
}

// allToOne makes the root wait for the last sender.
func (c *combiner) allToOne() {
	cause := c.latest(sends)
	if !receives(c.root) || cause == nil {
		return
	}
	if c.root.Began() < cause.Began() {
		c.meet(cause, append(c.others[:0], c.root), min(c.root.Ended(), cause.Ended()), analysis.Pair)
	}
	if !c.upTree() {
		c.depend(cause, sends, c.isRoot)
	}
}

// scan makes each member wait for the last sender at or below it. Each sender has a node, which
// feeds the next sender's and is read by the members up to that one.
func (c *combiner) scan() {
	c.arrange()
	nextSender := func(from int) int {
		for from < len(c.members) && !sends(&c.members[from]) {
			from++
		}
		return from
	}
	var cause *member
	meet := func(members []member) {
		others := c.choose(members, cause, func(m *member) bool { return m.Began() < cause.Began() })
		c.meet(cause, others, earliestEnd(others), analysis.Pair)
	}
	first := nextSender(0)
	for at, contributors := first, 1; at < len(c.members); contributors = 2 {
		sender, next := &c.members[at], nextSender(at+1)
		if later(sender, cause) {
			if cause != nil {
				meet(c.members[first:at])
			}
			cause, first = sender, at
		}
		if d := c.join(sender, sender, cause.Began(), contributors, next-at); next < len(c.members) {
			d.Feeds = c.key(&c.members[next])
		}
		for i := at + 1; i < next; i++ {
			c.join(&c.members[i], sender, cause.Began(), 0, next-at)
		}
		at = next
	}
	if cause != nil {
		meet(c.members[first:])
	}
}

func earlyReceivers(cause *member) func(*member) bool {
	return func(m *member) bool { return receives(m) && m.Began() < cause.Began() }
}
