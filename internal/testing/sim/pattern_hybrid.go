package sim

// hybrid computes in teams of three threads, and exchanges round a ring between parallel regions.
// Only thread 2 rebuilds the lists of neighbours, and on one rank it has more to do.
func hybrid(p *Program, size Size) {
	const rebuilder = 2
	var (
		timestep     = Function("timestep", "md.c", 40)
		integrate    = Function("integrate", "md.c", 65)
		forces       = Function("pair_forces", "force.c", 31)
		region, loop = PragmaAt("force.c", 112), PragmaAt("force.c", 115)
		rebuild      = imbalance{Function("rebuild_lists", "neighbours.c", 58), 50 * Microsecond, 950 * Microsecond, size.shuffledRanks()[:1]}
		workers      = []int{1, 2}
	)
	p.Threads, p.ThreadOverhead = 1+len(workers), Microsecond
	rebuild.plant(p, timestep, region.parallel)
	p.Culprit.Kinds = append(p.Culprit.Kinds, "thread-imbalance")
	steps := size.steps(float64(22 + 12*p.Threads))
	p.Main = func(r *Rank) {
		for step := range steps {
			r.Enter(timestep)
			r.Parallel(region, workers, func(r *Rank) {
				r.For(loop, func() { r.Work(forces, r.Jitter(Millisecond, noise, step, r.Thread())) })
				if r.Thread() == rebuilder {
					rebuild.work(r, step)
				}
			})
			r.Work(integrate, r.Jitter(10*Microsecond, noise, step))
			r.Irecv(Message{Peer: (r.ID() + r.Size() - 1) % r.Size()})
			r.Isend(Message{Peer: (r.ID() + 1) % r.Size(), Bytes: 16 << 10})
			r.Waitall()
			r.Allreduce(World, 8)
			r.Leave()
		}
	}
}
