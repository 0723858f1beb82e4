package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// threadScanner keeps a thread's call stack. It is fed a batch at a time.
type threadScanner struct {
	scope    analysis.Scope
	paths    *pathIndex
	records  *recordQueue
	timeline *table.Writer[analysis.Change]

	thread int64
	// stack starts with a frame for the empty path, and calls has an entry for each communication call on it.
	stack []frame
	calls []openCall
	path  analysis.LocalPath
	// charged is how far the profile has come, and rows the length of the timeline.
	charged trace.Ticks
	rows    int64

	facts analysis.Facts
	// activeBefore and usefulBefore are the time elapsed when the run began.
	activeBefore, usefulBefore trace.Ticks
	// lastEnter and lastLeave are those of the communication call that returned last.
	lastEnter, lastLeave trace.Ticks
}

type frame struct {
	path   analysis.LocalPath
	region trace.RegionID
	isCall bool
}

type openCall struct {
	enter, collectiveBegin trace.Ticks
	row                    int64
	path                   analysis.LocalPath
	flags                  analysis.OpFlags
	// first and last are the call's records in the queue. first is -1 until it has one.
	first, last int64
	// role is Probes, or Init or Finalize for thread 0's first such call.
	role trace.Traits
}

func (t *threadScanner) start(thread int64) {
	*t = threadScanner{
		scope: t.scope, paths: t.paths, records: t.records, timeline: t.timeline,
		thread: thread, stack: append(t.stack[:0], frame{region: -1}), calls: t.calls[:0],
	}
}

func (t *threadScanner) consume(events []trace.Event) {
	if !t.facts.Recorded {
		first := events[0].Time
		t.facts = analysis.Facts{Recorded: true, First: first, InitEnter: first, Start: first}
		t.charged = t.scope.Clip(first)
		t.change(first, 0)
	}
	for i := range events {
		switch e := &events[i]; e.Kind {
		case trace.Enter:
			t.enter(e.Time, e.Region)
		case trace.Leave:
			t.leave(e.Time, e.Region)
		default:
			t.communicate(e)
		}
	}
	t.facts.Last = events[len(events)-1].Time
}

// finish closes what is still open at the last record.
func (t *threadScanner) finish() {
	if !t.facts.Recorded {
		return
	}
	for len(t.stack) > 1 {
		t.pop(t.facts.Last)
	}
	t.change(t.facts.Last, 0)
	if !t.facts.Finalizes {
		if t.endRun(t.facts.Last); t.lastLeave == t.facts.Last {
			t.facts.Stuck = t.scope.Overlap(t.lastEnter, t.lastLeave)
		}
	}
}

func (t *threadScanner) change(at trace.Ticks, path analysis.LocalPath) {
	clipped := t.scope.Clip(at)
	t.paths.nodes[t.path].time += clipped - t.charged
	t.charged, t.path = clipped, path
	t.rows++
	if t.thread == 0 {
		*t.timeline.Add() = analysis.Change{Time: at, Path: path}
	}
}

func (t *threadScanner) enter(at trace.Ticks, region trace.RegionID) {
	path := t.paths.child(t.path, region)
	t.change(at, path)
	node := &t.paths.nodes[path]
	if t.scope.Holds(at) {
		node.visits++
	}
	isCall := node.traits.Has(trace.Communication)
	t.stack = append(t.stack, frame{path, region, isCall})
	if isCall {
		t.openCall(at, node.traits)
	}
}

func (t *threadScanner) leave(at trace.Ticks, region trace.RegionID) {
	depth := len(t.stack) - 1
	for depth > 0 && t.stack[depth].region != region {
		depth--
	}
	for depth > 0 && len(t.stack) > depth {
		t.pop(at)
	}
}

func (t *threadScanner) pop(at trace.Ticks) {
	top := len(t.stack) - 1
	isCall := t.stack[top].isCall
	t.change(at, t.stack[top-1].path)
	t.stack = t.stack[:top]
	if isCall {
		t.closeCall(at)
	}
}

// callFlags holds the flags that each combination of traits gives to a call's operations.
var callFlags = func() (flags [trace.Probes]analysis.OpFlags) {
	for traits := range trace.Probes {
		for trait, flag := range map[trace.Traits]analysis.OpFlags{
			trace.Polls: analysis.Polls, trace.AwaitsReceiver: analysis.AwaitsReceiver,
			trace.Synchronous: analysis.Synchronous, trace.Buffered: analysis.Buffered,
		} {
			if traits.Has(trait) {
				flags[traits] |= flag
			}
		}
	}
	return flags
}()

