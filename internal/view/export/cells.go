package export

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/view/lanes"
)

// outside stands for the empty call path where a format needs a name.
const outside = "(outside any region)"

// sortMemory is the budget of the tables that an export sorts. More goes to a temporary file.
const sortMemory = 128 << 20

func withWorkspace(ctx context.Context, work func(*table.Workspace) error) error {
	return table.Run(ctx, os.TempDir(), sortMemory, work)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("the stored job is damaged: "+format, args...)
}

// profile is a job with its call tree, narrowed to the metrics and ranks that were asked for.
type profile struct {
	Job
	tree    result.CallTree
	metrics []metric.ID
	ranks   []job.RankRange
	queues  lanes.Queues
}

func newProfile(j Job, o Options) (*profile, error) {
	tree, err := result.ReadCallTree(j.Tables)
	if err != nil {
		return nil, err
	}
	if len(tree) == 0 {
		return nil, damaged("it has no call paths")
	}
	p := &profile{Job: j, tree: tree, metrics: o.Metrics}
	if len(o.Metrics) == 0 {
		p.metrics = slices.Collect(metric.In(j.Summary.Totals))
	}
	if p.queues, err = lanes.Read(j.Tables, j.Summary.Ranks); err != nil {
		return nil, err
	}
	p.ranks, err = rankRanges(o.Ranks, j.Summary.Ranks)
	return p, err
}

// rankRanges sorts and joins ranges. None means all ranks.
func rankRanges(asked []job.RankRange, ranks int) ([]job.RankRange, error) {
	if len(asked) == 0 {
		return []job.RankRange{{First: 0, Last: ranks - 1}}, nil
	}
	var joined []job.RankRange
	for _, r := range slices.SortedFunc(slices.Values(asked), func(a, b job.RankRange) int { return cmp.Compare(a.First, b.First) }) {
		if r.Last >= ranks {
			return nil, refuse("there is no rank %d: the job has ranks 0 to %d", r.Last, ranks-1)
		}
		if last := len(joined) - 1; last >= 0 && r.First <= joined[last].Last+1 {
			joined[last].Last = max(joined[last].Last, r.Last)
		} else {
			joined = append(joined, r)
		}
	}
	return joined, nil
}

func (p *profile) hasRank(rank int64) bool { return rank >= 0 && rank < int64(p.Summary.Ranks) }
func (p *profile) hasPath(path int64) bool { return path >= 0 && path < int64(len(p.tree)) }

func (p *profile) seconds(ticks int64) float64 {
	return float64(ticks) / float64(max(1, p.Summary.TicksPerSecond))
}

// cells visits a metric's cells that are not zero, by rank, thread and call path.
func (p *profile) cells(id metric.ID, visit func(result.Cell) error) error {
	ranks := p.ranks
	return result.ReadRowsFrom(p.Tables, result.CellTable(id.Name()), int64(ranks[0].First), func(c result.Cell) error {
		if !p.hasRank(c.Rank) || !p.hasPath(c.Path) || c.Thread < 0 || c.Thread >= analysis.MaxThreads || math.IsNaN(c.Value) || math.IsInf(c.Value, 0) {
			return damaged("%s has the impossible cell %+v", id.Name(), c)
		}
		for c.Rank > int64(ranks[0].Last) {
			if ranks = ranks[1:]; len(ranks) == 0 {
				return result.ErrStop
			}
		}
		if c.Value == 0 || c.Rank < int64(ranks[0].First) {
			return nil
		}
		return visit(c)
	})
}

// pathSums adds up values by call path, and is emptied in time proportional to what it holds.
type pathSums struct {
	sums []float64
	held []bool
	used []int64
}

func newPathSums(paths int) *pathSums {
	return &pathSums{sums: make([]float64, paths), held: make([]bool, paths)}
}

func (s *pathSums) add(path int64, value float64) {
	if !s.held[path] {
		s.held[path], s.used = true, append(s.used, path)
	}
	s.sums[path] += value
}

// includeCallees adds each sum to those of its callers.
func (s *pathSums) includeCallees(tree result.CallTree) {
	for i := 0; i < len(s.used); i++ {
		s.add(int64(tree[s.used[i]].Parent), 0)
	}
	slices.Sort(s.used)
	for _, path := range slices.Backward(s.used) {
		if path > 0 {
			s.sums[tree[path].Parent] += s.sums[path]
		}
	}
}

// drain visits the sums by call path and forgets them.
func (s *pathSums) drain(visit func(path int64, sum float64) error) (err error) {
	slices.Sort(s.used)
	for _, path := range s.used {
		if err == nil {
			err = visit(path, s.sums[path])
		}
		s.sums[path], s.held[path] = 0, false
	}
	s.used = s.used[:0]
	return err
}
