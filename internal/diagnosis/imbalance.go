package diagnosis

import (
	"cmp"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/diagnosis/whatif"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

const (
	// mostCandidates bounds the proposals of a rule about work.
	mostCandidates = 3
	// Ranks take turns if balancing gains under turnsBelow of what running at once does.
	turnsBelow = 0.4
	// It is noise if each step's slowest rank takes under noiseFactor times the mean, and that costs under noiseCost of the run.
	noiseFactor, noiseCost = 1.1, 0.05
	// plainExcess of the run is more than ranks that stall lose in one visit of a function.
	plainExcess = 0.2
	// A rival has rivalExcess of a function's excess, and masks it if fixing that alone gains under maskedBelow of fixing both.
	rivalExcess, maskedBelow = 0.7, 0.1
)

// unevenWork examines the functions that the critical path spends longer in than the mean rank does.
// Balancing them tells three kinds apart: it gains what the slow ranks have in excess (load-imbalance),
// or far more (moving-imbalance), or little, as the ranks take turns (serialization).
func unevenWork(s *study) (proposals []proposal) {
	candidates := s.candidates()
	for _, f := range candidates {
		if f.onFewRanks || f.bound() < s.minGain || len(proposals) == mostCandidates {
			continue
		}
		scenarios := []replay.Scenario{{Changes: []replay.Change{s.evenOut(f)}}}
		inTurn := f.onPath >= inTurnFactor*f.most
		if inTurn {
			// Run at once, it would be on the critical path for as long as on one rank. No rank can gain more than it was idle.
			scenarios = append(scenarios, replay.Scenario{Changes: []replay.Change{scaling(f.paths, max(f.mean, f.onPath-s.idle)/f.onPath)}})
		}
		rivals := s.rivals(f, candidates)
		if rivals != nil {
			scenarios = append(scenarios, s.together(f, rivals))
		}
		proposals = append(proposals, proposal{scenarios, func(outcomes []replay.Outcome) *finding {
			gain, last := outcomes[0].Gains[0], outcomes[len(outcomes)-1].Gains[0]
			switch {
			case rivals != nil && s.masked(gain, last):
				return s.withRivals(s.loadImbalance(f, last), rivals).by(scenarios[len(scenarios)-1].Changes...)
			case f.slow != nil && gain >= s.minGain && (f.excess() >= fairPart*gain || s.slowestInEachStep(f)):
				return s.loadImbalance(f, gain).by(scenarios[0].Changes...)
			case inTurn && gain < turnsBelow*outcomes[1].Gains[0] && s.wanders(f):
				return s.wanderingWork(f, outcomes[1].Gains[0]).by(scenarios[1].Changes...)
			case inTurn && gain < turnsBelow*outcomes[1].Gains[0]:
				return s.takingTurns(f, outcomes[1].Gains[0]).by(scenarios[1].Changes...)
			case gain >= s.minGain && gain < noiseCost*s.runtime && f.onPath < noiseFactor*f.mean:
				s.noise = cmp.Or(s.noise, s.sayf("The time in %s varies a little from step to step, as with system noise. Waiting for the slowest rank costs %s of the run.",
					s.located(f.path), s.share(gain)))
			case gain >= s.minGain:
				return s.movingImbalance(f, gain).by(scenarios[0].Changes...)
			}
			return nil
		}})
	}
	return proposals
}

// slowestInEachStep reports whether a function is the reason why the steps always wait for one rank. Its excess may
// then still be small against the gain, as that rank can be early in one part of a step and the later in another.
func (s *study) slowestInEachStep(f *function) bool {
	steps := s.summary.Steps
	return steps != nil && steps.Imbalance.Kind == result.SameRank && slices.Equal(f.slow, []int{steps.Imbalance.Rank}) &&
		s.Over(f.paths, profile.DelayCosts...) >= fairPart*s.waiting
}

// evenOut is the change that balances a function, or that halves one on few ranks.
func (s *study) evenOut(f *function) replay.Change {
	if f.onFewRanks {
		return scaling(f.paths, 0.5)
	}
	change := replay.Change{Kind: replay.Balance, Paths: f.paths}
	if f.withCallees {
		change.Paths = s.where(func(path int) bool { return s.within(path, f.path) && (!s.isWork(path) || has(f.paths, path)) })
	} else if f.slow == nil {
		change.Paths = s.wholeSteps(f.paths)
	}
	if len(f.runners) < s.Ranks {
		change.Ranks = replay.Ranges(f.runners)
	}
	return change
}

func (s *study) loadImbalance(f *function, gain float64) *finding {
	slow, others := f.split()
	found := s.newFinding("load-imbalance", unevenLoad, f.path, f.slow)
	found.Gain, found.Cost, found.Fix = gain, s.cost(f.paths, f.excess()), "Balancing it"
	found.excess, found.despiteStalls = f.excess(), slow >= 2*others && (s.visits(f.path) >= 3 || slow-others >= plainExcess*s.runtime)
	subject := s.opening(f.path)
	found.withCallees = f.withCallees
	if f.withCallees && f.path > 0 && s.Tree[f.path].Library == "" {
		// What its own time goes to says nothing of its callees'.
		subject, found.Library = s.withSource(f.path, f.path), ""
	}
	found.Title = s.sayf("%s on %s takes %s elsewhere", subject, s.on(f.slow), times(slow/others))
	counted, slower := s.moreOrSlower(f)
	found.Evidence = sentences(s.sayf("Over the run it takes %s there, against %s%s.", text.Seconds(slow), text.Seconds(others), s.eachRank(f)),
		s.alike(f), counted, s.causedWaiting(found.Cost, f.slow))
	found.limit = s.takesOver(f, gain)
	if idle := filter(s.workless(), func(rank int) bool { return has(f.runners, rank) }); len(idle) > 0 {
		found.Evidence, found.despiteStalls = sentences(found.Evidence, s.sayf("There is next to no work on %s.", s.ranks(idle))), true
	}
	found.Advice = sentences(cmp.Or(slower, s.balancingAdvice(f)), s.windowAdvice(found), cmp.Or(s.orItsNode(f), s.orItsCore(f)), s.finer(f.path))
	return found
}

// eachRank says that times are means, where they could be taken for sums.
func (s *study) eachRank(f *function) string {
	if len(f.runners) > 2 || len(f.slow) > 1 {
		return s.say(", for the mean rank")
	}
	return ""
}

func (s *study) balancingAdvice(f *function) string {
	ranks, calls := s.ranks(f.slow), s.byRank([]int{f.path}, metric.Visits)
	switch there, elsewhere := meanOver(calls, f.slow), meanOver(calls, f.others()); {
	case s.isIO(f.path):
		return s.sayf("Spread the file access of %s over more ranks, or let it overlap with work.", ranks)
	case there >= 1.2*elsewhere && elsewhere > 0 && !s.Tree[f.path].Sampled:
		return s.sayf("It is called %s on %s and %s elsewhere: divide those calls more evenly.",
			howOften(int64(there)), ranks, howOften(max(1, int64(elsewhere))))
	case s.Farm != nil:
		return s.sayf("The workers get as many tasks each, but those of %s take longer: hand each task to whichever worker is free.", ranks)
	}
	return s.sayf("Move work from %s to the others: weight the partition by the time in %s, not by the amount of data.", ranks, s.name(f.path))
}

// rivals are other causes that are nearly as long as a function, on other ranks, and may hide behind it.
func (s *study) rivals(f *function, candidates []*function) (rivals []*function) {
	for _, other := range candidates {
		// A rival that comes earlier has had its own proposal, with f among its rivals.
		if other != f && f.slow != nil && other.slow != nil && !slices.Equal(f.slow, other.slow) && other.excess() >= max(s.minGain, rivalExcess*f.excess()) {
			if slices.Index(candidates, other) < slices.Index(candidates, f) {
				return nil
			}
			rivals = append(rivals, other)
		}
	}
	return rivals[:min(len(rivals), mostCandidates):min(len(rivals), mostCandidates)]
}

func (s *study) together(f *function, rivals []*function) replay.Scenario {
	scenario := replay.Scenario{Changes: []replay.Change{s.evenOut(f)}}
	for _, rival := range rivals {
		scenario.Changes = append(scenario.Changes, s.evenOut(rival))
	}
	return scenario
}

// masked reports whether a fix gains next to nothing unless its rivals are fixed too.
func (s *study) masked(alone, together float64) bool {
	return together >= s.minGain && (alone < s.minGain || alone < maskedBelow*together)
}

func (s *study) withRivals(found *finding, rivals []*function) *finding {
	var names []string
	for _, rival := range rivals {
		names = append(names, s.located(rival.path)+" on "+s.on(rival.slow))
		found.Cost += s.Over(rival.paths, metric.DelayShortTerm, metric.DelayLongTerm)
	}
	found.limit = found.Fix + " alone gains next to nothing, as " + list(names) + " would hold the others up as long."

	found.Fix += ", and evening out " + list(names) + " too,"
	return found
}

func (s *study) movingImbalance(f *function, gain float64) *finding {
	ranks := profile.Bearers(s.byRank(f.paths, profile.DelayCosts...))
	if len(ranks) == 0 {
		ranks = f.runners
	}
	found := s.newFinding("moving-imbalance", movingLoad, f.path, ranks)
	found.Gain, found.Cost, found.Fix, found.excess = gain, s.cost(f.paths, 0), "Balancing each step", f.excess()
	found.Title = s.opening(f.path) + s.say(" is slow on a different rank from step to step")
	profileShows := s.sayf("The busiest rank spends %s in it and the mean rank %s", text.Seconds(f.most), text.Seconds(f.mean))
	if f.most < 1.05*f.mean {
		profileShows = s.sayf("Each rank spends about %s in it, so a profile looks balanced", text.Seconds(f.mean))
	}
	found.Evidence = sentences(
		s.sayf("%s, but the run waits for the slowest of each step, which adds up to %s.", profileShows, text.Seconds(f.onPath)),
		s.alike(f), s.causedWaiting(found.Cost, nil))
	found.Advice = "No fixed partition helps: rebalance as the load moves, or synchronise less often, so that slow and fast steps even out."
	if f.onPath < 1.2*f.mean {
		found.Advice = s.say("Differences this small are often noise: pin ranks to cores and keep other work off the nodes, or synchronise less often.")
	}
	found.Advice = sentences(found.Advice, s.finer(f.path))
	return found
}

// wanders tells extra work that falls to other ranks in each step from work that all ranks do in turn.
// It comes at most once in a step of the common work, and the others wait for it in the calls of every step.
func (s *study) wanders(f *function) bool {
	inSequence := s.Over(f.paths, metric.Visits) * f.onPath / s.Over(f.paths, metric.Time)
	return slices.ContainsFunc(s.functions, func(common *function) bool {
		steps := s.visits(common.path)
		if common.share < commonShare || 2*steps < 3*s.visits(f.path) || inSequence > 1.2*float64(steps) {
			return false
		}
		everyStep := s.where(func(path int) bool { return s.visits(path) >= steps })
		return s.Over(everyStep, waitMetrics...) >= 0.8*s.cost(f.paths, 0)
	})
}

func (s *study) wanderingWork(f *function, gain float64) *finding {
	found := s.movingImbalance(f, gain)
	found.Title, found.Fix = s.opening(f.path)+s.say(" falls to a different rank from step to step, and the others wait"), "Sharing it out in each step"
	return found
}

// wholeSteps widens call paths to the calls that run them in a loop without communicating. A rank
// that has more to do may call a function more often, and then only the loop can be compared across ranks.
func (s *study) wholeSteps(paths []int) []int {
	talks := slices.Clone(s.communicates)
	for path := len(s.Tree) - 1; path > 0; path-- {
		talks[s.Tree[path].Parent] = talks[s.Tree[path].Parent] || talks[path]
	}
	whole := make([]bool, len(s.Tree))
	for _, path := range paths {
		for outer := s.Tree[path].Parent; outer > 0 && !talks[outer]; outer = s.Tree[outer].Parent {
			if s.visits(outer) < s.visits(path) && s.visits(outer) > 1 {
				path = outer
				whole[path] = true
			}
		}
	}
	for path := 1; path < len(s.Tree); path++ {
		whole[path] = whole[path] || whole[s.Tree[path].Parent]
	}
	return s.where(func(path int) bool { return whole[path] || has(paths, path) })
}

// workOnFewRanks examines the functions that only a few ranks run. If removing one gains all of its
// time, nothing else was going on (serialization). Otherwise those ranks just have more to do (load-imbalance).
func workOnFewRanks(s *study) (proposals []proposal) {
	candidates := s.candidates()
	for _, f := range candidates {
		if !f.onFewRanks || f.bound() < s.minGain || len(proposals) == mostCandidates {
			continue
		}
		spread := 1 - whatif.Round(f.share)
		scenarios := []replay.Scenario{{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: f.paths}}, Strengths: []float64{0.5, spread, 1}}}
		rivals := s.rivals(f, candidates)
		if s.divideTheRanks(f, rivals) {
			rivals = nil
		}
		if rivals != nil {
			scenarios = append(scenarios, s.together(f, rivals))
		}
		proposals = append(proposals, proposal{scenarios, func(outcomes []replay.Outcome) *finding {
			halved, shared, removed := outcomes[0].Gains[0], outcomes[0].Gains[1], outcomes[0].Gains[2]
			switch {
			case rivals != nil && s.masked(halved, outcomes[1].Gains[0]):
				return s.withRivals(s.extraWork(f, outcomes[1].Gains[0]), rivals).by(scenarios[1].Changes...)
			// A gain that is still growing as fast at the end has met no other path. Time before the run starts is on the path but gains nothing.
			case shared >= s.minGain && removed >= 0.9*2*halved && removed >= 0.5*f.onPath:
				return s.serialSection(f, shared).by(scaling(f.paths, f.share))
			case halved >= s.minGain:
				return s.extraWork(f, halved).by(scaling(f.paths, 0.5))
			}
			return nil
		}})
	}
	return proposals
}

