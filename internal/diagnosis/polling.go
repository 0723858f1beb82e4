package diagnosis

import (
	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// slowPolling looks for loops of polls that go on after what they wait for has come, for longer than any data could explain.
func slowPolling(s *study) []proposal {
	paths := s.where(func(path int) bool {
		call := []int{path}
		return s.isExchange(path) && s.Tree[path].Traits.Has(trace.Repeats) && s.Over(call, waitMetrics...) > slight*s.Over(call, metric.Time)
	})
	late, onPath := s.inCalls(paths), s.Over(paths, metric.CriticalPath)
	if onPath < heavyStalls*s.runtime || late <= stallFactor*s.Sum(metric.BytesSent)/modestBandwidth {
		return nil
	}
	if c := s.summary.Cores; c != nil && c.LongestWait >= coreShare*onPath {
		return nil
	}
	return s.propose(func(gain float64) *finding {
		path := s.top(paths, metric.CriticalPath)
		found := s.newFinding("slow-polling", overhead, path, profile.Bearers(s.byRank([]int{path}, metric.CriticalPath)))
		found.Gain, found.Cost, found.Fix, found.UpperBound = gain, s.Over(paths, profile.DelayCosts...), "Noticing it at once", true
		found.Title = s.sayf("The loop on %s is late to notice what it waits for", s.call(path))
		found.Evidence = s.sayf("Over the run and all ranks, polling goes on for %s after the other rank has done its part. It takes %s of the critical path.", text.Seconds(late), text.Seconds(onPath))
		found.Advice = "Sleep less between polls, or block in MPI_Wait or MPI_Probe."
		if s.summary.Cores == nil {
			found.Advice += s.say(" If the loop never sleeps, check whether the ranks shared cores.")
		}
		return found
	}, replay.Change{Kind: replay.Instant, Paths: paths})
}
