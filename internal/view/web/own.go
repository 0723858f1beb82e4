package web

import (
	"strconv"

	"longpole/internal/result"
	"longpole/internal/view/report"
)

func init() {
	addTab(tab{
		Page: "metrics", Title: "Your metrics", order: 45,
		shown: func(of *run) bool { return len(of.Summary.Metrics)+len(of.Summary.Alerts) > 0 },
		body:  func(_ *request, of *run) (any, error) { return newOwnResults(of.Summary.Own, of.Noun()), nil },
	})
}

// ownResults is for the template "own".
type ownResults struct {
	// Singles have one value, or none.
	Alerts, Singles, Charted []ownEntry
}

type ownEntry struct {
	result.OwnDefinition
	Value, Words string
	Fired        bool
	Charts       []*chart
}

// listedCases is how many of an alert's cases a page names.
const listedCases = 8

func newOwnResults(own result.Own, rankNoun string) (page ownResults) {
	for i := range own.Alerts {
		a := &own.Alerts[i]
		page.Alerts = append(page.Alerts, ownEntry{OwnDefinition: a.OwnDefinition, Words: report.OwnVerdict(a, listedCases), Fired: a.Fired > 0})
	}
	for i := range own.Metrics {
		m := &own.Metrics[i]
		entry := ownEntry{OwnDefinition: m.OwnDefinition}
		entry.Value, entry.Words = report.OwnSummary(m)
		if len(m.Steps) > 1 && m.Slice > 0 {
			entry.Charts = append(entry.Charts, ownChart(m, m.Steps, axis{Title: "time, in slices of " + m.Per, Format: ownWords("s")}, m.Slice))
		} else if len(m.Steps) > 1 {
			entry.Charts = append(entry.Charts, ownChart(m, m.Steps, axis{Title: m.Per, Format: wholeOnly}, 1))
		}
		if len(m.Ranks) > 1 {
			entry.Charts = append(entry.Charts, ownChart(m, m.Ranks, axis{Title: rankNoun, Format: wholeOnly}, 1))
		}
		if entry.Charts == nil {
			page.Singles = append(page.Singles, entry)
		} else {
			page.Charted = append(page.Charted, entry)
		}
	}
	return page
}

// ownChart draws the points, with their least and greatest values if any pools several that differ.
func ownChart(m *result.OwnMetric, points []result.OwnPoint, x axis, scale float64) *chart {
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
	return lineChart(x, axis{Title: m.Name, Format: ownWords(m.Unit)}, lines[:shown]...)
}

func ownWords(unit string) func(float64) string {
	return func(v float64) string { return report.OwnNumber(v, unit) }
}

// wholeOnly leaves the marks between two steps or ranks unnamed.
func wholeOnly(v float64) string {
	if v != float64(int64(v)) {
		return ""
	}
	return strconv.FormatInt(int64(v), 10)
}
