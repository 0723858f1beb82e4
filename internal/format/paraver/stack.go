package paraver

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/format/split"
	"longpole/internal/trace"
)

// stack gives a thread its call paths. Instrumented functions are regions as they are. Callers are known only
// at MPI calls, so the computation before a call goes under that call's callers, in a region named after the call.
type stack struct {
	*run
	out *split.Writer
	// frames are the open functions and OpenMP constructs. The file's exits name only the type of their
	// entry, so that stands in for the region. Inside them are guessed: callers, or the region for computation.
	frames  trace.Stack[frame]
	guessed []trace.RegionID
	// outsideTeam counts the frames around the thread's team, or is noTeam.
	outsideTeam int
	// since is how far the thread's time has been given to a region.
	since trace.Ticks
	// polled is the time before the next call that polls took which are not in the trace.
	polled trace.Ticks
	// setUp is the region for all computation before MPI starts or after it ends, and nil in between.
	setUp *activity

	activities map[[2]int64]*activity
	named      map[[3]int64]trace.RegionID
	wanted     []trace.RegionID
}

const noTeam = -1

type frame struct {
	eventType int64
	region    trace.RegionID
}

// activity is a meaning with its region, and that of the computation before it.
type activity struct {
	meaning
	id, before trace.RegionID
	time       callTime
}

func newStack(r *run, out *split.Writer) stack {
	return stack{run: r, out: out, activities: map[[2]int64]*activity{}, named: map[[3]int64]trace.RegionID{}}
}

func (s *stack) start(at trace.Ticks, initialises bool) {
	s.frames.Reset(frame{})
	if s.since, s.outsideTeam, s.setUp = at, noTeam, nil; initialises {
		s.setUp = s.state(beforeInit)
	}
}

func (s *stack) finish(at trace.Ticks) {
	s.work(at)
	s.guess(at, nil)
	s.leaveFrames(at, 0)
}

func (s *stack) call(it *item) *activity {
	key := [2]int64{it.which, it.value}
	if s.activities[key] == nil {
		m := s.names.call(it.which, it.value)
		s.activities[key] = &activity{meaning: m, id: s.job.Region(m.region), before: s.job.Region(trace.Region{Name: "work before " + m.region.Name})}
	}
	return s.activities[key]
}

func (s *stack) state(state int64) *activity {
	key := [2]int64{0, state}
	if s.activities[key] == nil {
		m := s.names.state(state)
		if m.region.Paradigm == trace.OpenMP && s.threaded {
			// That is for the efficiencies of the threads to count.
			m.region.Traits = 0
		}
		s.activities[key] = &activity{meaning: m, id: s.job.Region(m.region), before: s.job.Region(states[running].region)}
	}
	return s.activities[key]
}

// work accounts for computation up to an instant at which no call begins.
func (s *stack) work(until trace.Ticks) {
	if until > s.since {
		s.compute(s.wanted[:0], s.state(running).id)
		s.since = until
	}
}

// compute opens the regions for the computation since the last instant. Inside a function, it is that function's own.
func (s *stack) compute(callers []trace.RegionID, region trace.RegionID) {
	switch {
	case s.setUp != nil && s.outsideTeam == noTeam && !s.inConstruct():
		s.guess(s.since, append(callers, s.setUp.id))
	case s.frames.Depth() == 0:
		s.guess(s.since, append(callers, region))
	default:
		s.guess(s.since, nil)
	}
}

func (s *stack) enter(at trace.Ticks, a *activity, details []item) {
	callers := s.callers(details)
	if at > s.since {
		s.compute(callers, a.before)
	}
	if s.polled > 0 {
		s.out.Write(&trace.Event{Time: at - s.polled, Kind: trace.Missed})
		s.polled = 0
	}
	switch a.collective {
	case trace.StartUp:
		s.setUp = nil
	case trace.ShutDown:
		s.setUp = s.state(afterFinalize)
	default:
	}
	s.guess(at, callers)
	s.out.Enter(at, a.id)
}

func (s *stack) leave(at trace.Ticks, a *activity) {
	s.out.Leave(at, a.id)
	s.since = at
}

