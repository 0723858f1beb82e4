package diagnosis

import (
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// heavyTransfer and heavyStalls are the shares of the run from which time in communication calls is a finding of its own.
	heavyTransfer, heavyStalls = 0.1, 0.05
	// A call should take no longer than on a modest network, or than the trace's own best times suggest.
	modestLatency, modestBandwidth = 20e-6, 1e9
	// Best times beyond those of the slowest network are stalls themselves.
	slowestLatency, slowestBandwidth = 2e-3, 1e5
	// stallFactor is how many times as long as that calls must take for something else to be holding them up.
	stallFactor = 3
)

// timeInMPI reports time inside communication calls that is not waiting for another rank to arrive.
// The data may explain it. If not, the calls stall. Those whose waiting the trace cannot show are evidence of neither.
func timeInMPI(s *study) []proposal {
	paths := s.where(s.isExchange)
	if len(paths) == 0 {
		return nil
	}
	stuck, seconds := s.stuckRanks()
	hung, scenario := 2*seconds > s.Over(paths, metric.CriticalPath), replay.Scenario{IdealNetwork: true}
	if unexplained, _ := s.UnexplainedByPath(); !hung && slices.ContainsFunc(s.where(s.communicatesInRun), func(path int) bool { return unexplained[path] > 0 }) {
		paths = filter(paths, func(path int) bool { return unexplained[path] == 0 })
		scenario = replay.Scenario{Changes: []replay.Change{{Kind: replay.Instant, Paths: paths}}}
	}
	if len(paths) == 0 {
		return nil
	}
	return []proposal{{[]replay.Scenario{scenario}, func(outcomes []replay.Outcome) *finding {
		gain, stalled := outcomes[0].Gains[0], s.stalled(paths)
		if gain < heavyStalls*s.runtime || !stalled && gain < heavyTransfer*s.runtime {
			return nil
		}
		path := s.top(paths, metric.CriticalPath)
		found := s.newFinding("time-in-mpi", transfer, s.Tree[path].Parent, profile.Bearers(s.byRank(paths, metric.Time)))
		found.Gain, found.Cost, found.UpperBound, found.change = gain, s.Over(paths, profile.DelayCosts...), true, scenario
		if 2*s.At(metric.CriticalPath, path).Sum > s.Over(paths, metric.CriticalPath) {
			found.paths = []int{path}
		}
		if s.Tree[path].CallSite {
			found.Source = s.Tree[path].Source()
		}
		found.Evidence = s.sayf("All MPI calls together take %s of the critical path, and cause %s of all waiting. %s",
			text.Seconds(s.Over(paths, metric.CriticalPath)), text.Percent(profile.Ratio(found.Cost, s.waiting)), s.longestCall(path))
		switch {
		case hung:
			s.wordHang(found, stuck, seconds, path)
		case stalled:
			s.wordStalls(found)
			found.Evidence = sentences(found.Evidence, s.ownCode())
		default:
			s.wordTransfers(found, paths, path)
		}
		return found
	}}}
}

// longestCall gives a call's own part of the critical path. Polls that follow each other are recorded as one, so those have no time for a call.
func (s *study) longestCall(path int) string {
	calls := []int{path}
	words := s.sayf("The largest part, %s, is %s", text.Seconds(s.Over(calls, metric.CriticalPath)), s.call(path))
	if s.Tree[path].Traits.Has(trace.Repeats) {
		return words + ", which polls."
	}
	words += s.sayf(", which takes %s a call on average, not counting waits", text.Seconds(profile.Ratio(s.inCalls(calls), s.Over(calls, metric.Visits))))
	// Recorders count a collective's bytes once for each member, which is no size that its caller knows.
	if bytes := s.bytesPerCall(path); bytes > 0 && s.Over(calls, collectiveMetrics...) == 0 {
		words += ", for " + text.Bytes(bytes)
	}
	return words + "."
}

