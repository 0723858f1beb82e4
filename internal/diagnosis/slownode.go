package diagnosis

import (
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/text"
)

// slowNode looks for nodes on which every rank is slow in all the work that the ranks have in common.
// Slowness in only some functions points at the data instead, and is left to unevenWork.
func slowNode(s *study) []proposal {
	// A main function has mainShare of the work. Each must show the node's slowness, to within spreadOfFactors.
	const mainShare, slowerBy, spreadOfFactors = 0.02, 1.05, 3
	var common []*function
	for _, f := range s.functions {
		if !s.claimed[f.path] && f.share >= commonShare && f.mean >= mainShare*(s.runtime-s.lost) && !s.isIO(f.path) {
			common = append(common, f)
		}
	}
	if len(s.Defs.Nodes) < 2 || len(common) == 0 {
		return nil
	}
	work := *merge(common)
	s.spread(&work)
	nodes := s.wholeNodes(work.slow)
	factor := work.ratio()
	// One rank with more data is slow everywhere too.
	if len(nodes) == 0 || len(work.slow) == len(nodes) || 2*len(work.slow) > s.Ranks || factor < slowerBy {
		return nil
	}
	for _, f := range common {
		alone := *f
		if alone.slow = work.slow; alone.ratio()-1 < (factor-1)/spreadOfFactors {
			return nil
		}
	}
	s.claim(work.paths)
	work.path = greatest(common, (*function).excess).path
	return s.propose(func(gain float64) *finding { return s.slowNodeFinding(&work, nodes, gain) },
		replay.Change{Kind: replay.ScaleWork, Paths: work.paths, Ranks: replay.Ranges(work.slow), Keep: 1 / factor})
}

// wholeNodes names the nodes of some ranks, unless those hold other ranks too.
func (s *study) wholeNodes(ranks []int) (names []string) {
	var nodes []int
	for _, rank := range ranks {
		nodes = append(nodes, s.Defs.Processes[rank].Node)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	residents := 0
	for rank, process := range s.Defs.Processes {
		if has(nodes, process.Node) && s.RankInfos[rank].Present() {
			residents++
		}
	}
	if 10*len(ranks) < 9*residents {
		return nil
	}
	for _, node := range nodes {
		names = append(names, text.Safe(s.Defs.Nodes[node]))
	}
	return names
}

func (s *study) slowNodeFinding(work *function, nodes []string, gain float64) *finding {
	slow, others := work.split()
	found := s.newFinding("slow-node", unevenLoad, work.path, work.slow)
	found.Gain, found.Cost, found.Fix = gain, s.cost(work.paths, work.excess()), s.say("Running those ranks at the others' speed")
	found.excess, found.despiteStalls = work.excess(), true
	found.Title = s.sayf("Work on %s (%s) takes %s on the other nodes", list(nodes), s.ranks(work.slow), times(slow/others))
	scope := "in " + s.located(work.path) + ", which is nearly all their work, so more data there could look the same"
	if len(work.merged) > 0 {
		scope = s.sayf("in all %d main functions, such as %s, which points at the machine and not at the data", 1+len(work.merged), s.located(work.path))
	}
	found.Evidence = sentences(s.say("The ranks there are slow ")+scope+".", s.causedWaiting(found.Cost, nil))
	found.Advice = "Run again without " + list(nodes) + s.say(". If that helps, check it for throttling, stray processes, slow memory and ranks pinned to the same core.")
	return found
}

// orItsNode is advice for ranks that have nodes to themselves and are slow in nearly all their work, which a slow node would explain too.
func (s *study) orItsNode(f *function) string {
	if len(s.Defs.Nodes) < 2 || len(f.merged) == 0 || f.mean < 0.9*(s.runtime-s.lost) {
		return ""
	}
	if nodes := s.wholeNodes(f.slow); len(nodes) > 0 {
		return "If there is no more data there than elsewhere, suspect the machine, and run again without " + list(nodes) + "."
	}
	return ""
}
