package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// hotShare is the share of the run that a function needs on the critical path to be a hot spot. The longest needs only a gain.
const hotShare = 0.1

// hotSpots halves the functions that the critical path spends longest in.
func hotSpots(s *study) (proposals []proposal) {
	unexplained, _ := s.UnexplainedByPath()
	functions := slices.DeleteFunc(slices.Clone(s.functions), func(f *function) bool { return !s.computes(f.path) || unexplained[f.path] > 0 })
	slices.SortStableFunc(functions, func(a, b *function) int { return cmp.Compare(b.onPath, a.onPath) })
	for i, f := range functions {
		if len(proposals) == mostCandidates || i > 0 && f.onPath < hotShare*s.runtime {
			break
		}
		// That a program spends its time in itself is no news.
		if f.path == 0 || s.isProgram(f.path) && !s.Tree[f.path].Sampled && len(functions) == 1 {
			continue
		}
		// These strengths let it share the replay of a gain curve.
		removal := replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: f.paths}}, Strengths: []float64{0.5, 1}}
		proposals = append(proposals, proposal{[]replay.Scenario{removal}, func(outcomes []replay.Outcome) *finding {
			return s.hotSpot(f, outcomes[0].Gains[0]).by(scaling(f.paths, 0.5))
		}})
	}
	return proposals
}

// computes tells code that could be made faster from calls that only pass on the time of files, devices and other threads.
func (s *study) computes(path int) bool {
	node := &s.Tree[path]
	c := node.Construct
	return node.Paradigm == trace.Ordinary && !node.Traits.Has(trace.Overhead) ||
		node.Paradigm == trace.OpenMP && c != trace.NoConstruct && !c.IsBarrier() && !c.TakesLock() && c != trace.TaskWait && c != trace.RuntimeCall && !c.NeverBlocks()
}

func (s *study) hotSpot(f *function, gain float64) *finding {
	found := s.newFinding(result.HotSpot, slowCode, f.path, f.runners)
	found.Gain, found.Fix, found.despiteStalls, found.paths = gain, "Making it twice as fast", true, f.paths
	// A brief report has no evidence, and its table of gains has a smaller figure for one call path.
	if s.overCallPaths(f) != "" {
		found.Fix += ", for all its callers,"
	}
	found.Title = s.sayf("%s is a hot spot%s", s.opening(f.path), s.onSome(f.runners))
	found.Evidence = sentences(s.sayf("It takes %s of the critical path%s, %s of the run.", text.Seconds(f.onPath), s.overCallPaths(f), s.share(f.onPath)),
		s.inLibrary(f.paths), s.hotLines(f.path), s.instructionRate(f.paths), s.takesOver(f, gain))
	found.Advice = "Do less in it, run it less often, or make its loops faster."
	if library := s.Tree[f.path].Library; library != "" {
		found.Advice = s.sayf("Look for a setting of %s that does less of this, or a faster build of it.", text.Safe(library))
	} else if library := s.LibraryUnder(f.paths, metric.CriticalPath); library.Name != "" {
		found.Advice = s.sayf("Call %s less often or on less data, choose a cheaper setting of it, or use a faster build of it.", text.Safe(library.Name))
	}
	return found
}

// overCallPaths explains why a function's figure exceeds its rows in the tables, or is empty.
func (s *study) overCallPaths(f *function) string {
	if callers := len(filter(f.paths, func(path int) bool { return s.Over(s.Owned(path), metric.Time) > 0 })); callers > 1 {
		return ", over its " + text.Plural(callers, "call path")
	}
	return ""
}

// inLibrary is empty unless libraries take half of the time.
func (s *study) inLibrary(paths []int) string {
	library, all := s.LibraryUnder(paths, metric.Time), s.Over(paths, metric.Time)
	if library.Name == "" || library.Name == s.Tree[s.Owner(paths[0])].Library {
		return ""
	}
	return s.sayf("%s of that is in %s, most of all in %s.", text.Percent(library.Time/all), text.Safe(library.Name), text.ShortName(library.Function))
}

// hotLines is empty if they are unknown, or one is all there is to say.
func (s *study) hotLines(path int) string {
	const named, notable = 3, 0.1
	var words []string
	for _, l := range s.Tree[path].Lines.All() {
		if l.Share >= notable && len(words) < named {
			words = append(words, s.sayf("%d (%s)", l.Line, text.Percent(l.Share)))
		}
	}
	if len(words) < 2 {
		return ""
	}
	return "Its hottest lines are " + list(words) + "."
}
