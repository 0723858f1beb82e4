package web

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"longpole/internal/text"
)

// Charts are SVG without styles, which the policy forbids. Positions are shares of the plot, from its top left.

// bar is a row of the template "bars", which takes a slice of them.
type bar struct {
	Label, Note, Value string
	// URL may be empty, and so may Colour, which is a class of palette.css.
	URL, Colour string
	// Share is the bar's length, from 0 to 1.
	Share float64
}

// series is one line of a chart. Its points ascend in X.
type series struct {
	Name   string
	Points []point
	// Colour is a class of palette.css, or empty for the next one. A reference line is Dashed.
	Colour string
	Dashed bool
}

type point struct{ X, Y float64 }

// axis says how a chart shows one coordinate.
type axis struct {
	Title string
	// Format words a value, as text.Seconds and text.Percent do. It may be nil.
	Format func(float64) string
	// Mark words a value on the axis itself, if Format's words are too long for that.
	Mark func(float64) string
	// Log has a mark at powers of two, as suits counts of ranks. Any other axis of Y includes 0.
	Log bool

	low, high float64
}

type mark struct {
	At    float64
	Label string
}

// axes is for the template "axes".
type axes struct {
	XTitle, YTitle string
	X, Y           []mark
}

// Margin is the class that makes room for the longest label of Y.
func (a axes) Margin() string {
	longest := 0
	for _, m := range a.Y {
		longest = max(longest, text.Width(m.Label))
	}
	switch {
	case longest > 11:
		return "widest"
	case longest > 7:
		return "wide"
	}
	return ""
}

// chart is for the template "chart".
type chart struct {
	axes
	Lines []chartLine
}

type chartLine struct {
	series
	// Path is drawn on a plane of 1,000 by 1,000.
	Path string
	Dots []dot
}

type dot struct {
	point
	Title string
}

// dottedPoints is the most points of a line that each get a dot.
const dottedPoints = 48

// lineChart leaves out points that its axes cannot show, and returns nil if none is left.
func lineChart(x, y axis, all ...series) *chart {
	x.low, x.high, y.low, y.high = math.Inf(1), math.Inf(-1), math.Inf(1), math.Inf(-1)
	for _, s := range all {
		for _, p := range s.Points {
			if x.shows(p.X) && y.shows(p.Y) {
				x.low, x.high, y.low, y.high = min(x.low, p.X), max(x.high, p.X), min(y.low, p.Y), max(y.high, p.Y)
			}
		}
	}
	if x.low > x.high {
		return nil
	}
	c := &chart{axes: newAxes(&x, &y)}
	for i, s := range all {
		line, path, command := chartLine{series: s}, strings.Builder{}, 'M'
		if s.Colour == "" {
			line.Colour = fmt.Sprint("s", i%seriesColours)
		}
		for _, p := range s.Points {
			if !x.shows(p.X) || !y.shows(p.Y) {
				continue
			}
			at := point{x.at(p.X), 1 - y.at(p.Y)}
			fmt.Fprintf(&path, "%c%.1f %.1f", command, 1000*at.X, 1000*at.Y)
			if command = 'L'; len(s.Points) <= dottedPoints && !s.Dashed {
				line.Dots = append(line.Dots, dot{at, fmt.Sprintf("%s at %s: %s", s.Name, x.word(p.X), y.word(p.Y))})
			}
		}
		line.Path = path.String()
		c.Lines = append(c.Lines, line)
	}
	return c
}

// seriesColours is how many classes s0, s1, ... the palette has.
const seriesColours = 6

// newAxes widens y to round values.
func newAxes(x, y *axis) axes {
	if !y.Log {
		y.low, y.high = min(y.low, 0), max(y.high, 0)
	}
	x.spread()
	if y.spread(); !y.Log {
		step := roundStep((y.high - y.low) / 5)
		y.low, y.high = step*math.Floor(y.low/step+1e-9), step*math.Ceil(y.high/step-1e-9)
	}
	a := axes{x.Title, y.Title, x.marks(8), y.marks(5)}
	for i := range a.Y {
		a.Y[i].At = 1 - a.Y[i].At
	}
	return a
}

// spread gives some width to an axis that has one value.
func (a *axis) spread() {
	switch {
	case a.high-a.low > 1e-12*math.Abs(a.high):
	case a.Log:
		a.low, a.high = a.low/2, a.high*2
	default:
		a.high += max(1, math.Abs(a.high))
	}
}

func (a *axis) shows(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) && (v > 0 || !a.Log) }

func (a *axis) at(v float64) float64 {
	if a.Log {
		return math.Log(v/a.low) / math.Log(a.high/a.low)
	}
	return (v - a.low) / (a.high - a.low)
}

func (a *axis) word(v float64) string {
	if a.Format == nil {
		return strconv.FormatFloat(v, 'g', 7, 64)
	}
	return a.Format(v)
}

func (a *axis) label(v float64) string {
	if a.Mark != nil {
		return a.Mark(v)
	}
	return a.word(v)
}

func (a *axis) marks(most float64) (marks []mark) {
	low, high, step := a.low, a.high, roundStep((a.high-a.low)/most)
	if a.Log {
		low, high = math.Log2(low), math.Log2(high)
		step = math.Ceil((high - low) / most)
	}
	for n := math.Ceil(low/step - 1e-9); n <= high/step+1e-9; n++ {
		v := n*step + 0 // which turns -0 into 0
		if a.Log {
			v = math.Exp2(v)
		}
		marks = append(marks, mark{a.at(v), a.label(v)})
	}
	if len(marks) < 2 {
		return []mark{{0, a.label(a.low)}, {1, a.label(a.high)}}
	}
	return marks
}

// roundStep is the least of 1, 2 and 5 times a power of ten that is not below least.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}
