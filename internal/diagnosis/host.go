package diagnosis

import (
	"cmp"
	"slices"
	"strings"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// denseLaunches is the most seconds of the host's for each launch in code that does little else than launch.
	denseLaunches = 300e-6
	// plainlySlower is the factor from which a host's code differs from the others' by more than noise.
	plainlySlower = 1.1
	// loaderPrefix begins the names under which PyTorch fetches a batch.
	loaderPrefix = "enumerate(DataLoader)"
)

// isHostWork is false for what the host does only to wait. In a call that waits for a GPU, the rest is work.
func (s *study) isHostWork(path int) bool {
	paradigm := s.Tree[path].Paradigm
	return s.isWork(path) && paradigm != trace.Kernel && paradigm != trace.Copy && !s.claimed[path] &&
		(!s.awaitsQueue(path) || s.At(metric.GPUSynchronisation, path).Sum > 0)
}

func (s *study) hostWorkUnder(head int) []int {
	return s.where(func(path int) bool { return s.isHostWork(path) && s.within(path, head) })
}

// hostOnPath is the critical path's time in the host's work, by call path and by rank.
func (s *study) hostOnPath() (byPath, byRank []float64) {
	byPath, byRank = make([]float64, len(s.Tree)), make([]float64, len(s.RankInfos))
	s.EachOf([]metric.ID{metric.CriticalPath}, func(_ metric.ID, c result.Cell) {
		if s.isHostWork(int(c.Path)) && !s.OnStream(c.Rank, c.Thread) {
			byPath[c.Path], byRank[c.Rank] = byPath[c.Path]+c.Value, byRank[c.Rank]+c.Value
		}
	})
	return byPath, byRank
}

// innermost finds the call path that has, with its callees, a share of some times.
func (s *study) innermost(own []float64, share float64) int {
	sums := slices.Clone(own)
	for path := len(sums) - 1; path > 0; path-- {
		sums[s.Tree[path].Parent] += sums[path]
	}
	head := 0
	for path := 1; path < len(sums); path++ {
		if s.Tree[path].Parent == head && sums[path] >= share*sums[0] {
			head = path
		}
	}
	return head
}

// narrow is innermost among the program's own functions.
func (s *study) narrow(own []float64, share float64) int {
	head := s.innermost(own, share)
	if s.isSlowCall(head) {
		return head
	}
	for s.Tree[head].Paradigm == trace.GPU {
		head = s.Tree[head].Parent
	}
	// A step has no name of the user's, and a library's function then says more.
	if caller := s.Tree.Own(head); !s.isStep(caller) {
		return caller
	}
	return head
}

// isSlowCall reports whether a call path is a call of a GPU's runtime that takes far longer than submitting work does.
func (s *study) isSlowCall(path int) bool {
	const long = 1e-3
	return s.Tree[path].Paradigm == trace.GPU && s.At(metric.Time, path).Sum-s.At(metric.GPUSynchronisation, path).Sum >= long*s.At(metric.Visits, path).Sum
}

func (s *study) isWhole(head int) bool { return head == 0 || s.isStep(head) }

// in names a function after a space, and is empty for the whole program.
func (s *study) in(head int) string {
	if s.isWhole(head) {
		return ""
	}
	return " in " + s.withSource(head, head)
}

// loaderOf returns the program's own function that reads a batch within a loader, or else the one around it that does nothing else.
func (s *study) loaderOf(loader int) (head, named int) {
	const all = 0.95
	took := func(head int) float64 { return s.Over(s.hostWorkUnder(head), metric.Time) }
	if caller := s.Tree.Own(s.Tree[loader].Parent); !s.isWhole(caller) && took(loader) >= all*took(caller) {
		loader = caller
	}
	own := make([]float64, len(s.Tree))
	for _, path := range s.hostWorkUnder(loader) {
		own[path] = s.At(metric.CriticalPath, path).Sum
	}
	if inner := s.narrow(own, mostOf); s.within(inner, loader) && s.Tree[inner].Library == "" {
		return loader, inner
	}
	return loader, loader
}

