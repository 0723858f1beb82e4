package kineto

import (
	"cmp"
	"slices"

	"longpole/internal/format/gpu"
	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// The regions that fill a thread's gap while another works for it.
var (
	waitingForBackward = trace.Region{Name: gpu.WaitingForBackward, Paradigm: trace.GPU}
	waitingForGloo     = trace.Region{Name: gpu.WaitingForGloo, Traits: trace.Communication | trace.AwaitsReceiver, Code: trace.Code{Library: torch}}
)

func (c *converter) write() {
	c.handovers.Drain(func(h *handover) {
		h.key = h.thread
		*c.handoversByThread.Add() = *h
	})
	c.handoversByThread.Sort()
	for _, l := range c.threads {
		if c.out.Start(split.StreamOf(c.rank, l.thread)); l.isStream {
			c.writeStream(l)
			continue
		}
		w := &threadWriter{converter: c, lane: l}
		c.walk(l, w)
		w.fillGap(trace.MaxTicks)
		w.endWork()
	}
	// Reading past the end readies the sorter for the next rank.
	c.handoversByThread.Peek()
	c.out.Finish()
}

func (c *converter) emit(at trace.Ticks, kind trace.Kind, request int64) {
	c.out.Write(&trace.Event{Time: at, Kind: kind, Request: uint64(request), Peer: int32(trace.NoRank), Comm: trace.NoComm})
}

// emitNamed writes an event that may name a stream.
func (c *converter) emitNamed(at trace.Ticks, kind trace.Kind, cover trace.Cover, request int64, stream int32) {
	e := trace.Event{Time: at, Kind: kind, Tag: cover, Request: uint64(request), Peer: int32(trace.NoRank), Comm: trace.NoComm}
	if stream != noLane && c.lanes[stream].isQueue {
		e.Peer = int32(c.lanes[stream].thread)
	}
	c.out.Write(&e)
}

func (c *converter) writeStream(l *lane) {
	var free trace.Ticks
	for i := l.first; i < l.end; i++ {
		s := *c.spans.At(i)
		s.From = max(s.From, free)
		s.To = max(s.To, s.From)
		if free = s.To; s.flags&launched == 0 {
			s.id = 0
		}
		c.emit(s.From, trace.WorkBegin, s.id)
		c.out.Enter(s.From, c.meanings[s.meaning].region)
		if s.id = 0; s.detail != 0 {
			c.beginCommunication(&s)
			c.endCommunication(&s, !c.numbered)
		}
		c.out.Leave(s.To, c.meanings[s.meaning].region)
		c.emit(s.To, trace.WorkEnd, 0)
	}
}

func (c *converter) writeMessage(at trace.Ticks, kind trace.Kind, d *detail, request int64, lasts trace.Span) {
	c.out.WriteMessage(&trace.Event{
		Time: at, Kind: kind, Comm: d.comm, Peer: int32(d.peer), Tag: uint32(max(d.tag, 0)), Bytes: max(d.in, d.out), Request: uint64(request),
	}, lasts)
}

func (c *converter) beginCommunication(s *span) {
	switch d := c.detailOf(s); {
	case d.comm == trace.NoComm:
	case d.action == meets:
		c.emit(s.From, trace.CollectiveBegin, 0)
	case d.action == sends && s.id == 0:
		c.writeMessage(s.From, trace.Send, &d, 0, s.Span)
	case d.action == sends:
		c.writeMessage(s.From, trace.SendStart, &d, s.id, d.lasts)
	case s.id != 0:
		c.emit(s.From, trace.ReceivePost, s.id)
	}
}

// endCommunication is told whether a collective's number only counts the rank's.
func (c *converter) endCommunication(s *span, byOrder bool) {
	d := c.detailOf(s)
	if d.comm != trace.NoComm && d.action == receives && s.id == 0 {
		c.writeMessage(s.To, trace.Receive, &d, 0, s.Span)
	}
	if d.comm == trace.NoComm || d.action != meets {
		return
	}
	e := trace.Event{
		Time: s.To, Kind: trace.CollectiveEnd, Collective: d.collective, Comm: d.comm, Request: uint64(d.number),
		Peer: int32(trace.Unstated), Bytes: d.in, Received: d.out,
	}
	if isRoot := d.peer == c.rank; d.peer >= 0 {
		e.Peer, e.Bytes, e.Received = int32(d.peer), max(d.in, 1), max(d.out, 1)
		if fromRoot := d.collective == trace.Broadcast || d.collective == trace.Scatter; fromRoot && !isRoot {
			e.Bytes = 0
		} else if !isRoot || d.collective == trace.Broadcast {
			e.Received = 0
		}
	}
	if byOrder {
		c.out.WriteOrdered(&e, s.From)
	} else {
		c.out.Write(&e)
	}
}

// A threadWriter is the last walk over a thread.
type threadWriter struct {
	*converter
	lane *lane
	// now is the time of the latest event, and working is set inside a piece of a queue's work.
	now     trace.Ticks
	working bool
	// awaited is for the gap at hand, and owed for the next in which the thread waits for gloo.
	awaited, owed []handover
}

func (w *threadWriter) enter(s *span, open []span) {
	w.fillGap(s.From)
	if w.lane.isQueue && len(open) == 0 && (s.flags&startsWork != 0 || !w.working || w.lane.has[glooCollective] > 0) {
		w.endWork()
		w.emit(s.From, trace.WorkBegin, s.launch)
		w.working = true
	}
	m := &w.meanings[s.meaning]
	w.out.Enter(s.From, m.region)
	switch w.now = max(w.now, s.From); {
	case m.role == runtimeCall:
		w.describeCall(s, m.call)
	case m.role == glooCollective && s.detail != 0, s.flags&carriesMessage != 0:
		w.beginCommunication(s)
	}
}

func (w *threadWriter) leave(s *span, _ []span) {
	w.fillGap(s.To)
	m := &w.meanings[s.meaning]
	if m.role == glooCollective && s.detail != 0 || s.flags&carriesMessage != 0 {
		w.endCommunication(s, true)
	}
	w.out.Leave(s.To, m.region)
	w.now = max(w.now, s.To)
}

func (w *threadWriter) endWork() {
	if w.working {
		w.emit(w.now, trace.WorkEnd, 0)
	}
	w.working = false
}

func (w *threadWriter) describeCall(s *span, call gpu.Call) {
	if s.flags&launched != 0 {
		w.emit(s.From, trace.Launch, s.id)
	}
	switch isNamed := s.flags&named != 0; {
	case s.flags&blocks != 0:
		w.emitNamed(s.From, trace.Synchronise, trace.CoversLaunch, s.id, noLane)
	case s.flags&joins != 0:
		w.emit(s.From, trace.JoinCommunication, 0)
	case call == gpu.SynchronisesDevice:
		w.emitNamed(s.From, trace.Synchronise, trace.CoversDevice, 0, noLane)
	case call == gpu.SynchronisesStream && isNamed:
		w.emitNamed(s.From, trace.Synchronise, trace.CoversStream, 0, s.stream)
	case call == gpu.SynchronisesEvent && isNamed:
		w.emitNamed(s.From, trace.Synchronise, trace.CoversEvent, s.event, noLane)
	case call == gpu.SynchronisesStream, call == gpu.SynchronisesEvent:
		w.emitNamed(s.From, trace.Synchronise, trace.CoversUnnamed, 0, noLane)
	case call == gpu.RecordsEvent && isNamed:
		w.emitNamed(s.From, trace.RecordEvent, 0, s.event, s.stream)
	case call == gpu.WaitsForEvent && isNamed:
		w.emitNamed(s.From, trace.StreamWait, 0, s.event, s.stream)
	}
}

// fillGap writes the handovers from now up to the next start or end of a span.
func (w *threadWriter) fillGap(end trace.Ticks) {
	const maxOwed = 1 << 10
	w.awaited = w.awaited[:0]
	waitsForGloo := false
	for h := w.handoversByThread.Peek(); h != nil && int(h.thread) == w.lane.thread && h.at < end; h = w.handoversByThread.Peek() {
		switch h.kind {
		case launches:
			w.emit(w.now, trace.Launch, h.id)
		case owesGloo:
			w.owed = append(w.owed[max(0, len(w.owed)-maxOwed):], *h)
		default:
			w.awaited, waitsForGloo = append(w.awaited, *h), waitsForGloo || h.kind == awaitsGloo
		}
		w.handoversByThread.Next()
	}
	if len(w.awaited) == 0 {
		return
	}
	last := slices.MaxFunc(w.awaited, byEnd).until
	if waitsForGloo {
		w.owed = slices.DeleteFunc(w.owed, func(h handover) bool {
			if h.until <= last {
				w.awaited = append(w.awaited, h)
			}
			return h.until <= last
		})
	}
	slices.SortStableFunc(w.awaited, byEnd)
	for i := range w.awaited {
		h := &w.awaited[i]
		until := h.until
		if i == len(w.awaited)-1 && h.kind != completesMessage && end-until <= wakeUp {
			until = end
		}
		w.await(h, max(w.now, min(until, end)))
	}
}

func byEnd(a, b handover) int { return cmp.Compare(a.until, b.until) }

func (w *threadWriter) await(h *handover, until trace.Ticks) {
	waiting := waitingForGloo
	if h.kind == awaitsBackward {
		waiting = waitingForBackward
	}
	region := w.job.Region(waiting)
	w.out.Enter(w.now, region)
	if h.kind != completesMessage {
		w.emitNamed(w.now, trace.Synchronise, trace.CoversLaunch, h.id, noLane)
	} else if d := *w.details.At(h.detail - 1); d.comm != trace.NoComm && d.action == sends {
		w.emit(until, trace.SendDone, h.id)
	} else if d.comm != trace.NoComm {
		w.writeMessage(until, trace.ReceiveDone, &d, h.id, d.lasts)
	}
	w.out.Leave(until, region)
	w.now = until
}
