package web

import (
	"cmp"
	"net/http"
	"slices"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

// suggestion is a function that the what-if form offers.
type suggestion struct {
	Selector string
	// OnPath is its own time on the critical path.
	OnPath float64
}

const listedRegions = 200

// selectors gives each name of a region the word that means it alone: its short name, unless another has that too.
func (r *run) selectors() map[string]string {
	selectors, sharing := map[string]string{}, map[string]int{}
	for _, node := range r.Tree[1:] {
		if _, known := selectors[node.Name]; !known {
			selectors[node.Name] = text.ShortName(node.Name)
			sharing[selectors[node.Name]]++
		}
	}
	for name, short := range selectors {
		if sharing[short] > 1 && text.Safe(name) == name {
			selectors[name] = name
		}
	}
	return selectors
}

// suggest lists the program's own functions and its calls, those with most time on the critical path first.
func (r *run) suggest(selectors map[string]string) (regions, calls []suggestion, err error) {
	totals, err := r.totals(metric.CriticalPath)
	if err != nil {
		return nil, nil, err
	}
	list := func(wanted bool) (all []suggestion) {
		index := map[string]int{}
		for path := 1; path < len(r.Tree); path++ {
			if isCall := r.colours[path] == "mpi" || r.Tree[path].Paradigm == trace.GPU; isCall != wanted {
				continue
			}
			selector := selectors[r.Tree[path].Name]
			if _, known := index[selector]; !known {
				index[selector], all = len(all), append(all, suggestion{Selector: selector})
			}
			all[index[selector]].OnPath += totals[path].Sum
		}
		slices.SortStableFunc(all, func(a, b suggestion) int { return cmp.Compare(b.OnPath, a.OnPath) })
		return all[:min(len(all), listedRegions)]
	}
	return list(false), list(true), nil
}

type whatIfPage struct {
	changeForm
	Regions, Calls []suggestion
	// Finding counts from 1, and is set if the form has that one's changes.
	Finding int
	Earlier []listed
	// Outcome is set on the page of a prediction.
	Outcome *outcome
}

// Kinds lists all that the form offers.
func (whatIfPage) Kinds() []job.Change { return job.Changes }

type outcome struct {
	*result.Summary
	Change, Verdict, Workers string
	// Caveats leaves out those of the run, which head the page.
	Caveats []report.Caveat
	Path    []hotspot
}

// Bars sets the prediction against the run.
func (o *outcome) Bars() []bar {
	most := max(o.Runtime, o.Predicted)
	return []bar{
		{Label: "measured", Value: text.Seconds(o.Runtime), Colour: "mpi", Share: share(o.Runtime, most)},
		{Label: "predicted", Value: text.Seconds(o.Predicted), Share: share(o.Predicted, most)},
	}
}

// whatIf shows the form. It starts from a finding's changes, from a call path, or from the form itself with a row more or less.
func (r *request) whatIf(of *run) (_ any, err error) {
	p := parameters{request: r}
	region, body := p.whole("region", 0, len(of.Tree)), whatIfPage{Finding: p.whole("finding", 0, len(of.Summary.Findings)+1)}
	switch {
	case body.Finding > 0:
		var changes job.WhatIf
		if err := of.Summary.AddFinding(&changes, body.Finding); err != nil {
			return nil, refusal{http.StatusBadRequest, err}
		}
		body.changeForm = formOf(&changes)
	case r.FormValue("change") != "":
		body.changeForm = readChangeForm(r.Form)
		if remove := p.whole("remove", -1, len(body.Rows)); remove >= 0 {
			body.Rows = slices.Delete(body.Rows, remove, remove+1)
		} else if r.FormValue("add") != "" {
			body.Rows = append(body.Rows, newChangeRow(""))
		}
	case region > 0:
		body.Rows = []changeRow{newChangeRow(of.selectors()[of.Tree[region].Name])}
	}
	if p.err != nil {
		return nil, p.err
	}
	return r.completeWhatIf(of, body)
}

func (r *request) completeWhatIf(of *run, body whatIfPage) (_ whatIfPage, err error) {
	if body.Regions, body.Calls, err = of.suggest(of.selectors()); err != nil {
		return body, err
	}
	if len(body.Rows) == 0 {
		if body.Rows = []changeRow{newChangeRow("")}; len(body.Regions) > 0 {
			body.Rows[0].Value = body.Regions[0].Selector
		}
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

func (r *request) renderWhatIf(status int, of *run, body whatIfPage) error {
	body, err := r.completeWhatIf(of, body)
	if err != nil {
		return err
	}
	return r.render(status, page{Template: "whatif", Title: "What if", Run: of, Script: "whatif", Body: body})
}

func (r *request) predict(of *run) error {
	r.Body = http.MaxBytesReader(r.w, r.Body, 4*job.MaxSubmission) // A form may spell a byte in three.
	err := r.ParseForm()
	form := readChangeForm(r.PostForm)
	changes, valid := form.parse(of)
	switch {
	case err != nil:
		form.Problem = "the form cannot be read: " + err.Error()
	case len(form.Rows) == 0:
		form.Problem = "choose a change"
	case valid:
		status, err := r.backend.Predict(r.Context(), changes)
		if err == nil {
			return r.redirect("/jobs/" + status.ID)
		}
		form.Problem = err.Error()
		return r.renderWhatIf(statusOf(err), of, whatIfPage{changeForm: form})
	}
	return r.renderWhatIf(http.StatusBadRequest, of, whatIfPage{changeForm: form})
}

// prediction shows a what-if job that is done or has failed, with its changes in the form.
func (r *request) prediction(status job.Status) error {
	body := whatIfPage{changeForm: formOf(status.Request.WhatIf)}
	of, err := r.open(status.ID)
	removed := statusOf(err) == http.StatusNotFound
	switch {
	case err != nil && !removed:
		return err
	case status.State == job.Failed && removed:
		return r.render(http.StatusOK, page{Template: "pending", Title: list(status).Title, Body: list(status)})
	case status.State == job.Failed:
		body.Problem = "the prediction has failed: " + status.Error
		return r.renderWhatIf(http.StatusOK, of, body)
	}
	s, _, err := r.backend.Result(r.Context(), status.ID)
	if err != nil {
		return err
	}
	if removed || s.Prediction == nil {
		return r.render(http.StatusOK, page{Template: "report", Title: "What if", Caveats: report.Caveats{Limits: report.Warnings(s)}, Body: blocksOf(s)})
	}
	shown := of.Caveats().All()
	body.Outcome = &outcome{
		Summary: s, Change: list(status).ChangeOf(of.Noun()), Verdict: report.Outcome(s), Workers: report.UsefulWorkers(s),
		Caveats: slices.DeleteFunc(report.CaveatsOf(s).All(), func(c report.Caveat) bool { return slices.Contains(shown, c) }),
		Path:    r.allHotspots(of, report.PredictedPath(s), metric.CriticalPath, s.Predicted),
	}
	return r.renderWhatIf(http.StatusOK, of, body)
}
