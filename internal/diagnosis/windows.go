package diagnosis

import "longpole/internal/metric"

// waitsInTurn reports whether a window's lock is why ranks run a function in turn:
// they then wait for it about as long as the turns add to the critical path, and that is a good part of the waiting that they cause.
func (s *study) waitsInTurn(f *function, cost float64) bool {
	var waited float64
	byRank := s.byRank(s.where(func(path int) bool { return s.At(metric.WaitWindowLock, path).Sum > 0 }), metric.WaitWindowLock)
	for _, rank := range f.runners {
		waited += byRank[rank]
	}
	return waited >= fairPart*(f.onPath-f.mean) && manyTimes*waited >= cost
}

// windowAdvice adds to that on the uneven work of some ranks, if the others mostly wait for them to call MPI.
func (s *study) windowAdvice(found *finding) string {
	if found.Cost == 0 || s.Sum(metric.WaitProgress) < fairPart*found.Cost {
		return ""
	}
	return s.say("One-sided calls return only once their target calls MPI: turn on the library's asynchronous progress, or call MPI_Iprobe during long work.")
}
