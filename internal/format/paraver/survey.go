package paraver

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"longpole/internal/table/flatmap"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// survey is what parsing learns of the file as a whole. No filter leaves a mark, so what one has taken out shows only here.
type survey struct {
	records int64
	// lastStart is the latest time at which a record begins, and lastEnd the latest in any.
	lastStart, lastEnd trace.Ticks
	// lastLive leaves out events with the value 0, which a cutter adds to close what is open.
	lastLive trace.Ticks
	// cutEnd is where the cutter's comments say that the trace ends.
	cutEnd trace.Ticks
	// running counts the tasks that have begun and not ended.
	running int64
	has     contents
	cutLine bool
	comms   map[commKey]communicatorRecord
	// sides has the ids of each inter-communicator's two groups.
	sides map[commKey][2]int64
	// index takes a rank to its place in found.
	index flatmap.Map
	found []task
}

// contents is a set of things that a task or a file may have.
type contents uint16

const (
	// hasActivity is a state, a call or a parallel function.
	hasActivity contents = 1 << iota
	hasEvents
	hasRunning
	// hasCallStates is any state that Extrae gives to MPI calls, and hasGroupStates that of collectives.
	hasCallStates
	hasGroupStates
	hasOffStates
	hasOffEvents
	hasInit
	hasFinalize
	hasPointToPoint
	hasCollectives
	hasMessages
	hasUserFunctions
	hasCutterComment
	hasCounters
)

// task is what the file has of one.
type task struct {
	has contents
	// first is when thread 0's states begin, and stated and running the time in all of them and in Running.
	first, stated, running trace.Ticks
	// firstCall and lastCall are entries on thread 0.
	firstCall, lastCall trace.Ticks
	// stateEnd and live are the latest times in any thread's states, and in its records but for closing events.
	stateEnd, live trace.Ticks

	// The rest is set after parsing. rank is the number in the run.
	rank     trace.Rank
	recorded bool
	// end is where anything that is still open ends.
	end trace.Ticks
	// unentered is the call in which the trace begins, of which it has only the exit. That is 0 if there is none.
	unentered struct {
		eventType int64
		exit      trace.Ticks
	}
}

var noTask = task{first: trace.MaxTicks, firstCall: trace.MaxTicks}

func newSurvey() survey {
	return survey{cutEnd: trace.MaxTicks, comms: map[commKey]communicatorRecord{}, sides: map[commKey][2]int64{}}
}

func (s *survey) task(rank trace.Rank) *task {
	i := s.index.Get(int64(rank))
	if i < 0 {
		i, s.found = int64(len(s.found)), append(s.found, noTask)
		s.found[i].rank = rank
		s.index.Put(int64(rank), i)
	}
	return &s.found[i]
}

// comment takes the cutter's #DATE:CUTTER:TOOL:FILE:OFFSET:BEGIN:END. A cut of a cut has several.
func (s *survey) comment(line []byte) {
	fields := bytes.Split(line, []byte{':'})
	if bytes.HasPrefix(line, []byte("# Appending events")) {
		s.has |= hasCutterComment
	}
	if len(fields) < 7 || string(fields[1]) != "CUTTER" {
		return
	}
	s.has |= hasCutterComment
	offset, badOffset := strconv.ParseUint(string(fields[len(fields)-3]), 10, 60)
	end, badEnd := strconv.ParseUint(string(fields[len(fields)-1]), 10, 60)
	if badOffset == nil && badEnd == nil && end > offset {
		s.cutEnd = min(s.cutEnd, trace.Ticks(end-offset))
	}
}

func (r *run) merge(part *survey) {
	s := &r.seen
	s.records, s.running, s.cutEnd = s.records+part.records, s.running+part.running, min(s.cutEnd, part.cutEnd)
	s.lastStart, s.lastEnd, s.lastLive = max(s.lastStart, part.lastStart), max(s.lastEnd, part.lastEnd), max(s.lastLive, part.lastLive)
	s.has, s.cutLine = s.has|part.has, s.cutLine || part.cutLine
	maps.Copy(s.comms, part.comms)
	maps.Copy(s.sides, part.sides)
	for _, more := range part.found {
		t := &r.tasks[more.rank]
		t.has, t.stated, t.running = t.has|more.has, t.stated+more.stated, t.running+more.running
		t.first, t.firstCall = min(t.first, more.first), min(t.firstCall, more.firstCall)
		t.lastCall, t.stateEnd, t.live = max(t.lastCall, more.lastCall), max(t.stateEnd, more.stateEnd), max(t.live, more.live)
		s.has, s.lastLive = s.has|t.has, max(s.lastLive, t.live)
	}
}

