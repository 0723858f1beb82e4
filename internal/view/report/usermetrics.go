package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// UserMetrics adds the results of a metrics file to a layout. With full, it lists every point and case. rank is the run's word for one.
func UserMetrics(layout Layout, results result.UserMetrics, full bool, rank string) {
	if len(results.Metrics)+len(results.Alerts) == 0 {
		return
	}
	layout.Heading("Your metrics", "")
	cases := 3
	if full {
		cases = math.MaxInt
	}
	for i := range results.Alerts {
		if a := &results.Alerts[i]; a.Fired > 0 {
			layout.Strong("  ", AlertVerdict(a, cases, rank))
		} else {
			layout.Paragraph("  ", AlertVerdict(a, cases, rank))
		}
	}
	var rows [][]string
	for i := range results.Metrics {
		m := &results.Metrics[i]
		value, spread := MetricSummary(m, rank)
		rows = append(rows, []string{m.Name, value, spread})
	}
	if len(rows) > 0 {
		layout.Table([]text.Column{text.Label, text.Number, text.Prose}, nil, rows)
	}
	for i := range results.Metrics {
		if m := &results.Metrics[i]; full && m.Count > 1 {
			userPoints(layout, m, rank)
		}
	}
}

// AlertVerdict says in a sentence whether an alert fired, and lists up to so many cases.
func AlertVerdict(a *result.UserAlert, most int, rank string) string {
	switch {
	case a.Checked == 0:
		return "Alert " + a.Name + " had no value to test."
	case a.Fired == 0:
		return fmt.Sprintf("Alert %s did not fire in %s.", a.Name, userPlaces(&a.UserDefinition, a.Checked, rank))
	}
	shown := a.Cases[:min(len(a.Cases), most)]
	var cases []string
	for i := range shown {
		cases = append(cases, userValue(&a.UserDefinition, &shown[i], rank))
	}
	if rest := a.Fired - int64(len(shown)); rest > 0 {
		cases = append(cases, "and "+text.Count(rest)+" more")
	}
	where := ""
	if a.Per != "" || a.ByRank {
		where = fmt.Sprintf(" in %s of %s", text.Count(a.Fired), userPlaces(&a.UserDefinition, a.Checked, rank))
	}
	return fmt.Sprintf("Alert %s fired%s: %s.", a.Name, where, strings.Join(cases, "; "))
}

// userPlaces counts the values of a definition by what they are of.
func userPlaces(d *result.UserDefinition, n int64, rank string) string {
	switch {
	case d.Per == "" && d.ByRank:
		return text.Plural(n, rank)
	case d.Per == "" || d.ByRank:
		return text.Plural(n, "value")
	case d.Slice > 0:
		return text.Plural(n, "slice")
	}
	return text.Plural(n, "step")
}

// MetricSummary words a metric's value, or the mean of its values and how they spread.
func MetricSummary(m *result.UserMetric, rank string) (value, spread string) {
	if m.Value == nil || m.Lowest == nil || m.Highest == nil {
		return "no value", "no step or " + rank + " has all that it needs"
	}
	d, value := &m.UserDefinition, UserNumber(*m.Value, m.Unit)
	switch {
	case m.Per == "" && !m.ByRank:
		return value, ""
	case m.Count == 1:
		return value, strings.TrimPrefix(userValue(d, m.Lowest, rank), value+" ")
	case m.Lowest.Value == m.Highest.Value:
		return value, "in each of " + userPlaces(d, m.Count, rank)
	}
	return value, fmt.Sprintf("mean of %s; from %s to %s", userPlaces(d, m.Count, rank), userValue(d, m.Lowest, rank), userValue(d, m.Highest, rank))
}

func userValue(d *result.UserDefinition, v *result.UserValue, rank string) string {
	words := UserNumber(v.Value, d.Unit)
	if v.Step != nil && d.Slice > 0 {
		words += " at " + userStep(d, *v.Step)
	} else if v.Step != nil {
		words += " in step " + userStep(d, *v.Step)
	}
	if v.Rank != nil {
		words += fmt.Sprintf(" on %s %d", rank, *v.Rank)
	}
	return words
}

func userStep(d *result.UserDefinition, step int64) string {
	if d.Slice > 0 {
		return fmt.Sprintf("%.9g s", float64(step)*d.Slice)
	}
	return strconv.FormatInt(step, 10)
}

func userPoints(layout Layout, m *result.UserMetric, rank string) {
	points, by, d := m.Steps, "step", m.UserDefinition
	if m.Per == "" {
		points, by = m.Ranks, rank
	} else if m.Slice > 0 {
		by = "time"
	}
	var rows [][]string
	pooled := false
	for _, p := range points {
		at := userStep(&d, p.First)
		if p.Last != p.First {
			at += " to " + userStep(&d, p.Last)
		}
		pooled = pooled || p.Min != p.Max
		rows = append(rows, []string{at, UserNumber(p.Value, d.Unit), UserNumber(p.Min, d.Unit), UserNumber(p.Max, d.Unit)})
	}
	header := []string{by, "mean", "least", "most"}
	if !pooled {
		header = []string{by, "value"}
		for i := range rows {
			rows[i] = rows[i][:len(header)]
		}
	}
	layout.Heading(m.Name, " = "+m.Expression)
	if charter, ok := layout.(Charter); ok {
		charter.Metric(m, rank)
	}
	layout.Table([]text.Column{text.Number, text.Number, text.Number, text.Number}[:len(header)], header, rows)
}

// UserNumber words a value in the unit of a user's metric.
func UserNumber(x float64, unit string) string {
	const largest = 1e15
	switch size := math.Abs(x); {
	case x < 0:
		return "-" + UserNumber(size, unit)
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

// UserMark is UserNumber for an axis, which has no room for many digits.
func UserMark(x float64, unit string) string {
	if math.Abs(x) >= 1e6 && (unit == "" || unit == "s") {
		return strings.TrimSpace(strings.NewReplacer("e+0", "e", "e+", "e").Replace(fmt.Sprintf("%.4g %s", x, unit)))
	}
	return UserNumber(x, unit)
}

// LatestValues lists each metric's newest value, to end a line of a log.
func LatestValues(results result.UserMetrics) (words string) {
	for i := range results.Metrics {
		if m := &results.Metrics[i]; len(m.Steps) > 0 {
			words += fmt.Sprintf("; %s %s", m.Name, UserNumber(m.Steps[len(m.Steps)-1].Value, m.Unit))
		} else if m.Value != nil {
			words += fmt.Sprintf("; %s %s", m.Name, UserNumber(*m.Value, m.Unit))
		}
	}
	return words
}

// AlertNews gives the latest case of an alert that has fired.
func AlertNews(a *result.UserAlert) string {
	return fmt.Sprintf("Alert %s fired: %s (%s so far).", a.Name, userValue(&a.UserDefinition, a.Latest, "rank"), text.Plural(a.Fired, "time"))
}
