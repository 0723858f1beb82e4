package web

import (
	"cmp"
	"net/http"
	"path"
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

const jobsPerPage = 100

func (r *request) jobs() error {
	all, err := r.backend.List(r.Context())
	if err != nil {
		return err
	}
	p := parameters{request: r}
	skip := min(p.whole("skip", 0, 1<<30), len(all))
	if p.err != nil {
		return p.err
	}
	body := struct {
		Jobs   []listed
		Older  int
		Upload string
		// Busy is set while any of Jobs may change.
		Busy bool
	}{Upload: UploadPath}
	// Each page is ordered by itself, so that a new what-if of an old job is still on the first.
	shown := all[skip:min(len(all), skip+jobsPerPage)]
	for _, l := range report.WhatIfsUnder(shown, func(s job.Status) (string, *job.WhatIf) { return s.ID, s.Request.WhatIf }) {
		entry := list(l.Job)
		entry.Under = l.Under
		body.Jobs, body.Busy = append(body.Jobs, entry), body.Busy || !l.Job.State.Ended()
	}
	if skip+jobsPerPage < len(all) {
		body.Older = skip + jobsPerPage
	}
	return r.render(http.StatusOK, page{Template: "jobs", Title: "Jobs", Script: "jobs", Body: body})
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
		return r.render(http.StatusOK, page{Template: "pending", Title: list(status).Title, Body: list(status)})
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
