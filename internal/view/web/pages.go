package web

import (
	"maps"
	"net/http"
	"slices"
)

// tabs are the pages of a run, in the order in which they follow its overview.
var tabs = []tab{
	{Page: "timeline", Title: "Timeline", script: "timeline", body: (*request).timeline},

	{Page: "steps", Title: "Steps", shown: (*run).hasSteps, body: (*request).steps},
	{Page: "profile", Title: "Profile", body: (*request).profile},
	{Page: "calls", Title: "Call tree", body: (*request).calls},

	{Page: "messages", Title: "Messages", body: (*request).matrix},
	{Page: "waiting", Title: "Waiting", body: (*request).waiting},
	{Page: "metrics", Title: "Your metrics", shown: (*run).hasUserMetrics, body: (*request).userMetrics},
	{Page: "whatif", Title: "What if", script: "whatif", body: (*request).whatIf},
}

// sections are the links at the top of every page.
var sections = []section{{"/", "Jobs"}}

// routes has the handlers of the tabs and of all other addresses, by the patterns of http.ServeMux.
func routes() map[string]func(*request) error {
	all := map[string]func(*request) error{
		"/":                       (*request).notFound,
		"GET /{$}":                (*request).jobs,
		"POST /{$}":               (*request).submit,
		"POST /uploads/group":     (*request).groupFiles,
		"GET /jobs/{job}":         (*request).job,
		"POST /jobs/{job}/cancel": (*request).cancel,
		"POST /jobs/{job}/delete": (*request).remove,

		"GET /jobs/{job}/frame":        ofRun((*request).frame),
		"GET /jobs/{job}/chain":        ofRun((*request).chain),
		"GET /jobs/{job}/findings/{n}": ofRun((*request).moment),

		"GET /jobs/{job}/source/{path}": ofRun((*request).source),

		"POST /jobs/{job}/whatif": ofRun((*request).predict),
		"GET /compare":            orChoice("Compare", (*request).compare),
		"GET /scaling":            orChoice("Scaling", (*request).scaling),
	}
	for _, t := range tabs {
		all["GET /jobs/{job}/"+t.Page] = ofRun(t.serve)
	}
	return all
}

func (*request) notFound() error { return refuse(http.StatusNotFound, "there is no such page") }

type section struct{ URL, Title string }

// tab is a page about one run, with an entry in the run's navigation.
type tab struct {
	// Page names its template and ends its URL.
	Page, Title string
	// script names a module in static, if the page needs one.
	script string
	// shown is nil if every run has the tab.
	shown func(*run) bool
	// body returns what the template finds in .Body.
	body func(*request, *run) (any, error)
}

// serve answers a wrong parameter with the page as it is without that one, or failing that without any, and the complaint.
func (t tab) serve(r *request, of *run) (err error) {
	const mostTries = 12
	p, status := page{Template: t.Page, Title: t.Title, Run: of, Script: t.script}, http.StatusOK
	if p.Body, err = t.body(r, of); statusOf(err) == http.StatusBadRequest {
		p.Problem, status = err.Error(), http.StatusBadRequest
		names := slices.Sorted(maps.Keys(r.URL.Query()))
		for i := 0; i < min(len(names), mostTries) && statusOf(err) == status; i++ {
			p.Body, err = t.body(r.without(names[i]), of)
		}
		if statusOf(err) == status {
			p.Body, err = t.body(r.without(names...), of)
		}
	}
	if err != nil {
		return err
	}
	return r.render(status, p)
}

// without copies a request, less some parameters of its address.
func (r *request) without(names ...string) *request {
	query, less := r.URL.Query(), *r
	for _, name := range names {
		query.Del(name)
	}
	less.Request = r.Clone(r.Context())
	less.URL.RawQuery, less.Form = query.Encode(), query
	return &less
}

// Tabs lists those that the run has.
func (r *run) Tabs() []tab {
	return slices.DeleteFunc(slices.Clone(tabs), func(t tab) bool { return t.shown != nil && !t.shown(r) })
}
