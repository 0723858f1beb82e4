package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
)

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

const blocking = analysis.Starts | analysis.Completes

// eventFlags is indexed by trace.Kind. A cancellation completes a request of any kind.
var eventFlags = [256]analysis.OpFlags{
	trace.Send:            analysis.IsSend | blocking | analysis.Finishes,
	trace.SendStart:       analysis.IsSend | analysis.Starts,
	trace.SendDone:        analysis.IsSend | analysis.Completes,
	trace.Receive:         analysis.IsReceive | blocking | analysis.Finishes,
	trace.ReceivePost:     analysis.IsReceive | analysis.Starts,
	trace.ReceiveDone:     analysis.IsReceive | analysis.Completes,
	trace.CollectiveEnd:   analysis.IsCollective | blocking,
	trace.CollectiveStart: analysis.IsCollective | analysis.Deferred | analysis.Starts,
	trace.CollectiveDone:  analysis.IsCollective | analysis.Deferred | analysis.Completes,
	trace.Cancel:          analysis.Completes,
}

func (l *Lane) openCall(at trace.Ticks, traits trace.Traits) {
	l.calls = append(l.calls, openCall{})
	call := &l.calls[len(l.calls)-1]
	call.enter, call.collectiveBegin, call.row, call.path = at, at, l.Row(), l.Path
	call.flags, call.first = callFlags[traits%trace.Probes], -1
	if at-l.lastLeave >= l.windows.longGap {
		l.resume(at)
	}
	switch {
	case traits < trace.Probes:
	case traits.Has(trace.Probes):
		call.role = trace.Probes
		l.add(call, at, analysis.IsProbe)
	case traits.Has(trace.ManagesHandle|trace.MeetsNeighbours|trace.SharesFile) && !l.classic:
		call.role = traits & (trace.ManagesHandle | trace.MeetsNeighbours | trace.SharesFile)
	case traits.Has(trace.OnWindow):
		call.role = trace.OnWindow
	case l.Thread > 0:
	case traits.Has(trace.Init) && !l.own.Initialises:
		call.role, l.own.Initialises, l.own.InitEnter = trace.Init, true, at
	case traits.Has(trace.Finalize) && !l.own.Finalizes:
		call.role, l.own.Finalizes = trace.Finalize, true
		l.endRun(at)
	}
}

func (l *Lane) closeCall(at trace.Ticks) {
	call := &l.calls[len(l.calls)-1]
	l.lastEnter, l.lastLeave, l.lastPath = call.enter, at, call.path
	implied := false
	switch call.role {
	case trace.Probes:
		l.add(call, at, analysis.IsProbe|blocking)
	case trace.OnWindow:
		l.closeWindowCall(call, at)
	case trace.Init:
		l.addBoundary(call, at, trace.StartUp, analysis.InitComm)
		l.own.Start = at
		l.activeBefore, l.spentBefore = l.Paths.elapsed()
	case trace.Finalize:
		l.addBoundary(call, at, trace.ShutDown, analysis.FinalizeComm)
		l.own.Finalized = at
	case trace.ManagesHandle:
		implied = l.implyCollective(call, at, trace.OtherCollective)
	case trace.SharesFile:
		implied = l.implyCollective(call, at, trace.FileAccess)
	case trace.MeetsNeighbours:
		implied = l.implyCollective(call, at, trace.NeighbourExchange)
	}
	l.calls = l.calls[:len(l.calls)-1]
	if call.first < 0 {
		return
	}
	if call.last < l.queue.records.Len()-1 {
		// A call inside this one has later records, and this one must close after them.
		l.add(call, at, 0)
	}
	if !implied {
		l.Paths.nodes[call.path].operates = true
	}
	l.shortest = min(l.shortest, at-call.enter)
	if l.queue.closeCall(call, at, len(l.calls) == 0); call.role == trace.OnWindow && l.windows.unit != nil {
		l.windows.unit.Returned(at)
	}
}