// dataLoaders shortens the wait for a batch, on the ranks where it is longest or on all.
func dataLoaders(s *study) []proposal {
	loaders := s.where(func(path int) bool { return strings.HasPrefix(s.Tree[path].Name, loaderPrefix) })
	if loaders == nil {
		return nil
	}
	under := func(head int) float64 { return s.Over(s.hostWorkUnder(head), metric.CriticalPath) }
	head, named := s.loaderOf(greatest(loaders, under))
	paths, onPath := s.hostWorkUnder(head), under(head)
	if onPath < s.minGain {
		return nil
	}
	where := s.in(named)
	if s.Tree[named].Library != "" {
		where = " in the DataLoader"
	}
	word := func(ranks []int, gain float64) *finding {
		f := s.newFinding("data-loader", starvesGPU, named, ranks)
		f.Gain, f.Cost, f.Title = gain, s.Over(paths, profile.DelayCosts...), s.sayf("Loading data%s holds the run up%s", where, s.onSome(ranks))
		if s.hasGPUs() {
			f.Title = s.sayf("Loading data%s starves the GPU%s", where, s.onSome(ranks))
		}
		f.Advice = "Give the DataLoader more workers (num_workers) and a longer queue (prefetch_factor), make its samples cheaper to read and decode, or put them on faster storage."
		return f
	}
	took := s.byRank(paths, metric.Time)
	loads := func(rank int) bool { return took[rank] > 0 }
	slow, others := s.standOut(took, loads)
	if slow == nil {
		slow, others = s.outnumber(took, loads)
	}
	if slow != nil && meanOver(took, slow) > wellOver*meanOver(took, others) {
		c := s.contrastOf(slow, others)
		s.claim(paths)
		return s.propose(func(gain float64) *finding {
			f := word(slow, gain)
			f.Fix, f.Evidence = s.say("Loading as fast as the other ranks"), sentences(s.sayf("It takes %s.", s.compared(c, paths)), s.causedWaiting(f.Cost, nil))
			return f
		}, c.levelled(paths))
	}
	// Without a GPU, loading that all ranks do alike is work like any other.
	if !s.hasGPUs() {
		return nil
	}
	s.claim(paths)
	return s.propose(func(gain float64) *finding {
		f := word(s.runnersOf(paths), gain)
		f.UpperBound = true
		f.Fix, f.Evidence = "Having each batch ready in time", s.sayf("Waiting for a batch takes %s of the critical path, %s of the run.", text.Seconds(onPath), s.share(onPath))
		return f
	}, scaling(paths, 0))
}

// slowHosts levels the host code of the ranks that keep their GPUs waiting, where it takes longer than on the others.
func slowHosts(s *study) []proposal {
	byPath, byRank := s.hostOnPath()
	slow, others := s.standOut(byRank, func(rank int) bool { return s.RankInfos[rank].Present() })
	if slow == nil || s.ranAhead(others, slow) {
		return nil
	}
	c, excess := s.contrastOf(slow, others), make([]float64, len(s.Tree))
	for path, onPath := range byPath {
		// Only the part that is on the critical path delays anyone.
		excess[path] = min(1, profile.Ratio(onPath, c.slow[path])) * (c.slow[path] - c.others[path])
	}
	heads := filter([]int{s.narrow(excess, mostOf), s.innermost(excess, mostOf)}, func(head int) bool {
		slow, others := c.over(s.hostWorkUnder(head))
		return slow > plainlySlower*max(0, others)
	})
	if len(heads) == 0 {
		return nil
	}
	head, paths := heads[0], s.hostWorkUnder(heads[0])
	// Of ranks that are as slow as each other, the critical path may run through only one.
	if peers := s.peersOf(slow, paths); len(peers) > len(slow) {
		if 2*len(peers) > s.Ranks {
			return nil
		}
		slow, others = peers, filter(others, func(rank int) bool { return !has(peers, rank) })
		c = s.contrastOf(slow, others)
	}
	return s.propose(func(gain float64) *finding {
		f := s.newFinding("slow-host", unevenLoad, head, slow)
		f.Gain, f.Cost, f.excess = gain, s.Over(paths, profile.DelayCosts...), c.excess(paths)
		f.Fix, f.Title = "Making it as fast as on the others", s.sayf("The host of %s is slow%s, and launches its GPU's work late", s.ranks(slow), s.in(head))
		f.Evidence = sentences(s.sayf("Without waiting for the GPU, that takes %s.", s.compared(c, paths)), s.causedWaiting(f.Cost, nil))
		f.Advice = s.say("Share this work among the ranks, or move it off the step, as to another thread.")
		if s.isWhole(head) {
			f.Advice = s.say("Check how that rank's process is bound to cores, and what else runs on them. Fewer launches, as with graphs or torch.compile, make a slow core matter less.")
		}
		return f
	}, c.levelled(paths))
}

