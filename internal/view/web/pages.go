package web

import (
	"cmp"
	"net/http"
	"slices"
)

// A page adds itself to these lists in an init function of its own file. docs/ui.md has an example.
var (
	// routes is keyed by the patterns of http.ServeMux.
	routes = map[string]func(*request) error{
		"/": func(*request) error { return refuse(http.StatusNotFound, "there is no such page") },
	}
	// sections are the links at the top of every page.
	sections = []section{{"/", "Jobs"}}
	tabs     []tab
)

type section struct{ URL, Title string }

// tab is a page about one run, with an entry in the run's navigation.
type tab struct {
	// Page names its template and ends its URL.
	Page, Title string
	// order places it among the others, which count in tens.
	order int
	// script names a module in static, if the page needs one.
	script string
	// shown is nil if every run has the tab.
	shown func(*run) bool
	// body returns what the template finds in .Body.
	body func(*request, *run) (any, error)
}

func addTab(t tab) {
	tabs = append(tabs, t)
	slices.SortFunc(tabs, func(a, b tab) int { return cmp.Compare(a.order, b.order) })
	routes["GET /jobs/{job}/"+t.Page] = ofRun(t.serve)
}

func (t tab) serve(r *request, of *run) error {
	body, err := t.body(r, of)
	if err != nil {
		return err
	}
	return r.render(http.StatusOK, page{Template: t.Page, Title: t.Title, Run: of, Script: t.script, Body: body})
}

// Tabs lists those that the run has.
func (r *run) Tabs() []tab {
	return slices.DeleteFunc(slices.Clone(tabs), func(t tab) bool { return t.shown != nil && !t.shown(r) })
}