func (t *threadScanner) openCall(at trace.Ticks, traits trace.Traits) {
	t.calls = append(t.calls, openCall{})
	call := &t.calls[len(t.calls)-1]
	call.enter, call.collectiveBegin, call.row, call.path = at, at, t.rows-1, t.path
	call.flags, call.first = callFlags[traits%trace.Probes], -1
	switch {
	case traits < trace.Probes:
	case traits.Has(trace.Probes):
		call.role = trace.Probes
		t.add(call, at, analysis.IsProbe|analysis.Starts)
	case t.thread > 0:
	case traits.Has(trace.Init) && !t.facts.Initialises:
		call.role, t.facts.Initialises, t.facts.InitEnter = trace.Init, true, at
	case traits.Has(trace.Finalize) && !t.facts.Finalizes:
		call.role, t.facts.Finalizes = trace.Finalize, true
		t.endRun(at)
	}
}

func (t *threadScanner) closeCall(at trace.Ticks) {
	call := &t.calls[len(t.calls)-1]
	t.lastEnter, t.lastLeave = call.enter, at
	switch call.role {
	case trace.Probes:
		t.add(call, at, analysis.IsProbe|analysis.Completes)
	case trace.Init:
		t.addBoundary(call, at, trace.StartUp, analysis.InitComm)
		t.facts.Start = at
		t.activeBefore, t.usefulBefore = t.paths.elapsed()
	case trace.Finalize:
		t.addBoundary(call, at, trace.ShutDown, analysis.FinalizeComm)
	}
	t.calls = t.calls[:len(t.calls)-1]
	if call.first < 0 {
		return
	}
	if call.last < t.records.queue.Len()-1 {
		// A call inside this one has later records, and this one must close after them.
		t.add(call, at, 0)
	}
	t.records.closeCall(call, at, len(t.calls) == 0)
}

func (t *threadScanner) endRun(at trace.Ticks) {
	active, useful := t.paths.elapsed()
	t.facts.End, t.facts.Active, t.facts.Useful = at, active-t.activeBefore, useful-t.usefulBefore
}

// eventFlags is indexed by trace.Kind. A cancellation completes a request of any kind.
var eventFlags = [256]analysis.OpFlags{
	trace.Send:            analysis.IsSend | analysis.Starts | analysis.Completes,
	trace.SendStart:       analysis.IsSend | analysis.Starts,
	trace.SendDone:        analysis.IsSend | analysis.Completes,
	trace.Receive:         analysis.IsReceive | analysis.Starts | analysis.Completes,
	trace.ReceivePost:     analysis.IsReceive | analysis.Starts,
	trace.ReceiveDone:     analysis.IsReceive | analysis.Completes,
	trace.CollectiveEnd:   analysis.IsCollective | analysis.Starts | analysis.Completes,
	trace.CollectiveStart: analysis.IsCollective | analysis.Deferred | analysis.Starts,
	trace.CollectiveDone:  analysis.IsCollective | analysis.Deferred | analysis.Completes,
	trace.Cancel:          analysis.Completes,
}

func (t *threadScanner) communicate(e *trace.Event) {
	if len(t.calls) == 0 {
		// A record outside any call has a nameless one of its own.
		t.change(e.Time, t.path)
		t.openCall(e.Time, 0)
		t.communicate(e)
		t.closeCall(e.Time)
		return
	}
	call := &t.calls[len(t.calls)-1]
	flags := eventFlags[e.Kind]
	if flags == 0 {
		if e.Kind == trace.CollectiveBegin {
			call.collectiveBegin = e.Time
		}
		return
	}
	r := t.add(call, e.Time, flags)
	r.kind, r.collective, r.request = e.Kind, e.Collective, e.Request
	r.peer, r.channel, r.bytes, r.received = e.Peer, analysis.ChannelOf(e.Comm, e.Tag), e.Bytes, e.Received
	r.otherEnd = call.collectiveBegin
}

func (t *threadScanner) addBoundary(call *openCall, at trace.Ticks, collective trace.Collective, comm trace.CommID) {
	r := t.add(call, at, eventFlags[trace.CollectiveEnd])
	r.kind, r.collective, r.channel, r.otherEnd = trace.CollectiveEnd, collective, analysis.ChannelOf(comm, 0), call.enter
	r.peer, r.bytes, r.received = int32(trace.NoRank), 0, 0
}

func (t *threadScanner) add(call *openCall, at trace.Ticks, flags analysis.OpFlags) *record {
	call.last = t.records.queue.Len()
	if call.first < 0 {
		call.first = call.last
	}
	r := t.records.queue.Add()
	r.time, r.enter, r.row = at, call.enter, call.row
	r.path, r.thread, r.flags, r.kind = int32(call.path), int32(t.thread), flags|call.flags, trace.Enter
	return r
}
