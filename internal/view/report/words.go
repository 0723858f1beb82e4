package report

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// worded is a layout that speaks the words of a run's library.
type worded struct {
	Layout
	summary *result.Summary
}

// Heading leaves the title alone, which may be the name of a file.
func (w worded) Heading(title, rest string)    { w.Layout.Heading(title, w.summary.Say(rest)) }
func (w worded) Paragraph(label, words string) { w.Layout.Paragraph(label, w.summary.Say(words)) }
func (w worded) Strong(label, words string)    { w.Layout.Strong(label, w.summary.Say(words)) }

func (w worded) Table(columns []text.Column, header []string, rows [][]string) {
	for _, row := range rows {
		for i := range row {
			if columns[i] == text.Prose {
				row[i] = w.summary.Say(row[i])
			}
		}
	}
	w.Layout.Table(columns, header, rows)
}

// rankNames tells the library's own names for the ranks: all if they are few or the report is full, or else for those in findings.
func (w writer) rankNames() {
	const few = 6
	var named []string
	for rank, name := range w.RankNames {
		blamed := slices.ContainsFunc(w.Findings, func(f result.Finding) bool { return slices.Contains(f.Ranks, rank) })
		if w.full || len(named) < few && (blamed || w.Ranks <= few) {
			named = append(named, fmt.Sprintf("%d is %s", rank, name))
		}
	}
	if len(named) > 0 {
		w.Paragraph("", "Ranks are numbered as they start: "+strings.Join(named, ", ")+".")
	}
}
