// Package profile sums up a stored job as a profiler would: by function, by call path and by call site.
// docs/profile.md defines the figures.
package profile

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

// Profile is what `profile --json` prints. Times are seconds, and a rank's is the sum over its threads.
type Profile struct {
	Job   string `json:"job"`
	Trace string `json:"trace"`
	// Ranks counts those with records. Every mean is over them.
	Ranks   int     `json:"ranks"`
	Runtime float64 `json:"runtime"`
	// Time is the mean rank's in all functions.
	Time float64 `json:"time"`
	// Scope is empty for the whole run.
	Scope string `json:"scope,omitempty"`
	// Functions is ordered by own time, and MPI and IO by time, the most first. Tree is depth-first, likewise by inclusive time.
	Functions []Function `json:"functions"`
	Tree      []Node     `json:"tree"`
	MPI       []Site     `json:"mpi"`
	IO        []Site     `json:"io"`
	Memory    *Memory    `json:"peak_memory,omitempty"`
	// Notes are sentences on what is missing.
	Notes []string `json:"notes"`

	summary *result.Summary
	tree    result.CallTree
}

// Code names a region.
type Code struct {
	// Name is empty for the time outside every region.
	Name    string `json:"name"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Library string `json:"library,omitempty"`
	// Sampled is set if it is known only from stacks, so that its calls were not counted.
	Sampled bool `json:"sampled,omitempty"`
}

func codeOf(r *trace.Region) Code { return Code{r.Name, r.File, r.Line, r.Library, r.Sampled} }

// Source is "file:line", or as much of that as is known.
func (c *Code) Source() string { return trace.Region{File: c.File, Line: c.Line}.Source() }

// Figures is what functions and call paths both have.
type Figures struct {
	// Own leaves out the callees. Inclusive has them, and counts recursion once.
	Own       Spread `json:"own"`
	Inclusive Spread `json:"inclusive"`
	// Waiting and InclusiveWaiting are the mean rank's, and are part of those times.
	Waiting          float64 `json:"waiting"`
	InclusiveWaiting float64 `json:"inclusive_waiting"`
	// Calls is summed over the ranks, and is nil for Sampled code.
	Calls *int64 `json:"calls"`
	// Cycles and Instructions are summed over the ranks, without the callees'. IPC is 0 unless both are known.
	Cycles       int64   `json:"cycles,omitempty"`
	Instructions int64   `json:"instructions,omitempty"`
	IPC          float64 `json:"ipc,omitempty"`
}

// Function is a region, wherever it was called from. A call whose site is known is one for each site.
type Function struct {
	Code
	Figures
	// WithLibraries is the own time of a function of the program with that of the library code under it, if there is any.
	// Libraries divides the latter by library, the most first.
	WithLibraries *Spread       `json:"with_libraries,omitempty"`
	Libraries     []LibraryTime `json:"libraries,omitempty"`
	Lines         []Line        `json:"lines,omitempty"`

	// path is its call path with the most inclusive time.
	path int
}

// LibraryTime is the mean rank's time in a library.
type LibraryTime struct {
	Library string  `json:"library"`
	Seconds float64 `json:"seconds"`
}

// Line is a hot line of a function's file. Share is of the function's time with its libraries', and Seconds the mean rank's.
type Line struct {
	Line    int     `json:"line"`
	Share   float64 `json:"share"`
	Seconds float64 `json:"seconds"`
}

// Node is a call path.
type Node struct {
	// Parent is a position in the tree, or -1 at Depth 0.
	Parent int `json:"parent"`
	Depth  int `json:"depth"`
	Code
	Figures
}

// Memory has the most bytes that each rank had resident, at any time in its life.
type Memory struct {
	result.PeakMemory
	ByRank []RankMemory `json:"by_rank"`
}

// RankMemory is one rank's peak.
type RankMemory struct {
	Rank  int   `json:"rank"`
	Bytes int64 `json:"bytes"`
}

// builder holds what is indexed by call path.
type builder struct {
	*Profile
	tables result.PageReader
	// totals are sums over the ranks. waiting and under, which includes the callees', are those of all waits.
	totals         [metric.Count][]float64
	waiting, under []float64
	// function is a position in Functions. outermost marks the paths whose function is not also one of their callers.
	function  []int
	outermost []bool
	// owner is the innermost path of the program's own code around one in a library, and else the path itself.
	owner []int
	nodes []Figures
	sites
}

// New reads the tables of an analysis.
func New(s *result.Summary, tables result.PageReader) (*Profile, error) {
	b := &builder{tables: tables, Profile: &Profile{
		Job: s.Job, Trace: s.Trace, Ranks: s.Recorded(), Runtime: s.Runtime, Scope: report.Scope(s),
		Functions: []Function{}, Tree: []Node{}, MPI: []Site{}, IO: []Site{}, Notes: []string{}, summary: s,
	}}
	for _, step := range []func() error{b.readTree, b.readTotals, b.findSites, b.readTimes, b.readSizes, b.readMemory} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	b.listFunctions()
	b.listTree()
	b.listSites()
	return b.Profile, nil
}

func (b *builder) damaged(what string, row any) error {
	return fmt.Errorf("job %s is damaged: its %s include the impossible %+v", b.Job, what, row)
}

func (b *builder) hasPath(path int64) bool { return path >= 0 && path < int64(len(b.tree)) }

func isAmount(value float64) bool { return value >= 0 && value < math.MaxInt64 }

func (b *builder) readTree() (err error) {
	if b.tree, err = result.ReadCallTree(b.tables); err != nil {
		return err
	}
	if len(b.tree) == 0 {
		return fmt.Errorf("job %s is damaged: it has no call paths", b.Job)
	}
	n := len(b.tree)
	b.function, b.outermost, b.owner, b.nodes = make([]int, n), make([]bool, n), make([]int, n), make([]Figures, n)
	b.Functions = append(b.Functions, Function{})
	byKey := map[trace.RegionKey]int{}
	for path := 1; path < n; path++ {
		node := b.tree[path]
		if node.CallSite && !node.IsCall() { // A library's function is one, wherever it is called.
			node.CallSite, node.File, node.Line = false, "", 0
		}
		if byKey[node.Key()] == 0 {
			byKey[node.Key()] = len(b.Functions)
			b.Functions = append(b.Functions, Function{Code: codeOf(&node.Region)})
			for _, l := range node.Lines.All() {
				f := &b.Functions[len(b.Functions)-1]
				f.Lines = append(f.Lines, Line{Line: l.Line, Share: l.Share})
			}
		}
		b.function[path], b.owner[path] = byKey[node.Key()], path
		if caller := b.owner[node.Parent]; node.Library != "" && caller != 0 && !node.Traits.Has(trace.Communication) {
			b.owner[path] = caller
		} else if node.Library != "" {
			b.owner[path] = 0
		}
	}
	open := make([]int, len(b.Functions))
	b.walk(b.children(), func(path int) {
		b.outermost[path] = open[b.function[path]] == 0
		open[b.function[path]]++
	}, func(path int) { open[b.function[path]]-- })
	return nil
}

func (b *builder) children() [][]int {
	children := make([][]int, len(b.tree))
	for path := 1; path < len(b.tree); path++ {
		children[b.tree[path].Parent] = append(children[b.tree[path].Parent], path)
	}
	return children
}

// walk visits the call paths below the empty one depth-first. It does not recurse, as a program may have done so a million times.
func (b *builder) walk(children [][]int, enter, leave func(path int)) {
	next := make([]int, len(b.tree))
	for path := 0; path > 0 || next[0] < len(children[0]); {
		if next[path] < len(children[path]) {
			next[path]++
			path = children[path][next[path]-1]
			enter(path)
		} else {
			leave(path)
			path = b.tree[path].Parent
		}
	}
}

var counted = []metric.ID{
	metric.Time, metric.Visits, metric.BytesSent, metric.BytesReceived, metric.IOBytesRead, metric.IOBytesWritten, metric.Cycles, metric.Instructions,
}

func (b *builder) readTotals() error {
	b.waiting = make([]float64, len(b.tree))
	for m := range metric.All {
		sums := b.waiting
		if slices.Contains(counted, m) {
			b.totals[m] = make([]float64, len(b.tree))
			sums = b.totals[m]
		} else if !m.IsWait() {
			continue
		}
		if b.summary.Totals[m.Name()] == 0 {
			continue
		}
		err := result.ReadRows(b.tables, result.TotalTable(m.Name()), func(t result.Total) error {
			if !b.hasPath(t.Path) || !isAmount(t.Sum) {
				return b.damaged("totals", t)
			}
			sums[t.Path] += t.Sum
			return nil
		})
		if err != nil {
			return err
		}
	}
	b.under = b.withCallees(b.waiting)
	return nil
}

// withCallees adds to each call path's value those below it. The empty path has no callees.
func (b *builder) withCallees(own []float64) []float64 {
	sums := slices.Clone(own)
	for path := len(sums) - 1; path > 0; path-- {
		if parent := b.tree[path].Parent; parent > 0 {
			sums[parent] += sums[path]
		}
	}
	return sums
}

// count adds a call path to all of some figures but their times.
func (b *builder) count(f *Figures, path int, outermost bool) {
	if f.Waiting += b.summary.PerRank(b.waiting[path]); outermost {
		f.InclusiveWaiting += b.summary.PerRank(b.under[path])
	}
	if path > 0 && !b.tree[path].Sampled {
		f.Calls = cmp.Or(f.Calls, new(int64))
		*f.Calls += int64(b.totals[metric.Visits][path])
	}
	f.Cycles, f.Instructions = f.Cycles+int64(b.totals[metric.Cycles][path]), f.Instructions+int64(b.totals[metric.Instructions][path])
	if f.Cycles > 0 {
		f.IPC = float64(f.Instructions) / float64(f.Cycles)
	}
}

// ran is false for what lies outside the job's scope.
func (f *Figures) ran() bool { return f.Inclusive.Most > 0 || f.Calls != nil && *f.Calls > 0 }

// longer is the call path with more inclusive time. The first may be 0 for none.
func (b *builder) longer(known, other int) int {
	if known == 0 || b.nodes[other].Inclusive.Mean > b.nodes[known].Inclusive.Mean {
		return other
	}
	return known
}

func (b *builder) listFunctions() {
	for path := range b.tree {
		own := &b.Functions[b.function[path]]
		b.count(&own.Figures, path, path == 0 || b.outermost[path])
		own.path = b.longer(own.path, path)
		if seconds := b.summary.PerRank(b.totals[metric.Time][path]); b.owner[path] != path && b.tree[path].Library != "" && seconds > 0 {
			f := &b.Functions[b.function[b.owner[path]]]
			i := slices.IndexFunc(f.Libraries, func(l LibraryTime) bool { return l.Library == b.tree[path].Library })
			if i < 0 {
				i, f.Libraries = len(f.Libraries), append(f.Libraries, LibraryTime{Library: b.tree[path].Library})
			}
			f.Libraries[i].Seconds += seconds
		}
	}
	for i := range b.Functions {
		f := &b.Functions[i]
		slices.SortStableFunc(f.Libraries, func(a, b LibraryTime) int { return cmp.Compare(b.Seconds, a.Seconds) })
		if b.Time += f.Own.Mean; f.Libraries == nil {
			f.WithLibraries = nil
		}
		for l := range f.Lines {
			f.Lines[l].Seconds = f.Lines[l].Share * cmp.Or(f.WithLibraries, &f.Own).Mean
		}
	}
	b.Functions = slices.DeleteFunc(b.Functions, func(f Function) bool { return !f.ran() })
	slices.SortStableFunc(b.Functions, func(a, b Function) int { return cmp.Compare(b.Own.Mean, a.Own.Mean) })
}

func (b *builder) listTree() {
	shown := make([]bool, len(b.tree))
	for path := len(b.tree) - 1; path >= 0; path-- {
		if b.count(&b.nodes[path], path, true); path > 0 && (shown[path] || b.nodes[path].ran()) {
			shown[path], shown[b.tree[path].Parent] = true, true
		}
	}
	children := b.children()
	for path := range children {
		children[path] = slices.DeleteFunc(children[path], func(child int) bool { return !shown[child] })
		slices.SortStableFunc(children[path], func(x, y int) int { return cmp.Compare(b.nodes[y].Inclusive.Mean, b.nodes[x].Inclusive.Mean) })
	}
	parent, depth := -1, 0
	b.walk(children, func(path int) {
		b.Tree = append(b.Tree, Node{parent, depth, codeOf(&b.tree[path].Region), b.nodes[path]})
		parent, depth = len(b.Tree)-1, depth+1
	}, func(int) { parent, depth = b.Tree[parent].Parent, depth-1 })
	if b.nodes[0].ran() {
		b.Tree = append(b.Tree, Node{Parent: -1, Figures: b.nodes[0]})
	}
}

func (b *builder) readMemory() error {
	if b.summary.PeakMemory == nil {
		return nil
	}
	b.Memory = &Memory{PeakMemory: *b.summary.PeakMemory, ByRank: []RankMemory{}}
	return result.ReadRows(b.tables, result.MemoryTable, func(r result.RankMemory) error {
		b.Memory.ByRank = append(b.Memory.ByRank, RankMemory{int(r.Rank), r.Peak})
		return nil
	})
}
