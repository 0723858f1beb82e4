package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// A WindowUnit is a Unit that makes the operations of one-sided calls. What they are depends on how long a call took.
type WindowUnit interface {
	Unit
	// Returns takes a call on a window, with its events. It may use AddToCall and AddFence.
	Returns(call analysis.Call, part trace.WindowCall, events []trace.Event)
	// Returned follows it if the call has operations, once those are complete.
	Returned(at trace.Ticks)
	// Resumes takes the Enter of a communication call after at least LongGap outside any, which began at since.
	Resumes(since, at trace.Ticks)
	LongGap() trace.Ticks
}

// windowState is the part of a Lane that serves a WindowUnit.
type windowState struct {
	unit    WindowUnit
	longGap trace.Ticks
	// events are those of the open call.
	events []trace.Event
}

func (l *Lane) watchWindows(unit Unit) {
	if w, watches := unit.(WindowUnit); watches {
		l.windows.unit, l.windows.longGap = w, w.LongGap()
	}
}

func (l *Lane) resume(at trace.Ticks) {
	if len(l.calls) == 1 && l.windows.unit != nil {
		l.windows.unit.Resumes(l.lastLeave, at)
	}
}

func (l *Lane) noteWindow(call *openCall, e *trace.Event) {
	if e.Kind == trace.WindowTransfer && l.scope.Holds(e.Time) {
		l.sizes.addEither(l.Paths.ID(call.path), trace.NoComm, result.Put, result.Got, e.Bytes, e.Received)
	}
	if l.windows.unit != nil && call.role&^trace.OnWindow == 0 {
		call.role = trace.OnWindow
		l.windows.events = append(l.windows.events, *e)
	}
}

func (l *Lane) closeWindowCall(call *openCall, at trace.Ticks) {
	if w := &l.windows; w.unit != nil {
		w.unit.Returns(analysis.Call{Enter: call.enter, Length: at - call.enter, Row: call.row}, l.Paths.Region(call.path).Window, w.events)
		w.events = w.events[:0]
	}
}

// AddToCall gives the call that is returning an operation, which may wait for what an analysis.Offer says.
// The fields from Peer on are the unit's. The pointer is valid until the next call of any method.
func (e *Env) AddToCall(at trace.Ticks) *Record {
	r := e.add(&e.calls[len(e.calls)-1], at, analysis.IsOneSided|analysis.Deferred|blocking)
	r.unit = e.unit
	return r
}

// AddFence takes the call that is returning for a fence of all ranks.
func (e *Env) AddFence(at trace.Ticks) {
	e.addBoundary(&e.calls[len(e.calls)-1], at, trace.Fence, analysis.FenceComm)
}
