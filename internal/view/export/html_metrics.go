package export

import (
	"fmt"
	"strconv"

	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// Metric implements report.Charter.
func (p *htmlPage) Metric(m *result.UserMetric, rank string) {
	step := func(n int64) string { return "step " + strconv.FormatInt(n, 10) }
	title := " by step"
	if m.Slice > 0 {
		step, title = func(n int64) string { return text.Seconds(float64(n) * m.Slice) }, " over time"
	}
	for _, c := range []*chart{
		chartOfPoints(m, m.Steps, title, step),
		chartOfPoints(m, m.Ranks, " by "+rank, func(n int64) string { return rank + " " + strconv.FormatInt(n, 10) }),
	} {
		if c != nil {
			p.Blocks = append(p.Blocks, block{Kind: "chart", Chart: c})
		}
	}
}

// chartOfPoints has a column for each point, from 0 to its value, over a paler one that spans the values which it pools.
func chartOfPoints(m *result.UserMetric, points []result.UserPoint, title string, place func(int64) string) *chart {
	if len(points) < 2 {
		return nil
	}
	var low, high float64
	pooled := false
	for _, p := range points {
		low, high, pooled = min(low, p.Min), max(high, p.Max), pooled || p.Min != p.Max
	}
	first, last := points[0].First, points[len(points)-1].Last
	c := &chart{
		Title: text.Safe(m.Name) + title, Left: place(first), Right: place(last),
		Top: report.UserMark(high, m.Unit), Bottom: report.UserMark(low, m.Unit),
	}
	if pooled {
		c.Series = []series{{"mean", "work"}, {"least to greatest", "range"}}
	}
	unit := 1 / float64(last-first+1)
	for _, p := range points {
		x, width := float64(p.First-first)*unit, float64(p.Last-p.First+1)*unit
		span := func(from, to, inset float64, class string) bar {
			// Halves keep the difference of two large values finite.
			height := func(a, b float64) string { return percent(share(a/2-b/2, high/2-low/2)) }
			return bar{percent(x + inset*width), height(high, to), percent(max(1-2*inset, 0.002/width) * width), height(to, from), class}
		}
		col := column{Tip: place(p.First), Bars: []bar{span(min(0, p.Value), max(0, p.Value), 0.075, "work")}}
		if p.Last != p.First {
			col.Tip += " to " + place(p.Last)
		}
		if col.Tip += ": " + report.UserNumber(p.Value, m.Unit); p.Min != p.Max {
			col.Tip += fmt.Sprintf(", from %s to %s", report.UserNumber(p.Min, m.Unit), report.UserNumber(p.Max, m.Unit))
			col.Bars = append(col.Bars, span(p.Min, p.Max, 0.35, "range"))
		}
		c.Columns = append(c.Columns, col)
	}
	return c
}
