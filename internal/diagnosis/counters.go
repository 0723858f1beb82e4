package diagnosis

import (
	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
)

// instructionRate is empty without the processor's counters.
func (s *study) instructionRate(paths []int) string {
	if rate := profile.Ratio(s.Over(paths, metric.Instructions), s.Over(paths, metric.Cycles)); rate > 0 {
		return s.sayf("It completes %.2f instructions a cycle.", rate)
	}
	return ""
}

// moreOrSlower tells from the processor's counters whether a function's slow ranks do more work, or the same more slowly.
// advice is empty unless it is the second, as moving work is then not the first thing to try.
func (s *study) moreOrSlower(f *function) (evidence, advice string) {
	if s.Over(f.paths, metric.Instructions) == 0 {
		return "", ""
	}
	counts := s.ByRank(profile.Selection{Metrics: []metric.ID{metric.Instructions}, Paths: f.paths, Busiest: true},
		profile.Selection{Metrics: []metric.ID{metric.Cycles}, Paths: f.paths, Busiest: true})
	others := f.others()
	instructions, theirs := meanOver(counts[0], f.slow), meanOver(counts[0], others)
	if instructions == 0 || theirs == 0 {
		return "", ""
	}
	// Each ratio is taken as the cause if it accounts for half of the excess.
	work, enough := instructions/theirs, 1+fairPart*(f.ratio()-1)
	if work >= enough {
		return s.sayf("That is more work: it executes %.2f times as many instructions there.", work), ""
	}
	evidence = s.sayf("That is slower work, not more: it executes %.2f times as many instructions there", work)
	rate, theirRate := profile.Ratio(instructions, meanOver(counts[1], f.slow)), profile.Ratio(theirs, meanOver(counts[1], others))
	switch {
	case rate == 0 || theirRate == 0:
		return evidence + ".", "Look for what slows those cores: memory that is far or contended, a lower clock rate, or other work on them."
	case work*theirRate/rate >= enough:
		return evidence + s.sayf(", but %.2f a cycle against %.2f.", rate, theirRate),
			"Look at its memory accesses there: data that misses the cache, lies on another socket, or shares its bandwidth with more neighbours."
	}
	return evidence + ", in about as many cycles.", "Those cores ran at a lower clock rate, or spent the time in the kernel or on other work. Check throttling, pinning and page faults."
}
