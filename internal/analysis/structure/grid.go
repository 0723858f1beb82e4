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
		if n.fit(sizes, len(sizes), func(rank int) int { return point[rank] }) > fairFit {
			return sizes
		}
	}
	return nil
}

// guessedGrid tries each way to number the ranks along up to four dimensions, and returns the
// first that most messages follow. Faces alone come first, as with diagonals a small grid fits many shapes.
func (g *Graph) guessedGrid(n *neighbourhood) (best []int) {
	most := fairFit
	var divisors []int
	for d := 2; 2*d <= g.ranks(); d++ {
		if g.ranks()%d == 0 {
			divisors = append(divisors, d)
		}
	}
	for _, diagonals := range []bool{false, true} {
		for dimensions := 1; dimensions <= 4 && (!diagonals || n.most >= 3*dimensions); dimensions++ {
			reach := 1
			if diagonals {
				reach = dimensions
			}
			for _, sizes := range factorings(g.ranks(), dimensions, divisors) {
				if fit := n.fit(sizes, reach, func(rank int) int { return rank }); fit == 1 {
					return sizes
				} else if fit > most {
					best, most = sizes, fit
				}
			}
		}
	}
	return best
}

// factorings lists the ways to write a number as a product of so many factors above 1. Its proper divisors are among the given ones.
func factorings(number, factors int, divisors []int) [][]int {
	if factors == 1 {
		return [][]int{{number}}
	}
	var all [][]int
	for _, first := range divisors {
		if first < number && number%first == 0 {
			for _, rest := range factorings(number/first, factors-1, divisors) {
				all = append(all, append([]int{first}, rest...))
			}
		}
	}
	return all
}

// fairFit is the share of messages that must follow a grid. The coarse levels of a multigrid solver do not.
const fairFit = 0.85

// fit is the share of the sampled messages that go one step, perhaps around the edge, in at
// most reach dimensions of a grid. It is 0 unless that is over fairFit, each dimension has some that go along it alone,
// and those join more than pairs of points, as the exchanges of a butterfly do not.
func (n *neighbourhood) fit(sizes []int, reach int, point func(rank int) int) float64 {
	if n.most > mostGridNeighbours || len(n.sample) == 0 {
		return 0
	}
	used := make([]bool, len(sizes))
	var fitting, astray int64
	for _, l := range n.sample {
		from, to, steps, along, joins := point(l.from), point(l.to), 0, 0, false
		for d, size := range slices.Backward(sizes) {
			switch (from%size - to%size + size) % size {
			case 0:
			case 1, size - 1:
				steps, along, joins = steps+1, d, size == 2 || from%size/2 != to%size/2
			default:
				steps += reach + 1
			}
			from, to = from/size, to/size
		}
		if steps <= reach {
			fitting, used[along] = fitting+l.messages, used[along] || steps == 1 && joins
		} else if astray += l.messages; float64(n.sampled-astray)/float64(n.sampled) <= fairFit {
			return 0
		}
	}
	if slices.Contains(used, false) {
		return 0
	}
	return float64(fitting) / float64(n.sampled)
}

func spell(sizes []int) string {
	words := make([]string, len(sizes))
	for i, size := range sizes {
		words[i] = strconv.Itoa(size)
	}
	return strings.Join(words, "x")
}
