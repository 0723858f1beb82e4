package journal

import (
	"math"
	"slices"

	"longpole/internal/format/otf2"
	"longpole/internal/trace"
	"longpole/internal/trace/polling"
)

const (
	batchEvents = 4096
	// maxDepth and maxStacks are the recorder's limits.
	maxDepth, maxStacks = 256, 4097
)

// thread decodes one stream of records.
type thread struct {
	j     *rankJournal
	index int
	// clock is the sum of the records of time. now follows it, but never falls behind a block's promise.
	clock int64
	now   trace.Ticks
	// done is set once all regions have been left for good.
	done bool
	// last is what it was waiting in then.
	last Call

	stacks []knownStack
	// named is the last of those that a record has referred to.
	named *knownStack
	sampling
	tracker

	// inside is set during an MPI call, a sleep or a pause, when the path stands still.
	inside, asleep bool
	asleepSince    trace.Ticks
	call           Call
	// callers is the path of the open call.
	callers *callPath
	loop    pollLoop
	// joiner makes one call of a loop, in a recording that is read to its end. spun is set from a recordSpun to its poll.
	joiner polling.Joiner
	spun   bool
	// collective is the event that will end the open call, if its Kind is set.
	collective trace.Event
	threading
}

// knownStack is one that the journal has defined. region is that of the last call of MPI from there, unless call is 0.
type knownStack struct {
	stack
	hash   uint64
	call   int
	region trace.RegionID
}

func newThread(j *rankJournal, index int) *thread {
	root := j.f.names.root
	t := &thread{j: j, index: index, stacks: []knownStack{{stack: stack{path: root}}}, tracker: tracker{path: root, gap: gap{from: root}}}
	t.named = &t.stacks[0]
	t.joiner.Run = polling.NewRun(j.f.Region, j.f.defs.TicksPerSecond)
	return t
}

func (t *thread) complete() trace.Ticks {
	if t.gap.open && !t.done {
		return t.gap.start
	}
	return t.now
}

func (t *thread) add(e trace.Event) {
	if len(t.readings) > 0 {
		t.emitReadings(e.Time)
	}
	t.put(e)
}

func (t *thread) put(e trace.Event) {
	f := t.j.f
	if f.final {
		f.events = t.joiner.Take(f.events, &e)
	} else {
		f.events = append(f.events, e)
	}
	if len(f.events) >= batchEvents {
		t.flush()
	}
}

func (t *thread) flush() {
	f := t.j.f
	if f.final {
		// A trace has no such record. Its readers find the loops again, with no time between their polls.
		f.events = slices.DeleteFunc(f.events, func(e trace.Event) bool { return e.Kind == trace.Polled })
	}
	if len(f.events) > 0 {
		f.emit(t.j.rank, t.index, f.events)
		f.events = f.events[:0]
	}
}

// advance moves the time on, and ends the thread if that passes the cut.
func (t *thread) advance(clock int64) {
	now, until := t.j.ticks(clock), t.j.f.until
	t.takeBlocked(min(now, until))
	if t.now = max(t.now, now); t.now > until {
		t.now = until
		t.finish()
	}
}

func (t *thread) decode(b block, c *cursor) {
	for len(c.data) > 0 && !t.done {
		t.record(c)
	}
	if b.left != 0 && !t.done {
		if t.advance(b.left); !t.done {
			t.leaveCall()
		}
	}
	if !t.done {
		t.advance(b.complete)
	}
	if !t.done {
		t.catchUp()
	}
	t.flush()
}

// finish leaves all regions. What the thread was waiting for stays known.
func (t *thread) finish() {
	if !t.done {
		t.last = t.waiting()
		t.done = true
		t.leaveAll()
		t.j.f.events = t.joiner.End(t.j.f.events)
		t.flush()
	}
}

func (t *thread) leaveAll() {
	t.closeGap(t.gap.from)
	t.leaveTeams()
	t.moveTo(t.now, t.j.f.names.root)
	t.scopes, t.inside, t.asleep, t.gap.from = t.scopes[:0], false, false, t.path
}

