package structure

import (
	"slices"
	"strconv"
	"strings"

	"longpole/internal/trace"
)

// declaredGrid returns the sizes of a Cartesian topology of the trace that the messages follow, or nil.
func (g *Graph) declaredGrid(n *neighbourhood) []int {
	for _, grid := range g.defs.Grids {
		if len(grid.Ranks) != g.ranks() || slices.Contains(grid.Ranks, trace.NoRank) {
			continue
		}
		point := make([]int, g.ranks())
		for i, rank := range grid.Ranks {
			point[rank] = i
		}
		sizes := slices.DeleteFunc(slices.Clone(grid.Sizes), func(size int) bool { return size == 1 })
		if n.fits(sizes, len(sizes), func(rank int) int { return point[rank] }) {
			return sizes
		}
	}
	return nil
}

// guessedGrid tries each way to number the ranks along up to four dimensions. Neighbours
// across faces alone are tried first, as with diagonals a small grid fits many shapes.
func (g *Graph) guessedGrid(n *neighbourhood) []int {
	for _, diagonals := range []bool{false, true} {
		for dimensions := 1; dimensions <= 4; dimensions++ {
			reach := 1
			if diagonals {
				reach = dimensions
			}
			for _, sizes := range factorings(g.ranks(), dimensions) {
				// Along a dimension of two or three, any rank is next to any other.
				if (!diagonals || n.most >= 3*dimensions) && n.fits(sizes, reach, func(rank int) int { return rank }) {
					return sizes
				}
			}
		}
	}
	return nil
}

// factorings lists the ways to write a number as a product of so many factors above 1.
func factorings(number, factors int) [][]int {
	if factors == 1 {
		return [][]int{{number}}
	}
	var all [][]int
	for first := 2; 2*first <= number; first++ {
		if number%first == 0 {
			for _, rest := range factorings(number/first, factors-1) {
				all = append(all, append([]int{first}, rest...))
			}
		}
	}
	return all
}

// fits reports whether every sampled link is one step, perhaps around the edge, in at most
// reach dimensions of a grid, and every dimension has links that go along it alone.
func (n *neighbourhood) fits(sizes []int, reach int, point func(rank int) int) bool {
	if n.most > mostGridNeighbours || len(n.sample) == 0 {
		return false
	}
	used := make([]bool, len(sizes))
	for _, l := range n.sample {
		from, to, steps, along := point(l.from), point(l.to), 0, 0
		for d, size := range slices.Backward(sizes) {
			switch (from%size - to%size + size) % size {
			case 0:
			case 1, size - 1:
				steps, along = steps+1, d
			default:
				return false
			}
			from, to = from/size, to/size
		}
		if steps > reach {
			return false
		}
		used[along] = used[along] || steps == 1
	}
	return !slices.Contains(used, false)
}

func spell(sizes []int) string {
	words := make([]string, len(sizes))
	for i, size := range sizes {
		words[i] = strconv.Itoa(size)
	}
	return strings.Join(words, "x")
}
