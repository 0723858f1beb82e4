package diagnosis

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
)

const (
	// Waiting for a core explains stalls if it is coreShare of them. It gets a note anyway from crowded of the run.
	coreShare, crowded = 0.25, 0.1
	// manyUnmatched is the share of the messages from which those without a partner may explain the stalls.
	manyUnmatched = 0.05
	// A rank has no work if it has under noWork of the busiest rank's.
	noWork = 0.05
)

// wordStalls names shared cores as the cause only if the recorder saw threads wait for one.
func (s *study) wordStalls(found *finding) {
	found.class, found.Fix = stall, "Removing these stalls"
	found.Title = s.say("Much of the delay arises inside MPI calls, which take far longer than their data needs")
	if 2*found.Cost > s.waiting {
		found.Title = s.say("Most of the delay arises inside MPI calls, which take far longer than their data needs")
	}
	switch c, unmatched := s.summary.Cores, s.Sum(metric.UnmatchedSends)+s.Sum(metric.UnmatchedReceives); {
	case s.lostPartners():
		lost := s.ranks(s.summary.Unrecorded)
		found.Title = s.sayf("MPI calls take far longer than their data needs, and may be waiting for %s, of which nothing was recorded", lost)
		found.Advice = s.sayf("Find the missing files of %s, or record again, before changing the program.", lost)
	case unmatched > manyUnmatched*float64(s.summary.Messages):
		// The other end of such a message has no record by which to find its call.
		found.Advice = s.sayf("With %s, this may be waiting that the trace does not show. Record again, with a recorder that sees every send and receive and a core for each rank, before changing the program.",
			text.Plural(int64(unmatched), "unmatched message"))
	case c != nil && c.LongestWait >= coreShare*found.Gain:
		found.Evidence, s.blamedCores = sentences(found.Evidence, s.sharedCores()), true
		found.Advice = s.say("Record again with a core for each rank and thread, and nothing else running, before changing the program.")
	case c != nil && c.Waited < coreShare*found.Gain:
		found.class = transfer
		found.Evidence += s.sayf(" Cores were not short: all threads together waited %s for one.", text.Seconds(c.Waited))
		found.Advice = "Look at what the library does inside these calls, such as packing data, reducing it or making connections."
		if len(s.Defs.Nodes) > 1 {
			found.Advice += " Look at the network too."
		}
	default:
		found.Advice = s.say("The trace does not show why. Possibly the ranks shared cores, or the network was congested or slow.")
		if len(s.Defs.Nodes) == 1 {
			found.Advice = s.sayf("The trace does not show why. All %s ran on one node, so one possibility is that they shared cores.", text.Plural(len(s.RankInfos), s.say("rank")))
		}
		found.Advice += s.say(" Check how the ranks are pinned and what else was running before changing the program")
		if s.Defs.Usage == nil {
			found.Advice += s.inMPI("; longpole record measures the wait for a core", "")
		}
		found.Advice += "."
	}
}

// lostPartners reports whether calls lack their partners in a trace that lacks whole ranks. Waiting for those passes for time in the calls.
func (s *study) lostPartners() bool {
	return len(s.summary.Unrecorded) > 0 && s.Sum(metric.UnmatchedSends)+s.Sum(metric.UnmatchedReceives)+s.Sum(metric.IncompleteCollectives) > 0
}

func (s *study) sharedCores() string {
	c := s.summary.Cores
	return s.sayf("The ranks shared cores, with each other or with other work: rank %d waited %s for one, %s of the run. %s had %s, and lost one %s.",
		c.LongestRank, text.Seconds(c.LongestWait), s.share(c.LongestWait), text.Plural(c.Threads, "thread"), text.Plural(c.CPUs, "CPU"), text.Plural(c.Switches, "time"))
}

// crowdedCores is a caveat, unless a finding says so already.
func (s *study) crowdedCores() string {
	if c := s.summary.Cores; c == nil || c.LongestWait < crowded*s.runtime || s.blamedCores {
		return ""
	}
	return s.sharedCores()
}

// ranksWithoutWork looks for ranks that have nothing to do while most others work. The rules about
// uneven work compare a function only among the ranks that run it, and lose such a rank in the others' noise.
func ranksWithoutWork(s *study) []proposal {
	idle := s.workless()
	if len(idle) == 0 {
		return nil
	}
	busy := func(f *function) []int { return filter(f.runners, func(rank int) bool { return !has(idle, rank) }) }
	functions := slices.DeleteFunc(slices.Clone(s.functions), func(f *function) bool {
		return s.claimed[f.path] || 2*len(busy(f)) <= s.Ranks
	})
	if len(functions) == 0 {
		return nil
	}
	var changes []replay.Change
	for _, f := range functions {
		n := len(busy(f))
		changes = append(changes, replay.Change{Kind: replay.ScaleWork, Paths: f.paths, Keep: float64(n) / float64(n+len(idle))})
	}
	return s.propose(func(gain float64) *finding {
		f := greatest(functions, func(f *function) float64 { return f.onPath })
		found := s.newFinding("load-imbalance", unevenLoad, f.path, busy(f))
		mean := meanOver(f.time, found.Ranks)
		found.Gain, found.excess, found.despiteStalls, found.workless = gain, gain, true, true
		found.Cost, found.Fix = min(s.waiting, mean*float64(len(idle))), s.say("Sharing the work among all ranks")
		found.Title = s.sayf("There is next to no work on %s, while %s keeps %s busy", s.ranks(idle), s.located(f.path), s.ranks(found.Ranks))
		found.Evidence = s.sayf("It takes %s there, %s of the run.", text.Seconds(mean), s.share(mean))
		found.Advice = s.sayf("Divide the work so that some falls to %s, or run on fewer ranks.", s.ranks(idle))
		return found
	}, changes...)
}

// workless lists the ranks without work, unless they are half of all. A master or a rank that writes for the others has a job.
func (s *study) workless() (ranks []int) {
	if s.Farm != nil || s.Defs.ComeAndGo {
		return nil
	}
	_, most := s.Useful()
	for rank := range s.RankInfos {
		f := &s.RankInfos[rank]
		if f.Present() && s.Defs.Seconds(max(f.Useful, f.Spent[analysis.Work])) < noWork*most && !has(s.Structure.Masters, rank) {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) == 0 || 2*len(ranks) >= s.Ranks {
		return nil
	}
	inIO := s.byRank(s.where(s.isIO), metric.Time)
	return filter(ranks, func(rank int) bool { return inIO[rank] < noWork*most })
}