// ranAhead reports whether some hosts make far fewer calls than others in a part of the run, as they are steps ahead of their GPUs.
func (s *study) ranAhead(ranks, others []int) bool {
	if request := s.summary.Request; request.Window == nil && request.Steps == nil {
		return false
	}
	calls := s.byRank(s.hostWorkUnder(0), metric.Visits)
	return meanOver(calls, ranks) < fairPart*meanOver(calls, others)
}

// peersOf adds to some ranks those whose own time in some call paths is much nearer to theirs than to the least.
func (s *study) peersOf(ranks, paths []int) (peers []int) {
	took := make([]float64, len(s.RankInfos))
	s.eachOwnTime(func(rank, path int, seconds float64) {
		if has(paths, path) {
			took[rank] += seconds
		}
	})
	theirs := meanOver(took, ranks)
	least := theirs
	for rank, time := range took {
		if s.RankInfos[rank].Present() {
			least = min(least, time)
		}
	}
	for rank, time := range took {
		if has(ranks, rank) || theirs > plainlySlower*least && time > least+nearlyAll*(theirs-least) {
			peers = append(peers, rank)
		}
	}
	return peers
}

// busyHosts halves the host code that GPUs wait for longest.
func busyHosts(s *study) []proposal {
	byPath, _ := s.hostOnPath()
	head := s.narrow(byPath, fairPart)
	paths := s.hostWorkUnder(head)
	var onPath, launches, took float64
	for _, path := range paths {
		onPath, took = onPath+byPath[path], took+s.At(metric.Time, path).Sum-s.At(metric.GPUSynchronisation, path).Sum
	}
	if onPath < hotShare*s.runtime {
		return nil
	}
	works := s.where(func(path int) bool {
		return s.within(path, head) && (s.Tree[path].Paradigm == trace.Kernel || s.Tree[path].Paradigm == trace.Copy)
	})
	launches = s.Over(works, metric.Visits)
	return s.propose(func(gain float64) *finding {
		ranks := s.runnersOf(paths)
		f := s.newFinding("host-bound", starvesGPU, head, ranks)
		f.Gain, f.Cost, f.Fix = gain, s.Over(paths, profile.DelayCosts...), "Making that twice as fast"
		f.withCallees, f.Title = true, s.sayf("The GPU waits for the host%s", s.in(head))
		f.Evidence = s.sayf("The host's work takes %s of the critical path, %s of the run.", text.Seconds(onPath), s.share(onPath))
		f.Advice = "Move that work to the GPU, make it faster, or launch the next kernels before it so that the two overlap."
		if launches > 0 && took/launches <= denseLaunches {
			f.Kind, f.Title = "launch-bound", s.sayf("The host cannot launch kernels fast enough%s", s.in(head))
			f.Evidence = sentences(f.Evidence, s.sayf("On average it needs %s for each launch, and the GPU %s for what is launched.",
				text.Seconds(took/launches), text.Seconds(s.meanWork(works))))
			f.Advice = "Launch fewer and larger kernels: fuse them, as torch.compile and the foreach functions do, replay them as a graph, or use larger batches."
		}
		if s.isSlowCall(head) {
			f.Evidence = sentences(f.Evidence, s.sayf("That is %s of the GPU's runtime.", text.Plural(s.visits(head), "call")))
			f.Advice = "Such a call is slow if it starts the runtime, loads a kernel or allocates memory. Record after a few steps of warm-up, and see whether it stays."
		}
		s.nameLateHosts(f, paths)
		return f
	}, scaling(paths, 0.5))
}

