// Package report words a job's summary for someone who has never used a trace analyser.
package report

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// screenHeight is the number of lines that a report should stay within at text.PageWidth.
const screenHeight = 45

// detail says how much a report shows.
type detail struct {
	// findings are listed, and the first few of them explained.
	findings, explained int
	// rows is the length of each table, and curves that of the table of gains.
	rows, curves int
	// least is the share of its table's total below which a row is left out.
	least float64
	full  bool
}

var (
	everything = detail{findings: math.MaxInt, explained: math.MaxInt, rows: math.MaxInt, curves: math.MaxInt, full: true}
	// briefer lists ever shorter forms. The first that fits the screen is used.
	briefer = []detail{
		{findings: 5, explained: 3, rows: 5, curves: 4, least: 0.01},
		{findings: 5, explained: 3, rows: 4, curves: 3, least: 0.01},
		{findings: 4, explained: 2, rows: 3, curves: 3, least: 0.02},
		{findings: 3, explained: 1, rows: 3, curves: 2, least: 0.02},
		{findings: 3, explained: 1, rows: 2, curves: 2, least: 0.02},
		{findings: 2, explained: 1, rows: 2, curves: 1, least: 0.05},
	}
)

// writer adds the sections of one summary to a page.
type writer struct {
	Layout
	*result.Summary
	detail
}

// Brief renders a summary to fit one screen. A narrow style changes the layout, not what is said.
func Brief(s *result.Summary, style text.Style) string {
	var d detail
	// The user's own metrics come on top of the screenful.
	builtIn := *s
	builtIn.UserMetrics = result.UserMetrics{}
	for _, d = range briefer {
		if render(&builtIn, text.Style{}, d).Height() <= screenHeight {
			break
		}
	}
	return render(s, style, d).String()
}

// Full renders all that a summary holds.
func Full(s *result.Summary, style text.Style) string { return render(s, style, everything).String() }

func render(s *result.Summary, style text.Style, d detail) *text.Page {
	page := text.NewPage(style)
	writer{page, s, d}.sections(func(Section) {})
	return page
}

func (w writer) sections(passed func(Section)) {
	w.title()
	if w.Prediction != nil {
		w.prediction()
	} else {
		w.efficiency()
		w.gpus()
		w.outside()
		w.caveat("  ", unexplained(w.Summary))
		passed(AfterEfficiency)
		w.diagnosis()
		w.details(passed)
		UserMetrics(w.Layout, w.UserMetrics, w.full, w.Say("rank"))
	}
	w.stages()
	w.Gap()
	w.caveat("", blindSpots(w.Summary))
	w.resources()
	w.caveat("", clocks(w.Summary))
	w.warnings()
	w.footer()
}

// details are the sections that follow the findings.
func (w writer) details(passed func(Section)) {
	w.structure()
	w.steps()
	w.waiting()
	passed(AfterWaiting)
	w.causes()
	w.threads()
	w.files()
	w.unexplainedCalls()
	w.criticalPath()
	w.gainCurves()
}

// resources are paragraphs on the processes and what they used.
func (w writer) resources() {
	w.rankNames()
	w.peakMemory()
	w.cores()
	w.counters()
}

// TraceName is a short name for a trace: its folder, with the file's name if that says anything.
func TraceName(s *result.Summary) string {
	folder, file := filepath.Base(filepath.Dir(s.Trace)), filepath.Base(s.Trace)
	if strings.TrimSuffix(file, filepath.Ext(file)) == "traces" && folder != "." && folder != "/" {
		return folder
	}
	return filepath.Join(folder, file)
}

// Scope says which part of the run a job covers, or nothing if all of it.
func Scope(s *result.Summary) string {
	var parts []string
	if s.Request.Phase != "" {
		parts = append(parts, "inside "+text.ShortName(s.Request.Phase))
	}
	if window := s.Request.Window; window != nil {
		end := "the end"
		if window.To > 0 {
			end = fmt.Sprintf("%g s", window.To)
		}
		parts = append(parts, fmt.Sprintf("from %g s to %s", window.From, end))
	}
	if s.Request.Steps != nil {
		parts = append(parts, stepScope(s.Request.Steps))
	}
	return strings.Join(parts, ", ")
}

