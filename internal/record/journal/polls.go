package journal

import (
	"slices"

	"longpole/internal/trace"
)

const recordSpun = 88

// A pollLoop is a run of polls that find nothing, with no other call between them and less work than
// polling and sleeping. The recorder joins only polls that follow at once, and a stall needs the whole loop.
type pollLoop struct {
	// call stands for the loop, if it is Open. callers is its path.
	call    Call
	callers *callPath
	// polled is when the last poll returned, and idled when the last poll or sleep did.
	polled, idled trace.Ticks
	// returned is when the last call did. missed is set from a poll that finds nothing until a call that communicates.
	returned trace.Ticks
	missed   bool
	// credit is the time spent polling and sleeping, less that spent working.
	credit trace.Ticks
}

const (
	// mostCredit is the work that ends any loop. It allows for a thread that loses its core between two polls.
	mostCredit trace.Ticks = 250e6
	// firstCredit carries a loop from its first poll to its first sleep.
	firstCredit trace.Ticks = 10e6
	// longestNap is the most time between two polls of a loop.
	longestNap trace.Ticks = 1500e6
	// settling is the age from which a loop collects all that its polls ask for. Most end sooner.
	settling trace.Ticks = 500e6
)

// lasts reports whether the loop goes on, for a thread that has worked until now.
func (l *pollLoop) lasts(now trace.Ticks) bool {
	return l.call.Open && now-l.idled <= l.credit && now-l.polled <= longestNap
}

// work ends the work before a call or a sleep.
func (l *pollLoop) work(now trace.Ticks) {
	l.call.Open, l.credit = l.lasts(now), l.credit-(now-l.idled)
	l.idled = now
}

// idle ends a poll or a sleep.
func (l *pollLoop) idle(now trace.Ticks) {
	l.credit, l.idled = min(l.credit+now-l.idled, mostCredit), now
}

// miss takes a poll that has returned with nothing.
func (l *pollLoop) miss(poll *Call, callers *callPath, now trace.Ticks) {
	if !l.call.Open {
		l.call.Open, l.call.Entered, l.credit = true, poll.Entered, firstCredit
	}
	if poll.Entered-l.call.Entered < settling {
		l.call.Region, l.callers, l.call.Awaits = poll.Region, callers, append(l.call.Awaits[:0], poll.Awaits...)
	} else {
		for _, await := range poll.Awaits {
			if len(l.call.Awaits) < MaxAwaits && !slices.Contains(l.call.Awaits, await) {
				l.call.Awaits = append(l.call.Awaits, await)
			}
		}
	}
	l.polled = now
}

func (t *thread) isPolling() bool {
	return t.call.Open && t.j.f.Region(t.call.Region).Traits.Has(trace.Repeats)
}

// leaveLoop accounts for the call, sleep or pause that ends now. A poll
// that neither awaits nor completes anything, as of a null request, changes nothing.
func (t *thread) leaveLoop() {
	switch polling := t.isPolling(); {
	case polling && len(t.call.Awaits) > 0:
		t.loop.miss(&t.call, t.callers, t.now)
		t.loop.missed = true
	case polling && !t.j.f.Region(t.call.Region).Traits.Has(trace.Polls):
		if t.loop.missed = false; t.j.f.Region(t.call.Region).Traits.Has(trace.Peeks) {
			t.add(trace.Event{Time: t.now, Kind: trace.Polled}) // A probe has no other record of its success.
		}
	case !polling && !t.asleep:
		t.loop.call.Open, t.loop.missed = false, false
	}
	if t.loop.idle(t.now); !t.asleep {
		t.loop.returned = t.now
	}
}

// noteIdle tells the joiner of loops that the thread has not worked since a time.
func (t *thread) noteIdle(since trace.Ticks) {
	if t.loop.missed {
		t.add(trace.Event{Time: t.now, Kind: trace.Idled, Bytes: int64(t.now - since)})
	}
}

// waiting is the call or the loop of polls that the thread is in.
func (t *thread) waiting() Call {
	if t.done {
		return t.last
	}
	call, callers := t.call, t.callers
	if l := &t.loop; l.call.Open && (t.isPolling() || t.asleep && t.now-l.polled <= longestNap || !t.inside && l.lasts(t.now)) {
		call, callers = l.call, l.callers
	}
	if !call.Open {
		return Call{Exited: call.Exited, Held: t.isHeld()}
	}
	call.Path, call.Awaits = callers.regions(), slices.Clone(call.Awaits)
	return call
}
