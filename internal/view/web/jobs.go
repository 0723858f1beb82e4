package web

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// listed is a job in the list.
type listed struct {
	job.Status
	Title string
	// Under is set for a what-if that follows its analysis.
	Under bool
}

func list(status job.Status) listed {
	name := report.TraceName(&result.Summary{Trace: source.Name(status.Request.Trace)})
	if base := path.Base(status.Request.Trace); !strings.HasPrefix(base, "traces.") {
		name = base
	}
	return listed{Status: status, Title: text.Safe(cmp.Or(status.Name, name))}
}

// Change words what a what-if job assumes.
func (l listed) Change() string { return l.ChangeOf("rank") }

// ChangeOf is Change with the run's word for a rank.
func (l listed) ChangeOf(rank string) string {
	if l.Request.WhatIf == nil {
		return ""
	}
	return strings.Join(report.Changes(l.Request.WhatIf, rank), "; ")
}

// Predicted is 0 unless the job is a what-if that is done.
func (l listed) Predicted() float64 {
	if l.Result == nil || l.Result.Predicted == nil {
		return 0
	}
	return *l.Result.Predicted
}

// Scope says which part of its run the job covers, unless that is all.
func (l listed) Scope() string { return report.Scope(&result.Summary{Request: l.Request}) }

// matches reports whether each of some words, in lower case, is part of what is known of the job.
func (l listed) matches(words []string) bool {
	about := []string{l.ID, l.Title, source.Name(l.Request.Trace), l.Owner, string(l.State), l.Error, l.Scope(), l.Change()}
	for key, value := range l.Labels {
		about = append(about, key+"="+value)
	}
	if l.Result != nil {
		about = append(about, l.Result.Finding, text.Command(l.Result.Command))
	}
	all := strings.ToLower(strings.Join(about, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
}

const jobsPerPage = 100

type jobsPage struct {
	Jobs   []listed
	Search string
	// Jobs holds the First to the Last of those that were Found, counted from 1.
	First, Last, Found int
	// Newer and Older are the addresses of the pages beside this one, if there are any.
	Newer, Older string
	// Busy is set while any of Jobs may change.
	Busy   bool
	Upload string
	Form   *traceForm
}

func (r *request) jobs() error { return r.showJobs(http.StatusOK, r.newTraceForm()) }

func (r *request) showJobs(status int, form *traceForm) error {
	found, err := r.backend.List(r.Context())
	if err != nil {
		return err
	}
	body := jobsPage{Search: strings.TrimSpace(r.FormValue("search")), Upload: UploadPath, Form: form}
	if words := strings.Fields(strings.ToLower(body.Search)); len(words) > 0 {
		found = slices.DeleteFunc(found, func(s job.Status) bool { return !list(s).matches(words) })
	}
	p := parameters{request: r}
	skip := p.whole("skip", 0, 1<<30)
	if p.err != nil {
		return p.err
	}
	if skip >= len(found) { // The last page's jobs have been deleted.
		skip = max(0, len(found)-1) / jobsPerPage * jobsPerPage
	}
	body.First, body.Last, body.Found = skip+1, min(len(found), skip+jobsPerPage), len(found)
	if skip > 0 {
		body.Newer = jobsURL(body.Search, skip-jobsPerPage)
	}
	if body.Last < len(found) {
		body.Older = jobsURL(body.Search, body.Last)
	}
	// Each page is ordered by itself, so that a new what-if of an old job is still on the first.
	for _, l := range report.WhatIfsUnder(found[skip:body.Last], func(s job.Status) (string, *job.WhatIf) { return s.ID, s.Request.WhatIf }) {
		entry := list(l.Job)
		entry.Under = l.Under
		body.Jobs, body.Busy = append(body.Jobs, entry), body.Busy || !l.Job.State.Ended()
	}
	return r.render(status, page{Template: "jobs", Title: "Jobs", Script: "jobs", Body: body})
}

func jobsURL(search string, skip int) string {
	query := url.Values{}
	if search != "" {
		query.Set("search", search)
	}
	if skip > 0 {
		query.Set("skip", strconv.Itoa(skip))
	}
	return (&url.URL{Path: "/", RawQuery: query.Encode()}).String()
}

// pendingPage is a job without a result. Form is set if it has failed, and can be submitted again from there.
type pendingPage struct {
	listed
	Form *traceForm
}

// job shows whatever a job has come to: its progress, its failure, its prediction or its overview.
func (r *request) job() error {
	status, err := r.backend.Status(r.Context(), r.PathValue("job"))
	switch {
	case err != nil:
		return err
	case status.ID != r.PathValue("job"):
		return r.redirect("/jobs/" + status.ID)
	case status.State == job.Failed && status.Request.WhatIf != nil:
		return r.prediction(status)
	case status.State != job.Done:
		return r.render(http.StatusOK, page{Template: "pending", Title: list(status).Title, Body: pendingPage{list(status), r.formOfFailed(status)}})
	case status.Request.WhatIf != nil:
		return r.prediction(status)
	}
	return ofRun((*request).overview)(r)
}

func (r *request) cancel() error {
	if err := r.backend.Cancel(r.Context(), r.PathValue("job")); err != nil {
		return err
	}
	return r.redirect("/")
}

func (r *request) remove() error {
	if err := r.backend.Remove(r.Context(), r.PathValue("job")); err != nil {
		return err
	}
	return r.redirect("/")
}