// divideTheRanks reports whether functions on few ranks keep nearly all ranks busy between them, as the parts of a coupled code do.
func (s *study) divideTheRanks(f *function, rivals []*function) bool {
	busy := slices.Clone(f.slow)
	for _, rival := range rivals {
		busy = append(busy, rival.slow...)
	}
	slices.Sort(busy)
	return 4*len(slices.Compact(busy)) > 3*s.Ranks
}

func (s *study) fewRanksFinding(kind string, f *function, gain float64, fix, effect string) *finding {
	found := s.newFinding(kind, fewRanksLoad, f.path, f.runners)
	found.Gain, found.Cost, found.Fix, found.excess, found.despiteStalls = gain, s.cost(f.paths, f.excess()), fix, f.excess(), true
	found.Title = s.sayf("%s runs only on %s, %s", s.opening(f.path), s.on(f.runners), effect)
	found.Evidence = sentences(s.sayf("In all it takes %s%s, %s of the run.", text.Seconds(f.mean), s.eachRank(f), s.share(f.mean)), s.alike(f))
	return found
}

func (s *study) serialSection(f *function, gain float64) *finding {
	found := s.fewRanksFinding("serialization", f, gain, s.say("Sharing it among all ranks"), "while the others wait")
	found.Evidence = sentences(found.Evidence, s.causedWaiting(found.Cost, nil))
	found.Advice = s.say("Divide it among the ranks, or let the others go on with work that does not need its result.")
	if !s.isSerialSection(f, found.Cost) {
		found.Kind = "load-imbalance"
		found.Advice = s.sayf("Share it with the ranks that wait, or give %s less of the other work.", s.ranks(f.runners))
	}
	if s.isIO(f.path) {
		found.Advice = s.say("Let each rank read or write its own part, as with MPI-IO, or let the others work on meanwhile.")
	}
	found.Advice = sentences(found.Advice, s.finer(f.path))
	return found
}