func (l *Lane) communicate(e *trace.Event) {
	flags := eventFlags[e.Kind]
	if len(l.calls) == 0 {
		if flags != 0 {
			// A record outside any call has a nameless one of its own.
			l.change(e.Time, l.Path)
			l.openCall(e.Time, 0)
			l.communicate(e)
			l.closeCall(e.Time)
		}
		return
	}
	call := &l.calls[len(l.calls)-1]
	if flags == 0 {
		switch {
		case e.Kind == trace.CollectiveBegin:
			call.collectiveBegin = e.Time
		case e.Kind == trace.Polled:
			l.endLoop(call)
		case e.Kind.OfWindows():
			l.noteWindow(call, e)
		}
		return
	}
	r := l.add(call, e.Time, flags)
	r.Kind, r.unit, r.Collective, r.Request, r.OtherEnd = e.Kind, l.unitOf[e.Kind], e.Collective, e.Request, call.collectiveBegin
	r.Peer, r.Channel, r.Bytes, r.Received = e.Peer, analysis.ChannelOf(e.Comm, e.Tag), e.Bytes, e.Received
	if l.scope.Holds(e.Time) {
		switch node := &l.Paths.nodes[call.path]; e.Kind {
		case trace.Send, trace.SendStart:
			node.sent += e.Bytes
			l.sizes.add(node.shardPath, result.Sent, e.Comm, e.Bytes)
		case trace.Receive, trace.ReceiveDone:
			node.received += e.Bytes
			l.sizes.add(node.shardPath, result.Received, e.Comm, e.Bytes)
		case trace.CollectiveEnd, trace.CollectiveDone:
			node.sent, node.received = node.sent+e.Bytes, node.received+e.Received
			l.sizes.addCollective(node.shardPath, l.Rank, e)
		}
	}
}

// implyCollective stands in for the record that a collective call lacks, and reports whether it does.
func (l *Lane) implyCollective(call *openCall, at trace.Ticks, collective trace.Collective) bool {
	if call.first >= 0 {
		return false
	}
	l.addBoundary(call, at, collective, analysis.CallComm(l.Paths.nodes[call.path].region))
	return true
}

// endLoop lets the last call of a polling loop wait as its blocking twin does.
func (l *Lane) endLoop(call *openCall) {
	if call.flags |= analysis.Polled; call.flags.Has(analysis.Polls) {
		call.flags = call.flags&^analysis.Polls | analysis.AwaitsReceiver
	} else if l.Paths.nodes[call.path].traits.Has(trace.Peeks) {
		call.role = trace.Probes
		l.add(call, call.enter, analysis.IsProbe)
	}
}

func (l *Lane) addBoundary(call *openCall, at trace.Ticks, collective trace.Collective, comm trace.CommID) {
	r := l.add(call, at, eventFlags[trace.CollectiveEnd])
	r.Kind, r.unit, r.Collective, r.OtherEnd = trace.CollectiveEnd, l.unitOf[trace.CollectiveEnd], collective, call.enter
	r.Peer, r.Channel, r.Bytes, r.Received = int32(trace.NoRank), analysis.ChannelOf(comm, 0), 0, 0
}

func (l *Lane) add(call *openCall, at trace.Ticks, flags analysis.OpFlags) *Record {
	call.last = l.queue.records.Len()
	if call.first < 0 {
		call.first = call.last
	}
	r := l.queue.records.Add()
	r.Time, r.Enter, r.Row = at, call.enter, call.row
	r.Path, r.Thread, r.Flags, r.Kind, r.unit = int32(call.path), int32(l.Thread), flags|call.flags, trace.Mark, noUnit
	return r
}

// AddOperation gives the lane an operation between lanes of its rank, with a call of its own. Kind
// and the fields from Peer on are the unit's. The pointer is valid until the next call of any method.
func (e *Env) AddOperation(kind trace.Kind, at trace.Ticks, call analysis.Call, path analysis.LocalPath) *Record {
	r := e.queue.records.Add()
	*r = Record{Time: at, Call: call, Flags: blocking | analysis.Closes, Path: int32(path), Thread: int32(e.Thread), Kind: kind, unit: e.unit}
	return r
}
