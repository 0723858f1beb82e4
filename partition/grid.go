package partition

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// An axis is a dimension of a grid, with the distance in Grid.Ranks between neighbours along it.
type axis struct{ size, stride int32 }

func (a axis) coordinate(point int32) int32 { return point / a.stride % a.size }

// axes returns the dimensions that can be cut, shortest first, or none if the grid makes no sense.
func (g *Grid) axes() []axis {
	var axes []axis
	stride := 1
	for _, size := range slices.Backward(g.Sizes) {
		if size < 1 || size > len(g.Ranks)/stride {
			return nil
		}
		if size > 1 {
			axes = append(axes, axis{int32(size), int32(stride)})
		}
		stride *= size
	}
	if stride != len(g.Ranks) {
		return nil
	}
	slices.SortStableFunc(axes, func(a, b axis) int { return int(a.size - b.size) })
	return axes
}

// gridLayout orders a grid's ranks block by block. It cuts the grid along one axis
// into slabs, each slab along the next axis, and so on, always by weight.
func (p *problem) gridLayout(grid Grid) (*layout, bool) {
	axes := grid.axes()
	if len(axes) == 0 {
		return nil, false
	}
	t := tiler{layout: p.newLayout(), ranks: grid.Ranks, weights: p.weights}
	points := make([]int32, 0, min(len(grid.Ranks), p.ranks))
	for point, rank := range grid.Ranks {
		if t.claim(rank) {
			points = append(points, int32(point))
		}
	}
	t.spare = make([]int32, len(points))
	t.tile(points, axes, max(1, int(math.Round(t.weigh(points)/p.mean()))))
	return t.layout, len(points) > 0
}

type tiler struct {
	*layout
	ranks   []int
	weights []float64
	spare   []int32
}

func (t *tiler) weight(point int32) float64 { return t.weights[t.ranks[point]] }

func (t *tiler) weigh(points []int32) (total float64) {
	for _, point := range points {
		total += t.weight(point)
	}
	return total
}

func (t *tiler) tile(points []int32, axes []axis, blocks int) {
	if blocks == 1 || len(points) < 2 {
		for _, point := range points {
			t.order = append(t.order, int32(t.ranks[point]))
		}
		t.endUnit(len(t.order))
		return
	}
	t.sortAlong(points, axes[0])
	weight := t.weigh(points)
	for slabs := slabCount(axes, blocks); slabs > 0; slabs-- {
		inSlab := blocks / slabs
		share := weight * float64(inSlab) / float64(blocks)
		n, taken := 0, 0.0
		for n < len(points) && (slabs == 1 || taken+t.weight(points[n])/2 <= share) {
			taken += t.weight(points[n])
			n++
		}
		t.tile(points[:n], axes[1:], inSlab)
		points, weight, blocks = points[n:], weight-taken, blocks-inSlab
	}
}

// sortAlong is a stable counting sort, so a cut through a plane leaves two connected parts.
func (t *tiler) sortAlong(points []int32, a axis) {
	next := make([]int32, a.size+1)
	for _, point := range points {
		next[a.coordinate(point)+1]++
	}
	for c := range a.size {
		next[c+1] += next[c]
	}
	for _, point := range points {
		c := a.coordinate(point)
		t.spare[next[c]] = point
		next[c]++
	}
	copy(points, t.spare)
}

// slabCount is how often to cut the first axis for blocks to come out near cubes.
// A divisor of blocks is better if one is close, as its cuts tend to fall between planes.
func slabCount(axes []axis, blocks int) int {
	if len(axes) == 1 {
		return blocks
	}
	volume := 1.0
	for _, a := range axes {
		volume *= float64(a.size)
	}
	ideal := float64(axes[0].size) / math.Pow(volume/float64(blocks), 1/float64(len(axes)))
	best, bestRatio := min(max(int(math.Round(ideal)), 1), blocks), 1.5
	for d := 1; float64(d) < 1.5*ideal; d++ {
		if ratio := max(float64(d)/ideal, ideal/float64(d)); blocks%d == 0 && ratio < bestRatio {
			best, bestRatio = d, ratio
		}
	}
	return best
}

// impliedGrid guesses the grid of a program that works out its neighbours without
// telling MPI. The commonest distances between partners are then the grid's strides.
// A wrong guess does no harm, as the sample judges it like any other layout.
func impliedGrid(traffic []Edge, ranks int) Grid {
	const mostDimensions = 4
	messages := map[int]float64{}
	for _, e := range traffic {
		if distance := max(e.From-e.To, e.To-e.From); e.within(ranks) && distance > 1 && ranks%distance == 0 {
			messages[distance] += float64(e.Messages)
		}
	}
	strides := []int{1, ranks}
	for _, d := range slices.SortedFunc(maps.Keys(messages), func(a, b int) int {
		return cmp.Or(cmp.Compare(messages[b], messages[a]), a-b)
	}) {
		if i, _ := slices.BinarySearch(strides, d); len(strides) <= mostDimensions && d%strides[i-1] == 0 && strides[i]%d == 0 {
			strides = slices.Insert(strides, i, d)
		}
	}
	if len(strides) == 2 {
		return Grid{}
	}
	grid := Grid{Ranks: make([]int, ranks)}
	for rank := range grid.Ranks {
		grid.Ranks[rank] = rank
	}
	for i := len(strides) - 1; i > 0; i-- {
		grid.Sizes = append(grid.Sizes, strides[i]/strides[i-1])
	}
	return grid
}
