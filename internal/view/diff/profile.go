package diff

import (
	"fmt"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/align"
)

// Profile is what a comparison needs of one job.
type Profile struct {
	Summary *result.Summary
	Tree    result.CallTree
	// Totals holds the waits and the critical path, by call path.
	Totals map[metric.ID][]result.Total
}

// Load reads a job's totals by call path. Its summary lists only the largest,
// and a call path that is large in one run may be small in the other.
func Load(s *result.Summary, tables result.PageReader) (*Profile, error) {
	tree, err := result.ReadCallTree(tables)
	if err != nil {
		return nil, err
	}
	p := &Profile{Summary: s, Tree: tree, Totals: map[metric.ID][]result.Total{}}
	for id := range metric.All {
		if !id.IsWait() && id != metric.CriticalPath {
			continue
		}
		err := result.ReadRows(tables, result.TotalTable(id.Name()), func(t result.Total) error {
			if t.Path < 0 || t.Path >= int64(len(tree)) {
				return fmt.Errorf("job %s is damaged: %s has a value at call path %d, which is not listed", s.Job, id.Name(), t.Path)
			}
			p.Totals[id] = append(p.Totals[id], t)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return p, nil
}

// root is the outermost region that holds most of the critical path, as a
// recorder's region for the whole program does, or 0 if there is none.
func (p *Profile) root() int {
	inclusive := make([]float64, len(p.Tree))
	for _, t := range p.Totals[metric.CriticalPath] {
		inclusive[t.Path] = t.Sum
	}
	for path := len(p.Tree) - 1; path > 0; path-- {
		inclusive[p.Tree[path].Parent] += inclusive[path]
	}
	for path, node := range p.Tree {
		if path > 0 && node.Parent == 0 && !node.Traits.Has(trace.Communication) && inclusive[path] > inclusive[0]/2 {
			return path
		}
	}
	return 0
}

// callee finds a region under a call path, or returns 0.
func (p *Profile) callee(parent int, name string) int {
	for path, node := range p.Tree {
		if path > 0 && node.Parent == parent && node.Name == name {
			return path
		}
	}
	return 0
}

func (p *Profile) calls(parent int, name string) bool { return p.callee(parent, name) > 0 }

// programRegions finds the outermost region of each run that stands in the way of
// matching call paths, because it is named after the executable. It is 0 for none.
func programRegions(a, b *Profile) [2]int {
	rootA, rootB := a.root(), b.root()
	aloneA := rootA > 0 && !b.calls(0, a.Tree[rootA].Name)
	aloneB := rootB > 0 && !a.calls(0, b.Tree[rootB].Name)
	switch {
	case aloneA && (rootB == 0 || a.calls(rootA, b.Tree[rootB].Name)):
		return [2]int{rootA, 0}
	case aloneB && (rootA == 0 || b.calls(rootB, a.Tree[rootA].Name)):
		return [2]int{0, rootB}
	case aloneA && aloneB:
		return [2]int{rootA, rootB}
	}
	return [2]int{}
}

// withoutPrograms readies runs to be matched, each with the first.
func withoutPrograms(runs []*Profile) []align.Run {
	trees := make([]align.Run, len(runs))
	for i, run := range runs {
		programs := programRegions(runs[0], run)
		trees[i] = align.Run{Tree: run.Tree, Program: programs[1]}
		trees[0].Program = max(trees[0].Program, programs[0])
	}
	// The runs of the first one's executable must lose its region too.
	for i, run := range runs {
		if first := trees[0].Program; first > 0 && trees[i].Program == 0 {
			trees[i].Program = run.callee(0, runs[0].Tree[first].Name)
		}
	}
	return trees
}
