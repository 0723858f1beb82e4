package nsight

// burstFinder cuts the spans of PyTorch's autograd thread into the pieces that the main thread hands over and waits for.
// A burst lasts as long as the main thread neither starts nor ends a span. It takes a process's spans in the order of their start.
type burstFinder struct {
	// ends has those of the main thread's open spans, innermost last.
	ends []int64
	// The current burst is open, or else there is none. It is over once the main thread has moved on.
	start, end int64
	open, over bool
	count      int64
}

// burstLaunches lies above all correlation ids.
const burstLaunches = 1 << 32

func (f *burstFinder) take(p *process, s *span, t *thread, add func(span)) {
	if t != p.main && t != p.autograd {
		return
	}
	for len(f.ends) > 0 && f.ends[len(f.ends)-1] <= s.start {
		f.ends, f.over = f.ends[:len(f.ends)-1], true
	}
	switch {
	case t == p.main:
		if f.over = true; len(f.ends) < maxDepth {
			f.ends = append(f.ends, s.end)
		}
	case f.open && (!f.over || s.start < f.end):
		f.end = max(f.end, s.end)
	default:
		f.finish(p, add)
		f.start, f.end, f.open, f.over = s.start, s.end, true, false
	}
}

func (f *burstFinder) finish(p *process, add func(span)) {
	if f.open {
		f.open, f.count = false, f.count+1
		add(span{start: f.start, end: f.end, thread: p.autograd.position, kind: inBurst, id: burstLaunches + f.count})
		add(span{start: f.start, end: f.end, thread: p.main.position, kind: awaitsBurst, id: burstLaunches + f.count})
	}
}
