package clocks

import (
	"cmp"
	"slices"
)

// vector and matrix span one clock's two unknowns.
type (
	vector [2]float64
	matrix [2]vector
)

func (v vector) dot(w vector) float64            { return v[0]*w[0] + v[1]*w[1] }
func (v vector) plus(w vector, k float64) vector { return vector{v[0] + k*w[0], v[1] + k*w[1]} }
func (m matrix) plus(n matrix, k float64) matrix {
	return matrix{m[0].plus(n[0], k), m[1].plus(n[1], k)}
}
func (m matrix) times(v vector) vector { return vector{m[0].dot(v), m[1].dot(v)} }
func (m matrix) transposed() matrix    { return matrix{{m[0][0], m[1][0]}, {m[0][1], m[1][1]}} }
func outer(v, w vector) matrix         { return matrix{{v[0] * w[0], v[0] * w[1]}, {v[1] * w[0], v[1] * w[1]}} }

// timesTransposed is m times the transpose of n.
func (m matrix) timesTransposed(n matrix) matrix { return matrix{n.times(m[0]), n.times(m[1])} }

func (m matrix) inverse() matrix {
	d := m[0][0]*m[1][1] - m[0][1]*m[1][0]
	return matrix{{m[1][1] / d, -m[0][1] / d}, {-m[1][0] / d, m[0][0] / d}}
}

// sparse is a symmetric, positive definite matrix of blocks.
type sparse struct {
	diagonal  []matrix
	couplings []coupling
}

// coupling is the block in row Low and column High.
type coupling struct {
	Pair
	block matrix
}

func (a *sparse) times(x, into []vector) {
	for i, d := range a.diagonal {
		into[i] = d.times(x[i])
	}
	for i := range a.couplings {
		c := &a.couplings[i]
		into[c.Low] = into[c.Low].plus(c.block.times(x[c.High]), 1)
		into[c.High] = into[c.High].plus(c.block.transposed().times(x[c.Low]), 1)
	}
}

func dot(v, w []vector) (sum float64) {
	for i := range v {
		sum += v[i].dot(w[i])
	}
	return sum
}

// solve finds the x for which a times x is b, by conjugate gradients. It uses up b.
func (a *sparse) solve(b []vector) []vector {
	const mostIterations, precision = 500, 1e-14
	x, guess, image, tree := make([]vector, len(b)), make([]vector, len(b)), make([]vector, len(b)), a.heaviestForest()
	tree.solve(b, guess)
	direction, left := slices.Clone(guess), dot(b, guess)
	for i, enough := 0, max(left*precision, negligible/10); i < mostIterations && left > enough; i++ {
		a.times(direction, image)
		length := left / dot(direction, image)
		for j := range x {
			x[j], b[j] = x[j].plus(direction[j], length), b[j].plus(image[j], -length)
		}
		tree.solve(b, guess)
		previous := left
		left = dot(b, guess)
		for j := range direction {
			direction[j] = guess[j].plus(direction[j], left/previous)
		}
	}
	return x
}

// forest is the matrix with only the couplings of a spanning forest, factored. It is solved in linear time, and is
// the whole matrix for a pipeline, on which plain conjugate gradients would take a step for each clock.
type forest struct {
	// branches has children before their parents.
	branches []branch
	// pivots holds the inverse of each clock's block once its children are eliminated.
	pivots []matrix
}

// branch has the block in the child's row and the parent's column.
type branch struct {
	child, parent Clock
	block         matrix
}

func (a *sparse) heaviestForest() forest {
	slices.SortStableFunc(a.couplings, func(a, b coupling) int { return cmp.Compare(a.block[0][0], b.block[0][0]) })
	sets := make([]Clock, len(a.diagonal))
	for i := range sets {
		sets[i] = Clock(i)
	}
	find := func(c Clock) Clock {
		for ; sets[c] != c; c = sets[c] {
			sets[c] = sets[sets[c]]
		}
		return c
	}
	// mixed is the exclusive or of the indices of a clock's couplings, which for a leaf is its only one.
	degree, mixed := make([]int, len(sets)), make([]int, len(sets))
	for i, c := range a.couplings {
		if low, high := find(c.Low), find(c.High); low != high {
			sets[low] = high
			degree[c.Low], mixed[c.Low] = degree[c.Low]+1, mixed[c.Low]^i
			degree[c.High], mixed[c.High] = degree[c.High]+1, mixed[c.High]^i
		}
	}
	f := forest{pivots: slices.Clone(a.diagonal)}
	for start := range sets {
		for leaf := Clock(start); degree[leaf] == 1; {
			c := &a.couplings[mixed[leaf]]
			b := branch{leaf, c.High, c.block}
			if leaf == c.High {
				b = branch{leaf, c.Low, c.block.transposed()}
			}
			up := b.block.transposed()
			f.pivots[b.parent] = f.pivots[b.parent].plus(up.timesTransposed(f.pivots[leaf].inverse()).timesTransposed(up), -1)
			degree[leaf], degree[b.parent], mixed[b.parent] = 0, degree[b.parent]-1, mixed[b.parent]^mixed[leaf]
			f.branches, leaf = append(f.branches, b), b.parent
		}
	}
	for i, pivot := range f.pivots {
		f.pivots[i] = pivot.inverse()
	}
	return f
}

func (f *forest) solve(b, x []vector) {
	for i := range x {
		x[i] = f.pivots[i].times(b[i])
	}
	for i := range f.branches {
		br := &f.branches[i]
		x[br.parent] = x[br.parent].plus(f.pivots[br.parent].times(br.block.transposed().times(x[br.child])), -1)
	}
	for i := len(f.branches) - 1; i >= 0; i-- {
		br := &f.branches[i]
		x[br.child] = x[br.child].plus(f.pivots[br.child].times(br.block.times(x[br.parent])), -1)
	}
}
