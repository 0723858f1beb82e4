package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/text"
)

// rankFindings orders findings by gain, with hot spots last, and leaves out those that gain little or are suppressed.
func (s *study) rankFindings(findings []*finding) []*finding {
	findings = slices.DeleteFunc(findings, func(f *finding) bool { return f.Gain < s.minGain })
	// Of equal gains, the whole time in calls says least.
	slices.SortFunc(findings, func(a, b *finding) int {
		return cmp.Or(cmp.Compare(a.class&slowCode, b.class&slowCode), cmp.Compare(b.worth(), a.worth()), cmp.Compare(a.class&(transfer|stall), b.class&(transfer|stall)),
			cmp.Compare(a.Kind, b.Kind), a.path-b.path, cmp.Compare(a.Title, b.Title))
	})
	// From the smallest up, so that a finding gives way only to one that has not given way itself.
	suppress := func(of class) {
		for i := len(findings) - 1; i >= 0; i-- {
			if findings[i].is(of) && slices.ContainsFunc(findings, func(by *finding) bool { return s.suppresses(by, findings[i]) }) {
				findings = slices.Delete(findings, i, i+1)
			}
		}
	}
	suppress(^slowCode)
	findings = s.discountStalls(findings)
	suppress(slowCode)
	s.markAlternatives(findings)
	s.tellApart(findings)
	return findings
}

// worth is the gain by which a finding is ranked. A barrier or a synchronisation may be needed, so it yields to a fix that gains about as much.
func (f *finding) worth() float64 {
	if f.is(barrier | hostSync) {
		return f.Gain / aboutAll
	}
	return f.Gain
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
			return f.is(barrier) && first.is(changesWork) && s.sameTime(first, f) ||
				first.is(barrier) && f.is(changesWork) && s.sameTime(f, first)
		})
		if at >= 0 {
			f.Evidence += s.sayf(" This is another way to win the time of finding %d, so the gains do not add up.", at+1)
		}
	}
}

func (s *study) suppresses(by, f *finding) bool {
	for _, row := range suppressions {
		if by != f && f.is(row.of) && by.is(row.by) && row.when(s, f, by) {
			return true
		}
	}
	return false
}

// couldOverlap reports whether work on few ranks lies at either end of messages that block, and as often.
// It then looks serial only because the two ends cannot work at the same time.
func (s *study) couldOverlap(work, blocked *finding) bool {
	const messagesPerVisit = 4
	ends := s.graph.Partners(blocked.Ranks)
	return slices.Equal(work.Ranks, blocked.Ranks) ||
		messagesPerVisit*s.visits(work.path) >= s.visits(blocked.path) && !slices.ContainsFunc(work.Ranks, func(rank int) bool { return !ends[rank] })
}

// sameTime reports whether two fixes must largely win the same time, as together they would win more than was lost.
func (s *study) sameTime(work, loosening *finding) bool {
	return work.Gain+loosening.Gain-min(s.lost, s.idle+work.excess) > fairPart*min(work.Gain, loosening.Gain)
}

// discountStalls leaves out what ranks that lose their cores would show anyway, and says so.
func (s *study) discountStalls(findings []*finding) []*finding {
	at := slices.IndexFunc(findings, func(f *finding) bool { return f.is(stall) })
	if at < 0 {
		return findings
	}
	var dropped []string
	kept := findings[: at+1 : at+1]
	for _, f := range findings[at+1:] {
		if f.despiteStalls {
			kept = append(kept, f)
		} else {
			dropped = append(dropped, s.sayf("%s in %s (%s)", f.Kind, s.name(f.path), s.share(f.Gain)))
		}
	}
	caveat := s.say("Ranks that stall are held up in their own code too, so other findings may not hold in an undisturbed run.")
	if len(dropped) > 0 {
		caveat = s.say("Ranks that stall are held up in their own code too, which can look like other faults. Left out for that reason: ") + list(dropped) + "."
	}
	if len(findings) > 1 && !findings[1].is(slowCode) || at > 0 {
		s.note(caveat)
	}
	return kept
}
