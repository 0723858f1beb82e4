package report

import (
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
