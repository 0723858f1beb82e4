package structure

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/analysis/profile"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
)

const (
	mostGroups = 8
	// Two ranks have one job if they share sameJob of the lesser's work, and different ones if under otherJob.
	sameJob, otherJob = 0.5, 0.25
	// leastBusy is the share of the busiest group's work below which ranks have no job.
	leastBusy = 0.05
)

// crew is a group in the making. Its work, and all its time, are by call path and summed over its ranks.
type crew struct {
	ranks      []int
	work, time []float64
	total      float64
}

// spent is a rank's own time in a call path, and the part that is work.
type spent struct {
	path       int
	time, work float64
}

// Groups finds groups of ranks that do nearly all their work in call paths of their own. It returns nil unless
// every rank that works belongs clearly to one. It makes one pass over the cells.
func Groups(p *profile.Profile) []result.Group {
	crews := sortIntoCrews(p)
	// Several ranks that each do something else are a chain or a graph of tasks.
	if len(crews) < 2 || len(crews) > 2 && !slices.ContainsFunc(crews, func(c *crew) bool { return len(c.ranks) > 1 }) {
		return nil
	}
	var groups []result.Group
	var busiest, together float64
	overlap := false
	for _, c := range crews {
		g := result.Group{Ranks: c.ranks}
		for _, rank := range c.ranks {
			g.Busy += p.Defs.Seconds(max(0, p.RankInfos[rank].Useful)) / float64(len(c.ranks))
		}
		job := c.job(p.Tree, crews)
		if job == 0 || 2*c.inFiles(p.Tree) > c.total || slices.ContainsFunc(groups, func(g result.Group) bool { return g.Function == p.Tree[job].Name }) {
			return nil
		}
		overlap = overlap || c.hasSlack(p)
		g.Place, g.Function = p.Tree.Place(job), p.Tree[job].Name
		groups, busiest, together = append(groups, g), max(busiest, g.Busy), together+g.Busy
	}
	for _, g := range groups {
		// One rank beside many is a master or does their output if it is rank 0, and runs a serial section if they take turns with it.
		serves := len(g.Ranks) == 1 && (g.Ranks[0] == 0 && p.Ranks > len(groups) || together <= p.Runtime() && !overlap)
		if serves || g.Busy < leastBusy*busiest {
			return nil
		}
	}
	return groups
}

func sortIntoCrews(p *profile.Profile) (crews []*crew) {
	// counted is the share of each call path's time that tells jobs apart. Start-up does not.
	counted := make([]float64, len(p.Tree))
	for path, communicates := range p.Tree.InCommunication() {
		if node := &p.Tree[path]; !communicates && !node.Traits.Has(trace.SetUp|trace.Overhead) && analysis.UseOf(node.Region, analysis.Work) != analysis.InThreads {
			counted[path] = 1 - p.ShareOutsideSteps(path)
		}
	}
	own := make([]spent, 0, len(p.Tree))
	rank, distinct := 0, true
	place := func() {
		if distinct && len(own) > 0 {
			crews, distinct = join(crews, rank, own, len(p.Tree))
		}
	}
	p.EachOf([]metric.ID{metric.Time}, func(_ metric.ID, c result.Cell) {
		if c.Thread != 0 {
			return
		}
		if int(c.Rank) != rank {
			place()
			rank, own = int(c.Rank), own[:0]
		}
		own = append(own, spent{int(c.Path), c.Value, counted[c.Path] * c.Value})
	})
	if place(); !distinct {
		return nil
	}
	return crews
}

// join adds a rank to the crew with its job, or to a new one. It reports whether the jobs are still distinct.
// Work is compared in seconds, so a rank that does what the others do has their job, whatever else it does.
func join(crews []*crew, rank int, own []spent, paths int) (_ []*crew, distinct bool) {
	var total float64
	for _, s := range own {
		total += s.work
	}
	if total == 0 {
		return crews, true
	}
	var home *crew
	for _, c := range crews {
		size, shared := float64(len(c.ranks)), 0.0
		for _, s := range own {
			shared += min(s.work, c.work[s.path]/size)
		}
		if shared /= min(total, c.total/size); shared >= sameJob && home == nil {
			home = c
		} else if shared >= otherJob {
			return nil, false
		}
	}
	if home == nil {
		home = &crew{work: make([]float64, paths), time: make([]float64, paths)}
		crews = append(crews, home)
	}
	home.ranks, home.total = append(home.ranks, rank), home.total+total
	for _, s := range own {
		home.work[s.path], home.time[s.path] = home.work[s.path]+s.work, home.time[s.path]+s.time
	}
	return crews, len(crews) <= mostGroups
}

// job is the call path with most of the crew's work among those in which the others spend next to no time, the outermost of equals. It may be 0.
func (c *crew) job(tree result.CallTree, crews []*crew) (job int) {
	own, others := make([]float64, len(tree)), make([]float64, len(tree))
	for path := len(tree) - 1; path > 0; path-- {
		for _, other := range crews {
			if size := float64(len(other.ranks)); other == c {
				own[path] += c.work[path] / size
			} else {
				others[path] += other.time[path] / size
			}
		}
		if parent := tree[path].Parent; parent > 0 {
			own[parent], others[parent] = own[parent]+own[path], others[parent]+others[path]
		}
		if own[path] > 0 && own[path] >= own[job] && others[path] <= leastBusy*own[path] {
			job = path
		}
	}
	if own[job] < leastBusy*c.total/float64(len(c.ranks)) {
		return 0
	}
	return job
}

// hasSlack reports whether most of the crew's work lies beside the critical path. Unlike busy times, that shows even when calls stall.
func (c *crew) hasSlack(p *profile.Profile) bool {
	var onPath float64
	for path, work := range c.work {
		onPath += min(work/float64(len(c.ranks)), p.At(metric.CriticalPath, path).Sum)
	}
	return p.Sum(metric.CriticalPath) > 0 && 2*onPath < c.total/float64(len(c.ranks))
}

func (c *crew) inFiles(tree result.CallTree) (seconds float64) {
	uses := make([]analysis.Use, len(tree))
	for path := 1; path < len(tree); path++ {
		if uses[path] = analysis.UseOf(tree[path].Region, uses[tree[path].Parent]); uses[path] == analysis.InIO {
			seconds += c.work[path]
		}
	}
	return seconds
}
