package web

import (
	"strconv"

	"longpole/internal/result"
	"longpole/internal/view/report"
)

func (r *run) hasUserMetrics() bool { return len(r.Summary.Metrics)+len(r.Summary.Alerts) > 0 }

func (*request) userMetrics(of *run) (any, error) {
	return newUserResults(of.Summary.UserMetrics, of.Noun()), nil
}

// userResults is for the template "user-metrics".
type userResults struct {
	// Singles have one value, or none.
	Alerts, Singles, Charted []userEntry
}

type userEntry struct {
	result.UserDefinition
	Value, Words string
	Fired        bool
	Charts       []*chart
}

// listedCases is how many of an alert's cases a page names.
const listedCases = 8

func newUserResults(results result.UserMetrics, rankNoun string) (page userResults) {
	for i := range results.Alerts {
		a := &results.Alerts[i]
		page.Alerts = append(page.Alerts, userEntry{UserDefinition: a.UserDefinition, Words: report.AlertVerdict(a, listedCases, rankNoun), Fired: a.Fired > 0})
	}
	for i := range results.Metrics {
		m := &results.Metrics[i]
		entry := userEntry{UserDefinition: m.UserDefinition}
		entry.Value, entry.Words = report.MetricSummary(m, rankNoun)
		if len(m.Steps) > 1 && m.Slice > 0 {
			entry.Charts = append(entry.Charts, userChart(m, m.Steps, axis{Title: "time, in slices of " + m.Per, Format: userWords("s")}, m.Slice))
		} else if len(m.Steps) > 1 {
			entry.Charts = append(entry.Charts, userChart(m, m.Steps, axis{Title: m.Per, Format: wholeOnly}, 1))
		}
		if len(m.Ranks) > 1 {
			entry.Charts = append(entry.Charts, userChart(m, m.Ranks, axis{Title: rankNoun, Format: wholeOnly}, 1))
		}
		if entry.Charts == nil {
			page.Singles = append(page.Singles, entry)
		} else {
			page.Charted = append(page.Charted, entry)
		}
	}
	return page
}

// userChart draws the points, with their least and greatest values if any pools several that differ.
func userChart(m *result.UserMetric, points []result.UserPoint, x axis, scale float64) *chart {
	lines := []series{{Name: m.Name}, {Name: "greatest", Dashed: true}, {Name: "least", Dashed: true}}
	shown := 1
	for _, p := range points {
		for i, y := range []float64{p.Value, p.Max, p.Min} {
			lines[i].Points = append(lines[i].Points, point{float64(p.First) * scale, y})
		}
		if p.Min != p.Max {
			shown, lines[0].Name = len(lines), "mean"
		}
	}
	return lineChart(x, axis{Title: m.Name, Format: userWords(m.Unit), Mark: func(v float64) string { return report.UserMark(v, m.Unit) }}, lines[:shown]...)
}

func userWords(unit string) func(float64) string {
	return func(v float64) string { return report.UserNumber(v, unit) }
}

// wholeOnly leaves the marks between two steps or ranks unnamed.
func wholeOnly(v float64) string {
	if v != float64(int64(v)) {
		return ""
	}
	return strconv.FormatInt(int64(v), 10)
}
