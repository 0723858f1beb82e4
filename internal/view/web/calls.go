package web

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"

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
	// spreadColumns is the most columns in the chart of a metric over the ranks.
	spreadColumns = 256
)

// call is a node of the call tree, as both the flame graph and the table show it.
type call struct {
	Name, FullName, Colour, URL string
	Depth, Y                    int
	Start, Share                float64
	Total, Own, Peak            string
	Chosen                      bool
}

type option struct {
	Name, Title string
	Chosen      bool
}

type callsPage struct {
	Metric  metric.Info
	Metrics []option
	Calls   []call
	Height  int
	// Left counts the calls that are not shown but have a caller that is.
	Left int
	// Root is the top of the tree and Path the call whose spread is shown. Above leads to the callers of Root.
	Root, Path int
	// Asked is Path as the address gives it, if it does.
	Asked        string
	Above        []call
	Chosen       place
	Zoom, WhatIf string
	Spread       spread
}

type treeWalk struct {
	*run
	*callsPage
	metric    metric.ID
	own       []result.Total
	inclusive []float64
	children  [][]int
}

func (r *request) calls(of *run) (_ any, err error) {
	m, known := metric.ByName(cmp.Or(r.FormValue("metric"), metric.Time.Name()))
	if !known {
		return nil, refuse(http.StatusBadRequest, "there is no metric %.40q", r.FormValue("metric"))
	}
	p := parameters{request: r}
	body := &callsPage{Metric: m.Info(), Root: p.whole("root", 0, len(of.Tree))}
	if body.Path = p.whole("path", body.Root, len(of.Tree)); p.err != nil {
		return nil, p.err
	}
	for other := range metric.In(of.Summary.Totals) {
		if other == m || of.Summary.Totals[other.Name()] > 0 {
			body.Metrics = append(body.Metrics, option{other.Name(), other.Info().Title, other == m})
		}
	}
	w := treeWalk{run: of, callsPage: body, metric: m, inclusive: make([]float64, len(of.Tree)), children: make([][]int, len(of.Tree))}
	if w.own, err = of.totals(m); err != nil {
		return nil, err
	}
	if body.Asked = r.FormValue("path"); body.Asked == "" && body.Root == 0 && m == metric.Time {
		body.Path = w.mostUneven() // The whole program takes the same time on every rank.
	}
	w.lay()
	body.Chosen = r.place(of, of.Tree.Place(body.Path), m)
	if body.Path == 0 {
		body.Chosen.Label = "the whole program"
	} else if body.Path != body.Root {
		body.Zoom = w.link(body.Path, body.Path)
	}
	if body.Path > 0 && of.colours[body.Path] != "mpi" {
		first := slices.IndexFunc(of.Tree[1:], func(p result.CallPath) bool { return p.Name == of.Tree[body.Path].Name })
		body.WhatIf = fmt.Sprintf("%s?region=%d", of.URL("whatif"), first+1)
	}
	body.Spread, err = of.spread(m, body.Path)
	return body, err
}

// mostUneven is the computation whose own time on one rank is furthest above its mean.
func (w *treeWalk) mostUneven() (found int) {
	most := leastShare * w.Summary.Runtime
	for path := 1; path < len(w.own); path++ {
		if excess := w.own[path].Max - w.Summary.PerRank(w.own[path].Sum); excess > most && w.colours[path] != "mpi" {
			found, most = path, excess
		}
	}
	return found
}

