package journal

import (
	"slices"

	"longpole/internal/trace"
)

// tracker knows where a thread is, and turns each change into events.
//
// Named regions and instrumented functions are scopes. A scope's path is fixed when it begins, so it
// is entered exactly once, and what a later stack adds to the scope's own stack comes below it.
type tracker struct {
	// path is what has been entered and not left.
	path   *callPath
	scopes []scope
	gap    gap
	pools  map[gapKind]*pool
}

type scope struct {
	path, stack *callPath
	// name is the region's id, or one of the following. A scope that is ended waits for those inside it.
	name trace.RegionID
}

const (
	anyFunction trace.RegionID = -1 - iota
	ended
	// These are the scopes of a parallel region, of a wait for other threads, and of a task that is run meanwhile.
	inTeam
	inWait
	inTask
)

// maxScopes keeps regions that are never ended from making ever longer paths.
const maxScopes = 2 * maxDepth

// within returns the path that a stack stands for in the open scopes.
func (t *thread) within(stack *callPath) *callPath {
	if len(t.scopes) == 0 {
		return stack
	}
	s := &t.scopes[len(t.scopes)-1]
	return s.path.graft(stack, stack.common(s.stack))
}

func (t *thread) isInstrumented() bool {
	for i := range slices.Backward(t.scopes) {
		if t.scopes[i].name == anyFunction {
			return true
		}
	}
	return false
}

func (t *thread) moveTo(at trace.Ticks, path *callPath) {
	if path == t.path {
		return
	}
	for common := t.path.common(path); t.path != common; t.path = t.path.parent {
		t.add(trace.Event{Time: at, Kind: trace.Leave, Region: t.path.region})
	}
	t.descend(at, path)
}

func (t *thread) descend(at trace.Ticks, path *callPath) {
	if path != t.path {
		t.descend(at, path.parent)
		t.add(trace.Event{Time: at, Kind: trace.Enter, Region: path.region})
		t.path = path
	}
}

// passThrough notes that the thread has this stack now.
func (t *thread) passThrough(stack *callPath) {
	if !t.inside {
		t.closeGap(stack)
		t.moveTo(t.now, t.within(stack))
		t.openGap(stack)
	}
}

func (t *thread) beginScope(stack *callPath, name, region trace.RegionID, visible bool) {
	if len(t.scopes) == maxScopes {
		t.j.f.warn("more than %d regions are open at once: is a longpole_end missing?", maxScopes)
		return
	}
	if !t.inside {
		t.closeGap(stack)
	}
	path := t.within(stack)
	if visible {
		path = path.child(region)
	}
	t.scopes = append(t.scopes, scope{path, stack, name})
	t.passThrough(stack)
}

func (t *thread) beginRegion(stack *callPath, region trace.RegionID) {
	t.beginScope(stack, region, region, !t.j.f.names.isExcluded(t.j.f.defs.Regions[region].Name))
}

// enterFunction has a stack only for the outermost instrumented function, and that ends in the function itself.
func (t *thread) enterFunction(address uint64, stack *callPath) {
	region, visible := t.j.function(address)
	if own := stack.find(region); visible && own != nil {
		stack = own.parent
	}
	t.beginScope(stack, anyFunction, region, visible)
}

// endScope ignores the end of a region that was never begun.
func (t *thread) endScope(name trace.RegionID) {
	for i := range slices.Backward(t.scopes) {
		if t.scopes[i].name != name {
			continue
		}
		stack := t.scopes[i].stack
		if !t.inside {
			t.closeGap(stack)
		}
		t.scopes[i].name = ended
		for n := len(t.scopes); n > 0 && t.scopes[n-1].name == ended; n-- {
			t.scopes = t.scopes[:n-1]
		}
		t.gap.from = stack
		t.passThrough(stack)
		return
	}
}
