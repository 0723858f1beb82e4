package web

import (
	"net/http"
	"slices"
)

// choice is for the template "choice": the jobs to tick for a comparison or a scaling study.
type choice struct {
	Problem string
	// Jobs has the oldest first, as a comparison's A is the first that is ticked.
	Jobs []tickable
}

type tickable struct {
	listed
	Ticked bool
}

// orChoice adapts the handler of a page about several jobs. If they do not make one, it asks again, with the same ticks.
func orChoice(title string, serve func(*request) error) func(*request) error {
	return func(r *request) error {
		mistake := serve(r)
		status := statusOf(mistake)
		if status != http.StatusBadRequest && status != http.StatusNotFound && status != http.StatusConflict {
			return mistake
		}
		all, err := r.backend.List(r.Context())
		if err != nil {
			return err
		}
		body, refs := choice{Problem: mistake.Error()}, r.URL.Query()["job"]
		for _, j := range all {
			ticked := slices.Contains(refs, j.ID) || j.Name != "" && slices.Contains(refs, j.Name)
			if j.Result != nil && j.Request.WhatIf == nil && (ticked || len(body.Jobs) < jobsPerPage) {
				body.Jobs = append(body.Jobs, tickable{list(j), ticked})
			}
		}
		slices.Reverse(body.Jobs)
		return r.render(status, page{Template: "choice", Title: title, Body: body})
	}
}
