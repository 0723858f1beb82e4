package diff

import (
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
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

func (p *Profile) calls(parent int, name string) bool {
	for path, node := range p.Tree {
		if path > 0 && node.Parent == parent && node.Name == name {
			return true
		}
	}
	return false
}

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

// key is the same for the call paths of two runs that match. The empty path's is 0.
type key int

type call struct {
	caller key
	name   string
}

// matcher gives out keys.
type matcher struct {
	runs     [2]*Profile
	programs [2]int
	known    map[call]key
}

func (m *matcher) extend(caller key, name string) key {
	k, ok := m.known[call{caller, name}]
	if !ok {
		k = key(len(m.known) + 1)
		m.known[call{caller, name}] = k
	}
	return k
}

// treeKeys returns the key of each node of a run's call tree.
func (m *matcher) treeKeys(run int) []key {
	tree := m.runs[run].Tree
	keys := make([]key, len(tree))
	for path, node := range tree {
		if path > 0 && path != m.programs[run] {
			keys[path] = m.extend(keys[node.Parent], node.Name)
		}
	}
	return keys
}

func (m *matcher) pathKey(run int, names []string) key {
	if program := m.programs[run]; program > 0 && len(names) > 0 && names[0] == m.runs[run].Tree[program].Name {
		names = names[1:]
	}
	var k key
	for _, name := range names {
		k = m.extend(k, name)
	}
	return k
}