func (w writer) title() {
	size := []string{text.Plural(w.Ranks, w.Say("rank"))}
	if threads := Threads(w.Summary); threads > 0 {
		size = append(size, text.Plural(threads, "thread"))
	}
	if w.GPUs != nil {
		size = append(size, text.Plural(w.GPUs.Count, "GPU"))
	}
	size = append(size, text.Plural(w.Events, "event"), text.Plural(w.Messages, "message"))
	if w.IsScoped() {
		size[len(size)-1] += " in the whole trace"
	}
	w.Heading(Title(w.Summary), ": "+strings.Join(size, ", "))
	w.command()
	for _, c := range coverage(w.Summary) {
		w.caveat("", c)
	}
}

func (w writer) command() {
	const label = "Command: "
	switch command := text.Command(w.Command); {
	case command == "":
	case w.full:
		w.Paragraph(label, command)
	default:
		w.Paragraph(label, clipMiddle(command, text.PageWidth-len(label)))
	}
}

// share is part/whole, or 0 of nothing.
func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

// timed gives a share of the run time with the time itself, as in "23% (1.20 s)".
func (w writer) timed(seconds float64) string {
	return fmt.Sprintf("%s (%s)", text.Percent(share(seconds, w.Runtime)), text.Seconds(seconds))
}

// depth is how many regions of a call path a table shows.
func (w writer) depth() int {
	if w.full {
		return 8
	}
	return 3
}

// summed gives a sum over the ranks, or over their threads, so that it cannot be taken for the time of one.
func (w writer) summed(seconds float64, threads bool) string {
	switch {
	case threads && w.GPUs != nil:
		return text.Seconds(seconds) + " summed over threads and streams"
	case threads && w.Threads > w.Ranks:
		return text.Seconds(seconds) + " summed over " + text.Plural(w.Threads, "thread")
	case w.Recorded() > 1:
		return text.Seconds(seconds) + " summed over " + text.Plural(w.Recorded(), w.Say("rank"))
	}
	return text.Seconds(seconds)
}

// who names ranks. A brief report only counts those too scattered to list in a column.
func (w writer) who(ranks []int) string {
	const widest = 22
	switch {
	case len(ranks) == 0:
		return ""
	case len(ranks) == w.Ranks && w.Ranks > 1:
		return w.Say("all ranks")
	case !w.full && len(text.NamedRanks(ranks)) > widest:
		return text.Count(len(ranks)) + " of " + text.Plural(w.Ranks, w.Say("rank"))
	}
	return w.Say(text.NamedRanks(ranks))
}

// top returns the hotspots that deserve a row. The first always does.
func (w writer) top(hotspots []result.Hotspot, total float64) []result.Hotspot {
	for i, h := range hotspots {
		if i == w.rows || (i > 0 && h.Seconds < w.least*total) {
			return hotspots[:i]
		}
	}
	return hotspots
}

// measured is hotspots for a list of one metric, or of the kinds of waiting that its rows name.
func (w writer) measured(m metric.ID, hotspots []result.Hotspot, total float64) {
	if layout, ok := w.Layout.(HotspotLayout); ok {
		layout.Hotspots(m, hotspots, total)
	} else {
		w.hotspots(hotspots, total)
	}
}

// hotspots adds a table of time, share, kind of waiting if any, call path, source and ranks.
func (w writer) hotspots(hotspots []result.Hotspot, total float64) {
	var rows [][]string
	hotspots = w.top(hotspots, total)
	for _, h := range hotspots {
		rows = append(rows, []string{
			text.Seconds(h.Seconds), text.Percent(share(h.Seconds, total)), waitTitle(h.Metric),
			h.ShortPath(result.PlacesOf(hotspots), w.depth()), h.Source, w.who(h.Ranks),
		})
	}
	w.Table([]text.Column{text.Number, text.Number, text.Label, text.Path, text.Label, text.Prose}, nil, rows)
}
