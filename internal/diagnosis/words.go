package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// say and sayf put the package's own phrases in the words of the run's library. Names go in as arguments.
func (s *study) say(phrase string) string { return s.summary.Say(phrase) }
func (s *study) sayf(format string, arguments ...any) string {
	return s.summary.Sayf(format, arguments...)
}
func (s *study) ranks(ranks []int) string { return s.say(text.NamedRanks(ranks)) }

// name is that of a call path's own region.
func (s *study) name(path int) string {
	if path == 0 {
		return "code outside all recorded functions"
	}
	return text.ShortName(s.Tree[path].Name)
}

// withSource names a function with the source of a call path, as in "refine (solver.c:88)".
func (s *study) withSource(function, path int) string {
	name, source := s.name(function), s.Tree[s.Tree.Located(path)].Source()
	// An OpenMP construct is named after its line already, and an offset adds nothing to a name.
	if at := &s.Tree[s.Tree.Located(path)]; source == "" || strings.HasSuffix(name, "@"+source) || at.CallSite && at.Line == 0 && strings.Contains(name, "+0x") {
		return name
	}
	// The body of a script is named after its file.
	if strings.HasPrefix(source, name+":") {
		return text.Safe(source)
	}
	return name + " (" + text.Safe(source) + ")"
}

// located names the innermost function of a call path that the user can change, and then the library under it: "save (io.py:20), in libz".
func (s *study) located(path int) string {
	if s.Tree[path].IsCall() {
		return s.call(path)
	}
	own := s.Tree.Own(path)
	switch library := text.Safe(s.OwnedPlace(path, metric.Time).Library); {
	case own != path:
		return s.withSource(own, path) + ", in " + s.name(path) + " of " + library
	case library != "":
		return s.withSource(own, own) + ", in " + library
	}
	return s.withSource(path, path)
}

// call names a call with its caller and its line, as in "MPI_Send in exchange (halo.c:20)".
func (s *study) call(path int) string {
	caller := s.Tree[path].Parent
	if caller == 0 {
		return s.withSource(path, path)
	}
	name, own, site := s.name(path), s.Tree.Own(caller), caller
	if own != caller {
		name = text.Safe(s.Tree[caller].Library) + "'s " + name
	}
	if s.Tree[path].IsCall() {
		site = path
	}
	return name + " in " + s.withSource(own, site)
}

// opening is located for the subject of a sentence.
func (s *study) opening(path int) string {
	if path == 0 {
		return "Code outside all recorded functions"
	}
	if s.OwnedPlace(path, metric.Time).Library != "" && !s.Tree[path].IsCall() {
		return s.located(path) + ","
	}
	return s.located(path)
}

// inMPI chooses between words that name MPI's calls and words for any other library.
func (s *study) inMPI(words, otherwise string) string {
	if s.summary.Library == "" {
		return words
	}
	return otherwise
}

// on names ranks after "on".
func (s *study) on(ranks []int) string {
	if len(ranks) == s.Ranks {
		return s.say("all ranks")
	}
	return s.ranks(ranks)
}

// times gives a factor of at least 1, as in "2.9 times as long as" or "12% longer than".
func times(factor float64) string {
	switch {
	case factor < 1.5:
		return text.Percent(factor-1) + " longer than"
	case factor < 10:
		return fmt.Sprintf("%.1f times as long as", factor)
	}
	return fmt.Sprintf("%.0f times as long as", factor)
}

