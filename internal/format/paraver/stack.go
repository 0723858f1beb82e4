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
	// functions are open, and inside them guessed: callers, or the region for computation.
	functions []function
	guessed   []trace.RegionID
	// since is how far the thread's time has been given to a region.
	since trace.Ticks

	activities map[[2]int64]*activity
	named      map[[3]int64]trace.RegionID
	wanted     []trace.RegionID
}

type function struct {
	eventType int64
	region    trace.RegionID
}

// activity is a meaning with its region, and that of the computation before it.
type activity struct {
	meaning
	id, before trace.RegionID
}

func newStack(r *run, out *split.Writer) stack {
	return stack{run: r, out: out, activities: map[[2]int64]*activity{}, named: map[[3]int64]trace.RegionID{}}
}

func (s *stack) start(at trace.Ticks) { s.since = at }

func (s *stack) finish(at trace.Ticks) {
	s.work(at)
	s.guess(at, nil)
	s.leaveFunctions(at, 0)
}

func (s *stack) call(it *item) *activity {
	key := [2]int64{it.which, it.value}
	if s.activities[key] == nil {
		m := s.names.call(it.which, it.value)
		s.activities[key] = &activity{m, s.job.Region(m.region), s.job.Region(trace.Region{Name: "work before " + m.region.Name})}
	}
	return s.activities[key]
}

func (s *stack) state(state int64, flushes bool) *activity {
	key := [2]int64{0, state}
	if flushes {
		key = [2]int64{flushing}
	}
	if s.activities[key] == nil {
		m := flush
		if !flushes {
			m = s.names.state(state)
		}
		if m.region.Paradigm == trace.OpenMP && s.threaded {
			// That is for the efficiencies of the threads to count.
			m.region.Traits = 0
		}
		s.activities[key] = &activity{m, s.job.Region(m.region), s.job.Region(trace.Region{Name: "Running"})}
	}
	return s.activities[key]
}

// work accounts for computation up to an instant at which no call begins.
func (s *stack) work(until trace.Ticks) {
	s.wanted = s.wanted[:0]
	if until > s.since {
		if len(s.functions) == 0 {
			s.wanted = append(s.wanted, s.state(notCreated, false).before)
		}
		s.guess(s.since, s.wanted)
		s.since = until
	}
}

func (s *stack) enter(at trace.Ticks, a *activity, details []item) {
	callers := s.callers(details)
	if at > s.since && len(s.functions) == 0 {
		s.guess(s.since, append(callers, a.before))
	} else if at > s.since {
		s.guess(s.since, nil)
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
	if depth == 0 || s.seen.hasUserFunctions {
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
		region.File, region.Line = s.names.source(lineType, line)
		if eventType == parallelFunction && s.threaded {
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
		for depth, open := range slices.Backward(s.functions) {
			if open.eventType == it.which {
				s.leaveFunctions(at, depth)
				break
			}
		}
		return
	}
	var line int64
	for _, other := range instant {
		if other.kind == detailItem && other.which == it.which+lineOfFunction && other.value != 0 {
			line = other.value
		}
	}
	region := s.name(it.which, it.value, it.which+lineOfFunction, line)
	s.functions = append(s.functions, function{it.which, region})
	s.out.Enter(at, region)
}

func (s *stack) leaveFunctions(at trace.Ticks, depth int) {
	for _, open := range slices.Backward(s.functions[depth:]) {
		s.out.Leave(at, open.region)
	}
	s.functions = s.functions[:depth]
}
