package diagnosis

import (
	"fmt"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// serialSections spreads what a master computes alone over all its threads. That is the most that threading it can gain.
func serialSections(s *study) (proposals []proposal) {
	causes, total := s.serialCauses()
	for _, c := range s.worstCauses(causes, metric.IdleThreads) {
		// With n threads, n-1 are idle for a time T, and a team would save T(n-1)/n.
		c.saving = make([]float64, len(s.Facts))
		for rank, idle := range c.lost {
			c.saving[rank] = idle / float64(1+s.Facts[rank].Teams.Workers)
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
			largestCallee[node.Parent] = max(largestCallee[node.Parent], inclusive[path])
			forks[node.Parent] = forks[node.Parent] || forks[path]
		}
	}
	// head is the function that takes a call path along, or the path itself.
	byName, head := map[string]*threadCause{}, make([]int, len(s.Tree))
	for path := range s.Tree {
		if head[path] = head[s.Tree[path].Parent]; split[head[path]] {
			head[path] = path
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
	found := s.found("serial-section", amongThreads, c.path, ranks)
	found.Gain, found.Cost, found.Fix, found.UpperBound, found.firm = gain, c.loss, "Sharing it among all threads", true, true
	found.Title = fmt.Sprintf("%s runs on the master thread alone%s", s.opening(c.path), s.onSome(ranks))
	found.Evidence = fmt.Sprintf("The other threads are idle for %s in all meanwhile, which is %s of their idle time in the program's own code.",
		text.Seconds(c.loss), text.Percent(c.loss/total))
	found.Advice = sentences("Put its loops in a parallel region if their iterations are independent. Otherwise shorten it, or run more ranks with fewer threads each.", s.finer(c.path))
	return found
}
