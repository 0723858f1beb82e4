package scaling

import (
	"cmp"
	"fmt"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/align"
	"longpole/internal/view/lanes"
)

// noticeable is the share of a run's time by which a call path must miss its ideal to have stopped scaling.
const noticeable = 0.01

// Laggard is a call path that stops scaling.
type Laggard struct {
	result.Place
	// Seconds is its own time in each run.
	Seconds []float64 `json:"seconds"`
	// Excess is by how much that misses the ideal in the largest run, and Share is that as a part of the run time.
	Excess float64 `json:"excess"`
	Share  float64 `json:"share"`
	// From is the number of cores from which on it always misses noticeably.
	From int `json:"from_cores"`
}

// profiles holds the times of a study's runs in one call tree.
type profiles struct {
	*align.Union
	// mean and critical are indexed by run and then by call path.
	mean, critical [][]float64
}

func (s *Study) addLaggards(jobs []Job) error {
	runs, times := make([]align.Run, len(jobs)), make([]pathTimes, len(jobs))
	for i, job := range jobs {
		var err error
		if runs[i].Tree, times[i], err = load(job); err != nil {
			return fmt.Errorf("job %s: %w", job.Summary.Job, err)
		}
	}
	renamePrograms(runs, times)
	p := &profiles{Union: align.Unite(runs)}
	for i, job := range jobs {
		p.add(job.Summary, runs[i].Tree, p.Paths[i], times[i])
	}
	s.CallPaths, s.CriticalPath = s.laggards(p.Tree, p.mean), s.laggards(p.Tree, p.critical)
	if p.mostlyNew() {
		s.Notes = append(s.Notes, "Most of the largest run's work is in call paths that the smallest lacks. Are these one program, recorded with one filter?")
	}
	return nil
}

// pathTimes is indexed by a run's own call paths.
type pathTimes struct{ time, onPath, finalize []float64 }

func load(job Job) (tree result.CallTree, times pathTimes, err error) {
	if tree, err = result.ReadCallTree(job.Tables); err != nil {
		return nil, times, err
	}
	var sums [4][]float64
	for i, m := range []metric.ID{metric.Time, metric.CriticalPath, metric.WaitFinalize, metric.GPUSynchronisation} {
		if sums[i], err = onMasters(job, m, len(tree)); err != nil {
			return nil, times, err
		}
	}
	// What a host waits for its GPU counts already, as the time of the kernels.
	for path, blocked := range sums[3] {
		sums[0][path] -= blocked
	}
	return tree, pathTimes{sums[0], sums[1], sums[2]}, nil
}

func (p *profiles) add(s *result.Summary, tree result.CallTree, united []int, t pathTimes) {
	mean, critical, outside := make([]float64, len(p.Tree)), make([]float64, len(p.Tree)), make([]bool, len(tree))
	for path, node := range tree {
		// Start-up and shutdown are no part of the run time, but waiting for the last rank to finish is.
		if outside[path] = outside[node.Parent] || node.Traits.Has(trace.Init|trace.Finalize); outside[path] {
			t.time[path], t.onPath[path] = t.finalize[path], 0
		}
		mean[united[path]] += s.PerRank(t.time[path])
		critical[united[path]] += t.onPath[path]
	}
	p.mean, p.critical = append(p.mean, mean), append(p.critical, critical)
}

// onMasters sums a metric over every rank's thread 0 and queues, by call path.
func onMasters(job Job, m metric.ID, paths int) ([]float64, error) {
	sums := make([]float64, paths)
	add := func(path int64, value float64) error {
		if path < 0 || path >= int64(paths) {
			return fmt.Errorf("the stored job is damaged: %s has a value at call path %d, which is not listed", m.Name(), path)
		}
		sums[path] += value
		return nil
	}
	if job.Summary.Threads == job.Summary.Ranks {
		return sums, result.ReadRows(job.Tables, result.TotalTable(m.Name()), func(t result.Total) error { return add(t.Path, t.Sum) })
	}
	queues, err := lanes.Read(job.Tables, job.Summary.Ranks)
	if err != nil {
		return nil, err
	}
	return sums, result.ReadRows(job.Tables, result.CellTable(m.Name()), func(c result.Cell) error {
		if c.Thread > 0 && queues.At(trace.Rank(c.Rank), c.Thread) == nil {
			return nil
		}
		return add(c.Path, c.Value)
	})
}

// renamePrograms gives the region around each run the name of the base's, unless the base has an outermost one of its name.
func renamePrograms(runs []align.Run, times []pathTimes) {
	base := runs[0].Tree
	baseProgram := programOf(base, times[0].time)
	for i, run := range runs {
		program := programOf(run.Tree, times[i].time)
		if baseProgram == 0 || program == 0 {
			continue
		}
		if _, known := base.Find(result.Place{CallPath: run.Tree.Names(program)}); !known {
			run.Tree[program].Name = base[baseProgram].Name
		}
	}
}

// programOf finds the region around all of a run, or returns 0. It is named after
// the executable, and some programs are built once for each number of ranks.
func programOf(tree result.CallTree, time []float64) int {
	inclusive := slices.Clone(time)
	for path := len(tree) - 1; path > 0; path-- {
		inclusive[tree[path].Parent] += inclusive[path]
	}
	for path := 1; path < len(tree); path++ {
		if tree[path].Parent == 0 && !tree[path].Traits.Has(trace.Communication) && inclusive[path] >= 0.99*inclusive[0] {
			return path
		}
	}
	return 0
}

// mostlyNew reports whether the base lacks the call paths that hold most of the last run's work.
func (p *profiles) mostlyNew() bool {
	var balance float64
	inBase := make([]bool, len(p.Tree))
	for _, path := range p.Paths[0] {
		inBase[path] = true
	}
	for path, time := range p.mean[len(p.mean)-1] {
		switch {
		case p.Tree[path].Traits.Has(trace.Communication):
		case !inBase[path]:
			balance += time
		default:
			balance -= time
		}
	}
	return balance > 0
}

func (s *Study) laggards(tree result.CallTree, byRun [][]float64) []Laggard {
	laggards, seconds := []Laggard{}, make([]float64, len(byRun))
	excess := func(run int) float64 { return seconds[run] - s.Ideal(seconds[0], s.Runs[run]) }
	for path := range tree {
		for run, times := range byRun {
			seconds[run] = times[path]
		}
		last := len(byRun) - 1
		from := last + 1
		for from > 1 && excess(from-1) >= noticeable*s.Runs[from-1].Runtime {
			from--
		}
		if from <= last {
			laggards = append(laggards, Laggard{tree.Place(path), slices.Clone(seconds), excess(last), excess(last) / s.Largest().Runtime, s.Runs[from].Cores})
		}
	}
	slices.SortStableFunc(laggards, func(a, b Laggard) int { return cmp.Compare(b.Excess, a.Excess) })
	return laggards
}
