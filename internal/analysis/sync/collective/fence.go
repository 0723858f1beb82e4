package collective

// fence is a barrier if it behaved as one. MPI lets a fence that completes no transfer return at once.
func (c *combiner) fence() {
	if cause := c.latest(anyone); c.overlap(cause) {
		c.meetMutually(cause, c.choose(c.members, cause, anyone))
		c.depend(cause, anyone, anyone)
	}
}
