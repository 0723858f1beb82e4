package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// region is a function that a what-if can change, named by one of its call paths.
type region struct {
	Path int
	Name string
	// OnPath is its own time on the critical path.
	OnPath float64
}

const listedRegions = 200

func (r *run) regions() ([]region, error) {
	totals, err := r.totals(metric.CriticalPath)
	if err != nil {
		return nil, err
	}
	var regions []region
	index := map[string]int{}
	for path := 1; path < len(r.Tree); path++ {
		if r.colours[path] == "mpi" {
			continue
		}
		name := r.Tree[path].Name
		if _, known := index[name]; !known {
			index[name], regions = len(regions), append(regions, region{Path: path})
		}
		regions[index[name]].OnPath += totals[path].Sum
	}
	slices.SortFunc(regions, func(a, b region) int { return cmp.Or(cmp.Compare(b.OnPath, a.OnPath), cmp.Compare(a.Path, b.Path)) })
	regions = regions[:min(len(regions), listedRegions)]
	for i := range regions {
		regions[i].Name = r.name(regions[i].Path)
	}
	return regions, nil
}

type whatIfPage struct {
	Regions []region
	// Region, Factor and Ranks fill in the form.
	Region  int
	Factor  float64
	Ranks   string
	Earlier []listed
	// Outcome is set on the page of a prediction.
	Outcome *outcome
}

type outcome struct {
	*result.Summary
	Change string
	Path   []hotspot
}

// Bars sets the prediction against the run.
func (o *outcome) Bars() []bar {
	most := max(o.Runtime, o.Predicted)
	return []bar{
		{Label: "measured", Value: text.Seconds(o.Runtime), Colour: "mpi", Share: share(o.Runtime, most)},
		{Label: "predicted", Value: text.Seconds(o.Predicted), Share: share(o.Predicted, most)},
	}
}

// Verdict compares the prediction with the run.
func (o *outcome) Verdict() string {
	switch saved := o.Runtime - o.Predicted; {
	case saved > 1e-9*o.Runtime:
		return text.Percent(share(saved, o.Runtime)) + " shorter"
	case saved < -1e-9*o.Runtime:
		return text.Percent(share(-saved, o.Runtime)) + " longer"
	}
	return "no change"
}

func (r *request) whatIf(of *run) (any, error) {
	p := parameters{request: r}
	body := whatIfPage{Region: p.whole("region", 0, len(of.Tree)), Factor: p.number("factor", 2), Ranks: r.FormValue("ranks")}
	if p.err != nil {
		return nil, p.err
	}
	return r.completeWhatIf(of, body)
}

func (r *request) completeWhatIf(of *run, body whatIfPage) (_ whatIfPage, err error) {
	if body.Regions, err = of.regions(); err != nil {
		return body, err
	}
	all, err := r.backend.List(r.Context())
	if err != nil {
		return body, err
	}
	for _, status := range all {
		if what := status.Request.WhatIf; what != nil && what.Of == of.ID && len(body.Earlier) < jobsPerPage {
			body.Earlier = append(body.Earlier, list(status))
		}
	}
	return body, nil
}

func (r *request) predict(of *run) error {
	r.Body = http.MaxBytesReader(r.w, r.Body, job.MaxSubmission)
	p := parameters{request: r}
	path := p.whole("region", 0, len(of.Tree))
	speedup := job.Speedup{Region: of.Tree[path].Name, Factor: p.number("factor", 0)}
	if !utf8.ValidString(speedup.Region) {
		speedup.Region = of.name(path) // JSON would alter the name itself.
	}
	if ranks := strings.TrimSpace(r.FormValue("ranks")); ranks != "" {
		var err error
		if speedup.Ranks, err = job.ParseRanks(ranks); err != nil {
			p.complain("ranks is wrong: %v", err)
		}
	}
	changes := job.WhatIf{Of: of.ID}
	switch r.FormValue("change") {
	case "network":
		changes.IdealNetwork = true
	case "balance":
		changes.Balance = []string{speedup.Region}
	default:
		changes.Speedups = []job.Speedup{speedup}
	}
	if path == 0 && !changes.IdealNetwork {
		p.complain("region is missing")
	}
	if p.err != nil {
		return p.err
	}
	submission := job.Submission{Request: job.Request{WhatIf: &changes}}
	if err := submission.Check(); err != nil {
		return refusal{http.StatusBadRequest, err}
	}
	status, err := r.backend.Predict(r.Context(), changes)
	if err != nil {
		return err
	}
	return r.redirect("/jobs/" + status.ID)
}

// prediction shows a what-if job that is done, with the form for another.
func (r *request) prediction(status job.Status) error {
	s, _, err := r.backend.Result(r.Context(), status.ID)
	if err != nil {
		return err
	}
	of, err := r.open(status.ID)
	if statusOf(err) == http.StatusNotFound || s.Prediction == nil {
		// The analysis has been removed.
		return r.render(http.StatusOK, page{Template: "report", Title: "What if", Body: blocksOf(s)})
	} else if err != nil {
		return err
	}
	body := whatIfPage{Factor: 2, Outcome: &outcome{
		Summary: s, Change: list(status).ChangeOf(of.Noun()),
		Path: r.hotspots(of, s.PredictedPath, metric.CriticalPath, s.Predicted),
	}}
	if speedups := status.Request.WhatIf.Speedups; len(speedups) > 0 {
		body.Factor = speedups[0].Factor
		body.Region = max(0, slices.IndexFunc(of.Tree, func(p result.CallPath) bool { return p.Name == speedups[0].Region }))
	}
	if body, err = r.completeWhatIf(of, body); err != nil {
		return err
	}
	return r.render(http.StatusOK, page{Template: "whatif", Title: "What if", Run: of, Body: body})
}
