package diagnosis

import (
	"fmt"

	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/text"
)

const (
	// heavyTransfer and heavyStalls are the shares of the run from which time in communication calls is a finding of its own.
	heavyTransfer, heavyStalls = 0.1, 0.05
	// A call should take no longer than on a modest network, or than the trace's own best times suggest.
	modestLatency, modestBandwidth = 20e-6, 1e9
	// stallFactor is how many times as long as that calls must take for something else to be holding them up.
	stallFactor = 3
	// manyUnmatched is the share of the messages from which those without a partner may explain the stalls.
	manyUnmatched = 0.05
)

// timeInMPI reports time inside communication calls that is not waiting for another rank to arrive.
// The data may explain it. If not, ranks were not running, which no change to the program mends.
func timeInMPI(s *study) []proposal {
	paths := s.where(s.isExchange)
	if len(paths) == 0 {
		return nil
	}
	return settled(func() *finding {
		stalled := s.stalled(paths)
		if s.idealGain < heavyStalls*s.runtime || !stalled && s.idealGain < heavyTransfer*s.runtime {
			return nil
		}
		path := s.top(paths, metric.CriticalPath)
		found := s.found("time-in-mpi", transfer, s.Tree[path].Parent, profile.Bearers(s.byRank(paths, metric.Time)))
		found.Gain, found.Cost, found.UpperBound = s.idealGain, s.sum(paths, profile.DelayCosts...), true
		calls := []int{path}
		example := fmt.Sprintf("%s takes %s a call on average, not counting waits", s.call(path), text.Seconds(profile.Ratio(s.inCalls(calls), s.sum(calls, metric.Visits))))
		// Recorders count a collective's bytes once for each member, which is no size that its caller knows.
		if bytes := s.bytesPerCall(path); bytes > 0 && s.sum(calls, collectiveMetrics...) == 0 {
			example += ", for " + text.Bytes(bytes)
		}
		found.Evidence = fmt.Sprintf("Time inside MPI calls takes %s of the critical path and causes %s of all waiting. %s.",
			text.Seconds(s.sum(paths, metric.CriticalPath)), text.Percent(profile.Ratio(found.Cost, s.waiting)), example)
		if stuck, seconds := s.stuckRanks(); 2*seconds > s.sum(paths, metric.CriticalPath) {
			s.wordHang(found, stuck, seconds, path)
		} else if stalled {
			s.wordStalls(found)
			found.Evidence = sentences(found.Evidence, s.ownCode())
		} else {
			found.Title, found.Fix = "Moving data takes much of the run, most of all in "+s.located(s.Tree[path].Parent), "Hiding all transfers behind work"
			found.Advice = "Send less, overlap the transfers with work by using non-blocking calls, or place ranks that exchange much on the same node."
		}
		return found
	})
}

// stalled reports whether calls take far longer than they need for their data.
func (s *study) stalled(paths []int) bool {
	var needed float64
	for _, path := range paths {
		// A collective that all leave together was slow for all alike, which is the network's doing.
		if call := []int{path}; s.sum(call, metric.WaitNxN, metric.WaitBarrier) > 0 && s.sum(call, metric.NxNCompletion, metric.BarrierCompletion) < 0.02*s.inCalls(call) {
			needed += s.inCalls(call)
			continue
		}
		bytes := s.bytesPerCall(path)
		best := s.Defs.Seconds(s.network.Overhead + s.network.Flight(int64(bytes)))
		needed += s.At(metric.Visits, path).Sum * max(best, modestLatency+bytes/modestBandwidth)
	}
	return s.inCalls(paths) > stallFactor*needed
}

func (s *study) wordStalls(found *finding) {
	found.nature, found.Fix = stall, "Removing these stalls"
	found.Title = "Much of the delay arises inside MPI calls, which take far longer than their data needs"
	if 2*found.Cost > s.waiting {
		found.Title = "Most of the delay arises inside MPI calls, which take far longer than their data needs"
	}
	found.Advice = "This is typical of ranks that share cores, or of a congested or slow network. Check how the ranks are pinned and what else was running, and record again before changing the program."
	if len(s.Defs.Nodes) == 1 {
		found.Advice = fmt.Sprintf("All %s ran on one node, so most likely they shared cores, and lost them inside MPI. Record again with a core for each rank before changing the program.",
			text.Plural(len(s.Facts), "rank"))
	}
	// The wait for a message without a partner counts as time in the call, and looks like a stall.
	if lone := s.Sum(metric.UnmatchedSends) + s.Sum(metric.UnmatchedReceives); lone > manyUnmatched*float64(s.summary.Messages) {
		found.Advice = fmt.Sprintf("With %s, this may be waiting that the trace does not show. Record again, with a recorder that sees every send and receive and a core for each rank, before changing the program.",
			text.Plural(int64(lone), "unmatched message"))
	}
}

// stuckRanks lists those that never reach Finalize, and says for how long at the end all of them are in one call.
func (s *study) stuckRanks() (ranks []int, seconds float64) {
	for rank := range s.Facts {
		// Without Init, a recorder would not show Finalize either.
		if f := &s.Facts[rank]; f.Initialises && !f.Finalizes {
			if ranks = append(ranks, rank); len(ranks) == 1 || s.Defs.Seconds(f.Stuck) < seconds {
				seconds = s.Defs.Seconds(f.Stuck)
			}
		}
	}
	return ranks, seconds
}

func (s *study) wordHang(found *finding, ranks []int, seconds float64, path int) {
	found.Kind, found.Ranks, found.Fix = "hang", ranks, "Ending the hang"
	found.Title = fmt.Sprintf("The run hung: its trace ends with %s stuck in MPI calls", text.NamedRanks(ranks))
	found.Evidence = fmt.Sprintf("None of them has returned for the last %s. The critical path spends most time in %s.", text.Seconds(seconds), s.call(path))
	found.Advice = "Look for a message or a collective that lacks its partner: the warnings give examples. " +
		"For a run made with longpole record, 'longpole watch DIR' says which ranks wait for which."
}

// ownCode names the program's own function that the critical path spends longest in, which is where to look once the stalls are gone.
func (s *study) ownCode() string {
	if len(s.functions) == 0 {
		return ""
	}
	f := greatest(s.functions, func(f *function) float64 { return f.onPath })
	return fmt.Sprintf("Of the program's own code, %s is longest on that path, with %s.", s.located(f.path), text.Seconds(f.onPath))
}
