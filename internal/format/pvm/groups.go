package pvm

import (
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// meeting is the entry to a call about a group, the exit from it, or the end of a task.
type meeting struct {
	time           trace.Ticks
	task, position int64
	phase          phase
	role           role
	// group and count are known at the entry, and code at the exit.
	group, count, code int64
}

// series is one kind of operation in one group.
type series struct {
	group int64
	role  role
}

// A groupMatcher works out which calls make up each group operation, as tasks join and leave and a barrier may be
// for only some. Each set of tasks becomes a communicator, of which it tells them in a note.
type groupMatcher struct {
	*run
	notes *split.Poster[step]
	// entered holds each task's open call, and members each group's tasks.
	entered map[int64]meeting
	members map[int64]map[int64]bool
	queues  map[series]*queue
	comms   map[party]trace.CommID
}

type party struct {
	series
	members trace.GroupID
}

// queue holds the operations of a series from the first that is not complete.
type queue struct {
	open []operation
	// passed counts those before open, and next takes a task to the first that it may be in.
	passed int
	next   map[int64]int
}

type operation struct {
	calls []meeting
	// missing is how many more calls it needs.
	missing int64
}

// afterChunks is a turn that no chunk has.
const afterChunks = 1 << 30

func (c *groupMatcher) Finish() { c.notes.Finish() }

func (c *groupMatcher) Collect(_ split.Stream, _ int64, meetings *table.Sorter[meeting]) {
	c.notes.Turn(afterChunks)
	c.entered, c.members = map[int64]meeting{}, map[int64]map[int64]bool{}
	c.queues, c.comms = map[series]*queue{}, map[party]trace.CommID{}
	for m := meetings.Peek(); m != nil; m = meetings.Peek() {
		switch {
		case c.seen.tasks[m.task].rank == trace.NoRank:
		case m.role == exits:
			for _, members := range c.members {
				delete(members, m.task)
			}
		case m.phase == entry:
			c.enter(*m)
		default:
			c.leave(m)
		}
		meetings.Next()
	}
}

func (c *groupMatcher) enter(m meeting) {
	if c.members[m.group] == nil {
		c.members[m.group] = map[int64]bool{}
	}
	switch members := c.members[m.group]; {
	case m.role == joins:
		// Others can count on a member before it has heard that it is one.
		members[m.task] = true
	case m.count > 0:
	case len(members) > 0:
		m.count = int64(len(members))
	default:
		// Joining was not recorded.
		m.count = int64(len(c.seen.callers[series{m.group, m.role}]))
	}
	c.entered[m.task] = m
}

func (c *groupMatcher) leave(m *meeting) {
	const alreadyInGroup = -18
	call, open := c.entered[m.task]
	delete(c.entered, m.task)
	switch {
	case !open || call.role != m.role:
	case m.role == leaves, m.role == joins && m.code < 0 && m.code != alreadyInGroup:
		delete(c.members[call.group], m.task)
	case m.role != joins && m.code >= 0:
		c.add(call)
	}
}

// add puts a call that has succeeded into the first operation that lacks its task.
func (c *groupMatcher) add(call meeting) {
	key := series{call.group, call.role}
	if c.queues[key] == nil {
		c.queues[key] = &queue{next: map[int64]int{}}
	}
	q := c.queues[key]
	at := max(q.next[call.task]-q.passed, 0)
	for at < len(q.open) && q.open[at].missing == 0 {
		at++
	}
	if at == len(q.open) {
		q.open = append(q.open, operation{missing: call.count})
	}
	o := &q.open[at]
	o.calls, o.missing, q.next[call.task] = append(o.calls, call), o.missing-1, q.passed+at+1
	if o.missing == 0 {
		c.announce(key, o.calls)
	}
	for len(q.open) > 0 && q.open[0].missing == 0 {
		q.open, q.passed = q.open[1:], q.passed+1
	}
}

func (c *groupMatcher) announce(key series, calls []meeting) {
	ranks := make([]trace.Rank, len(calls))
	for i, call := range calls {
		ranks[i] = c.seen.tasks[call.task].rank
	}
	slices.Sort(ranks)
	p := party{key, c.groups.Add(ranks)}
	comm, known := c.comms[p]
	if !known {
		comm = c.addComm("group", ranks)
		c.comms[p] = comm
	}
	for _, call := range calls {
		c.notes.Post(split.Stream(call.task), step{position: call.position, kind: noteStep, peer: int64(comm)})
	}
}
