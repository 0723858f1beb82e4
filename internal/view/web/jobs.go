package web

import (
	"cmp"
	"math"
	"net/http"
	"path"
	"strings"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/text"
	"longpole/internal/view/diff"
	"longpole/internal/view/report"
)

func init() {
	routes["GET /{$}"] = (*request).jobs
	routes["GET /compare"] = (*request).compare
	routes["GET /jobs/{job}"] = (*request).job
	routes["POST /jobs/{job}/cancel"] = (*request).cancel
	routes["POST /jobs/{job}/delete"] = (*request).remove
}

// listed is a job in the list.
type listed struct {
	job.Status
	Title string
}

func list(status job.Status) listed {
	name := report.TraceName(&result.Summary{Trace: source.Name(status.Request.Trace)})
	if base := path.Base(status.Request.Trace); !strings.HasPrefix(base, "traces.") {
		name = base
	}
	return listed{status, text.Safe(cmp.Or(status.Name, name))}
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
	for _, status := range all[skip:min(len(all), skip+jobsPerPage)] {
		body.Jobs, body.Busy = append(body.Jobs, list(status)), body.Busy || !status.State.Ended()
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

// compared is a figure in two runs.
type compared struct {
	Label, Note string
	diff.Pair
	// Most is the value that fills a bar.
	Most float64
}

func (r *request) compare() error {
	refs := r.URL.Query()["job"]
	if len(refs) != 2 {
		return refuse(http.StatusBadRequest, "choose exactly two jobs to compare")
	}
	var body struct {
		*diff.Diff
		Runs                          [2]*run
		Efficiencies, Waits, Critical []compared
		Runtime                       []compared
	}
	var profiles [2]*diff.Profile
	for i, ref := range refs {
		opened, err := r.open(ref)
		if err == nil {
			profiles[i], err = diff.Load(opened.Summary, opened.tables)
		}
		if err != nil {
			return err
		}
		body.Runs[i] = opened
	}
	d := diff.Compare(profiles[0], profiles[1])
	most := max(d.Runtime.A, d.Runtime.B)
	body.Diff, body.Runtime = d, []compared{{"run time", "", d.Runtime, most}, {"waiting", "mean per rank", d.Waiting, most}}
	for _, part := range d.Outside() {
		body.Runtime = append(body.Runtime, compared{part.Title, "beside the run time", part.Pair, max(most, part.A, part.B)})
	}
	for _, f := range d.Factors {
		body.Efficiencies = append(body.Efficiencies, compared{f.Title, "", d.Efficiencies[f.Name], 1})
	}
	body.Waits, body.Critical = changes(d.Waits, most), changes(d.CriticalPath, most)
	return r.render(http.StatusOK, page{Template: "compare", Title: "Comparison", Body: body})
}

func changes(all []diff.Change, most float64) (rows []compared) {
	for _, c := range all[:min(len(all), listedHotspots)] {
		if math.Abs(c.Change) < leastShare*most {
			continue
		}
		note := text.Safe(c.Source)
		if m, ok := metric.ByName(c.Metric); ok {
			note = m.Info().Title
		}
		rows = append(rows, compared{text.CallPath(c.CallPath, 4), note, c.Pair, most})
	}
	return rows
}

// Shift words a change in seconds, with its sign.
func (c compared) Shift() string {
	if c.Change < 0 {
		return "−" + text.Seconds(-c.Change)
	}
	return "+" + text.Seconds(c.Change)
}