// nameLateHosts narrows a finding about all hosts to those for which the other ranks wait, if a few cause much of that.
func (s *study) nameLateHosts(f *finding, paths []int) {
	late := profile.Bearers(s.byRank(paths, profile.DelayCosts...))
	if len(late) == 0 || f.Cost < notableLoss*s.runtime*float64(s.Ranks) {
		return
	}
	// Where most are as slow as each other, chance decides who is last.
	if 2*len(s.peersOf(late, paths)) > len(f.Ranks) {
		return
	}
	f.Title += s.sayf(", and the others wait for %s", s.ranks(late))
	f.Evidence = sentences(f.Evidence, s.causedWaiting(f.Cost, nil))
	f.Ranks, f.Fix = late, f.Fix+s.say(" on all ranks")
}

// meanWork is the mean length of the kernels and copies that do not communicate.
func (s *study) meanWork(works []int) float64 {
	works = filter(works, func(path int) bool { return !s.communicates[path] })
	return profile.Ratio(s.Over(works, metric.Time), s.Over(works, metric.Visits))
}

// needlessSynchronisations lets the host run ahead of its GPU. A host that communicates may need the data for that, so it is left alone.
func needlessSynchronisations(s *study) (proposals []proposal) {
	if s.hostsCommunicate() {
		return nil
	}
	// A launch blocks only while its queue is full.
	calls := s.where(func(path int) bool {
		return s.awaitsQueue(path) && !strings.Contains(s.Tree[path].Name, "Launch") && !s.awaitsThread(path)
	})
	byCaller := map[int][]int{}
	var callers []int
	for _, call := range calls {
		caller := s.Tree[call].Parent
		for s.Tree[caller].Paradigm == trace.GPU {
			caller = s.Tree[caller].Parent
		}
		if byCaller[caller] = append(byCaller[caller], call); len(byCaller[caller]) == 1 && (caller > 0 || s.Defs.StepRegion == "") {
			callers = append(callers, caller)
		}
	}
	waited := func(caller int) float64 { return s.Over(byCaller[caller], metric.GPUSynchronisation) }
	slices.SortStableFunc(callers, func(a, b int) int { return cmp.Compare(waited(b), waited(a)) })
	for _, caller := range callers[:min(len(callers), mostCandidates)] {
		if paths := byCaller[caller]; waited(caller) >= s.minGain {
			proposals = append(proposals, s.propose(func(gain float64) *finding { return s.needlessSynchronisation(paths, gain) },
				replay.Change{Kind: replay.CutSynchronisations, Paths: paths})...)
		}
	}
	return proposals
}

// awaitsThread tells the regions that readers make for a wait on the host, whose names are in brackets.
func (s *study) awaitsThread(path int) bool { return strings.HasPrefix(s.Tree[path].Name, "[") }

func (s *study) needlessSynchronisation(calls []int, gain float64) *finding {
	path := s.top(calls, metric.GPUSynchronisation)
	ranks, asker := s.runnersOf(calls), s.Tree[path].Parent
	// The outermost of a library's operators is the one that the program has called.
	for asker > 0 && s.Tree[s.Tree[asker].Parent].Library != "" {
		asker = s.Tree[asker].Parent
	}
	where := s.name(path)
	if own := s.Tree.Own(asker); asker > 0 && own != asker && !s.isStep(own) {
		where = s.name(asker) + " in " + s.withSource(own, own)
	} else if asker > 0 && !s.isStep(asker) {
		where += " in " + s.withSource(asker, asker)
	}
	f := s.newFinding("needless-sync", hostSync, path, ranks)
	f.Gain, f.Fix, f.Title = gain, "If the host does not need the result there, going on without it", s.sayf("%s makes the host wait for the GPU, so that their work cannot overlap", where)
	f.Evidence = s.sayf("The mean rank's host waits there for %s, %s of the run. The GPU then has nothing to run until the host has caught up.",
		text.Seconds(s.Over(calls, metric.GPUSynchronisation)/float64(len(ranks))), s.share(s.Over(calls, metric.GPUSynchronisation)/float64(len(ranks))))
	f.Advice = "Submit the next work before waiting, wait for an event where the result is used, and copy asynchronously from pinned memory."
	if strings.HasPrefix(s.Tree[s.Tree[path].Parent].Name, "aten::") {
		f.Advice = "Keep results on the GPU and read them every so many steps, as .item(), .cpu() and printing all wait. Copy from pinned memory, with non_blocking=True."
	}
	return f
}
