package web

import (
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// block is a heading, a paragraph or a table of the text report.
type block struct {
	Heading, Text string
	Columns       []text.Column
	Header        []string
	Rows          [][]string
}

// IsNumber reports whether a column of a table holds numbers.
func (b block) IsNumber(column int) bool {
	return column < len(b.Columns) && b.Columns[column] == text.Number
}

// blocks is a report.Layout.
type blocks []block

func blocksOf(s *result.Summary) []block {
	var all blocks
	report.Lay(s, &all, func(report.Section) {})
	return all
}

func (b *blocks) Heading(title, rest string) { *b = append(*b, block{Heading: title, Text: rest}) }
func (b *blocks) Strong(label, words string) { b.Paragraph(label, words) }
func (b *blocks) Verbatim(line string)       { b.Paragraph("", line) }
func (b *blocks) Gap()                       {}

func (b *blocks) Paragraph(label, words string) {
	if words != "" {
		*b = append(*b, block{Text: strings.TrimSpace(label + words)})
	}
}

func (b *blocks) Table(columns []text.Column, header []string, rows [][]string) {
	*b = append(*b, block{Columns: columns, Header: header, Rows: rows})
}

// heading is a report's, for a page. What follows a colon becomes a sentence below it.
type heading struct{ Title, Rest, Lead string }

func newHeading(title, rest string) heading {
	if lead, found := strings.CutPrefix(rest, ": "); found {
		return heading{Title: title, Lead: sentence(lead)}
	}
	return heading{Title: title, Rest: text.Safe(rest)}
}

// card is a section of the report. Its list of call paths comes last.
type card struct {
	Heading  heading
	Blocks   []block
	Hotspots []hotspot
	// More leads to a page on the same subject.
	More *section
}

// cards is a report.HotspotLayout that starts a card at each heading, so the overview has whatever section a report has.
type cards struct {
	// blocks holds those of the last card.
	blocks
	request *request
	of      *run
	all     []card
}

func (c *cards) Heading(title, rest string) {
	c.all = append(c.list(), card{Heading: newHeading(title, rest), More: map[string]*section{
		report.StepsTitle:   {c.of.URL("steps"), "See each step"},
		report.WaitingTitle: {c.of.URL("waiting"), "See it over time"},
		report.FilesTitle:   {c.of.URL("profile") + "?view=io", "See each call site"},
	}[title]})
	c.blocks = nil
}

func (c *cards) Hotspots(m metric.ID, hotspots []result.Hotspot, total float64) {
	c.all[len(c.all)-1].Hotspots = c.request.hotspots(c.of, hotspots, m, total)
}

func (c *cards) list() []card {
	if len(c.all) > 0 {
		c.all[len(c.all)-1].Blocks = c.blocks
	}
	return c.all
}
