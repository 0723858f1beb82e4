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

const (
	// mostThreadCauses bounds the proposals of a rule about threads. Each has one scenario.
	mostThreadCauses = 2
	// savingLevels bounds the changes in such a scenario, however many ranks there are.
	savingLevels = 16
	// notableLoss is the share of the threads' time from which a loss without a finding gets a note.
	notableLoss = 0.1
)

// threadCause is some call paths in which teams lose time.
type threadCause struct {
	// paths ascends, and path is the one to name.
	paths []int
	path  int
	// loss is the total of the metric that shows it. The rest are by rank: that metric, thread 0's time, and what a fix would take off that.
	loss               float64
	lost, time, saving []float64
	// byThread is loss by thread number.
	byThread []float64
}

// worstCauses keeps the causes with the greatest loss, and measures them in one pass over the cells.
func (s *study) worstCauses(causes []*threadCause, m metric.ID) []*threadCause {
	causes = slices.DeleteFunc(causes, func(c *threadCause) bool { return c.loss < s.minGain })
	slices.SortStableFunc(causes, func(a, b *threadCause) int { return cmp.Compare(b.loss, a.loss) })
	causes = causes[:min(len(causes), mostThreadCauses)]
	if len(causes) == 0 {
		return nil
	}
	for _, c := range causes {
		c.lost, c.time = make([]float64, len(s.RankInfos)), make([]float64, len(s.RankInfos))
	}
	s.EachOf([]metric.ID{m, metric.Time}, func(id metric.ID, cell result.Cell) {
		for _, c := range causes {
			switch {
			case !has(c.paths, int(cell.Path)):
			case id == m:
				c.byThread = append(c.byThread, make([]float64, max(0, int(cell.Thread)+1-len(c.byThread)))...)
				c.lost[cell.Rank] += cell.Value
				c.byThread[cell.Thread] += cell.Value
			case cell.Thread == 0:
				c.time[cell.Rank] += cell.Value
			}
		}
	})
	return causes
}

// changes take each rank's saving off the time of all its threads. Ranks that save about the same share get one change.
func (c *threadCause) changes() (changes []replay.Change) {
	var levels [savingLevels + 1][]int
	var most float64
	share := func(rank int) float64 { return min(1, profile.Ratio(c.saving[rank], c.time[rank])) }
	for rank := range c.saving {
		most = max(most, share(rank))
	}
	for rank := range c.saving {
		if share(rank) > 0 {
			level := int(savingLevels * share(rank) / most)
			levels[level] = append(levels[level], rank)
		}
	}
	for _, ranks := range levels {
		if len(ranks) > 0 {
			keep := max(0, 1-meanOver(c.saving, ranks)/meanOver(c.time, ranks))
			changes = append(changes, replay.Change{Kind: replay.ScaleWork, Paths: c.paths, Ranks: replay.Ranges(ranks), Keep: keep})
		}
	}
	return changes
}

// noteThreadLosses points to the large losses that no rule has a fix for.
func (s *study) noteThreadLosses() {
	all := s.runtime * float64(s.summary.Teams.Threads)
	note := func(format string, metrics ...metric.ID) {
		var lost float64
		for _, m := range metrics {
			lost += s.Sum(m)
		}
		if lost >= notableLoss*all {
			s.note(s.sayf(format, text.Percent(min(1, lost/all)), s.construct(s.Peaks(metrics...)[0].Path)))
		}
	}
	note("OpenMP's overhead takes %s of the threads' time, the largest part in %s. Threads shared cores, or parallel regions are too short.", metric.ThreadOverhead)
	if !slices.ContainsFunc(s.summary.Findings, func(f result.Finding) bool { return f.Kind == "lock-contention" }) && !s.locksOnce() {
		note("Threads wait for locks for %s of their time, longest in %s. A reduction or a lock for each item may avoid that.", lockWaits...)
	}
	note("Threads are left out of parallel regions for %s of their time, longest in %s.", metric.LimitedParallelism)
}

// locksOnce reports whether the waiting for locks is caused by a one-off cost, which other locks would not cure.
func (s *study) locksOnce() bool {
	sites := s.Peaks(lockWaits...)
	if len(sites) == 0 {
		return false
	}
	around := s.Tree[sites[0].Path].Parent
	why, _ := s.knownOneOff(s.where(func(path int) bool { return s.within(path, around) && s.isWork(path) && s.computes(path) }))
	return why != ""
}