// list joins words, and counts those past the third.
func list(words []string) string {
	const named = 3
	if len(words) > named {
		words = append(words[:named:named], fmt.Sprintf("%d more", len(words)-named))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

// sentences joins those that are not empty.
func sentences(all ...string) string { return strings.Join(nonEmpty(all), " ") }

func nonEmpty(all []string) []string {
	return slices.DeleteFunc(all, func(s string) bool { return s == "" })
}

func (s *study) share(seconds float64) string { return text.Percent(min(1, seconds/s.runtime)) }

// alike says what else a function's figures take in, or which library has most of them. It may be empty.
func (s *study) alike(f *function) string {
	var names []string
	for _, other := range f.merged {
		names = append(names, s.name(other.path))
	}
	switch {
	case f.withCallees:
		return "That is with all that it calls. The difference is spread over many functions, most of all " + list(names[:fewestScattered]) + "."
	case len(names) == 1:
		return s.sayf("These figures also count %s, which is slow on the same ranks.", names[0])
	case len(names) > 1:
		return s.sayf("These figures also count %s, which are slow on the same ranks.", list(names))
	}
	return s.inLibrary(f.paths)
}

// causedWaiting says how much waiting a cause led to, and if that is most, where it shows. ranks may be nil.
func (s *study) causedWaiting(cost float64, ranks []int) string {
	share := min(1, profile.Ratio(cost, s.waiting))
	if share < 0.005 {
		return ""
	}
	blame := "It causes " + text.Percent(share) + " of all waiting"
	if share < 0.5 {
		return blame + "."
	}
	site := s.top(s.where(func(int) bool { return true }), waitMetrics...)
	there := s.Over([]int{site}, waitMetrics...)
	// Costs are not traced to the calls that waited, but two large parts of all waiting must overlap.
	if 2*(cost+there-s.waiting) > cost {
		return blame + ", most of it in " + s.site(site) + s.nonPartners(site, ranks, cost-s.waiting, cost) + "."
	}
	return blame + ". The longest waits are in " + s.site(site) + s.nonPartners(site, ranks, 0, there) + "."
}

// site names a call with its line, if it has one of its own.
func (s *study) site(path int) string {
	if node := &s.Tree[path]; node.IsCall() && node.Line > 0 {
		return s.withSource(path, path)
	}
	return s.name(path)
}

// nonPartners says so if the waiting at a call on ranks without messages to or from the given ones, plus an offset, is most of a whole.
func (s *study) nonPartners(site int, ranks []int, offset, whole float64) string {
	if len(ranks) != 1 || s.summary.Messages == 0 {
		return ""
	}
	partners := s.graph.Partners(ranks)
	for rank, waited := range s.byRank([]int{site}, waitMetrics...) {
		if !partners[rank] {
			offset += waited
		}
	}
	if 2*offset <= whole {
		return ""
	}
	return s.say(" on ranks that exchange no messages with ") + s.ranks(ranks)
}

// takesOver says what limits the gain from shortening a function, if the gain curve of its one call path shows that.
func (s *study) takesOver(f *function, gain float64) string {
	if len(f.merged) > 0 || s.overCallPaths(f) != "" {
		return ""
	}
	for _, curve := range s.summary.NearCritical {
		most := curve.Points[len(curve.Points)-1].Gain
		if next := curve.TakesOver; next != nil && curve.Same(s.Tree.Place(f.path)) && gain <= most && most < 0.8*curve.OnPath {
			rival := "communication"
			if len(next.Ranks) > 0 {
				rival = next.ShortestPath(nil) + " on " + s.on(next.Ranks)
			}
			return s.sayf("No change to it alone gains more than %s: then %s sets the pace.", s.share(most), rival)
		}
	}
	return ""
}

// isProgram reports whether a call path is a whole program rather than a function in it.
func (s *study) isProgram(path int) bool { return path == 0 || s.Tree[path].Parent == 0 }

// finer adds advice for a culprit that is a whole program. Only MPI's recorders can record functions.
func (s *study) finer(path int) string {
	if !s.isProgram(path) || slices.ContainsFunc(s.Tree, func(node result.CallPath) bool { return node.Sampled }) {
		return ""
	}
	return s.inMPI("To see which part of the code it is, record with more functions instrumented.", "To see which part of the code it is, run a profiler on it.")
}

// howOften words a count of at least 1.
func howOften(count int64) string {
	switch count {
	case 1:
		return "once"
	case 2:
		return "twice"
	}
	return text.Plural(count, "time")
}

// newFinding starts a finding.
func (s *study) newFinding(kind string, c class, path int, ranks []int) *finding {
	return &finding{Finding: result.Finding{Kind: kind, Place: s.OwnedPlace(path, metric.Time), Ranks: append([]int{}, ranks...)}, class: c, path: path}
}

func (s *study) isIO(path int) bool { return s.Tree[path].Paradigm == trace.IO }

// visits is the most times that one rank enters a call path.
func (s *study) visits(path int) int64 { return int64(s.At(metric.Visits, path).Max) }
