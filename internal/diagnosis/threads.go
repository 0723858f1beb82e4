package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/analysis/profile"
	"longpole/internal/analysis/replay"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	// mostThreadSuspects bounds the proposals of a rule about threads. Each has one scenario.
	mostThreadSuspects = 2
	// savingLevels bounds the changes in such a scenario, however many ranks there are.
	savingLevels = 16
	// notableLoss is the share of the threads' time from which a loss without a finding gets a note.
	notableLoss = 0.1
)

// threadRules apply to a run with teams, even on one rank. They come first, to keep
// the rules about ranks from taking a team's barriers and locks for the program's work.
func threadRules(s *study) []proposal {
	if s.summary.Teams == nil || s.runtime == 0 {
		return nil
	}
	s.explain(s.where(func(path int) bool { return s.Tree[path].Construct.IsBarrier() || s.Tree[path].Construct.TakesLock() }))
	s.noteThreadLosses()
	return append(threadImbalance(s), serialSections(s)...)
}

// threadCause is some call paths in which teams lose time.
type threadCause struct {
	// paths ascends, and path is the one to name.
	paths []int
	path  int
	// loss is the total of the metric that shows it. The rest are by rank: that metric, thread 0's time, and what a fix would take off that.
	loss               float64
	lost, time, saving []float64
	// byThread is loss by thread number.
	byThread []float64
}

// worstCauses keeps the causes with the greatest loss, and measures them in one pass over the cells.
func (s *study) worstCauses(causes []*threadCause, m metric.ID) []*threadCause {
	causes = slices.DeleteFunc(causes, func(c *threadCause) bool { return c.loss < s.least })
	slices.SortStableFunc(causes, func(a, b *threadCause) int { return cmp.Compare(b.loss, a.loss) })
	causes = causes[:min(len(causes), mostThreadSuspects)]
	if len(causes) == 0 {
		return nil
	}
	for _, c := range causes {
		c.lost, c.time = make([]float64, len(s.Facts)), make([]float64, len(s.Facts))
	}
	s.Each(func(id metric.ID, cell result.Cell) {
		for _, c := range causes {
			switch {
			case id != m && id != metric.Time || !has(c.paths, int(cell.Path)):
			case id == m:
				c.byThread = append(c.byThread, make([]float64, max(0, int(cell.Thread)+1-len(c.byThread)))...)
				c.lost[cell.Rank] += cell.Value
				c.byThread[cell.Thread] += cell.Value
			case cell.Thread == 0:
				c.time[cell.Rank] += cell.Value
			}
		}
	})
	return causes
}

// changes take each rank's saving off its master's time. Ranks that save about the same share get one change.
func (c *threadCause) changes() (changes []replay.Change) {
	var levels [savingLevels + 1][]int
	var most float64
	share := func(rank int) float64 { return min(1, profile.Ratio(c.saving[rank], c.time[rank])) }
	for rank := range c.saving {
		most = max(most, share(rank))
	}
	for rank := range c.saving {
		if share(rank) > 0 {
			level := int(savingLevels * share(rank) / most)
			levels[level] = append(levels[level], rank)
		}
	}
	for _, ranks := range levels {
		if len(ranks) > 0 {
			keep := max(0, 1-meanOver(c.saving, ranks)/meanOver(c.time, ranks))
			changes = append(changes, replay.Change{Kind: replay.ScaleWork, Paths: c.paths, Ranks: replay.Ranges(ranks), Keep: keep})
		}
	}
	return changes
}

// noteThreadLosses points to the large losses that no rule has a fix for.
func (s *study) noteThreadLosses() {
	all := s.runtime * float64(s.summary.Teams.Threads)
	note := func(format string, metrics ...metric.ID) {
		var lost float64
		for _, m := range metrics {
			lost += s.Sum(m)
		}
		if lost >= notableLoss*all {
			s.summary.Caveats = append(s.summary.Caveats, fmt.Sprintf(format, text.Percent(min(1, lost/all)), s.construct(s.Peaks(metrics...)[0].Path)))
		}
	}
	note("OpenMP's overhead takes %s of the threads' time, the largest part in %s. Threads shared cores, or parallel regions are too short.", metric.ThreadOverhead)
	note("Threads wait for locks for %s of their time, longest in %s. A reduction or a lock for each item may avoid that.", metric.WaitCritical, metric.WaitLock)
	note("Threads are left out of parallel regions for %s of their time, longest in %s.", metric.LimitedParallelism)
}

// construct names a directive by the function that holds it, as its own name already has its source.
func (s *study) construct(path int) string {
	if s.Tree[path].Construct == trace.NoConstruct {
		return s.located(path)
	}
	if caller := s.Tree[path].Parent; caller != 0 && s.Tree[caller].Construct == trace.NoConstruct {
		return s.name(path) + " in " + s.name(caller)
	}
	return s.name(path)
}

// threadsLoseTime is the end of the verdict on a run whose threads are not efficient, and otherwise empty.
func (s *study) threadsLoseTime() string {
	if efficiency := s.summary.Totals[metric.ThreadEfficiency]; s.summary.Teams != nil && efficiency < goodEfficiency {
		return fmt.Sprintf(", but the threads are not used well: OpenMP's efficiency is %s.", text.Percent(efficiency))
	}
	return ""
}
