package otf2

import (
	"slices"

	"longpole/internal/trace"
)

// grids returns the topologies of MPI communicators. They only guide the
// partition, so one that makes no sense is left out.
func grids(g *globals, comms *communicators) []trace.Grid {
	var all []trace.Grid
	for _, topology := range g.topologies {
		sides, ok := comms.sides.get(topology.value.comm)
		if !ok || sides.b != nil {
			continue
		}
		points := g.points[uint32(topology.id)]
		if grid, ok := emptyGrid(g, topology.value.dimensions, len(points)); ok {
			placeRanks(&grid, points, commView{peers: sides.a.peers})
			all = append(all, grid)
		}
	}
	return all
}

// emptyGrid refuses a grid with more than limit points, which its coordinates could never fill.
func emptyGrid(g *globals, dimensions []uint32, limit int) (grid trace.Grid, ok bool) {
	volume := 1
	for _, id := range dimensions {
		size, _ := g.dimensionSizes.get(id)
		if size == 0 || int(size) > limit/volume {
			return grid, false
		}
		volume *= int(size)
		grid.Sizes = append(grid.Sizes, int(size))
	}
	grid.Ranks = slices.Repeat([]trace.Rank{trace.NoRank}, volume)
	return grid, len(dimensions) > 0
}

func placeRanks(grid *trace.Grid, points []uint32, comm commView) {
	for len(points) > 0 {
		position, coordinates := points[0], points[2:2+points[1]]
		points = points[2+len(coordinates):]
		at, inside := 0, len(coordinates) == len(grid.Sizes)
		for d := 0; inside && d < len(coordinates); d++ {
			at, inside = at*grid.Sizes[d]+int(coordinates[d]), int(coordinates[d]) < grid.Sizes[d]
		}
		if inside {
			grid.Ranks[at] = trace.Rank(comm.peer(uint64(position)))
		}
	}
}
