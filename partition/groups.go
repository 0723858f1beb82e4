package partition

import (
	"cmp"
	"math"
	"slices"
)

// maxFamilies is the width of a familySet.
const maxFamilies = 16

type familySet uint16

// A group is a set of ranks, with the shape by which its siblings are recognised.
type group struct {
	members []int
	lowest  int
	// stride is the distance from the lowest member to the next.
	stride int
}

// newGroup fails for a list that says nothing about which ranks belong together.
func newGroup(members []int, ranks int) (group, bool) {
	lowest, second := math.MaxInt, math.MaxInt
	for _, rank := range members {
		if rank < 0 || rank >= ranks {
			return group{}, false
		}
		lowest, second = min(lowest, rank), min(second, max(lowest, rank))
	}
	// All the ranks in a new order do say something: the order may follow the program's topology.
	isWorld := len(members) >= ranks && slices.IsSorted(members)
	return group{members, lowest, second - lowest}, len(members) > 1 && !isWorld
}

// likeness is 2 for groups of the same shape, 1 for the same size, and otherwise 0.
func (g *group) likeness(other *group) int {
	switch {
	case len(g.members) != len(other.members):
		return 0
	case g.stride != other.stride:
		return 1
	}
	return 2
}

// families sorts groups into sets of disjoint ones, such as a grid's rows and its
// columns. It takes the groups by their lowest rank. Those that share it must go to
// different families, and each goes to the one whose founder it most resembles.
func families(lists [][]int, ranks int) [][][]int {
	var groups []group
	for _, members := range lists {
		if g, ok := newGroup(members, ranks); ok {
			groups = append(groups, g)
		}
	}
	if len(groups) == 0 {
		return nil
	}
	// Larger groups come first, so that a crowd of pairs cannot take up all the families.
	slices.SortStableFunc(groups, func(a, b group) int {
		return cmp.Or(a.lowest-b.lowest, len(b.members)-len(a.members))
	})
	s := familySorter{of: make([]familySet, ranks)}
	for len(groups) > 0 {
		n := 1
		for n < len(groups) && groups[n].lowest == groups[0].lowest {
			n++
		}
		waiting := groups[:n]
		for likeness := 2; likeness >= 0; likeness-- {
			waiting = slices.DeleteFunc(waiting, func(g group) bool { return s.place(g, likeness) })
		}
		groups = groups[n:]
	}
	return s.families
}

type familySorter struct {
	families [][][]int
	founders []group
	// of holds the families that each rank is in already.
	of []familySet
}

// place puts g in a family that has room for it and is at least so alike. With likeness 0 it may found one.
func (s *familySorter) place(g group, likeness int) bool {
	var taken familySet
	for _, rank := range g.members {
		taken |= s.of[rank]
	}
	f := 0
	for f < len(s.founders) && (taken>>f&1 != 0 || g.likeness(&s.founders[f]) < likeness) {
		f++
	}
	if f == len(s.founders) {
		if likeness > 0 || f == maxFamilies {
			return false
		}
		s.founders, s.families = append(s.founders, g), append(s.families, nil)
	}
	s.families[f] = append(s.families[f], g.members)
	for _, rank := range g.members {
		s.of[rank] |= 1 << f
	}
	return true
}

// byNode lists each node's ranks, in the order of the nodes' lowest ranks.
func byNode(nodes []int) [][]int {
	var groups [][]int
	index := map[int]int{}
	for rank, node := range nodes {
		i, ok := index[node]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[node] = i
		}
		groups[i] = append(groups[i], rank)
	}
	return groups
}

func (p *problem) groupLayout(groups [][]int) *layout {
	l := p.newLayout()
	for _, members := range groups {
		for _, rank := range members {
			if l.claim(rank) {
				l.order = append(l.order, int32(rank))
			}
		}
		l.endUnit(len(l.order))
	}
	return l
}
