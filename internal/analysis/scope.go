package analysis

import (
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Scope is the part of the run that a job charges. The whole trace is analysed regardless.
type Scope struct {
	// From is included and To is not.
	From, To trace.Ticks
	// Phase names a region, or is empty.
	Phase string
}

// WholeRun admits everything.
var WholeRun = Scope{From: -2 * trace.MaxTicks, To: 2 * trace.MaxTicks}

// Clip moves a time into the window.
func (s *Scope) Clip(t trace.Ticks) trace.Ticks { return min(max(t, s.From), s.To) }

// Overlap is the length of a span's part in the window.
func (s *Scope) Overlap(from, to trace.Ticks) trace.Ticks { return max(0, s.Clip(to)-s.Clip(from)) }

// Holds reports whether an instant is in the window.
func (s *Scope) Holds(t trace.Ticks) bool { return t >= s.From && t < s.To }

// Under marks the call paths that pass through the region that word names. An empty word marks all.
func Under(tree result.CallTree, word string) []bool {
	marked := make([]bool, len(tree))
	marked[0] = word == ""
	for path := 1; path < len(tree); path++ {
		marked[path] = marked[tree[path].Parent] || text.Means(word, tree[path].Name)
	}
	return marked
}

// InCommunication marks the call paths that pass through a communication call.
func InCommunication(tree result.CallTree) []bool { return tree.InCommunication() }