// guess changes the guessed regions.
func (s *stack) guess(at trace.Ticks, regions []trace.RegionID) {
	same := 0
	for same < min(len(regions), len(s.guessed)) && regions[same] == s.guessed[same] {
		same++
	}
	for _, region := range slices.Backward(s.guessed[same:]) {
		s.out.Leave(at, region)
	}
	for _, region := range regions[same:] {
		s.out.Enter(at, region)
	}
	s.guessed = append(s.guessed[:same], regions[same:]...)
}

// callers lists a call's callers from the outermost, unless the trace has functions, which say more.
func (s *stack) callers(details []item) []trace.RegionID {
	s.wanted = s.wanted[:0]
	depth := int64(0)
	for i := range details {
		if it := &details[i]; it.kind == detailItem && it.which > caller && it.which <= caller+maxCallers {
			depth = max(depth, it.which-caller)
		}
	}
	if depth == 0 || s.seen.has&hasUserFunctions != 0 {
		return s.wanted
	}
	var functions, lines [maxCallers + 1]int64
	for i := range details {
		switch it := &details[i]; {
		case it.kind != detailItem || it.which < caller:
		case it.which > callerLine:
			lines[it.which-callerLine] = it.value
		default:
			functions[it.which-caller] = it.value
		}
	}
	for level := depth; level > 0; level-- {
		if functions[level] == 0 {
			continue
		}
		if region := s.name(caller+level, functions[level], callerLine+level, lines[level]); region != unresolved {
			s.wanted = append(s.wanted, region)
		}
	}
	return s.wanted
}

// unresolved stands for a caller that Extrae could not name, such as the C library's above main.
const unresolved trace.RegionID = -1

func (s *stack) name(eventType, value, lineType, line int64) trace.RegionID {
	key := [3]int64{eventType, value, line}
	id, known := s.named[key]
	if !known {
		region := trace.Region{Name: cmp.Or(s.names.label(eventType, value), fmt.Sprintf("function %d", value))}
		region.Sampled = eventType > caller
		region.File, region.Line = s.names.source(lineType, line)
		if value == cutFunction {
			region.Name = "parallel region that the cut begins in"
		}
		if isParallelFunction(eventType) && s.threaded {
			region.Construct = trace.Parallel
		}
		if id = unresolved; eventType < caller || region.Name != "Unresolved" && region.Name != "_NOT_Found" {
			id = s.job.Region(region)
		}
		s.named[key] = id
	}
	return id
}

// function enters or leaves one, with no guessed region open. instant may have its place in the source.
func (s *stack) function(at trace.Ticks, it *item, instant []item) {
	if it.value == 0 {
		s.close(at, it.which)
		return
	}
	var line int64
	for _, other := range instant {
		if other.kind == detailItem && other.which == lineOf(it.which) && other.value != 0 {
			line = other.value
		}
	}
	s.open(at, it.which, s.name(it.which, it.value, lineOf(it.which), line))
}

func (s *stack) construct(at trace.Ticks, kind int64) {
	c, key := &constructs[kind], [3]int64{barrierFrame, kind}
	id, known := s.named[key]
	if !known {
		id = s.job.Region(trace.Region{Name: c.name, Paradigm: trace.OpenMP, Construct: c.role})
		s.named[key] = id
	}
	s.open(at, c.frame, id)
}

func (s *stack) innermostIs(eventType int64) bool { return s.frames.Top().eventType == eventType }

// inConstruct reports whether the thread is in a barrier or at a lock, whose time is all its own whatever the states say.
func (s *stack) inConstruct() bool { return s.innermostIs(barrierFrame) || s.innermostIs(lockFrame) }

func (s *stack) open(at trace.Ticks, eventType int64, region trace.RegionID) {
	s.frames.Enter(trace.RegionID(eventType), frame{eventType, region})
	s.out.Enter(at, region)
}

// close takes an exit. One inside a team leaves nothing outside it.
func (s *stack) close(at trace.Ticks, eventType int64) {
	if depth := s.frames.Depth() - s.frames.Closes(trace.RegionID(eventType)); depth >= s.outsideTeam {
		s.leaveFrames(at, depth)
	}
}

func (s *stack) leaveFrames(at trace.Ticks, depth int) {
	for ; s.frames.Depth() > max(0, depth); s.frames.Pop() {
		s.out.Leave(at, s.frames.Top().region)
	}
}
