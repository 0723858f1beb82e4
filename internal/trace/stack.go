package trace

// Stack is a lane's open regions, each with a frame F of its user's. It is the one place that
// says what a Leave closes. At depth 0 lies a frame for the time outside every region.
type Stack[F any] struct{ entries []stackEntry[F] }

type stackEntry[F any] struct {
	region RegionID
	frame  F
}

// NoRegion is the region of a frame that no Leave names.
const NoRegion RegionID = -1

// Reset leaves only the outermost frame. Call it before anything else.
func (s *Stack[F]) Reset(outside F) {
	s.entries = append(s.entries[:0], stackEntry[F]{NoRegion, outside})
}

// Enter opens a region.
func (s *Stack[F]) Enter(region RegionID, frame F) {
	s.entries = append(s.entries, stackEntry[F]{region, frame})
}

// Closes is how many frames a Leave closes: the innermost of its region and all inside it, or none.
func (s *Stack[F]) Closes(region RegionID) int {
	for depth := len(s.entries) - 1; depth > 0; depth-- {
		if s.entries[depth].region == region {
			return len(s.entries) - depth
		}
	}
	return 0
}

// Pop closes the innermost region.
func (s *Stack[F]) Pop() { s.entries = s.entries[:len(s.entries)-1] }

// Depth is the number of open regions.
func (s *Stack[F]) Depth() int { return len(s.entries) - 1 }

// At is the frame at a depth. The pointer is valid until the next Enter.
func (s *Stack[F]) At(depth int) *F { return &s.entries[depth].frame }

// Top is the innermost frame.
func (s *Stack[F]) Top() *F { return &s.entries[len(s.entries)-1].frame }