// numberRanks leaves out what is no part of the program: an application without activity, and
// the tasks at the end of one that only read counters. Any other task without activity was not recorded.
func (r *run) numberRanks() (processes []trace.Process) {
	const communicates = hasPointToPoint | hasCollectives
	var longest trace.Ticks
	for i := range r.tasks {
		longest = max(longest, r.tasks[i].running)
	}
	for app, first := range r.firstRank[:len(r.firstRank)-1] {
		tasks := r.tasks[first:r.firstRank[app+1]]
		kept := len(tasks)
		for kept > 0 && tasks[kept-1].has&(hasActivity|hasEvents) == hasEvents {
			kept--
		}
		if !slices.ContainsFunc(tasks, func(t task) bool { return t.has&hasActivity != 0 }) {
			kept = 0
		}
		for i := range tasks {
			t := &tasks[i]
			if t.rank = trace.NoRank; i >= kept {
				continue
			}
			// Extrae can switch tracing off for some tasks, which then have little more than MPI's start and end.
			neverOn := t.has&(hasOffStates|communicates) == hasOffStates && r.seen.has&communicates != 0 && t.running < longest/100
			t.rank, t.recorded = trace.Rank(len(processes)), t.has&hasActivity != 0 && !neverOn
			processes = append(processes, r.processes[int(first)+i])
		}
	}
	return processes
}

// findEnds undoes the cutter's closing of all that is open at one time, which may
// be long after a task's last state. It returns the time up to which the file has records.
func (r *run) findEnds() (last trace.Ticks) {
	s := &r.seen
	if s.has&hasCutterComment == 0 && (s.has&hasCallStates == 0 || s.lastLive >= nearly(s.lastStart)) {
		for i := range r.tasks {
			r.tasks[i].end = s.lastEnd
		}
		return s.lastEnd
	}
	last = s.lastLive
	for i := range r.tasks {
		switch t := &r.tasks[i]; {
		case t.stateEnd > t.lastCall || !t.recorded:
			t.end = t.live
		case s.has&hasRunning != 0 || s.lastLive < s.lastStart/2:
			t.end = s.lastLive
		default:
			// Without states, only the closing events say how long the calls lasted.
			t.end, last = s.lastEnd, s.lastEnd
		}
	}
	return last
}

// nearly allows for a filter that takes out a few records, and leaves the header as it was.
func nearly(whole trace.Ticks) trace.Ticks { return whole - whole/100 }

// signOfTruncation says what shows that the file has lost its end, if anything does.
func (r *run) signOfTruncation(defs *trace.Definitions, last trace.Ticks) string {
	s := &r.seen
	end := min(r.duration, s.cutEnd)
	// A filter may have taken out all that came last.
	mayEndEarly := last >= s.lastStart && (r.sparse || !slices.ContainsFunc(r.tasks, func(t task) bool { return t.recorded && t.has&hasFinalize == 0 }) && s.has&hasFinalize != 0)
	switch {
	case last < nearly(end) && !mayEndEarly, s.running > 0 && (last < end || s.lastStart < nearly(end)):
		return fmt.Sprintf("its records end at %s of %s", text.Seconds(defs.Seconds(min(last, s.lastStart))), text.Seconds(defs.Seconds(end)))
	case s.cutLine:
		return "it ends in the middle of a record"
	case r.job.EndedEarly():
		return "its compressed data ends early"
	}
	return ""
}

// isSparse reports whether the tasks' states have gaps, as burst mode and a filter of states leave them.
func (r *run) isSparse() bool {
	var stated, span float64
	for i := range r.tasks {
		if t := &r.tasks[i]; t.recorded && t.has&hasRunning != 0 {
			stated, span = stated+float64(t.stated), span+float64(t.stateEnd-t.first)
		}
	}
	return stated < 0.99*span
}

func (r *run) omitsMessages() bool {
	has := r.seen.has
	return has&hasMessages == 0 && (has&hasPointToPoint != 0 || has&hasCollectives == 0 && (r.sparse || has&hasGroupStates != 0))
}
