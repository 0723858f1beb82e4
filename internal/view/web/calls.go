package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

const (
	// A call is left out of the tree if it comes after maxCalls or below maxDepth, or has
	// less than leastShare of the root and is not called by that.
	leastShare = 0.001
	maxCalls   = 600
	maxDepth   = 40
	flameRow   = 22
)

// call is a node of the call tree, as both the flame graph and the table show it.
type call struct {
	Name, FullName, Colour, URL string
	// Callers tells it from other calls of the same name, as "in solve" does.
	Callers          string
	path, Depth, Y   int
	Start, Share     float64
	Total, Own, Peak string
	Chosen           bool
}

type option struct {
	Name, Title string
	Chosen      bool
}

type callsPage struct {
	Metric  measure
	Metrics []option
	Calls   []call
	Height  int
	// Left counts the calls that are not shown but have a caller that is.
	Left int
	// Root is the top of the tree and Path the call whose spread is shown. Above leads to the callers of Root, and Callers to those of Path.
	Root, Path     int
	Above, Callers []call
	// Asked and AskedWith are the parameters path and with, which may be empty.
	Asked, AskedWith string
	Chosen           place
	// With says what the spread includes, and Otherwise links to the other choices.
	With         string
	Otherwise    []section
	Zoom, WhatIf string
	Spread       spread
}

type treeWalk struct {
	*run
	*callsPage
	own       []result.Total
	inclusive []float64
	children  [][]int
}

func (r *request) calls(of *run) (_ any, err error) {
	p, name := parameters{request: r}, cmp.Or(r.FormValue("metric"), metric.Time.Name())
	body := &callsPage{Root: p.whole("root", 0, len(of.Tree)), Asked: r.FormValue("path"), AskedWith: r.FormValue("with")}
	for _, m := range measures() {
		if m.Name == name {
			body.Metric = m
		}
		if m.Name == name || m.isIn(of.Summary) {
			body.Metrics = append(body.Metrics, option{m.Name, of.Summary.Say(m.Title), m.Name == name})
		}
	}
	if body.Metric.parts == nil {
		return nil, refuse(http.StatusBadRequest, "there is no metric %.40q", name)
	}
	with := cmp.Or(body.AskedWith, withCallees)
	if extentTitles[with] == "" {
		p.complain("with must be %s, %s or %s, not %.40q", withNothing, withLibraries, withCallees, with)
	}
	if body.Path = p.whole("path", body.Root, len(of.Tree)); p.err != nil {
		return nil, p.err
	}
	w := treeWalk{run: of, callsPage: body, inclusive: make([]float64, len(of.Tree)), children: make([][]int, len(of.Tree))}
	if w.own, err = of.totalsOf(&body.Metric); err != nil {
		return nil, err
	}
	// The whole program takes the same time on every rank, so that would say nothing.
	if body.Asked == "" && body.Root == 0 && name == metric.Time.Name() {
		accounts, err := of.accounts()
		if err != nil {
			return nil, err
		}
		if path, found := w.mostUneven(accounts.Work); found {
			body.Path, with = path, withNothing
		}
	}
	w.lay()
	return body, w.choose(r, with)
}

// mostUneven is the computation whose own time on one rank is furthest above its mean. That time must be nearly all
// work, which it is not in a barrier, or in a function that only forks teams.
func (w *treeWalk) mostUneven(work []float64) (path int, found bool) {
	const nearlyAll = 0.8
	most := leastShare * w.Summary.Runtime
	for i, own := range w.own {
		if excess := own.Max - w.Summary.PerRank(own.Sum); excess > most && work[i] >= nearlyAll*own.Sum {
			path, found, most = i, true, excess
		}
	}
	return path, found
}

// choose describes the call whose spread is shown.
func (w *treeWalk) choose(r *request, with string) (err error) {
	path, extents := w.Path, w.extents(w.Path)
	if extents[with] == nil {
		with = withNothing
	}
	w.Chosen = place{Label: w.name(path), Source: text.Safe(w.Tree.Place(path).Source), Lines: r.sourceURL(w.run, path)}
	if w.With, w.Callers = extentTitles[with], w.callers(path, func(caller int) int { return min(w.Root, caller) }); path == 0 {
		w.With = ""
	}
	if path == 0 && with == withCallees {
		w.Chosen.Label = "the whole program"
	}
	for _, other := range []string{withNothing, withLibraries, withCallees} {
		if path > 0 && extents[other] != nil && !slices.Equal(extents[other], extents[with]) {
			w.Otherwise = append(w.Otherwise, section{w.link(w.Root, path) + "&with=" + other + "#spread", extentTitles[other]})
		}
	}
	if path > 0 && path != w.Root {
		w.Zoom = w.link(path, path)
	}
	if path > 0 && w.colours[path] != "mpi" {
		first := slices.IndexFunc(w.Tree[1:], func(p result.CallPath) bool { return p.Name == w.Tree[path].Name })
		w.WhatIf = fmt.Sprintf("%s?region=%d", w.URL("whatif"), first+1)
	}
	w.Spread, err = w.spread(&w.Metric, extents[with])
	return err
}

