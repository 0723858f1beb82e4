package web

import (
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"

	"longpole/internal/text"
	"longpole/internal/view/scaling"
)

// mostInSeries bounds the jobs that one request may open.
const mostInSeries = 64

// scalingBody is for the template "study".
type scalingBody struct {
	*scaling.Study
	Speedup, Causes *chart
	Laggards        []laggardList
	// Query names the jobs, on a page that a server shows.
	Query template.URL
}

type laggardList struct {
	scaling.List
	Chart *chart
}

func (r *request) scaling() error {
	query := r.URL.Query()
	refs, mode := query["job"], scaling.Mode(query.Get("mode"))
	if mode != scaling.Strong && mode != scaling.Weak {
		return refuse(http.StatusBadRequest, "the parameter mode must be strong or weak")
	}
	if len(refs) < 2 || len(refs) > mostInSeries {
		return refuse(http.StatusBadRequest, "choose from 2 to %d jobs for a scaling study", mostInSeries)
	}
	var jobs []scaling.Job
	for _, ref := range refs {
		opened, err := r.open(ref)
		if err != nil {
			return err
		}
		jobs = append(jobs, scaling.Job{Summary: opened.Summary, Tables: opened.tables})
	}
	study, err := scaling.Compare(mode, jobs)
	if errors.Is(err, scaling.ErrSeries) {
		return refusal{http.StatusBadRequest, err}
	} else if err != nil {
		return err
	}
	if query.Get("format") == "csv" {
		r.w.Header().Set("Content-Disposition", `attachment; filename="scaling.csv"`)
		return r.send(http.StatusOK, "text/csv; charset=utf-8", []byte(study.CSV()))
	}
	body := newScalingBody(study)
	body.Query = template.URL(url.Values{"job": refs}.Encode()) //nolint:gosec // It is encoded.
	return r.render(http.StatusOK, page{Template: "scaling", Title: study.Title(), Body: body})
}

// ScalingDocument is a study's page as one file, which needs no server.
func ScalingDocument(study *scaling.Study) (string, error) {
	var styles, html strings.Builder
	for _, name := range []string{"palette", "page", "charts", "scaling"} {
		sheet, err := static.ReadFile("static/" + name + ".css")
		if err != nil {
			return "", err
		}
		styles.Write(sheet)
	}
	err := templates().ExecuteTemplate(&html, "scaling-document", struct {
		Styles template.CSS
		Body   scalingBody
	}{template.CSS(styles.String()), newScalingBody(study)}) //nolint:gosec // The sheets are our own.
	return html.String(), err
}

func newScalingBody(s *scaling.Study) scalingBody {
	size := axis{Title: s.Unit() + "s", Log: true}
	line := func(name string, value func(run int) float64) series {
		l := series{Name: name}
		for i, r := range s.Runs {
			l.Points = append(l.Points, point{float64(r.Cores), value(i)})
		}
		return l
	}
	ideal := line("ideal", func(i int) float64 { return s.Runs[i].IdealSpeedup })
	ideal.Colour, ideal.Dashed = "mpi", true
	body := scalingBody{Study: s, Speedup: lineChart(size, axis{Title: "speed-up", Format: scaling.Times, Log: true},
		line("measured", func(i int) float64 { return s.Runs[i].Speedup }), ideal)}
	var factors []series
	for _, f := range s.Factors {
		l := line(f.Title, func(i int) float64 { return f.Values[i] })
		if f.Depth == 0 {
			l.Colour = "path"
		} else if len(factors) > seriesColours {
			l.Colour = "mpi"
		}
		if f.Depth == 0 || f.IsCause() {
			factors = append(factors, l)
		}
	}
	body.Causes = lineChart(size, axis{Title: "efficiency", Format: text.Percent}, factors...)
	for _, list := range s.Lists() {
		var lines []series
		for _, l := range list.Rows[:min(len(list.Rows), seriesColours)] {
			lines = append(lines, line(l.NameAlone, func(i int) float64 { return (l.Seconds[i] - s.Ideal(l.Seconds[0], s.Runs[i])) / s.Runs[i].Runtime }))
		}
		body.Laggards = append(body.Laggards, laggardList{list, lineChart(size, axis{Title: "excess, as a share of the run time", Format: text.Percent}, lines...)})
	}
	return body
}

// Factor words a cell of the table.
func (scalingBody) Factor(share float64) string { return scaling.Percent(share) }

// Times words a speed-up.
func (scalingBody) Times(factor float64) string { return scaling.Times(factor) }

// Grade is the class of a cell. POP's audits look into any factor below 80%.
func (scalingBody) Grade(share float64) string {
	switch {
	case share < 0.6:
		return "poor"
	case share < 0.8:
		return "fair"
	}
	return ""
}