// isSerialSection tells what a few ranks do on behalf of all from extra work that happens to fall to them.
// Those ranks include the first or a master, or the others await their broadcast or hold still in a barrier.
func (s *study) isSerialSection(f *function, cost float64) bool {
	if len(f.runners) > max(1, s.Ranks/4) {
		return false
	}
	return f.runners[0] == 0 || has(s.Structure.Masters, f.runners[0]) || s.Structure.Pattern == "star" ||
		s.Sum(metric.LateBroadcast)+s.Sum(metric.WaitBarrier) >= 0.5*cost
}

func (s *study) extraWork(f *function, gain float64) *finding {
	found := s.fewRanksFinding("load-imbalance", f, gain, "Making it twice as fast", "and holds up the others")
	found.Evidence = sentences(found.Evidence, s.causedWaiting(found.Cost, f.runners))
	found.limit = s.takesOver(f, gain)
	found.Advice = sentences(s.sayf("Shorten it, share it with the ranks that wait, or give %s less of the other work.", s.ranks(f.runners)), s.windowAdvice(found), s.finer(f.path))
	return found
}

// takingTurns is the serialization in which every rank runs a function, but not at the same time.
func (s *study) takingTurns(f *function, gain float64) *finding {
	if gain < s.minGain {
		return nil
	}
	found := s.newFinding("serialization", takesTurns, f.path, f.runners)
	found.Gain, found.Cost, found.Fix, found.UpperBound = gain, s.cost(f.paths, 0), s.say("Running it on all ranks at once"), true
	found.Title = s.say("Ranks wait their turn to run ") + s.located(f.path)
	found.Evidence = sentences(s.sayf("A rank spends %s in it, but the critical path %s, on %s one after another.",
		text.Seconds(f.mean), text.Seconds(f.onPath), text.Plural(len(profile.Bearers(s.byRank(f.paths, metric.CriticalPath))), s.say("rank"))),
		s.alike(f), s.causedWaiting(found.Cost, nil))
	found.Advice = s.say("Break the chain: pass on what the next rank needs before the rest of the work, pass it in smaller pieces, or use a collective") + s.inMPI(" such as MPI_Scan.", ".")
	switch {
	case s.isIO(f.path):
		found.Advice = s.say("Let all ranks read or write at once, each at its own offset, as with MPI-IO.")
	case s.waitsInTurn(f, found.Cost):
		found.Evidence = sentences(found.Evidence, s.sayf("Ranks wait %s for a window's lock.", text.Seconds(s.Sum(metric.WaitWindowLock))))
		found.Advice = "Do less while the lock is held: compute before or after it, update the window with MPI_Accumulate or MPI_Fetch_and_op " +
			"under a shared lock, or spread the data over more targets."
	case s.pipeline != nil:
		found.Advice = "The pipeline spends this long filling and draining: pass more and smaller items through it, or use fewer stages."
	}
	return found
}
