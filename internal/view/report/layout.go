package report

import (
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Layout receives a report's words. A *text.Page is one, and documents the methods.
type Layout interface {
	Heading(title, rest string)
	Paragraph(label, text string)
	Strong(label, text string)
	Verbatim(line string)
	Table(columns []text.Column, header []string, rows [][]string)
	Gap()
}

// Charter is a Layout that can draw a user's metric, ahead of the table of its values. rank is the run's word for one.
type Charter interface {
	Metric(m *result.UserMetric, rank string)
}

// HotspotLayout is a Layout that draws the lists of call paths itself.
type HotspotLayout interface {
	Layout
	// Hotspots takes parts of a total of m, or of the kinds of lost time that they name. Causes come with their short-term metric, and hold both costs.
	Hotspots(m metric.ID, hotspots []result.Hotspot, total float64)
}

// The titles of the sections that have a page of their own.
const (
	WaitingTitle = "Time lost to waiting"
	StepsTitle   = "Steps"
	FilesTitle   = "Time in I/O"
)

// Section names a point in a report at which a chart may go.
type Section int

// The sections.
const (
	AfterEfficiency Section = iota
	AfterWaiting
)

// Lay gives all that a summary holds to a layout, and reports each Section as it passes.
func Lay(s *result.Summary, layout Layout, passed func(Section)) {
	writer{layout, s, everything}.sections(passed)
}

// LayDetails gives a layout the sections that follow the findings. Each begins with a heading.
func LayDetails(s *result.Summary, layout Layout) {
	writer{layout, s, everything}.details(func(Section) {})
}

// LayResources gives it the paragraphs on the processes and what they used.
func LayResources(s *result.Summary, layout Layout) { writer{layout, s, everything}.resources() }

// LaySteps gives it what a report says of the steps.
func LaySteps(s *result.Summary, layout Layout) { writer{layout, s, everything}.steps() }
