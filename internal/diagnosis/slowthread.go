package diagnosis

import (
	"slices"

	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// Times within alikeShare of the longest count as equal, among threads and among ranks.
	alikeShare = 0.75
	// A thread is held up by a function if it works for peerWork of that one's time, and stands still for peerWait of it.
	peerWork, peerWait = 0.1, 0.25
)

// hasThreads reports whether threads meet, in teams or otherwise.
func (s *study) hasThreads() bool {
	return s.summary.Teams != nil || s.Sum(metric.WaitMutex)+s.Sum(metric.WaitThreadBarrier)+s.Sum(metric.ThreadIdle) > 0
}

// threadTimes is what one thread did. in is its time in the function at hand.
type threadTimes struct{ in, work, atBarriers, idle float64 }

// slowThreads finds functions that keep a few POSIX threads of each rank busy, while others that have work too wait for them.
// What is uneven among ranks is left to the rules about ranks.
func slowThreads(s *study) (proposals []proposal) {
	if s.Sum(metric.WaitThreadBarrier)+s.Sum(metric.ThreadIdle) < s.minGain {
		return nil
	}
	inTeam := make([]bool, len(s.Tree))
	for path := 1; path < len(s.Tree); path++ {
		inTeam[path] = inTeam[s.Tree[path].Parent] || s.Tree[path].Construct == trace.Parallel
	}
	tried := 0
	for _, peak := range s.OwnedPeaks(metric.CriticalPath) {
		if peak.Sum < s.minGain || len(proposals) == mostThreadCauses || tried == 2*mostThreadCauses {
			break
		}
		if !s.isWork(peak.Path) || inTeam[peak.Path] || s.claimed[peak.Path] || peak.Path == 0 || slices.Contains(s.claims, peak.Path) {
			continue
		}
		tried++
		paths := s.sameFunction(peak.Path)
		ranks, slow, time, waited := s.heldUpBy(paths)
		if 2*len(ranks) <= s.Ranks {
			continue
		}
		s.claim(paths)
		proposals = append(proposals, s.propose(func(gain float64) *finding {
			f := s.newFinding("thread-imbalance", amongThreads, peak.Path, ranks)
			f.Gain, f.Cost, f.Fix, f.despiteStalls = gain, waited, "Making it twice as fast", true
			f.Title = s.sayf("%s keeps thread %d busy while other threads wait%s", s.opening(peak.Path), slow, s.onSome(ranks))
			f.Evidence = sentences(s.sayf("It takes %s there, %s of the run. Threads that have work of their own stand still for %s, summed over all of them.",
				text.Seconds(time), s.share(time), text.Seconds(waited)), s.takesOver(&function{path: peak.Path, paths: paths}, gain))
			f.Advice = sentences("Share it among more threads, move some of its work to those that wait, or shorten it.", s.finer(peak.Path))
			return f
		}, replay.Change{Kind: replay.ScaleWork, Paths: paths, Keep: 0.5})...)
	}
	return proposals
}

// heldUpBy lists the ranks on which some call paths hold threads up, unless their time differs among ranks.
// It gives the thread with the most of that time, and how long the others stand still.
func (s *study) heldUpBy(paths []int) (ranks []int, slow int, most, waited float64) {
	byRank := make([][]threadTimes, len(s.RankInfos))
	s.EachOf([]metric.ID{metric.Time, metric.WaitThreadBarrier, metric.ThreadIdle}, func(m metric.ID, cell result.Cell) {
		threads := &byRank[cell.Rank]
		*threads = append(*threads, make([]threadTimes, max(0, int(cell.Thread)+1-len(*threads)))...)
		switch t := &(*threads)[cell.Thread]; {
		case m == metric.WaitThreadBarrier:
			t.atBarriers += cell.Value
		case m == metric.ThreadIdle:
			t.idle += cell.Value
		case has(paths, int(cell.Path)):
			t.in, t.work = t.in+cell.Value, t.work+cell.Value
		case s.isWork(int(cell.Path)):
			t.work += cell.Value
		}
	})
	least := s.runtime
	for rank, threads := range byRank {
		thread, time, stood := heldUp(threads)
		if time > most {
			slow, most = thread, time
		}
		if time > 0 {
			least = min(least, time)
		}
		if stood > 0 {
			ranks, waited = append(ranks, rank), waited+stood
		}
	}
	if least < alikeShare*most {
		return nil, 0, 0, 0
	}
	return ranks, slow, most, waited
}

// heldUp finds a rank's thread with the most time in a function, and how long others stand still for it.
// That is 0 if most threads run it as long, or if thread 0 only has one helper, which is meant to be idle.
func heldUp(threads []threadTimes) (slow int, time, stood float64) {
	for thread, t := range threads {
		if t.in > time {
			slow, time = thread, t.in
		}
	}
	alike, peers, atBarriers := 0, 0, false
	for _, t := range threads {
		switch {
		case t.in >= alikeShare*time:
			alike++
		case t.work >= peerWork*time && t.atBarriers+t.idle >= peerWait*time:
			peers, stood, atBarriers = peers+1, stood+t.atBarriers+t.idle, atBarriers || t.atBarriers >= peerWait*time
		}
	}
	if alike > peers || slow == 0 && peers == 1 && !atBarriers {
		stood = 0
	}
	return slow, time, stood
}
