package web

import (
	"fmt"
	"math"
)

// mostColumns keeps a column a few pixels wide.
const mostColumns = 256

// columnChart is a value for each rank or step, for the template "columns".
type columnChart struct {
	// Top labels the greatest value, and Left and Right the first and the last.
	Top, Left, Right string
	// LineTop is where a dashed line is drawn, as a share of the height from the top.
	LineTop float64
	// Group is how many values a column stands for.
	Group   int
	Columns []column
}

// column reaches up to the greatest of its values, so that no single one is lost.
type column struct {
	X, Width, Top, Most, LeastTop, Least float64
	Title, URL                           string
}

// newColumnChart passes over values that are NaN. describe names the one at a position, and says where it leads.
func newColumnChart(values []float64, line float64, word func(float64) string, describe func(int) (name, url string)) columnChart {
	_, top := extremes(values)
	most, count := values[top], float64(len(values))
	c := columnChart{Top: word(most), LineTop: 1 - share(line, most), Group: (len(values)-1)/mostColumns + 1}
	c.Left, _ = describe(0)
	c.Right, _ = describe(len(values) - 1)
	for first := 0; first < len(values) && most > 0; first += c.Group {
		group := values[first:min(len(values), first+c.Group)]
		least, greatest := extremes(group)
		if math.IsNaN(group[greatest]) {
			continue
		}
		low, high := group[least]/most, group[greatest]/most
		name, url := describe(first + greatest)
		c.Columns = append(c.Columns, column{
			X: float64(first) / count, Width: float64(len(group)) / count, Top: 1 - high, Most: high, LeastTop: 1 - low, Least: low,
			Title: name + ": " + word(group[greatest]), URL: url,
		})
	}
	return c
}

// extremes finds the first of the least and of the greatest values. They are NaN only if all are.
func extremes(values []float64) (least, most int) {
	for i, v := range values {
		if v < values[least] || math.IsNaN(values[least]) {
			least = i
		}
		if v > values[most] || math.IsNaN(values[most]) {
			most = i
		}
	}
	return least, most
}

// rankURL shows a rank among its neighbours in the timeline.
func (r *run) rankURL(rank int) string {
	first := max(0, min(rank-framedRanks/2, r.Summary.Ranks-framedRanks))
	return fmt.Sprintf("%s?ranks=%d-%d", r.URL("timeline"), first, min(first+framedRanks, r.Summary.Ranks)-1)
}
