package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
)

// nature groups findings by how their fixes win time, which decides when two have one cause.
type nature uint8

const (
	// structural findings follow from the shape of the run.
	structural nature = iota
	// The next four change the program's work.
	unevenLoad
	movingLoad
	loneLoad
	takesTurns
	// blocking and barrier loosen dependencies.
	blocking
	barrier
	// The last three shorten communication calls.
	overhead
	transfer
	stall
)

func (n nature) changesWork() bool { return n <= takesTurns }

// sift ranks findings by gain, and leaves out those that gain little or only restate another.
func (s *study) sift(findings []*finding) []*finding {
	findings = slices.DeleteFunc(findings, func(f *finding) bool { return f.Gain < s.least })
	slices.SortStableFunc(findings, func(a, b *finding) int { return cmp.Compare(b.Gain, a.Gain) })
	// From the smallest up, so that a finding gives way only to one that has not given way itself.
	for _, f := range slices.Backward(slices.Clone(findings)) {
		if slices.ContainsFunc(findings, func(other *finding) bool { return other != f && s.restates(f, other) }) {
			findings = slices.DeleteFunc(findings, func(other *finding) bool { return other == f })
		}
	}
	return s.discountStalls(findings)
}

// restates reports whether a finding is a symptom, or a poorer account, of another.
func (s *study) restates(f, other *finding) bool {
	switch {
	case f.nature >= transfer:
		// A more specific finding accounts for the time in the calls.
		specific := other.nature == overhead || other.nature == barrier && 2*other.Cost < other.Gain*float64(len(s.Facts)) || other.Kind == "master-bottleneck"
		return specific && other.Gain >= 0.5*f.Gain
	case f.nature == overhead:
		return other.Kind == "master-bottleneck" && other.Gain >= 0.5*f.Gain
	case f.nature == loneLoad && other.nature == blocking && slices.Equal(f.Ranks, other.Ranks) && other.Gain >= 0.6*f.Gain:
		// The work that the rank could have done while it waited.
		return true
	case f.nature.changesWork() && other.nature == blocking:
		return s.sameTime(f, other) && other.Gain >= 0.8*f.Gain
	case f.nature == blocking && other.nature.changesWork():
		return s.sameTime(other, f) && f.Gain < 0.8*other.Gain
	case f.nature == barrier && other.nature.changesWork():
		// Where ranks take turns, the barrier is how they do it. Otherwise removing it is a fix in its own right, if it gains as much.
		return s.sameTime(other, f) && (other.nature == takesTurns || f.Gain < 0.5*other.Gain)
	case f.nature == barrier && other.nature == blocking:
		return f.Gain+other.Gain-s.idle > 0.5*f.Gain && f.Gain <= 1.1*other.Gain
	}
	return false
}

// sameTime reports whether two fixes must largely win the same time, as together they would win more than was lost.
func (s *study) sameTime(work, loosening *finding) bool {
	return work.Gain+loosening.Gain-min(s.lost, s.idle+work.excess) > 0.5*min(work.Gain, loosening.Gain)
}

// discountStalls leaves out what ranks that lose their cores would show anyway, and says so.
func (s *study) discountStalls(findings []*finding) []*finding {
	at := slices.IndexFunc(findings, func(f *finding) bool { return f.nature == stall })
	if at < 0 {
		return findings
	}
	var dropped []string
	kept := findings[: at+1 : at+1]
	for _, f := range findings[at+1:] {
		if f.firm {
			kept = append(kept, f)
		} else {
			dropped = append(dropped, fmt.Sprintf("%s in %s (%s)", f.Kind, lastName(f.CallPath), s.share(f.Gain)))
		}
	}
	caveat := "Ranks that stall are held up in their own code too, so other findings may not hold in an undisturbed run."
	if len(dropped) > 0 {
		caveat = "Ranks that stall are held up in their own code too, which can look like other faults. Left out for that reason: " + list(dropped) + "."
	}
	if len(findings) > 1 {
		s.summary.Caveats = append(s.summary.Caveats, caveat)
	}
	return kept
}