func (s *study) wordTransfers(found *finding, paths []int, longest int) {
	polls := filter(paths, func(path int) bool { return s.Tree[path].Traits.Has(trace.Repeats) })
	if polling := s.Over(polls, metric.CriticalPath); 2*polling > s.Over(paths, metric.CriticalPath) {
		found.Title, found.Fix = "Polling takes much of the run, most of all "+s.call(s.top(polls, metric.CriticalPath)), "Communicating at no cost"
		found.Evidence += s.sayf(" Polls take %s of the path, at %s.", text.Seconds(polling), text.Plural(len(polls), "call site"))
		found.Advice = "Do more work between two polls, and send fewer and larger messages, or block in MPI_Wait where there is nothing else to do."
		return
	}
	found.Title, found.Fix = "Moving data takes much of the run, most of all in "+s.located(s.Tree[longest].Parent), "Hiding all transfers behind work"
	if s.Tree[longest].CallSite {
		found.Title = "Moving data takes much of the run, most of all " + s.call(longest)
	}
	found.Advice = "Send less, or overlap the transfers with work by using non-blocking calls."
	if len(s.Defs.Nodes) > 1 {
		found.Advice += s.say(" Place ranks that exchange much on the same node.")
	}
}

// stalled reports whether calls take far longer than they need for their data.
func (s *study) stalled(paths []int) bool {
	var needed float64
	for _, path := range paths {
		// A collective that all leave together was slow for all alike, which is the network's doing.
		if call := []int{path}; s.Over(call, metric.WaitNxN, metric.WaitBarrier) > 0 && s.Over(call, metric.NxNCompletion, metric.BarrierCompletion) < 0.02*s.inCalls(call) {
			needed += s.inCalls(call)
			continue
		}
		bytes := s.bytesPerCall(path)
		best := min(s.Defs.Seconds(s.network.Overhead+s.network.Flight(int64(bytes))), slowestLatency+bytes/slowestBandwidth)
		needed += s.At(metric.Visits, path).Sum * max(best, modestLatency+bytes/modestBandwidth)
	}
	return s.inCalls(paths) > stallFactor*needed
}

// stuckRanks lists those that never reach Finalize, and says for how long at the end all of them are in one call.
func (s *study) stuckRanks() (ranks []int, seconds float64) {
	for rank := range s.RankInfos {
		// Without Init, a recorder would not show Finalize either.
		if f := &s.RankInfos[rank]; f.Initialises && !f.Finalizes {
			if ranks = append(ranks, rank); len(ranks) == 1 || s.Defs.Seconds(f.Stuck) < seconds {
				seconds = s.Defs.Seconds(f.Stuck)
			}
		}
	}
	return ranks, seconds
}

func (s *study) wordHang(found *finding, ranks []int, seconds float64, path int) {
	found.Kind, found.Ranks, found.Fix = "hang", ranks, "Ending the hang"
	found.Title = s.sayf("The run hung: its trace ends with %s stuck in MPI calls", s.ranks(ranks))
	found.Evidence = s.sayf("None of them has returned for the last %s. The critical path spends most time in %s.", text.Seconds(seconds), s.call(path))
	found.Advice = "Look for a message or a collective that lacks its partner: the warnings give examples. " +
		s.say("For a run made with longpole record, 'longpole watch DIR' says which ranks wait for which.")
}

// ownCode names the program's own function that the critical path spends longest in, which is where to look once the stalls are gone.
func (s *study) ownCode() string {
	if len(s.functions) == 0 {
		return ""
	}
	f := greatest(s.functions, func(f *function) float64 { return f.onPath })
	return s.sayf("Of the program's own code, %s is longest on that path, with %s.", s.located(f.path), text.Seconds(f.onPath))
}

func (s *study) bytesPerCall(path int) float64 {
	return profile.Ratio(max(s.At(metric.BytesSent, path).Sum, s.At(metric.BytesReceived, path).Sum), s.At(metric.Visits, path).Sum)
}

// inCalls is the time in communication calls that is not waiting.
func (s *study) inCalls(paths []int) float64 {
	return max(0, s.Over(paths, metric.Time)-s.Over(paths, waitMetrics...))
}
