package sion

// A Spread shares tasks out as Score-P does: each container takes consecutive
// ranks, in near-equal numbers, the larger groups first. It needs 0 < Containers <= Tasks.
type Spread struct{ Tasks, Containers int }

// First returns the rank of a container's first task. For the number after the last, it returns Tasks.
func (s Spread) First(container int) int {
	return container*(s.Tasks/s.Containers) + min(container, s.Tasks%s.Containers)
}

// Place returns a rank's container, and its task's position there.
func (s Spread) Place(rank int) (container, task int) {
	size, larger := s.Tasks/s.Containers, s.Tasks%s.Containers
	if container = rank / (size + 1); container >= larger {
		container = (rank - larger) / size
	}
	return container, rank - s.First(container)
}

// Fits reports whether a container has just the ranks that the spread gives it.
func (s Spread) Fits(c *Container) bool {
	first := s.First(c.Number)
	return c.Count == s.Containers && c.firstRank == int64(first) && c.Tasks() == s.First(c.Number+1)-first
}
