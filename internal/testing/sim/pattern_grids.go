package sim

import (
	"fmt"

	"longpole/internal/trace"
)

// halo exchanges faces on a periodic 3-D grid, and reduces every second step. One rank refines more.
func halo(p *Program, size Size) { haloSteps(p, size, true) }

// haloOnly never brings all ranks together, so a delay spreads from neighbour to neighbour.
func haloOnly(p *Program, size Size) { haloSteps(p, size, false) }

func haloSteps(p *Program, size Size, reduces bool) {
	var (
		timestep = Function("timestep", "solver.c", 31)
		stencil  = Function("stencil", "solver.c", 57)
		exchange = Function("exchange_faces", "halo.c", 20)
		pack     = Function("pack_face", "halo.c", 74)
		refine   = imbalance{Function("refine", "solver.c", 88), 200 * Microsecond, 800 * Microsecond, size.shuffledRanks()[:1]}
	)
	p.Grid = size.grid(3)
	refine.plant(p, timestep)
	sizes := p.Grid
	steps := size.steps(float64(12 + 10*len(faces(sizes, 0))))
	p.Main = func(r *Rank) {
		neighbours := faces(sizes, r.ID())
		for step := range steps {
			r.Enter(timestep)
			r.Work(stencil, r.Jitter(Millisecond, noise, step))
			refine.work(r, step)
			r.Enter(exchange)
			for face, peer := range neighbours {
				r.Irecv(Message{Peer: peer, Tag: face ^ 1})
			}
			for face, peer := range neighbours {
				r.Work(pack, 2*Microsecond)
				r.Isend(Message{Peer: peer, Tag: face, Bytes: 8 << 10})
			}
			r.Waitall()
			r.Leave()
			if reduces && step%2 == 1 {
				r.Allreduce(World, 8)
			}
			r.Leave()
		}
	}
}

// faces lists a rank's neighbours on a periodic grid, in opposite pairs.
func faces(sizes []int, rank int) []int {
	var neighbours []int
	stride := 1
	for d := len(sizes) - 1; d >= 0; d-- {
		if size := sizes[d]; size > 1 {
			at := rank / stride % size
			neighbours = append(neighbours, rank+((at+size-1)%size-at)*stride, rank+((at+1)%size-at)*stride)
			stride *= size
		}
	}
	return neighbours
}

// wavefront pipelines planes from each corner of a 2-D grid in turn. One rank has
// more to fix up, by enough to outweigh the filling of the pipeline at any size.
func wavefront(p *Program, size Size) {
	const planes, planeTime = 24, 100 * Microsecond
	p.Grid = size.grid(2)
	rows, columns := p.Grid[0], p.Grid[1]
	var (
		sweep = Function("sweep", "sweep.f90", 12)
		solve = Function("solve_plane", "sweep.f90", 140)
		extra = 2 * planeTime * trace.Ticks(planes+rows+columns) / planes
		fixUp = imbalance{Function("fix_up_flux", "flux.f90", 203), planeTime / 10, extra, size.shuffledRanks()[:1]}
	)
	fixUp.plant(p, sweep)
	p.Culprit.Kinds = append(p.Culprit.Kinds, "pipeline-stage")
	links := float64(2*size.Ranks-rows-columns) / float64(size.Ranks)
	sweeps := size.steps(6 + planes*(4+6*links))
	p.Main = func(r *Rank) {
		row, column := r.ID()/columns, r.ID()%columns
		// along appends the neighbours on the grid in one direction.
		along := func(peers []int, down, right int) []int {
			if c := column + right; c >= 0 && c < columns {
				peers = append(peers, r.ID()+right)
			}
			if w := row + down; w >= 0 && w < rows {
				peers = append(peers, r.ID()+down*columns)
			}
			return peers
		}
		var upstream, downstream []int
		for i := range sweeps {
			down, right := 1-(i&2), 1-2*(i&1)
			upstream, downstream = along(upstream[:0], -down, -right), along(downstream[:0], down, right)
			r.Enter(sweep)
			for plane := i * planes; plane < (i+1)*planes; plane++ {
				for _, peer := range upstream {
					r.Recv(Message{Peer: peer})
				}
				r.Work(solve, r.Jitter(planeTime, noise, plane))
				fixUp.work(r, plane)
				for _, peer := range downstream {
					r.Send(Message{Peer: peer, Bytes: 4 << 10})
				}
			}
			r.Leave()
			r.Allreduce(World, 8)
		}
	}
}

// alltoall transposes within rows and then within columns, as a 3-D FFT does. The first column filters more.
func alltoall(p *Program, size Size) {
	const bytes = 256 << 10
	p.Grid = size.grid(2)
	rows, columns := p.Grid[0], p.Grid[1]
	var (
		transform = Function("transform", "fft.cpp", 44)
		fftX      = Function("fft_x", "fft.cpp", 102)
		fftY      = Function("fft_y", "fft.cpp", 131)
		filter    = imbalance{Function("dealias", "filter.cpp", 27), 100 * Microsecond, Millisecond, every(0, columns, size.Ranks)}
	)
	filter.plant(p, transform)
	var rowComms, columnComms []Comm
	for i := range rows {
		rowComms = append(rowComms, p.AddComm(fmt.Sprint("row ", i), every(i*columns, 1, (i+1)*columns)))
	}
	for i := range columns {
		columnComms = append(columnComms, p.AddComm(fmt.Sprint("column ", i), every(i, columns, size.Ranks)))
	}
	steps := size.steps(16)
	p.Main = func(r *Rank) {
		for step := range steps {
			r.Enter(transform)
			r.Work(fftX, r.Jitter(500*Microsecond, noise, step, 0))
			filter.work(r, step)
			r.Alltoall(rowComms[r.ID()/columns], bytes)
			r.Work(fftY, r.Jitter(500*Microsecond, noise, step, 1))
			r.Alltoall(columnComms[r.ID()%columns], bytes)
			r.Leave()
		}
	}
}
