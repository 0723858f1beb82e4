package replay

// Paths that are walked back soon join, so few jumps are on any. Pruning drops the others before
// they reach the disk. The alltoall pattern of loadtest shows its worth.

const allVariants = -1

// roots is about how many places pruning has to visit.
func (r *runner) roots() int { return len(r.lanes) + len(r.nodes.all) }

// pruningInterval is long enough to pay for visiting the roots, if memory allows.
func (r *runner) pruningInterval() int {
	const jumpsPerRoot, bytesPerJump, shareOfMemory = 32, 56, 8
	return min(jumpsPerRoot*r.roots(), int(r.shard.WS.Memory()/shareOfMemory/bytesPerJump))
}

func (r *runner) prune() {
	if len(r.trail.recent) < r.roots() {
		// Looking would cost more than keeping them all.
		r.trail.keepRecent()
	} else {
		r.trail.prune(r.eachRoot)
	}
	r.pruneAt = r.pruningInterval()
}

// eachRoot visits every number of a jump from which some variants may yet be walked back.
func (r *runner) eachRoot(visit func(jump *int64, variants int64)) {
	for lane := range r.trail.latest {
		visit(&r.trail.latest[lane], allVariants)
	}
	for i := range r.trail.variants {
		visit(&r.trail.variants[i].end.jump, 1<<i)
	}
	traced := len(r.nodes.traced)
	for slot := range r.nodes.all {
		switch n := &r.nodes.all[slot]; {
		case n.arrived == 0:
		case n.mixed:
			for i := range traced {
				visit(&r.nodes.origins[slot*traced+i].jump, 1<<i)
			}
		default:
			visit(&n.first.jump, allVariants)
		}
	}
}

// prune keeps the recent jumps that a walk from a root would take, and numbers them anew.
func (t *trail) prune(eachRoot func(visit func(jump *int64, variants int64))) {
	first := t.jumps.Len()
	// A jump's mark is first the variants that reach it, and then its new number.
	t.marks = append(t.marks[:0], make([]int64, len(t.recent))...)
	reach := func(jump *int64, variants int64) {
		if *jump >= first {
			t.marks[*jump-first] |= variants
		}
	}
	renumber := func(jump *int64, _ int64) {
		if *jump >= first {
			*jump = t.marks[*jump-first]
		}
	}
	eachRoot(reach)
	for i := len(t.recent) - 1; i >= 0; i-- {
		if j, variants := &t.recent[i], t.marks[i]; variants != 0 {
			reach(&j.from.jump, variants&j.variants)
			reach(&j.previous, variants&^j.variants)
		}
	}
	for i := range t.recent {
		j := &t.recent[i]
		if renumber(&j.previous, 0); t.marks[i]&j.variants == 0 {
			t.marks[i] = j.previous
			continue
		}
		renumber(&j.from.jump, 0)
		t.marks[i] = t.jumps.Len()
		*t.jumps.Add() = *j
	}
	eachRoot(renumber)
	t.recent = t.recent[:0]
}
