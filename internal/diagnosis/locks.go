package diagnosis

import (
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

var lockWaits = []metric.ID{metric.WaitCritical, metric.WaitLock, metric.WaitMutex}

const inTurnOnThreads = 1.1

// lockContention finds the work that threads do in turn. It shrinks that until the critical path spends as long in it as one thread does.
func lockContention(s *study) (proposals []proposal) {
	for _, site := range s.Peaks(lockWaits...) {
		if site.Sum < s.minGain || len(proposals) == mostThreadCauses {
			break
		}
		ranks := profile.Bearers(s.byRank([]int{site.Path}, lockWaits...))
		holder, all, one := s.lockHolder(site.Path, ranks)
		if all == 0 || slices.Contains(s.claims, holder) {
			continue
		}
		paths := s.sameFunction(holder)
		s.claim(paths)
		proposals = append(proposals, s.propose(func(gain float64) *finding {
			f := s.newFinding("lock-contention", amongThreads, holder, ranks)
			f.Gain, f.Cost, f.Fix, f.UpperBound, f.despiteStalls = gain, site.Sum, "Running it on all threads at once", true, true
			f.Title = s.sayf("Threads wait their turn to run %s%s", s.construct(holder), s.onSome(ranks))
			f.Evidence = s.sayf("Together they wait for %s in %s. The busiest thread of a rank spends %s in it, and all its threads together %s.",
				text.Seconds(site.Sum), s.construct(site.Path), text.Seconds(one), text.Seconds(all))
			f.Advice = "Do less while the lock is held: let each thread work on a copy of its own and combine those at the end, as a reduction does, or give each item its own lock."
			return f
		}, replay.Change{Kind: replay.ScaleWork, Paths: paths, Ranks: replay.Ranges(ranks), Keep: profile.Ratio(one, all)})...)
	}
	return proposals
}

// lockHolder is the work that causes the most waiting inside a critical section, or else in the nearest caller of the place where a lock
// is taken, if threads run it in turn. It has the time of all a rank's threads in it and that of the busiest, or 0 if there is none.
func (s *study) lockHolder(site int, ranks []int) (holder int, all, one float64) {
	for around, last := site, -1; ; around = s.Tree[around].Parent {
		if holder, found := s.culprit(around); found && holder != last {
			of := profile.Selection{Metrics: []metric.ID{metric.Time}, Paths: s.sameFunction(holder)}
			times := s.ByRank(of, profile.Selection{Metrics: of.Metrics, Paths: of.Paths, Busiest: true})
			all, one, last = meanOver(times[0], ranks), meanOver(times[1], ranks), holder
			// Work outside a lock may cause waiting too, but only in turns does it lie on the path for longer than a thread runs it.
			if s.Over(of.Paths, metric.CriticalPath) >= inTurnOnThreads*one {
				return holder, all, one
			}
		}
		if around == 0 || s.Tree[around].Construct == trace.Parallel {
			return 0, 0, 0
		}
	}
}

// culprit is the program's own work under a call path that causes the most waiting, if any causes some.
func (s *study) culprit(under int) (path int, found bool) {
	paths := s.where(func(path int) bool {
		c := s.Tree[path].Construct
		return s.within(path, under) && s.isWork(path) && c != trace.LockCall && !c.NeverBlocks()
	})
	if s.Over(paths, profile.DelayCosts...) == 0 {
		return under, false
	}
	return s.topOwner(paths, profile.DelayCosts...), true
}

// sameFunction lists the call paths in which teams run the same function as in one.
func (s *study) sameFunction(path int) []int {
	return s.where(func(other int) bool {
		other = s.Owner(other)
		return other == path || s.Tree[other].Name == s.Tree[path].Name && s.Tree[s.Tree[other].Parent].Name == s.Tree[s.Tree[path].Parent].Name
	})
}
