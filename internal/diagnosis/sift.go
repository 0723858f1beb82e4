package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/text"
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
	// amongThreads findings concern the teams within ranks.
	amongThreads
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
	findings = s.discountStalls(findings)
	s.markAlternatives(findings)
	s.tellApart(findings)
	return findings
}

// tellApart adds a caller to the titles of findings in one function that is called from several places.
func (s *study) tellApart(findings []*finding) {
	byTitle := map[string][]*finding{}
	for _, f := range findings {
		byTitle[f.Title] = append(byTitle[f.Title], f)
	}
	for _, alike := range byTitle {
		var paths [][]string
		for _, f := range alike {
			paths = append(paths, f.CallPath)
		}
		for _, f := range alike {
			if shared := text.SharedEnd(f.CallPath, paths); shared > 0 {
				f.Title += ", chiefly under " + text.ShortName(f.CallPath[len(f.CallPath)-1-shared])
			}
		}
	}
}

// markAlternatives says so where removing a barrier and evening out the work before it are two ways to one gain.
func (s *study) markAlternatives(findings []*finding) {
	for i, f := range findings {
		at := slices.IndexFunc(findings[:i], func(first *finding) bool {
			return f.nature == barrier && first.nature.changesWork() && s.sameTime(first, f) ||
				first.nature == barrier && f.nature.changesWork() && s.sameTime(f, first)
		})
		if at >= 0 {
			f.Evidence += fmt.Sprintf(" This is another way to win the time of finding %d, so the gains do not add up.", at+1)
		}
	}
}

// restates reports whether a finding is a symptom, or a poorer account, of another.
func (s *study) restates(f, other *finding) bool {
	switch {
	case f.nature >= overhead:
		return s.accountsForCalls(other, f)
	case f.nature.changesWork() && other.nature == blocking:
		return s.couldOverlap(f, other) || s.sameTime(f, other) && other.Gain >= 0.8*f.Gain
	case f.nature == unevenLoad && other.nature == barrier:
		// Imbalances that would cancel out, were it not for the barrier between them.
		return s.sameTime(f, other) && other.Gain >= 1.5*f.Gain
	case f.nature == blocking && other.nature.changesWork():
		return s.sameTime(other, f) && f.Gain < 0.8*other.Gain
	case f.nature == barrier && other.nature.changesWork():
		// A barrier for each turn is how ranks take turns. Otherwise removing it is a fix in its own right, if it gains as much.
		takesTurnsByIt := other.nature == takesTurns && s.visits(f.path) >= 2*s.visits(other.path)
		return s.sameTime(other, f) && (takesTurnsByIt || f.Gain < 0.5*other.Gain)
	case f.nature == barrier && other.nature == blocking:
		return f.Gain+other.Gain-s.idle > 0.5*f.Gain && f.Gain <= 1.1*other.Gain
	case f.nature == structural && f.Kind == "message-order":
		// A master that asks in turn waits for its slow worker, whose finding gives the same advice.
		return other.nature == unevenLoad && other.Gain >= f.Gain
	case f.Kind == "uneven-tasks":
		// The tail of a farm that its master starves.
		return other.Kind == "master-bottleneck" && other.Gain >= 4*f.Gain
	}
	return false
}

// accountsForCalls reports whether a more specific finding explains one about the time in communication calls.
func (s *study) accountsForCalls(specific, calls *finding) bool {
	switch {
	case specific.Gain < 0.5*calls.Gain:
		return false
	case specific.Kind == "master-bottleneck":
		return true
	case specific.nature == barrier:
		return calls.nature >= transfer && 2*specific.Cost < specific.Gain*float64(s.Ranks)
	case specific.nature == blocking:
		// Blocking sends make transfers follow one another that could run at once.
		return calls.nature == transfer && specific.Gain >= 0.8*calls.Gain && specific.Gain+calls.Gain > 1.2*s.idle
	}
	return specific.nature == overhead && calls.nature >= transfer
}

// couldOverlap reports whether lone work lies at either end of messages that block, and as often.
// It then looks serial only because the two ends cannot work at the same time.
func (s *study) couldOverlap(work, blocked *finding) bool {
	if work.nature != loneLoad || blocked.Gain < 0.6*work.Gain {
		return false
	}
	ends := s.graph.Partners(blocked.Ranks)
	return slices.Equal(work.Ranks, blocked.Ranks) ||
		4*s.visits(work.path) >= s.visits(blocked.path) && !slices.ContainsFunc(work.Ranks, func(rank int) bool { return !ends[rank] })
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
