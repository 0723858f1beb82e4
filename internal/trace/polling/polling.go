// Package polling turns a loop that only polls, spins and sleeps into one call that can wait.
//
// Every event of such a loop, up to the Enter of its last call, moves to the time at which its first poll
// began. The last call then lasts as long as the loop did, call paths and visits stay as they were, and
// nothing else needs to know of loops. docs/metrics.md says which loops count.
package polling

import (
	"strings"
	"time"

	"longpole/internal/trace"
)

const (
	// spin is the most time between two polls that holds no work. It is half that if a function was called.
	spin = 2 * time.Microsecond
	// waking is the most that going to sleep and waking up add.
	waking = 25 * time.Microsecond
	// A loop may spend one part in noise on anything else.
	noise = 50
	// After steadyTurns without work, a thread that is gone for up to longestStall has only lost its core.
	steadyTurns, longestStall = 8, 50 * time.Millisecond
	// A function that sleeps beyond longNap stands for work, unless the loop has just slept there too.
	longNap = 10 * time.Millisecond
	// A loop that finds nothing has to sleep fewNaps times to be one.
	fewNaps = 3
	// mostHeld bounds memory. A loop with more events is beyond doubt, and a gap with more is work.
	mostHeld = 4096
)

// sleeps has the functions that do nothing but let time pass, for the traces that show them.
var sleeps = map[string]bool{
	"sleep": true, "usleep": true, "nanosleep": true, "clock_nanosleep": true, "thrd_sleep": true, "sched_yield": true, "pthread_yield": true,
}

type class uint8

const (
	unknown class = iota
	function
	sleep
	call
	test
	probe
)

func classOf(r trace.Region) class {
	switch {
	case r.Traits.Has(trace.Repeats) && r.Traits.Has(trace.Peeks):
		return probe
	case r.Traits.Has(trace.Repeats):
		return test
	case r.Traits.Has(trace.Communication):
		return call
	case sleeps[strings.TrimLeft(r.Name, "_")]:
		return sleep
	}
	return function
}

// Run is what the threads of a run share. It is not safe for concurrent use.
type Run struct {
	region  func(trace.RegionID) trace.Region
	classes []class
	// perSecond is the run's ticks.
	perSecond int64
}

// NewRun takes the description of a run's regions, and the resolution of its clock.
func NewRun(region func(trace.RegionID) trace.Region, ticksPerSecond int64) *Run {
	return &Run{region: region, perSecond: ticksPerSecond}
}

func (r *Run) class(id trace.RegionID) class {
	if int(id) < len(r.classes) && r.classes[id] != unknown {
		return r.classes[id]
	}
	return r.classify(id)
}

func (r *Run) classify(id trace.RegionID) class {
	r.classes = append(r.classes, make([]class, max(0, int(id)+1-len(r.classes)))...)
	r.classes[id] = classOf(r.region(id))
	return r.classes[id]
}

func (r *Run) isPoll(e *trace.Event) bool { return e.Kind == trace.Enter && r.class(e.Region) >= test }

func (r *Run) ticks(d time.Duration) trace.Ticks {
	return trace.Ticks(float64(d) * float64(r.perSecond) / float64(time.Second))
}

// A Joiner rewrites the events of one thread. It consumes those of the kinds Idled and Missed, and adds those of the kind Polled.
type Joiner struct {
	*Run
	// held has the events of a loop that are not yet passed on.
	held []trace.Event
	// napper is the function that slept between the last two polls, if napped is set.
	napper trace.RegionID
	napped bool
	loop
}

type loop struct {
	// polls counts those so far, and is 0 outside a loop.
	polls int
	start trace.Ticks
	// poll is the latest, which began at entered. If it has returned, that was at left.
	poll          trace.RegionID
	entered, left trace.Ticks
	returned      bool
	// joined counts the held events that move to start, and leave is the place of the latest poll's Leave.
	joined, leave int
	// busy is the time in gaps that were let pass, and steady counts the turns since the last such.
	busy   trace.Ticks
	steady int
	// naps counts the gaps with a sleep. napsElsewhere is set if one slept in a function of its own.
	naps          int
	napsElsewhere bool
	longestGap    trace.Ticks
	// certain is set once some of its events have been passed on.
	certain bool
	gap
}

// gap is what has happened since a poll returned.
type gap struct {
	slept trace.Ticks
	// depth counts the regions that were entered in the gap and are open. callee is the first that was left, if called is set.
	depth  int
	callee trace.RegionID
	called bool
	// asleep is the depth of the open sleep, or 0. It began at asleepSince.
	asleep      int
	asleepSince trace.Ticks
	// inCall is set while the last held event is the Enter of a communication call.
	inCall bool
	// unseen is set if it is full of polls that the trace leaves out.
	unseen bool
}

// Take appends to out the events that are settled once it has seen the next.
func (j *Joiner) Take(out []trace.Event, e *trace.Event) []trace.Event {
	if len(j.held) >= mostHeld {
		if j.joined > 1 {
			out = j.release(out)
		} else {
			out = j.End(out)
		}
	}
	switch {
	case j.polls == 0:
	case e.Kind == trace.Mark || e.Kind == trace.Sample:
		j.held, j.inCall = append(j.held, *e), false
		return out
	case !j.returned && e.Kind == trace.Leave && e.Region == j.poll:
		j.returned, j.left, j.leave, j.held = true, e.Time, len(j.held), append(j.held, *e)
		return out
	case !j.returned:
		out = j.end(out, e.Kind > trace.Leave, len(j.held), e.Time)
	case j.isPoll(e):
		if j.turn(e.Time) {
			j.enter(e)
			return out
		}
		out = j.End(out)
	case e.Kind <= trace.Leave || e.Kind == trace.Idled:
		j.between(e)
		return out
	default:
		out = j.communicate(out, e)
	}
	switch {
	case j.isPoll(e):
		j.start = e.Time
		j.enter(e)
	case e.Kind == trace.Missed:
		j.loop = loop{polls: 1, start: e.Time, left: e.Time, returned: true, gap: gap{unseen: true}}
	case e.Kind != trace.Idled && e.Kind != trace.Polled:
		out = append(out, *e)
	}
	return out
}

