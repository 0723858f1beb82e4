package whatif

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// The parts of a selector, which docs/whatif.md describes. A region's own name wins over any of them.
const (
	union      = " + "
	selfPrefix = "self:"
	hostPrefix = "host:"
	gpuPrefix  = "gpu:"
	siteInfix  = " at "
	idsPrefix  = "#"
	everything = "*"
	outside    = "(outside any region)"
)

// Paths finds a job's call paths by selectors, and selectors for call paths.
type Paths struct {
	tree result.CallTree
	// trace names it in errors.
	trace string
	// end is where a path's descendants do, as the tree is in depth-first order. owners is the tree's.
	end, owners  []int
	communicates []bool
	// names is sorted and distinct, and meant has the paths for each word that has been looked up.
	names []string
	meant map[string][]int
}

// NewPaths indexes a call tree.
func NewPaths(tree result.CallTree, trace string) *Paths {
	p := &Paths{
		tree: tree, trace: trace, end: make([]int, len(tree)), owners: tree.Owners(), communicates: tree.InCommunication(),
		names: make([]string, 0, len(tree)), meant: map[string][]int{},
	}
	for path := len(tree) - 1; path >= 0; path-- {
		p.end[path] = max(p.end[path], path+1)
		p.end[tree[path].Parent] = max(p.end[tree[path].Parent], p.end[path])
	}
	for path := 1; path < len(tree); path++ {
		p.names = append(p.names, tree[path].Name)
	}
	slices.Sort(p.names)
	p.names = slices.Compact(p.names)
	return p
}

func (p *Paths) has(name string) bool {
	_, found := slices.BinarySearch(p.names, name)
	return found
}

// isName reports whether a word is that of a region as it stands.
func (p *Paths) isName(word string) bool {
	return p.has(word) || slices.ContainsFunc(p.names, func(name string) bool { return text.ShortName(name) == word })
}

// Select lists the call paths that a selector means, ascending. Calls of MPI-IO are among them only if they are named themselves.
func (p *Paths) Select(selector string) (paths []int, err error) {
	terms := []string{selector}
	if strings.Contains(selector, union) && !p.isName(selector) {
		terms = strings.Split(selector, union)
	}
	for _, term := range terms {
		more, err := p.term(term)
		if err != nil {
			return nil, err
		}
		paths = append(paths, more...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// side is the prefix that keeps a call path. A communication kernel has none.
func (p *Paths) side(path int) string {
	switch paradigm := p.tree[path].Paradigm; {
	case paradigm != trace.Kernel && paradigm != trace.Copy:
		return hostPrefix
	case p.communicates[path]:
		return ""
	}
	return gpuPrefix
}

func (p *Paths) term(term string) ([]int, error) {
	for _, side := range []string{hostPrefix, gpuPrefix} {
		if rest, ok := strings.CutPrefix(term, side); ok && !strings.HasPrefix(rest, ":") && !p.isName(term) {
			paths, err := p.plainTerm(rest)
			return slices.DeleteFunc(paths, func(path int) bool { return p.side(path) != side }), err
		}
	}
	return p.plainTerm(term)
}

func (p *Paths) plainTerm(term string) (paths []int, err error) {
	chain, self := strings.CutPrefix(term, selfPrefix)
	switch ids, numbered := strings.CutPrefix(term, idsPrefix); {
	case (self || numbered || term == outside) && p.isName(term):
		chain, self = term, false
	case numbered:
		return p.numbered(ids)
	case term == outside:
		return []int{0}, nil
	}
	heads, err := p.chain(chain)
	for i, covered := 0, 0; i < len(heads); i++ {
		if head := heads[i]; self || head >= covered {
			paths, covered = p.appendUnder(paths, head, self), p.end[head]
		}
	}
	// A call that is named counts even inside another match.
	return append(paths, heads...), err
}

func (p *Paths) appendUnder(paths []int, head int, self bool) []int {
	for path := head; path < p.end[head]; path++ {
		if self && p.owners[path] == p.owners[head] || !self && (!p.isOnFile(path) || p.communicates[head]) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (p *Paths) isOnFile(path int) bool {
	return p.communicates[path] && p.tree[path].Paradigm == trace.IO
}

func (p *Paths) numbered(list string) (paths []int, err error) {
	ranges, err := job.ParseRanks(list)
	if err != nil || slices.ContainsFunc(ranges, func(r job.RankRange) bool { return r.Last >= len(p.tree) }) {
		return nil, fmt.Errorf("%.80q is no list of call paths: those of %s are numbered 0 to %d", idsPrefix+list, p.trace, len(p.tree)-1)
	}
	marked := make([]bool, len(p.tree))
	for _, r := range ranges {
		for path := r.First; path <= r.Last; path++ {
			if !marked[path] {
				marked[path], paths = true, append(paths, path)
			}
		}
	}
	return paths, nil
}

// chain lists the call paths that end in some regions, each called by the one before.
func (p *Paths) chain(chain string) ([]int, error) {
	steps := []string{chain}
	if strings.Contains(chain, text.PathSeparator) && !p.isName(chain) {
		steps = strings.Split(chain, text.PathSeparator)
	}
	var callers []int
	for i, step := range steps {
		paths, err := p.step(step)
		if err != nil {
			return nil, err
		}
		if callers = slices.DeleteFunc(slices.Clone(paths), func(path int) bool { return i > 0 && !has(callers, p.tree[path].Parent) }); len(callers) == 0 {
			return nil, fmt.Errorf("no call path of %s ends in %q: each region must be called directly by the one before it", p.trace, chain)
		}
	}
	return callers, nil
}

func (p *Paths) step(step string) ([]int, error) {
	at := strings.LastIndex(step, siteInfix)
	if at < 0 || p.isName(step) {
		return p.word(step)
	}
	all, err := p.word(step[:at])
	site := step[at+len(siteInfix):]
	paths := slices.DeleteFunc(slices.Clone(all), func(path int) bool { return text.Safe(p.tree[path].Source()) != site })
	if err == nil && len(paths) == 0 {
		var sites []string
		for _, path := range all {
			sites = append(sites, text.Safe(p.tree[path].Source()))
		}
		slices.Sort(sites)
		return nil, fmt.Errorf("%s is not called at %q; the nearest places are %s", text.Safe(step[:at]), site, strings.Join(text.Nearest(site, slices.Compact(sites)), ", "))
	}
	return paths, err
}

func (p *Paths) word(word string) ([]int, error) {
	if word == everything && !p.has(word) {
		return []int{0}, nil
	}
	if paths, known := p.meant[word]; known {
		return paths, nil
	}
	whole, err := text.Complete(word, p.names)
	if err != nil {
		return nil, err
	}
	var paths []int
	meant := map[string]bool{}
	for _, name := range p.names {
		if text.Means(whole, name) {
			meant[name] = true
		}
	}
	for path := 1; path < len(p.tree); path++ {
		if meant[p.tree[path].Name] {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 || word == "" {
		return nil, Unknown(word, p.names, p.trace)
	}
	p.meant[word] = paths
	return paths, nil
}

// Unknown is the error for a word that means none of a trace's regions.
func Unknown(word string, regions []string, trace string) error {
	var names []string
	for _, region := range regions {
		names = append(names, text.ShortName(region))
	}
	slices.Sort(names)
	hint := ""
	if nearest := text.Nearest(word, slices.Compact(names)); len(nearest) > 0 {
		hint = "; the nearest names are " + strings.Join(nearest, ", ")
	}
	return fmt.Errorf("no rank of %s enters a region named %q%s", trace, word, hint)
}

func has(sorted []int, n int) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}
