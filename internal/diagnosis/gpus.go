package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

func (s *study) hasGPUs() bool { return s.summary.GPUs != nil }

// hostsCommunicate reports whether ranks meet in the host's calls, as with MPI, and not only in kernels.
func (s *study) hostsCommunicate() bool {
	return slices.ContainsFunc(s.Tree, func(node result.CallPath) bool {
		return node.Traits.Has(trace.Communication) && node.Paradigm != trace.Kernel
	})
}

func (s *study) isKernel(path int) bool {
	return s.Tree[path].Paradigm == trace.Kernel && !s.communicates[path]
}

// awaitsQueue reports whether a call path is one in which the host has waited for a GPU or for the like.
func (s *study) awaitsQueue(path int) bool {
	return s.Tree[path].Paradigm == trace.GPU && s.Tree[path].Operates
}

// named is all call paths that end in regions of one name, without its template's arguments.
type named struct {
	paths  []int
	onPath float64
}

// byName groups some call paths, with the group that has most of the critical path first.
func (s *study) byName(test func(path int) bool) (groups []*named) {
	index := map[string]*named{}
	for _, path := range s.where(test) {
		name := s.name(path)
		if index[name] == nil {
			index[name] = &named{}
			groups = append(groups, index[name])
		}
		index[name].paths, index[name].onPath = append(index[name].paths, path), index[name].onPath+s.At(metric.CriticalPath, path).Sum
	}
	slices.SortStableFunc(groups, func(a, b *named) int { return cmp.Compare(b.onPath, a.onPath) })
	return groups
}

// launcher names the program's own code that launches a kernel or a copy, or else the library's. It may be empty.
func (s *study) launcher(path int) string {
	caller := s.Tree.Own(s.Tree[path].Parent)
	if s.isWhole(caller) && !s.communicates[path] {
		caller = s.Tree[path].Parent
	}
	if s.isWhole(caller) {
		return ""
	}
	return s.withSource(caller, caller)
}

func (s *study) launched(path int) string {
	if launcher := s.launcher(path); launcher != "" {
		return s.name(path) + " under " + launcher
	}
	return s.name(path)
}

func (s *study) isStep(path int) bool { return s.Tree[path].Step }

// belongsToStep reports whether a call path lies in a step that the program marks, however late its GPU runs it.
func (s *study) belongsToStep(path int) bool {
	for path > 0 && !s.isStep(path) {
		path = s.Tree[path].Parent
	}
	return path > 0
}

