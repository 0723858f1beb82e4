package web

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"longpole/internal/text"
	"longpole/internal/view/report"
)

type stepsPage struct {
	Summary card
	Times   columnChart
	Work    *chart
	Table   *sortable
}

func (r *run) hasSteps() bool { return r.Summary.Steps != nil && r.Summary.Request.Phase == "" }

func (r *request) steps(of *run) (any, error) {
	if !of.hasSteps() {
		return nil, refuse(http.StatusNotFound, "the job has no steps: its run has no certain main loop, or it covers a phase or no whole step")
	}
	s := of.Summary
	steps, err := report.ReadSteps(s, of.tables, nil)
	if err != nil {
		return nil, err
	}
	summary, times := cards{request: r, of: of}, make([]float64, len(steps))
	report.LaySteps(s, &summary)
	for i := range steps {
		times[i] = steps[i].Time
	}
	body := stepsPage{Summary: summary.list()[0]}
	body.Times = newColumnChart(times, s.Steps.Typical, text.Seconds, func(i int) (string, string) {
		return fmt.Sprint("step ", steps[i].Step), of.stepURL(&steps[i])
	})
	if len(steps) > 1 {
		body.Work = of.workChart(steps, body.Times.Group)
	}
	if body.Table, err = r.sortable(report.TabulateSteps(s, steps), url.Values{}); err != nil {
		return nil, err
	}
	for i := range body.Table.Rows {
		row := &body.Table.Rows[i]
		row.URL = of.stepURL(&steps[row.index])
	}
	return body, nil
}

// stepURL shows a step in the timeline, around its slowest rank.
func (r *run) stepURL(step *report.StepRow) string {
	return fmt.Sprintf("%s&from=%.9f&to=%.9f", r.rankURL(step.SlowestRank), step.From, step.From+step.Time)
}

// workChart has a point for the mean of each group of steps.
func (r *run) workChart(steps []report.StepRow, group int) *chart {
	most, mean, waiting := series{Name: "most work", Colour: "s0"}, series{Name: "mean work", Colour: "s5"}, series{Name: "mean waiting", Colour: "waiting"}
	for some := range slices.Chunk(steps, group) {
		var sum report.StepRow
		for _, step := range some {
			sum.MostWork, sum.MeanWork, sum.Waiting = sum.MostWork+step.MostWork, sum.MeanWork+step.MeanWork, sum.Waiting+step.Waiting
		}
		at, n := float64(some[0].Step), float64(len(some))
		most.Points = append(most.Points, point{at, sum.MostWork / n})
		mean.Points = append(mean.Points, point{at, sum.MeanWork / n})
		waiting.Points = append(waiting.Points, point{at, r.Summary.PerRank(sum.Waiting) / n})
	}
	// A mark between two steps gets no label.
	number := func(step float64) string {
		if step != float64(int64(step)) {
			return ""
		}
		return text.Count(int64(step))
	}
	return lineChart(axis{Title: "step", Format: number}, axis{Title: "time", Format: text.Seconds}, most, mean, waiting)
}
