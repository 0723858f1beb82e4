package diagnosis

import (
	"slices"

	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// discountStuck deals with ranks whose records end in a call that never returned, while others went on. Their time from then
// on is missing, so they seem to have less work. It leaves out the ranked findings that gain less than that time, and says so.
func (s *study) discountStuck(findings []*finding) []*finding {
	if w := s.summary.Window(); s.summary.Request.Phase != "" || w != nil && w.To > 0 ||
		slices.ContainsFunc(findings, func(f *finding) bool { return f.Kind == "hang" }) {
		return findings
	}
	var stuck []int
	end := -trace.MaxTicks
	for rank := range s.RankInfos {
		if f := &s.RankInfos[rank]; f.Present() {
			if end = max(end, f.Last); f.Unreturned.Path != 0 && !f.Finalizes {
				stuck = append(stuck, rank)
			}
		}
	}
	if len(stuck) == 0 {
		return findings
	}
	unrecorded := func(rank int) float64 { return s.Defs.Seconds(end - s.RankInfos[rank].Last) }
	first := greatest(stuck, unrecorded)
	missing := unrecorded(first)
	if missing < s.minGain {
		return findings
	}
	words := s.sayf("its trace ends with %s in MPI calls that never returned. The first to stop is %s, in %s, %s before the end. The figures lack that time.",
		s.ranks(stuck), s.ranks([]int{first}), s.call(int(s.RankInfos[first].Unreturned.Path)), text.Seconds(missing))
	if len(stuck) == s.Ranks {
		s.mayHaveHung = result.MayHaveHung + ": " + words + " Look for a message or a collective that lacks its partner."
	} else {
		s.note("The run did not finish: " + words)
	}
	var dropped []string
	findings = slices.DeleteFunc(findings, func(f *finding) bool {
		faked := f.is(changesWork) && f.Gain <= missing
		if faked {
			dropped = append(dropped, s.sayf("%s in %s (%s)", f.Kind, s.name(f.path), s.share(f.Gain)))
		}
		return faked
	})
	if len(dropped) > 0 {
		s.note(s.say("Ranks that are stuck seem to have less work than those that go on. Left out for that reason: ") + list(dropped) + ".")
	}
	return findings
}