// construct names a directive by the function that holds it, as its own name already has its source.
func (s *study) construct(path int) string {
	if s.Tree[path].Construct == trace.NoConstruct {
		return s.located(path)
	}
	if caller := s.Tree[path].Parent; caller != 0 && s.Tree[caller].Construct == trace.NoConstruct {
		return s.name(path) + " in " + s.name(caller)
	}
	return s.name(path)
}

// threadImbalance shortens a parallel region by what equal work would save its teams. Waiting
// that comes from late starts, locks, MPI calls or a GPU is no part of that.
func threadImbalance(s *study) (proposals []proposal) {
	// The rules about ranks must not take a team's barriers and locks for the program's work.
	s.claim(s.where(func(path int) bool {
		c := s.Tree[path].Construct
		return c.IsBarrier() || c.TakesLock() || c == trace.TaskWait
	}))
	var causes []*threadCause
	byName, of := map[string]*threadCause{}, make([]*threadCause, len(s.Tree))
	for path := 1; path < len(s.Tree); path++ {
		node := &s.Tree[path]
		if of[path] = of[node.Parent]; of[path] == nil && node.Construct == trace.Parallel {
			if byName[node.Name] == nil {
				byName[node.Name] = &threadCause{}
				causes = append(causes, byName[node.Name])
			}
			of[path] = byName[node.Name]
		}
		if c := of[path]; c != nil && (s.isWork(path) || s.teamMeets(path)) {
			c.paths, c.loss = append(c.paths, path), c.loss+s.At(metric.ThreadImbalance, path).Sum
		}
	}
	for _, c := range s.worstCauses(causes, metric.ThreadImbalance) {
		construct := s.Tree[s.top(c.paths, metric.ThreadImbalance)].Parent
		c.saving = c.lost
		c.path, _ = s.culprit(construct)
		proposals = append(proposals, s.propose(func(gain float64) *finding { return s.unevenThreads(c, construct, gain) }, c.changes()...)...)
	}
	return proposals
}

func (s *study) unevenThreads(c *threadCause, construct int, gain float64) *finding {
	ranks := s.worstTeams(c)
	// Ranks that do not run the function are uneven for another reason.
	if time := s.byRank([]int{c.path}, metric.Time); slices.ContainsFunc(ranks, func(rank int) bool { return time[rank] > 0 }) {
		ranks = filter(ranks, func(rank int) bool { return time[rank] > 0 })
	}
	found := s.newFinding("thread-imbalance", amongThreads, c.path, ranks)
	found.Gain, found.Cost, found.Fix = gain, s.Over(c.paths, metric.WaitImplicitBarrier, metric.WaitExplicitBarrier), "Giving the threads equal work"
	busiest := "Which thread has the most work varies."
	if most := slices.Max(c.byThread); most >= 0.7*c.loss {
		thread := slices.Index(c.byThread, most)
		if busiest = s.sayf("Thread %d has the most work.", thread); s.onlyOn(c.path, thread) {
			busiest = s.sayf("It runs only on thread %d.", thread)
		}
		found.despiteStalls = meanOver(c.saving, ranks) >= 0.25*meanOver(c.time, ranks)
	}
	found.Title = s.sayf("Threads get unequal work in %s%s", s.construct(c.path), s.onSome(ranks))
	found.Evidence = sentences(busiest, s.sayf("All threads together wait for %s at the barriers of %s. Equal work would make that region %s shorter.",
		text.Seconds(found.Cost), s.parallelRegion(c.path, construct), text.Percent(min(1, profile.Ratio(meanOver(c.saving, ranks), meanOver(c.time, ranks))))))
	found.Advice = "If a loop's iterations differ in cost, use schedule(dynamic) or schedule(guided). If one thread runs a single or master block, share that work out."
	return found
}

// worstTeams lists the ranks that bear a cause. It leaves out those that lose little, however many they are, unless they set the pace.
func (s *study) worstTeams(c *threadCause) []int {
	const little = 0.25
	ranks, most := profile.Bearers(c.saving), slices.Max(c.saving)
	worst := filter(ranks, func(rank int) bool { return c.saving[rank] >= little*most })
	if onPath := s.byRank(c.paths, metric.CriticalPath); meanOver(onPath, worst)*float64(len(worst)) < nearlyAll*s.Over(c.paths, metric.CriticalPath) {
		return ranks
	}
	return worst
}

