package collective

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// sides arranges the members of an inter-communicator, and returns its two groups.
func (c *combiner) sides() [2][]member {
	c.arrange()
	return [2][]member{c.members[:c.inter.FirstSize], c.members[c.inter.FirstSize:]}
}

// keepRootAndOtherGroup drops the root's own group, which takes no part, and reports whether the other agrees on a root in it.
func (c *combiner) keepRootAndOtherGroup() bool {
	sides := c.sides()
	for i, side := range sides {
		root, own := side[0].Root, sides[1-i]
		at := slices.IndexFunc(own, func(m member) bool { return m.Rank == root })
		if at < 0 || slices.ContainsFunc(side, func(m member) bool { return m.Root != root }) {
			continue
		}
		// The root moves to the border between the groups.
		border := c.inter.FirstSize - i
		c.root = &c.members[border]
		if *c.root, own[at] = own[at], *c.root; i == 0 {
			c.members = c.members[:border+1]
		} else {
			c.members = c.members[border:]
		}
		return true
	}
	return false
}

// across makes each group wait for the other, but not for its own members. Each has a node, named after its last contributor.
func (c *combiner) across(contributes, reads func(*member) bool) {
	var last [2]*member
	var contributors, readers [2]int
	sides := c.sides()
	c.pattern = &pattern{wait: c.pattern.wait, completion: none}
	for own, side := range sides {
		for i := range side {
			m := &side[i]
			if contributes(m) && later(m, last[own]) {
				last[own] = m
			}
			contributors[own], readers[1-own] = contributors[own]+count(contributes(m)), readers[1-own]+count(reads(m))
		}
	}
	for own, side := range sides {
		cause := last[1-own]
		for i := range side {
			m := &side[i]
			var signals, awaits *member
			var ready trace.Ticks
			if contributes(m) && readers[own] > 0 {
				signals, ready = last[own], last[own].Began()
			}
			if reads(m) && cause != nil {
				awaits, ready = cause, cause.Began()
			}
			if signals != nil || awaits != nil {
				c.link(m, signals, contributors[own]*count(signals != nil), awaits, readers[1-own]*count(awaits != nil), ready)
			}
		}
		if cause != nil {
			early := c.choose(side, cause, func(m *member) bool { return reads(m) && m.Began() < cause.Began() })
			c.meet(cause, early, earliestEnd(early), analysis.Pair)
		}
	}
}
