package web

import (
	"fmt"
	"net/http"
	"slices"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/profile"
	"longpole/internal/view/report"
)

type overviewPage struct {
	Scope, Meaning, Outside string
	// Threads is 0 unless some rank has several.
	Threads      int
	Findings     []finding
	Efficiencies []efficiency
	Accounts     []account
	// Shape has the sections before that on waiting, and Details the others.
	Shape, Details    []card
	Resources, Report []block
}

type finding struct {
	result.Finding
	Where                  place
	Saving, Moment, WhatIf string
}

func (r *request) overview(of *run) (err error) {
	s := of.Summary
	body := overviewPage{Scope: report.Scope(s), Meaning: report.Meaning(s), Outside: report.Outside(s), Efficiencies: efficienciesOf(s), Report: blocksOf(s)}
	body.Threads = report.Threads(s)
	if body.Accounts, err = of.listAccounts(); err != nil {
		return err
	}
	for i, f := range s.Findings {
		where := r.place(of, f.Place, metric.Time, result.PlacesOf(s.Findings)...)
		body.Findings = append(body.Findings, finding{f, where, report.Gain(s, f), of.URL(fmt.Sprint("findings/", i+1)), of.WhatIfOf(i + 1)})
	}
	details := cards{request: r, of: of}
	report.LayDetails(s, &details)
	all := details.list()
	waiting := slices.IndexFunc(all, func(c card) bool { return c.Heading.Title == report.WaitingTitle })
	body.Shape, body.Details = all[:waiting], all[waiting:]
	report.LayResources(s, (*blocks)(&body.Resources))
	return r.render(http.StatusOK, page{Template: "overview", Title: "Overview", Run: of, Body: body})
}

type efficiency struct {
	metric.Factor
	Value float64
}

func efficienciesOf(s *result.Summary) (found []efficiency) {
	for _, f := range metric.Factors(s.Totals) {
		value, _ := metric.Value(s.Totals, f.Name)
		f.Phrase = s.Say(f.Phrase)
		found = append(found, efficiency{f, value})
	}
	return found
}

// account is a whole with its parts, as a stacked bar and a table.
type account struct {
	ID, Title, Note string
	Seconds         float64
	Rows            []accountRow
}

// accountRow is a part, or without a colour the sum of the Inner ones that follow it.
type accountRow struct {
	report.Part
	Start, Share float64
	Inner        bool
}

func newAccount(id, title, note string, classes []profile.Class) account {
	a, start := account{ID: id, Title: title, Note: note}, 0.0
	for _, c := range classes {
		a.Seconds += c.Seconds
	}
	for _, c := range classes {
		divided := len(c.Parts) > 1 || c.Parts[0].Title != c.Title
		if divided {
			a.Rows = append(a.Rows, accountRow{Part: report.Part{Title: c.Title, Seconds: c.Seconds}, Share: share(c.Seconds, a.Seconds)})
		}
		for _, p := range c.Parts {
			a.Rows = append(a.Rows, accountRow{p, start, share(p.Seconds, a.Seconds), divided})
			start += share(p.Seconds, a.Seconds)
		}
	}
	return a
}

// ungrouped makes a class of each part that has time.
func ungrouped(parts []report.Part) (classes []profile.Class) {
	for _, p := range parts {
		if p.Seconds > 0 {
			classes = append(classes, profile.Class{Title: p.Title, Seconds: p.Seconds, Parts: []report.Part{p}})
		}
	}
	return classes
}

// listAccounts keeps hosts and GPUs apart. They work side by side, so the sum of their times would say little.
func (r *run) listAccounts() ([]account, error) {
	sums, err := r.accounts()
	if err != nil {
		return nil, err
	}
	s, title := r.Summary, "Where the time went"
	if s.GPUs != nil {
		title = "Where the hosts' time went"
	}
	over := text.Plural(s.Recorded(), r.Noun())
	if threads := report.Threads(s); threads > 0 {
		over = text.Plural(threads, "thread")
	}
	note := "Summed over " + over + ", from the first record to the last."
	if report.Scope(s) != "" {
		note = "Summed over " + over + "."
	}
	if between := sums.Threads.Between; between > leastShare*sums.Threads.Recorded {
		note += fmt.Sprintf(" Of this, %s is recorded time, and %s that of threads outside their teams.", text.Seconds(sums.Threads.Recorded), text.Seconds(between))
	}
	return slices.DeleteFunc([]account{
		newAccount("gpus", "Where the GPUs' time went", "Of the mean GPU, from its first work to its last.", ungrouped(report.GPUParts(s))),
		newAccount("streams", "What their streams did", "Summed over all streams, which run side by side. Their idle time is that of the GPUs.", sums.Streams.Classes),
		newAccount("account", title, note, sums.Threads.Classes),
		newAccount("path-parts", "What the critical path consists of", "", ungrouped(report.PathParts(s))),
	}, func(a account) bool { return a.Rows == nil }), nil
}
