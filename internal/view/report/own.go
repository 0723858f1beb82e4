package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// Own adds the results of a metrics file to a layout. With full, it lists every point and case.
func Own(layout Layout, own result.Own, full bool) {
	if len(own.Metrics)+len(own.Alerts) == 0 {
		return
	}
	layout.Heading("Your metrics", "")
	cases := 3
	if full {
		cases = math.MaxInt
	}
	for i := range own.Alerts {
		if a := &own.Alerts[i]; a.Fired > 0 {
			layout.Strong("  ", OwnVerdict(a, cases))
		} else {
			layout.Paragraph("  ", OwnVerdict(a, cases))
		}
	}
	var rows [][]string
	for i := range own.Metrics {
		m := &own.Metrics[i]
		value, spread := OwnSummary(m)
		rows = append(rows, []string{m.Name, value, spread})
	}
	if len(rows) > 0 {
		layout.Table([]text.Column{text.Label, text.Number, text.Prose}, nil, rows)
	}
	for i := range own.Metrics {
		if m := &own.Metrics[i]; full && m.Count > 1 {
			ownPoints(layout, m)
		}
	}
}

// OwnVerdict says in a sentence whether an alert fired, and lists up to so many cases.
func OwnVerdict(a *result.OwnAlert, most int) string {
	switch {
	case a.Checked == 0:
		return "Alert " + a.Name + " had no value to test."
	case a.Fired == 0:
		return fmt.Sprintf("Alert %s did not fire in %s.", a.Name, ownPlaces(&a.OwnDefinition, a.Checked))
	}
	shown := a.Cases[:min(len(a.Cases), most)]
	var cases []string
	for i := range shown {
		cases = append(cases, ownValue(&a.OwnDefinition, &shown[i]))
	}
	if rest := a.Fired - int64(len(shown)); rest > 0 {
		cases = append(cases, "and "+text.Count(rest)+" more")
	}
	where := ""
	if a.Per != "" || a.ByRank {
		where = fmt.Sprintf(" in %s of %s", text.Count(a.Fired), ownPlaces(&a.OwnDefinition, a.Checked))
	}
	return fmt.Sprintf("Alert %s fired%s: %s.", a.Name, where, strings.Join(cases, "; "))
}

// ownPlaces counts the values of a definition by what they are of.
func ownPlaces(d *result.OwnDefinition, n int64) string {
	switch {
	case d.Per == "" && d.ByRank:
		return text.Plural(n, "rank")
	case d.Per == "" || d.ByRank:
		return text.Plural(n, "value")
	case d.Slice > 0:
		return text.Plural(n, "slice")
	}
	return text.Plural(n, "step")
}

// OwnSummary words a metric's value, or the mean of its values and how they spread.
func OwnSummary(m *result.OwnMetric) (value, spread string) {
	if m.Value == nil || m.Lowest == nil || m.Highest == nil {
		return "no value", "no step or rank has all that it needs"
	}
	d, value := &m.OwnDefinition, OwnNumber(*m.Value, m.Unit)
	switch {
	case m.Per == "" && !m.ByRank:
		return value, ""
	case m.Count == 1:
		return value, strings.TrimPrefix(ownValue(d, m.Lowest), value+" ")
	case m.Lowest.Value == m.Highest.Value:
		return value, "in each of " + ownPlaces(d, m.Count)
	}
	return value, fmt.Sprintf("mean of %s; from %s to %s", ownPlaces(d, m.Count), ownValue(d, m.Lowest), ownValue(d, m.Highest))
}

func ownValue(d *result.OwnDefinition, v *result.OwnValue) string {
	words := OwnNumber(v.Value, d.Unit)
	if v.Step != nil && d.Slice > 0 {
		words += " at " + ownStep(d, *v.Step)
	} else if v.Step != nil {
		words += " in step " + ownStep(d, *v.Step)
	}
	if v.Rank != nil {
		words += fmt.Sprintf(" on rank %d", *v.Rank)
	}
	return words
}

func ownStep(d *result.OwnDefinition, step int64) string {
	if d.Slice > 0 {
		return fmt.Sprintf("%.9g s", float64(step)*d.Slice)
	}
	return strconv.FormatInt(step, 10)
}

func ownPoints(layout Layout, m *result.OwnMetric) {
	points, by, d := m.Steps, "step", m.OwnDefinition
	if m.Per == "" {
		points, by = m.Ranks, "rank"
	} else if m.Slice > 0 {
		by = "time"
	}
	var rows [][]string
	pooled := false
	for _, p := range points {
		at := ownStep(&d, p.First)
		if p.Last != p.First {
			at += " to " + ownStep(&d, p.Last)
		}
		pooled = pooled || p.Min != p.Max
		rows = append(rows, []string{at, OwnNumber(p.Value, d.Unit), OwnNumber(p.Min, d.Unit), OwnNumber(p.Max, d.Unit)})
	}
	header := []string{by, "mean", "least", "most"}
	if !pooled {
		header = []string{by, "value"}
		for i := range rows {
			rows[i] = rows[i][:len(header)]
		}
	}
	layout.Heading(m.Name, " = "+m.Expression)
	layout.Table([]text.Column{text.Number, text.Number, text.Number, text.Number}[:len(header)], header, rows)
}

// OwnNumber words a value in the unit of a user's metric.
func OwnNumber(x float64, unit string) string {
	const largest = 1e15
	switch size := math.Abs(x); {
	case x < 0:
		return "-" + OwnNumber(size, unit)
	case size >= largest:
		return strings.TrimSpace(fmt.Sprintf("%.4g %s", x, unit))
	case unit == "s":
		return text.Seconds(size)
	case unit != "":
		return text.Bytes(size) + strings.TrimPrefix(unit, "B")
	case size >= 1000:
		return text.Count(int64(math.Round(size)))
	default:
		return fmt.Sprintf("%.4g", size)
	}
}

// OwnLatest lists each metric's newest value, to end a line of a log.
func OwnLatest(own result.Own) (words string) {
	for i := range own.Metrics {
		if m := &own.Metrics[i]; len(m.Steps) > 0 {
			words += fmt.Sprintf("; %s %s", m.Name, OwnNumber(m.Steps[len(m.Steps)-1].Value, m.Unit))
		} else if m.Value != nil {
			words += fmt.Sprintf("; %s %s", m.Name, OwnNumber(*m.Value, m.Unit))
		}
	}
	return words
}

// OwnNews gives the latest case of an alert that has fired.
func OwnNews(a *result.OwnAlert) string {
	return fmt.Sprintf("Alert %s fired: %s (%s so far).", a.Name, ownValue(&a.OwnDefinition, a.Latest), text.Plural(a.Fired, "time"))
}