// stack reads the number of one. Inside instrumented functions it gives only the site, as the path is known.
func (t *thread) stack(c *cursor) *callPath {
	if t.named = &t.stacks[c.upTo(len(t.stacks)-1)]; t.isInstrumented() {
		return t.j.f.names.root
	}
	return t.named.path
}

func (t *thread) callRegion(call int) trace.RegionID {
	if t.named.call != call {
		t.named.call, t.named.region = call, t.j.f.defs.calledAt(otf2.DescribeCall(t.j.callNames[call]), t.named.site)
	}
	return t.named.region
}

func (t *thread) record(c *cursor) {
	switch kind := c.number(); kind {
	case recordTime:
		t.clock += int64(c.number())
		t.advance(t.clock)
	case recordEnter:
		call, stack := c.upTo(max(len(t.j.callNames)-1, 0)), t.stack(c)
		t.standStill(stack)
		if t.spun {
			t.noteIdle(t.loop.returned)
		}
		if t.spun = false; call > 0 {
			t.call = Call{Open: true, Region: t.callRegion(call), Entered: t.now, Awaits: t.call.Awaits[:0]}
			t.callers = t.path
			t.moveTo(t.now, t.path.child(t.call.Region))
		} else {
			t.asleep, t.asleepSince = true, t.now
			t.noteStart(stack)
		}
	case recordSpun:
		t.spun = true
	case recordLeave:
		t.leaveCall()
	case recordResume:
		t.leave()
	case recordPause:
		t.standStill(t.stack(c))
		t.moveTo(t.now, t.path.child(t.j.f.defs.unrecorded()))
	case recordStack:
		t.defineStack(c)
	case recordSample:
		t.readSample(c)
	case recordWords:
		t.words.apply(readWords(c))
		t.hasWords = true
	case recordWeight:
		t.weight = readDuration(c)
	case recordCounters:
		t.readCounters(c)
	case recordFunction:
		t.enterFunction(c.number(), t.stack(c))
	case recordFunctionEnd:
		t.endScope(anyFunction)
	case recordRegion:
		t.beginRegion(t.stack(c), t.j.f.defs.named(c.text()))
	case recordRegionEnd:
		t.endScope(t.j.f.defs.named(c.text()))
	case recordProbe:
		stack, value, step := t.stack(c), math.Float64frombits(c.number()), int64(c.number())
		t.passThrough(stack)
		t.add(trace.NewSample(t.now, t.j.f.defs.counter(trace.Counter{Name: string(c.text())}), value, step))
	case recordBlock, recordUnblock, recordPass, recordTask, recordTaskEnd, recordFork, recordTeam, recordJoin, recordThread:
		t.synchronise(kind, c)
	case recordFileCall, recordFileBytes:
		t.useFile(kind, c)
	case recordWindow:
		t.useWindow(c)
	case recordThreadEnd:
		t.leaveAll()
		t.endThread()
		t.call.Open, t.call.Exited, t.loop.call.Open = false, true, false
	case recordCollectiveOn:
		t.collective.Comm = t.j.comm(c.number())
	case recordStalled:
		t.j.stalled += trace.Ticks(c.number())
	default:
		t.communicate(kind, c)
	}
}

func readAddresses(c *cursor, addresses []uint64) []uint64 {
	for range c.upTo(maxDepth - len(addresses)) {
		addresses = append(addresses, c.number())
	}
	return addresses
}

func (t *thread) defineStack(c *cursor) {
	var buffer [maxDepth]uint64
	number := c.upTo(min(len(t.stacks), maxStacks))
	addresses := readAddresses(c, buffer[:0])
	stack := knownStack{stack: t.j.resolve(addresses)}
	for _, address := range addresses {
		const prime = 1099511628211 // FNV's
		stack.hash = (stack.hash ^ address) * prime
	}
	if number == len(t.stacks) {
		t.stacks = append(t.stacks, stack)
	} else if number > 0 {
		t.stacks[number] = stack
	}
}

