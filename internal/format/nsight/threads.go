package nsight

import (
	"strings"

	"longpole/internal/format/gpu"
	"longpole/internal/format/split"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// maxDepth bounds a thread's stack. Ranges below it, as a program has that pushes and never pops, are left out.
const maxDepth = 512

// threadWriter writes the lanes of the hosts' threads, one after another.
type threadWriter struct {
	mpiWriter
	stack []frame
	// sends and receives count NCCL's in the thread's latest group of calls.
	sends, receives int
}

// frame is an open span.
type frame struct {
	span
	atEnd []trace.Event
}

func (t *translator) writeThreads(spans *table.Sorter[span]) {
	w := &threadWriter{mpiWriter: mpiWriter{translator: t, pending: map[int64]trace.Event{}, prepared: map[int64]trace.Event{}}}
	var rows []int64
	lane := int64(none)
	for spans.Sort(); spans.Peek() != nil; {
		s := *spans.Peek()
		spans.Next()
		if thread := t.threads[s.thread]; s.key != lane {
			w.leaveUntil(maxTime)
			if clear(w.pending); thread.process != w.process {
				clear(w.prepared)
			}
			lane, w.process = s.key, thread.process
			t.out.Start(split.StreamOf(thread.process.rank, thread.lane))
		}
		rows = append(rows[:0], s.id)
		for next := spans.Peek(); s.kind == inMPI && next != nil && next.key == s.key && next.kind == inMPI && next.start == s.start && next.name == s.name; next = spans.Peek() {
			rows = append(rows, next.id)
			spans.Next()
		}
		w.enter(s, rows)
	}
	w.leaveUntil(maxTime)
}

// leaveUntil closes the spans that have ended by a time.
func (w *threadWriter) leaveUntil(at int64) {
	for len(w.stack) > 0 && w.stack[len(w.stack)-1].end <= at {
		f := &w.stack[len(w.stack)-1]
		for i := range f.atEnd {
			f.atEnd[i].Time = trace.Ticks(f.end)
			w.out.Write(&f.atEnd[i])
		}
		if f.kind == inBurst {
			w.out.Write(&trace.Event{Time: trace.Ticks(f.end), Kind: trace.WorkEnd})
		} else {
			w.out.Leave(trace.Ticks(f.end), w.region(f.name))
		}
		w.stack = w.stack[:len(w.stack)-1]
	}
}

// nest mends a span that outlasts the one around it. Calls keep their times and so do nested ranges among themselves; other ranges give way.
func (w *threadWriter) nest(s *span) {
	for i := len(w.stack) - 1; i >= 0 && w.stack[i].end < s.end; i-- {
		if outer := &w.stack[i]; s.kind == inFreeRange || s.kind == awaitsBurst || outer.kind >= inMPI {
			s.end = outer.end
			break
		}
	}
	for i := len(w.stack) - 1; i >= 0 && w.stack[i].end < s.end; i-- {
		w.stack[i].end = s.end
	}
}

// enter opens a span. rows are those of a call of MPI.
func (w *threadWriter) enter(s span, rows []int64) {
	w.leaveUntil(s.start)
	if len(w.stack) >= maxDepth && (s.kind == inRange || s.kind == inFreeRange) || len(w.stack) >= 2*maxDepth {
		return
	}
	w.nest(&s)
	at, f := trace.Ticks(s.start), frame{span: s}
	switch s.kind {
	case inBurst:
		w.out.Write(&trace.Event{Time: at, Kind: trace.WorkBegin, Request: uint64(s.id)})
	case awaitsBurst:
		f.name = w.names.of(callName, gpu.WaitingForBackward)
		w.out.Enter(at, w.region(f.name))
		w.out.Write(&trace.Event{Time: at, Kind: trace.Launch, Request: uint64(s.id)})
		w.out.Write(&trace.Event{Time: at, Kind: trace.Synchronise, Tag: trace.CoversLaunch, Request: uint64(s.id)})
	case inCall:
		w.out.Enter(at, w.region(s.name))
		w.writeCall(&s)
	case inMPI:
		w.out.Enter(at, w.region(s.name))
		f.atEnd = w.call(w.names.all[s.name], at, rows)
	default:
		w.out.Enter(at, w.region(s.name))
		w.followNCCL(w.names.all[s.name].Name)
	}
	w.stack = append(w.stack, f)
}

// writeCall writes what a call of CUDA does to the order of work.
func (w *threadWriter) writeCall(s *span) {
	e := trace.Event{Time: trace.Ticks(s.start), Peer: int32(trace.NoRank)}
	write := func(kind trace.Kind, cover trace.Cover, request int64) {
		e.Kind, e.Tag, e.Request = kind, cover, uint64(request)
		w.out.Write(&e)
	}
	if s.effects&launches != 0 {
		write(trace.Launch, 0, s.id)
	}
	if s.exchange != none {
		w.nameExchange(s.exchange)
	}
	hasDetail := s.effects&detailed != 0
	hasStream, hasEvent := hasDetail && s.stream != none, hasDetail && s.event != none
	if hasStream {
		e.Peer = int32(w.streams[s.stream].lane)
	}
	switch call := w.names.all[s.name].call; {
	case call == gpu.OtherCall, w.insideCall():
	case call == gpu.Copies && s.effects&blocksCopy != 0, call == gpu.CopiesAsync && s.effects&blocksAsyncCopy != 0:
		write(trace.Synchronise, trace.CoversLaunch, s.id)
	case call == gpu.SynchronisesDevice && !w.process.hasSeveralGPUs():
		write(trace.Synchronise, trace.CoversDevice, 0)
	case call == gpu.SynchronisesStream && hasStream:
		write(trace.Synchronise, trace.CoversStream, 0)
	case call == gpu.SynchronisesEvent && hasEvent:
		write(trace.Synchronise, trace.CoversEvent, s.event)
	case call == gpu.SynchronisesDevice, call == gpu.SynchronisesStream, call == gpu.SynchronisesEvent:
		write(trace.Synchronise, trace.CoversUnnamed, 0)
	case call == gpu.RecordsEvent && hasStream && hasEvent:
		write(trace.RecordEvent, 0, s.event)
	case call == gpu.WaitsForEvent && hasStream && hasEvent:
		write(trace.StreamWait, 0, s.event)
	case call == gpu.WaitsForEvent && w.process.UsesNCCL && (!hasDetail || hasStream && w.streams[s.stream].computes) && !w.issuesCommunication():
		write(trace.JoinCommunication, 0, 0)
	}
}

// insideCall reports whether a driver's call is made by one of the runtime, which then has said it all.
func (w *threadWriter) insideCall() bool {
	return len(w.stack) > 0 && w.stack[len(w.stack)-1].kind == inCall
}

// issuesCommunication reports whether the thread is in a call that starts one of NCCL's operations.
func (w *threadWriter) issuesCommunication() bool {
	for i := range w.stack {
		if f := &w.stack[i]; f.kind == inRange {
			if name := w.names.all[f.name].Name; strings.HasPrefix(name, "nccl") || strings.HasPrefix(name, "c10d::") {
				return true
			}
		}
	}
	return false
}