func (j *Joiner) enter(e *trace.Event) {
	j.held = append(j.held, *e)
	j.polls, j.poll, j.entered, j.returned, j.joined, j.gap = j.polls+1, e.Region, e.Time, false, len(j.held), gap{}
}

func (j *Joiner) between(e *trace.Event) {
	switch j.inCall = false; {
	case e.Kind == trace.Idled:
		if j.asleep == 0 {
			j.slept += trace.Ticks(e.Bytes)
		}
		return
	case e.Kind == trace.Enter:
		c := j.class(e.Region)
		if j.depth, j.inCall = j.depth+1, c == call; c == sleep && j.asleep == 0 {
			j.asleep, j.asleepSince = j.depth, e.Time
		}
	case j.depth == 0:
	case j.depth == j.asleep:
		j.depth, j.asleep, j.slept = j.depth-1, 0, j.slept+e.Time-j.asleepSince
	default:
		if j.depth--; j.asleep == 0 && !j.called {
			j.called, j.callee = true, e.Region
		}
	}
	j.held = append(j.held, *e)
}

// awake is the part of the gap until a time that was no sleep. It reports whether that is too short for any work.
func (j *Joiner) awake(until trace.Ticks) (awake trace.Ticks, idle bool) {
	limit := spin
	if j.slept > 0 {
		limit = waking
	} else if j.called {
		limit /= 2
	}
	awake = until - j.left - j.slept
	return awake, awake <= j.ticks(limit)
}

// turn ends a gap at the next poll, and reports whether the loop goes on.
func (j *Joiner) turn(at trace.Ticks) bool {
	elsewhere, again := j.called && j.slept > 0, j.napped && j.napper == j.callee
	if j.napped, j.napper = elsewhere, j.callee; elsewhere && !again && j.slept > j.ticks(longNap) {
		return false
	}
	awake, idle := j.awake(at)
	switch past := at - j.start - j.busy - awake; {
	case idle || j.unseen:
		j.steady++
	case j.busy+awake <= past/noise:
		j.busy += awake
	case !j.called && j.steady >= steadyTurns && awake <= min(max(past, j.ticks(waking)), j.ticks(longestStall)):
		j.steady = 0
	default:
		return false
	}
	if j.longestGap = max(j.longestGap, at-j.left); j.slept > 0 {
		j.naps, j.napsElsewhere = j.naps+1, j.napsElsewhere || elsewhere
	}
	return true
}

// communicate ends a loop at a record after its last poll.
func (j *Joiner) communicate(out []trace.Event, e *trace.Event) []trace.Event {
	probes, completes := j.class(j.poll) == probe, false
	switch e.Kind {
	case trace.Receive, trace.ReceiveDone, trace.SendDone, trace.CollectiveDone:
		completes = j.inCall
	default:
	}
	// A probe that is most of its loop has been joined already, by a recorder that saw it find its message.
	if completes && !j.isDoubtful() && (!probes || 2*(j.left-j.entered) < j.left-j.start) {
		awake, idle := j.awake(j.held[len(j.held)-1].Time)
		if (idle || j.polls > 1 && awake <= j.ticks(waking)) && j.slept <= 2*j.longestGap {
			j.polls, j.joined = j.polls+1, len(j.held)
			return j.end(out, true, len(j.held), e.Time)
		}
	}
	return j.end(out, probes && (e.Kind == trace.Receive || e.Kind == trace.ReceivePost), j.leave, j.left)
}

// isDoubtful reports whether the loop's sleeps may stand for work that it polls in passing.
func (j *Joiner) isDoubtful() bool {
	return !j.certain && (j.napsElsewhere || j.naps > 0 && j.naps < fewNaps)
}

// end passes on all that is held. If the last call has found something, a Polled goes before the event at a place.
func (j *Joiner) end(out []trace.Event, found bool, place int, at trace.Ticks) []trace.Event {
	if found || !j.isDoubtful() {
		j.join()
	}
	if out = append(out, j.held[:place]...); found && j.polls > 1 {
		out = append(out, trace.Event{Time: at, Kind: trace.Polled})
	}
	out = append(out, j.held[place:]...)
	j.held, j.loop = j.held[:0], loop{}
	return out
}

func (j *Joiner) join() {
	for i := range j.held[:j.joined] {
		j.held[i].Time = j.start
	}
}

// release passes on the events up to the Enter of the latest poll.
func (j *Joiner) release(out []trace.Event) []trace.Event {
	j.join()
	out = append(out, j.held[:j.joined]...)
	j.held = j.held[:copy(j.held, j.held[j.joined:])]
	j.leave, j.joined, j.certain = j.leave-j.joined, 0, true
	return out
}

// End appends what is held when the thread's events end.
func (j *Joiner) End(out []trace.Event) []trace.Event { return j.end(out, false, 0, 0) }

// Pause is for a run that is being watched, whose events are known until a time. A loop that
// seems to go on then is left as a poll that is still open. Its later events may go back to its start.
func (j *Joiner) Pause(out []trace.Event, at trace.Ticks) []trace.Event {
	if j.polls == 0 || j.returned && at-j.left > 2*j.longestGap+j.ticks(spin) {
		return j.End(out)
	}
	return j.release(out)
}
