package diagnosis

import (
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// threadImbalance shortens a parallel region by what equal work would save its teams. Waiting
// that comes from late starts, locks, MPI calls or a GPU is no part of that.
func threadImbalance(s *study) (proposals []proposal) {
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
		if c := of[path]; c != nil && s.isWork(path) {
			c.paths, c.loss = append(c.paths, path), c.loss+s.At(metric.ThreadImbalance, path).Sum
		}
	}
	for _, c := range s.worstCauses(causes, metric.ThreadImbalance) {
		c.saving, c.path = c.lost, s.Tree[s.top(c.paths, metric.ThreadImbalance)].Parent
		proposals = append(proposals, s.propose(func(gain float64) *finding { return s.unevenThreads(c, gain) }, c.changes()...)...)
	}
	return proposals
}

func (s *study) unevenThreads(c *threadCause, gain float64) *finding {
	ranks := profile.Bearers(c.saving)
	found := s.found("thread-imbalance", amongThreads, c.path, ranks)
	found.Gain, found.Cost, found.Fix = gain, s.sum(c.paths, metric.WaitImplicitBarrier, metric.WaitExplicitBarrier), "Giving the threads equal work"
	busiest := "Which thread has the most work varies."
	if most := slices.Max(c.byThread); most >= 0.7*c.loss {
		busiest = fmt.Sprintf("Thread %d has the most work.", slices.Index(c.byThread, most))
		found.firm = meanOver(c.saving, ranks) >= 0.25*meanOver(c.time, ranks)
	}
	found.Title = fmt.Sprintf("Threads get unequal work in %s%s", s.construct(c.path), s.onSome(ranks))
	found.Evidence = sentences(busiest, fmt.Sprintf("Threads wait for %s in all at the barriers of this parallel region, and equal work would shorten it by %s.",
		text.Seconds(found.Cost), text.Percent(min(1, profile.Ratio(meanOver(c.saving, ranks), meanOver(c.time, ranks))))))
	found.Advice = "If a loop's iterations differ in cost, use schedule(dynamic) or schedule(guided). If one thread runs a single or master block, share that work out."
	return found
}

// onSome names ranks after a subject, unless they are all.
func (s *study) onSome(ranks []int) string {
	if len(ranks) == s.Ranks {
		return ""
	}
	return " on " + text.NamedRanks(ranks)
}