// parallelRegion names the region around a construct, for a finding about a call path.
func (s *study) parallelRegion(path, construct int) string {
	if path == construct {
		return "this parallel region"
	}
	for s.Tree[construct].Construct != trace.Parallel && construct > 0 {
		construct = s.Tree[construct].Parent
	}
	return s.construct(construct)
}

// onlyOn reports whether no thread with another number enters a call path.
func (s *study) onlyOn(path, thread int) bool {
	only := true
	s.EachOf([]metric.ID{metric.Visits}, func(_ metric.ID, cell result.Cell) {
		only = only && (int(cell.Path) != path || int(cell.Thread) == thread)
	})
	return only
}

// onSome names ranks after a subject, unless they are all.
func (s *study) onSome(ranks []int) string {
	if len(ranks) == s.Ranks {
		return ""
	}
	return " on " + s.ranks(ranks)
}

// serialSections spreads what a master computes alone over all its threads. That is the most that threading it can gain.
func serialSections(s *study) (proposals []proposal) {
	causes, total := s.serialCauses()
	for _, c := range s.worstCauses(causes, metric.IdleThreads) {
		// With n threads, n-1 are idle for a time T, and a team would save T(n-1)/n.
		c.saving = make([]float64, len(s.RankInfos))
		for rank, idle := range c.lost {
			c.saving[rank] = idle / float64(1+s.RankInfos[rank].Teams.Workers)
		}
		proposals = append(proposals, s.propose(func(gain float64) *finding { return s.masterAlone(c, total, gain) }, c.changes()...)...)
	}
	return proposals
}

// serialCauses divides the idle time in the program's own code among functions. A function takes its
// callees' along, unless it reaches a parallel region, or one callee has a large part and so is the better culprit.
func (s *study) serialCauses() (causes []*threadCause, total float64) {
	own, inclusive, split := make([]float64, len(s.Tree)), make([]float64, len(s.Tree)), make([]bool, len(s.Tree))
	largestCallee, forks := make([]float64, len(s.Tree)), make([]bool, len(s.Tree))
	for path := len(s.Tree) - 1; path >= 0; path-- {
		node := &s.Tree[path]
		if s.isWork(path) && node.Paradigm == trace.Ordinary {
			own[path] = s.At(metric.IdleThreads, path).Sum
		}
		inclusive[path] += own[path]
		forks[path] = forks[path] || node.Construct == trace.Parallel
		split[path] = path == 0 || forks[path] || largestCallee[path] > 0.5*inclusive[path]
		if path > 0 {
			inclusive[node.Parent] += inclusive[path]
			if s.Owner(path) == path {
				largestCallee[node.Parent] = max(largestCallee[node.Parent], inclusive[path])
			}
			forks[node.Parent] = forks[node.Parent] || forks[path]
		}
	}
	// head is the function that takes a call path along, or the path itself.
	byName, head := map[string]*threadCause{}, make([]int, len(s.Tree))
	for path := range s.Tree {
		if head[path] = head[s.Tree[path].Parent]; split[head[path]] {
			head[path] = s.Owner(path)
		}
		if own[path] == 0 {
			continue
		}
		name := s.Tree[head[path]].Name
		if byName[name] == nil {
			byName[name] = &threadCause{path: head[path]}
			causes = append(causes, byName[name])
		}
		c := byName[name]
		if c.paths, c.loss = append(c.paths, path), c.loss+own[path]; inclusive[head[path]] > inclusive[c.path] {
			c.path = head[path]
		}
	}
	return causes, inclusive[0]
}

func (s *study) masterAlone(c *threadCause, total, gain float64) *finding {
	ranks := profile.Bearers(c.saving)
	found := s.newFinding("serial-section", amongThreads, c.path, ranks)
	found.Gain, found.Cost, found.Fix, found.UpperBound, found.despiteStalls = gain, c.loss, "Sharing it among all threads", true, true
	found.Title = s.sayf("%s runs on the master thread alone%s", s.opening(c.path), s.onSome(ranks))
	found.Evidence = s.sayf("Meanwhile the other threads together are idle for %s, which is %s of their idle time in the program's own code.",
		text.Seconds(c.loss), text.Percent(c.loss/total))
	found.Advice = sentences(s.say("Put its loops in a parallel region if their iterations are independent. Otherwise shorten it, or run more ranks with fewer threads each."), s.finer(c.path))
	return found
}