func (w *treeWalk) link(root, path int) string {
	return fmt.Sprintf("%s?metric=%s&root=%d&path=%d", w.URL("calls"), w.metric.Name(), root, path)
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

func (w *treeWalk) lay() {
	for path := len(w.Tree) - 1; path >= 0; path-- {
		if w.inclusive[path] += w.own[path].Sum; path > 0 && w.inclusive[path] > 0 {
			parent := w.Tree[path].Parent
			w.inclusive[parent] += w.inclusive[path]
			w.children[parent] = append(w.children[parent], path)
		}
	}
	const nearest = 6
	for path := w.Root; path > 0; {
		if path = w.Tree[path].Parent; len(w.Above) < nearest || path == 0 {
			w.Above = slices.Insert(w.Above, 0, call{Name: w.title(path), URL: w.link(path, path)})
		}
	}
	if w.inclusive[w.Root] > 0 {
		w.visit(w.Root, 0, 0)
	}
}

func (w *treeWalk) visit(path, depth int, start float64) {
	whole, own := w.inclusive[w.Root], w.own[path]
	c := call{
		Name: w.title(path), FullName: text.Clip(text.Safe(w.Tree[path].Name), 400), Colour: w.colours[path],
		URL: w.link(w.Root, path), Depth: depth, Y: depth * flameRow, Chosen: path == w.Path,
		Start: start / whole, Share: w.inclusive[path] / whole, Total: amount(w.metric, w.inclusive[path]),
	}
	if own.Sum > 0 {
		c.Own, c.Peak = amount(w.metric, own.Sum), fmt.Sprintf("%s on %s %d", amount(w.metric, own.Max), w.Noun(), own.MaxRank)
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

// Indent is the width of the space before a call's name in the table.
func (c call) Indent() int { return 14 * c.Depth }

// spread is a metric over the ranks.
type spread struct {
	Least, Mean, Most   string
	LeastRank, MostRank int
	// MeanTop is where the mean is drawn, as a share of the height from the top.
	MeanTop  float64
	Group    int
	LastRank int
	Columns  []spreadColumn
}

// spreadColumn stands for a group of ranks. It reaches up to the greatest of them, so that no single rank is lost.
type spreadColumn struct {
	X, Width, Top, Most, LeastTop, Least float64
	Title, URL                           string
}

// spread sums a metric over a call path and its callees, rank by rank.
func (r *run) spread(m metric.ID, top int) (spread, error) {
	under := make([]bool, len(r.Tree))
	for path := top; path < len(under); path++ {
		under[path] = path == top || under[r.Tree[path].Parent]
	}
	byRank, sum := make([]float64, r.Summary.Ranks), 0.0
	err := result.ReadRows(r.tables, result.CellTable(m.Name()), func(c result.Cell) error {
		if uint64(c.Path) >= uint64(len(under)) || uint64(c.Rank) >= uint64(len(byRank)) {
			return fmt.Errorf("job %s is damaged: its cells name a call path or a rank that it lacks", r.ID)
		}
		if under[c.Path] {
			byRank[c.Rank], sum = byRank[c.Rank]+c.Value, sum+c.Value
		}
		return nil
	})
	// An unrecorded rank is not the one with the least.
	known := slices.Clone(byRank)
	for _, rank := range r.Summary.Unrecorded {
		if uint(rank) < uint(len(known)) {
			known[rank] = math.Inf(1)
		}
	}
	least, most, mean, ranks := slices.Min(known), slices.Max(byRank), r.Summary.PerRank(sum), float64(len(byRank))
	s := spread{
		Least: amount(m, least), Mean: amount(m, mean), Most: amount(m, most), MeanTop: 1 - share(mean, most),
		LeastRank: slices.Index(known, least), MostRank: slices.Index(byRank, most),
		Group: (len(byRank)-1)/spreadColumns + 1, LastRank: len(byRank) - 1,
	}
	for first := 0; first < len(byRank) && most > 0; first += s.Group {
		group := byRank[first:min(len(byRank), first+s.Group)]
		high := slices.Max(group)
		low := min(high, slices.Min(known[first:first+len(group)]))
		rank := first + slices.Index(group, high)
		from := max(0, min(rank-framedRanks/2, len(byRank)-framedRanks))
		s.Columns = append(s.Columns, spreadColumn{
			X: float64(first) / ranks, Width: float64(len(group)) / ranks,
			Top: 1 - high/most, Most: high / most, LeastTop: 1 - low/most, Least: low / most,
			Title: fmt.Sprintf("%s %d: %s", r.Noun(), rank, amount(m, high)),
			URL:   fmt.Sprintf("%s?ranks=%d-%d", r.URL("timeline"), from, min(from+framedRanks, len(byRank))-1),
		})
	}
	return s, err
}
