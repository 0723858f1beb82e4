package analysis

import "longpole/internal/trace"

// Use is what time outside communication goes to.
type Use uint8

// The uses.
const (
	Work Use = iota
	// InIO is file access, and InThreads the threading runtime's calls that block.
	InIO
	InThreads
	// Blocked is the calls of a GPU's or another runtime, and the recorder's flushes.
	Blocked
	uses
)

// UseOf classifies a region's own time, given that of its caller. Only I/O passes to callees: the runtimes call the program back.
func UseOf(r *trace.Region, caller Use) Use {
	switch r.Paradigm {
	case trace.IO:
		return InIO
	case trace.GPU, trace.OneSided, trace.Flush:
		return Blocked
	case trace.OpenMP:
		// A recorder may leave the program's code in the construct's own region.
		if c := r.Construct; c != trace.Parallel && c != trace.Critical && !c.NeverBlocks() {
			return InThreads
		}
	default:
	}
	if caller == InIO {
		return InIO
	}
	return Work
}

// Spent is time outside communication, by Use.
type Spent [uses]trace.Ticks

// Add adds another, times a sign.
func (s *Spent) Add(other Spent, sign trace.Ticks) {
	for use, time := range other {
		s[use] += sign * time
	}
}

// Sum is the time of all uses.
func (s Spent) Sum() trace.Ticks { return s[Work] + s[InIO] + s[InThreads] + s[Blocked] }
