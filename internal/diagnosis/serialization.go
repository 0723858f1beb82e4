package diagnosis

import (
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
)

// loneWork examines the functions that only a few ranks run. If removing one gains all of its
// time, nothing else was going on (serialization). Otherwise those ranks just have more to do (load-imbalance).
func loneWork(s *study) (proposals []proposal) {
	suspects := s.suspects()
	for _, f := range suspects {
		if !f.lone || f.bound() < s.least || len(proposals) == mostSuspects {
			continue
		}
		spread := 1 - f.share
		scenarios := []replay.Scenario{{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: f.paths}}, Strengths: []float64{0.5, spread, 1}}}
		rivals := s.rivals(f, suspects)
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
				return s.withRivals(s.extraWork(f, outcomes[1].Gains[0]), rivals)
			// A gain that is still growing as fast at the end has met no other path. Time before the run starts is on the path but gains nothing.
			case shared >= s.least && removed >= 0.9*2*halved && removed >= 0.5*f.onPath:
				return s.serialSection(f, shared)
			case halved >= s.least:
				return s.extraWork(f, halved)
			}
			return nil
		}})
	}
	return proposals
}

// divideTheRanks reports whether lone functions keep nearly all ranks busy between them, as the parts of a coupled code do.
func (s *study) divideTheRanks(f *function, rivals []*function) bool {
	busy := slices.Clone(f.slow)
	for _, rival := range rivals {
		busy = append(busy, rival.slow...)
	}
	slices.Sort(busy)
	return 4*len(slices.Compact(busy)) > 3*s.Ranks
}

func (s *study) serialSection(f *function, gain float64) *finding {
	found := s.found("serialization", loneLoad, f.path, f.runners)
	found.Gain, found.Cost, found.Fix = gain, s.cost(f.paths, f.excess()), "Sharing it among all ranks"
	found.excess, found.firm = f.excess(), true
	found.Title = fmt.Sprintf("%s runs only on %s, while the others wait", s.opening(f.path), s.on(f.runners))
	found.Evidence = sentences(fmt.Sprintf("It takes %s, %s of the run.", text.Seconds(f.mean), s.share(f.mean)),
		s.alike(f), s.blame(found.Cost, nil))
	found.Advice = "Divide it among the ranks, or let the others go on with work that does not need its result."
	if !s.isSerialSection(f, found.Cost) {
		found.Kind = "load-imbalance"
		found.Advice = fmt.Sprintf("Share it with the ranks that wait, or give %s less of the other work.", text.NamedRanks(f.runners))
	}
	if s.isIO(f.path) {
		found.Advice = "Let each rank read or write its own part, as with MPI-IO, or let the others work on meanwhile."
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
	found := s.found("load-imbalance", loneLoad, f.path, f.runners)
	found.Gain, found.Cost, found.Fix = gain, s.cost(f.paths, f.excess()), "Making it twice as fast"
	found.excess, found.firm = f.excess(), true
	found.Title = fmt.Sprintf("%s runs only on %s, and holds up the others", s.opening(f.path), s.on(f.runners))
	found.Evidence = sentences(fmt.Sprintf("It takes %s, %s of the run.", text.Seconds(f.mean), s.share(f.mean)),
		s.alike(f), s.blame(found.Cost, f.runners), s.takesOver(f.path))
	found.Advice = sentences(fmt.Sprintf("Shorten it, share it with the ranks that wait, or give %s less of the other work.", text.NamedRanks(f.runners)), s.finer(f.path))
	return found
}

// allAtOnce shrinks a function until the critical path spends as long in it as one rank does.
func allAtOnce(f *function) replay.Scenario {
	return replay.Scenario{Changes: []replay.Change{{Kind: replay.ScaleWork, Paths: f.paths, Keep: f.mean / f.onPath}}}
}

// takingTurns is the serialization in which every rank runs a function, but not at the same time.
func (s *study) takingTurns(f *function, gain float64) *finding {
	if gain = min(gain, s.idle); gain < s.least {
		return nil
	}
	found := s.found("serialization", takesTurns, f.path, f.runners)
	found.Gain, found.Cost, found.Fix, found.UpperBound = gain, s.cost(f.paths, 0), "Running it on all ranks at once", true
	found.Title = "Ranks wait their turn to run " + s.located(f.path)
	found.Evidence = sentences(fmt.Sprintf("A rank spends %s in it, but the critical path %s, on %s one after another.",
		text.Seconds(f.mean), text.Seconds(f.onPath), text.Plural(len(profile.Bearers(s.byRank(f.paths, metric.CriticalPath))), "rank")),
		s.alike(f), s.blame(found.Cost, nil))
	found.Advice = "Break the chain: pass on what the next rank needs before the rest of the work, pass it in smaller pieces, or use a collective" + s.inMPI(" such as MPI_Scan.", ".")
	switch {
	case s.isIO(f.path):
		found.Advice = "Let all ranks read or write at once, each at its own offset, as with MPI-IO."
	case s.pipeline != nil:
		found.Advice = "The pipeline spends this long filling and draining: pass more and smaller items through it, or use fewer stages."
	}
	return found
}
