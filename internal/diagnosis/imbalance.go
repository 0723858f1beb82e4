package diagnosis

import (
	"fmt"
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
)

// mostSuspects bounds the proposals of a rule about work. Each has at most three scenarios.
const mostSuspects = 3

// unevenWork examines the functions that the critical path spends longer in than the mean rank does.
// Balancing them tells three kinds apart: it gains what the slow ranks have in excess (load-imbalance),
// or far more (moving-imbalance), or little, as the ranks take turns (serialization).
func unevenWork(s *study) (proposals []proposal) {
	suspects := s.suspects()
	for _, f := range suspects {
		if f.lone || f.bound() < s.least || len(proposals) == mostSuspects {
			continue
		}
		scenarios := []replay.Scenario{{Changes: []replay.Change{s.evenOut(f)}}}
		inTurn := f.onPath >= 1.5*f.most
		if inTurn {
			scenarios = append(scenarios, allAtOnce(f))
		}
		rivals := s.rivals(f, suspects)
		if rivals != nil {
			scenarios = append(scenarios, s.together(f, rivals))
		}
		proposals = append(proposals, proposal{scenarios, func(outcomes []replay.Outcome) *finding {
			gain, last := outcomes[0].Gains[0], outcomes[len(outcomes)-1].Gains[0]
			switch {
			case rivals != nil && s.masked(gain, last):
				return s.withRivals(s.loadImbalance(f, last), rivals)
			case f.slow != nil && gain >= s.least && 2*f.excess() >= gain:
				return s.loadImbalance(f, gain)
			case inTurn && gain < 0.4*outcomes[1].Gains[0] && s.wanders(f):
				return s.wanderingWork(f, outcomes[1].Gains[0])
			case inTurn && gain < 0.4*outcomes[1].Gains[0]:
				return s.takingTurns(f, outcomes[1].Gains[0])
			case gain >= s.least && s.isNoise(f, gain):
				s.noteNoise(f, gain)
			case gain >= s.least:
				return s.movingImbalance(f, gain)
			}
			return nil
		}})
	}
	return proposals
}

// evenOut is the change that balances a function, or that halves a lone one.
func (s *study) evenOut(f *function) replay.Change {
	if f.lone {
		return replay.Change{Kind: replay.ScaleWork, Paths: f.paths, Keep: 0.5}
	}
	change := replay.Change{Kind: replay.Balance, Paths: f.paths}
	if f.slow == nil {
		change.Paths = s.wholeSteps(f.paths)
	}
	if len(f.runners) < len(f.time) {
		change.Ranks = replay.Ranges(f.runners)
	}
	return change
}

func (s *study) loadImbalance(f *function, gain float64) *finding {
	slow, others := f.split()
	found := s.found("load-imbalance", unevenLoad, f.path, f.slow)
	found.Gain, found.Cost, found.Fix = gain, s.cost(f.paths, f.excess()), "Balancing it"
	found.excess, found.firm = f.excess(), slow >= 2*others && s.visits(f.path) >= 3
	found.Title = fmt.Sprintf("%s on %s takes %s elsewhere", s.opening(f.path), s.on(f.slow), times(slow/others))
	found.Evidence = sentences(fmt.Sprintf("It takes %s there, against %s.", text.Seconds(slow), text.Seconds(others)),
		s.alike(f), s.blame(found.Cost, f.slow), s.takesOver(f.path))
	found.Advice = sentences(s.balancingAdvice(f), s.orItsNode(f), s.finer(f.path))
	return found
}

func (s *study) balancingAdvice(f *function) string {
	ranks, calls := text.NamedRanks(f.slow), s.byRank([]int{f.path}, metric.Visits)
	others := filter(f.runners, func(rank int) bool { return !has(f.slow, rank) })
	switch there, elsewhere := meanOver(calls, f.slow), meanOver(calls, others); {
	case s.isIO(f.path):
		return fmt.Sprintf("Spread the file access of %s over more ranks, or let it overlap with work.", ranks)
	case there >= 1.2*elsewhere && elsewhere > 0:
		return fmt.Sprintf("It is called %s on %s and %s elsewhere: divide those calls more evenly.",
			howOften(int64(there)), ranks, howOften(max(1, int64(elsewhere))))
	case s.Farm != nil:
		return fmt.Sprintf("The workers get as many tasks each, but those of %s take longer: hand each task to whichever worker is free.", ranks)
	}
	return fmt.Sprintf("Move work from %s to the others: weight the partition by the time in %s, not by the amount of data.", ranks, s.name(f.path))
}

// rivals are other causes that are nearly as long as a function, on other ranks, and may hide behind it.
func (s *study) rivals(f *function, suspects []*function) (rivals []*function) {
	for _, other := range suspects {
		// A rival that comes earlier has had its own proposal, with f among its rivals.
		if other != f && f.slow != nil && other.slow != nil && !slices.Equal(f.slow, other.slow) && other.excess() >= max(s.least, 0.7*f.excess()) {
			if slices.Index(suspects, other) < slices.Index(suspects, f) {
				return nil
			}
			rivals = append(rivals, other)
		}
	}
	return rivals[:min(len(rivals), mostSuspects):min(len(rivals), mostSuspects)]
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
	return together >= s.least && (alone < s.least || alone < 0.1*together)
}

func (s *study) withRivals(found *finding, rivals []*function) *finding {
	var names []string
	for _, rival := range rivals {
		names = append(names, s.located(rival.path)+" on "+s.on(rival.slow))
		found.Cost += s.sum(rival.paths, metric.DelayShortTerm, metric.DelayLongTerm)
	}
	found.Evidence = sentences(found.Evidence, "Fixing it alone gains next to nothing, as "+list(names)+" would hold the others up as long.")
	found.Fix += ", and evening out " + list(names) + " too,"
	return found
}