// standStill begins a call, a sleep or a pause.
func (t *thread) standStill(stack *callPath) {
	if t.inside {
		t.leave()
	}
	t.closeGap(stack)
	t.loop.work(t.now)
	t.gap.from, t.inside = stack, true
	t.moveTo(t.now, t.within(stack))
}

func (t *thread) leave() {
	if t.collective.Kind == trace.CollectiveEnd {
		t.collective.Time = t.now
		t.add(t.collective)
		t.collective.Kind = trace.Enter
	}
	if t.asleep {
		t.gap.from.blocked += t.now - t.asleepSince
		t.j.f.names.spend(t.path, t.named.site, t.now-t.asleepSince)
		t.noteIdle(t.asleepSince)
	}
	t.closeGap(t.gap.from)
	t.leaveLoop()
	t.inside, t.asleep, t.call.Open = false, false, false
	t.moveTo(t.now, t.within(t.gap.from))
	t.openGap(t.gap.from)
}

var requestKinds = [...]trace.Kind{recordPost: trace.ReceivePost, recordSent: trace.SendDone, recordCancelled: trace.Cancel}

var awaitKinds = [...]trace.Kind{trace.Send, trace.Receive, trace.CollectiveBegin}

func (t *thread) communicate(kind uint64, c *cursor) {
	e := trace.Event{Time: t.now}
	if kind != recordAwait {
		t.loop.call.Open, t.loop.missed = false, false
	}
	switch {
	case !t.inside || kind > recordAwait:
		c.fail()
		return
	case kind == recordPost || kind == recordSent || kind == recordCancelled:
		e.Kind, e.Request = requestKinds[kind], c.number()
		t.add(e)
		return
	}
	comm, peer := t.j.envelope(c)
	tag := c.number()
	e.Comm, e.Peer, e.Request = comm, int32(peer), c.number()
	switch kind {
	case recordAwait:
		t.await(awaitKinds[c.upTo(len(awaitKinds)-1)], &e, tag)
		return
	case recordSend:
		e.Kind, e.Tag, e.Bytes = trace.SendStart, uint32(tag-1), int64(c.number())
		if e.Request == 0 {
			e.Kind = trace.Send
			t.await(trace.Send, &e, tag)
		}
	case recordReceived:
		e.Kind, e.Tag, e.Bytes = trace.ReceiveDone, uint32(tag-1), int64(c.number())
		if e.Request == 0 {
			e.Kind = trace.Receive
		}
	default:
		e.Kind, e.Collective, e.Bytes, e.Received = trace.CollectiveDone, operation(tag), int64(c.number()), int64(c.number())
		if kind == recordCollective && e.Request != 0 {
			e.Kind = trace.CollectiveStart
		} else if kind == recordCollective {
			t.await(trace.CollectiveBegin, &e, tag)
			t.collective, e.Kind = e, trace.CollectiveBegin
			if t.collective.Kind = trace.CollectiveEnd; e.Collective == trace.FileAccess {
				return // OTF2 has no such begin for a file.
			}
		}
	}
	if !c.bad {
		t.add(e)
	}
}

func operation(number uint64) trace.Collective {
	if number == opFree {
		return trace.FreeHandle
	}
	if number == opFileAccess {
		return trace.FileAccess
	}
	if number > uint64(trace.ExScan) {
		return trace.OtherCollective
	}
	return trace.Collective(number)
}

func (t *thread) await(kind trace.Kind, e *trace.Event, tag uint64) {
	a := Await{Kind: kind, Comm: e.Comm, Peer: trace.Rank(e.Peer), Tag: int64(tag) - 1, Request: e.Request}
	if kind == trace.CollectiveBegin {
		a.Tag, a.Collective = 0, operation(tag)
	}
	t.call.await(a)
}

func (c *Call) await(a Await) {
	if len(c.Awaits) < MaxAwaits {
		c.Awaits = append(c.Awaits, a)
	}
}