// runnersOf lists the ranks with any time in some call paths.
func (s *study) runnersOf(paths []int) (ranks []int) {
	for rank, time := range s.byRank(paths, metric.Time) {
		if time > 0 {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// hotKernels halves the kernels that the critical path spends longest in.
func hotKernels(s *study) (proposals []proposal) {
	for i, kernel := range s.byName(s.isKernel) {
		if len(proposals) == mostCandidates || i > 0 && kernel.onPath < hotShare*s.runtime {
			break
		}
		proposals = append(proposals, s.propose(func(gain float64) *finding {
			path, ranks := s.top(kernel.paths, metric.CriticalPath), s.runnersOf(kernel.paths)
			f := s.newFinding(result.HotSpot, slowCode, path, ranks)
			f.Gain, f.Fix, f.Title = gain, "Making it twice as fast", s.sayf("The kernel %s is a hot spot%s", s.name(path), s.onSome(ranks))
			where := ""
			if len(kernel.paths) > 1 {
				f.Fix += ", wherever it is launched,"
				where = s.sayf("That is over its %s.", text.Plural(len(kernel.paths), "call path"))
			}
			if launcher := s.launcher(path); launcher != "" {
				where = sentences(where, "Most is launched from "+launcher+".")
			}
			f.Evidence = sentences(s.sayf("It takes %s of the critical path, %s of the run.", text.Seconds(kernel.onPath), s.share(kernel.onPath)), where)
			f.Advice = "Give it less data or a lower precision, or tune it with a kernel profiler such as Nsight Compute."
			return f
		}, scaling(kernel.paths, 0.5))...)
	}
	return proposals
}

// exposedTransfers halves the communication kernels and the copies that nothing hides.
func exposedTransfers(s *study) (proposals []proposal) {
	if kernels := s.byName(func(path int) bool { return s.Tree[path].Paradigm == trace.Kernel && s.communicates[path] }); kernels != nil {
		all := joinNamed(kernels)
		proposals = s.propose(func(gain float64) *finding { return s.exposedCommunication(all, gain) }, scaling(all.paths, 0.5))
	}
	if copies := s.byName(func(path int) bool { return s.Tree[path].Paradigm == trace.Copy }); copies != nil {
		all := joinNamed(copies)
		proposals = append(proposals, s.propose(func(gain float64) *finding { return s.exposedCopies(all, gain) }, scaling(all.paths, 0.5))...)
	}
	return proposals
}

// joinNamed takes the largest groups, until they have nearly all of the time on the critical path.
func joinNamed(groups []*named) *named {
	var total float64
	for _, g := range groups {
		total += g.onPath
	}
	joined := &named{}
	for _, g := range groups {
		if joined.paths, joined.onPath = append(joined.paths, g.paths...), joined.onPath+g.onPath; joined.onPath >= nearlyAll*total {
			break
		}
	}
	slices.Sort(joined.paths)
	return joined
}

// withOthers says what else a figure counts than the region of one call path, or is empty.
func (s *study) withOthers(paths []int, path int) string {
	var names []string
	for _, other := range paths {
		if name := s.name(other); name != s.name(path) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return ""
	}
	return "The figures also count " + list(names) + "."
}

func (s *study) exposedCommunication(kernels *named, gain float64) *finding {
	path := s.top(kernels.paths, metric.CriticalPath)
	f := s.newFinding("exposed-communication", transfer, path, s.runnersOf(kernels.paths))
	f.Gain, f.Fix = gain, "Moving the data twice as fast"
	f.Title = s.sayf("Communication in %s is not hidden behind computation", s.launched(path))
	f.Evidence = s.sayf("Moving its data takes %s of the critical path, %s of the run. Waiting for late ranks is not part of that.", text.Seconds(kernels.onPath), s.share(kernels.onPath))
	f.Advice = "Send less, as with 16-bit gradients or by accumulating several steps. Start it earlier so that kernels overlap it, or check that the fastest links are used (NCCL_DEBUG=INFO)."
	unexplained, _ := s.UnexplainedByPath()
	var unmatched float64
	for _, path := range kernels.paths {
		unmatched += unexplained[path]
	}
	if unmatched > notableLoss*s.Over(kernels.paths, metric.Time) {
		f.Fix, f.Title = "Halving that time", s.sayf("The GPU stands in %s, moving data or waiting for other ranks", s.launched(path))
		f.Evidence = s.sayf("It takes %s of the critical path, %s of the run. The trace lacks its partners, so a slow network cannot be told from a late rank.",
			text.Seconds(kernels.onPath), s.share(kernels.onPath))
		f.Advice = s.say("Record all ranks, and analyse their traces together.")
	}
	f.Evidence = sentences(f.Evidence, s.withOthers(kernels.paths, path))
	return f
}

func (s *study) exposedCopies(copies *named, gain float64) *finding {
	path := s.top(copies.paths, metric.CriticalPath)
	f := s.newFinding("exposed-copy", transfer, path, s.runnersOf(copies.paths))
	f.Gain, f.Fix, f.Title = gain, "Copying twice as fast", s.sayf("Kernels wait for the copy %s", s.launched(path))
	f.Evidence = sentences(s.sayf("Copying takes %s of the critical path, %s of the run.", text.Seconds(copies.onPath), s.share(copies.onPath)), s.withOthers(copies.paths, path))
	f.Advice = "Keep the data on the GPU, copy from pinned memory, or copy ahead on a stream of its own."
	return f
}

// contrast is the mean time of each call path on some ranks, and on the rest.
type contrast struct {
	ranks        []int
	slow, others []float64
}

// contrastOf leaves the host's waiting for its GPU out, and threads that only run beside the work.
func (s *study) contrastOf(ranks []int, others []int) *contrast {
	c := &contrast{ranks, make([]float64, len(s.Tree)), make([]float64, len(s.Tree))}
	s.eachOwnTime(func(rank, path int, seconds float64) {
		if has(ranks, rank) {
			c.slow[path] += seconds / float64(len(ranks))
		} else if has(others, rank) {
			c.others[path] += seconds / float64(len(others))
		}
	})
	return c
}

func (s *study) eachOwnTime(visit func(rank, path int, seconds float64)) {
	s.EachOf([]metric.ID{metric.Time, metric.GPUSynchronisation}, func(m metric.ID, cell result.Cell) {
		if cell.Thread > 0 && s.Defs.Processes[cell.Rank].Queue(int(cell.Thread)) == nil {
			return
		}
		if m == metric.GPUSynchronisation {
			cell.Value = -cell.Value
		}
		visit(int(cell.Rank), int(cell.Path), cell.Value)
	})
}

func (c *contrast) over(paths []int) (slow, others float64) {
	for _, path := range paths {
		slow, others = slow+c.slow[path], others+c.others[path]
	}
	return slow, others
}

func (c *contrast) excess(paths []int) float64 {
	slow, others := c.over(paths)
	return slow - others
}

// levelled brings the slow ranks' time in some call paths down to the others'.
func (c *contrast) levelled(paths []int) replay.Change {
	slow, others := c.over(paths)
	return replay.Change{Kind: replay.ScaleWork, Paths: paths, Keep: min(1, profile.Ratio(max(0, others), slow)), Ranks: replay.Ranges(c.ranks)}
}

// compared words the time of some call paths on the slow ranks.
func (s *study) compared(c *contrast, paths []int) string {
	slow, others := c.over(paths)
	if others < runnerShare*slow {
		return s.sayf("%s on %s, and next to nothing on the others", text.Seconds(slow), s.eachOf(c.ranks))
	}
	return s.sayf("%s on %s, %s on the mean of the others (%s)", text.Seconds(slow), s.eachOf(c.ranks), times(slow/others), text.Seconds(others))
}

func (s *study) eachOf(ranks []int) string {
	if len(ranks) == 1 {
		return s.ranks(ranks)
	}
	return "the mean of " + s.ranks(ranks)
}