func (w *treeWalk) link(root, path int) string {
	return fmt.Sprintf("%s?metric=%s&root=%d&path=%d", w.URL("calls"), w.Metric.Name, root, path)
}

func (w *treeWalk) title(path int) string {
	if path == 0 {
		return "whole program"
	}
	if node := w.Tree[path]; node.CallSite && node.File != "" {
		return w.name(path) + " (" + text.Safe(node.Source()) + ")"
	}
	return w.name(path)
}

// callers links to the whole program and to a call path's nearest callers, outermost first. A gap has no link.
func (w *treeWalk) callers(path int, rootFor func(caller int) int) (all []call) {
	const nearest = 12
	for ; path > 0; path = w.Tree[path].Parent {
		if caller := w.Tree[path].Parent; len(all) < nearest || caller == 0 {
			all = append(all, call{Name: w.title(caller), URL: w.link(rootFor(caller), caller)})
		} else if len(all) == nearest {
			all = append(all, call{Name: "..."})
		}
	}
	slices.Reverse(all)
	return all
}

func (w *treeWalk) lay() {
	for path := len(w.Tree) - 1; path >= 0; path-- {
		if w.inclusive[path] += w.own[path].Sum; path > 0 && w.inclusive[path] > 0 {
			parent := w.Tree[path].Parent
			w.inclusive[parent] += w.inclusive[path]
			w.children[parent] = append(w.children[parent], path)
		}
	}
	w.Above = w.callers(w.Root, func(caller int) int { return caller })
	if w.inclusive[w.Root] > 0 {
		w.visit(w.Root, 0, 0)
		w.tellApart()
	}
}

func (w *treeWalk) visit(path, depth int, start float64) {
	whole, own := w.inclusive[w.Root], w.own[path]
	c := call{
		path: path, Name: w.title(path), FullName: text.Clip(text.Safe(w.Tree[path].Name), 400), Colour: w.colours[path],
		URL: w.link(w.Root, path), Depth: depth, Y: depth * flameRow, Chosen: path == w.Path,
		Start: start / whole, Share: w.inclusive[path] / whole, Total: w.Metric.word(w.inclusive[path]),
	}
	if own.Sum > 0 {
		c.Own, c.Peak = w.Metric.word(own.Sum), fmt.Sprintf("%s on %s %d", w.Metric.word(own.Max), w.Noun(), own.MaxRank)
	}
	w.Calls, w.Height = append(w.Calls, c), max(w.Height, c.Y+flameRow)
	slices.SortFunc(w.children[path], func(a, b int) int { return cmp.Or(cmp.Compare(w.inclusive[b], w.inclusive[a]), cmp.Compare(a, b)) })
	for _, child := range w.children[path] {
		if depth > 0 && w.inclusive[child] < leastShare*whole || len(w.Calls) >= maxCalls || depth == maxDepth {
			w.Left++
			continue
		}
		w.visit(child, depth+1, start)
		start += w.inclusive[child]
	}
}

// tellApart gives calls of one name the callers in which they differ, and overloads their whole names, as a report does.
// The levels of a recursion differ only in depth, which their indentation shows.
func (w *treeWalk) tellApart() {
	const widest = 100
	var stack []string
	names, alike := make([][]string, len(w.Calls)), map[string][][]string{}
	for i, c := range w.Calls {
		name := w.Tree[c.path].Name
		if stack = append(stack[:c.Depth], name); !slices.Contains(stack[:c.Depth], name) {
			names[i] = slices.Clone(stack)
			alike[c.Name] = append(alike[c.Name], names[i])
		}
	}
	for i := range w.Calls {
		c := &w.Calls[i]
		if names[i] == nil || len(alike[c.Name]) < 2 {
			continue
		}
		apart := text.CallPathAmong(names[i], alike[c.Name], 1)
		if callers, same := strings.CutPrefix(apart, w.name(c.path)+" in "); same {
			c.Callers = text.Clip("in "+callers, widest)
		} else if apart != w.name(c.path) {
			c.Name = apart
		}
	}
}

// Indent is the width of the space before a call's name in the table.
func (c call) Indent() int { return 14 * c.Depth }
