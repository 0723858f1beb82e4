package report

import (
	"fmt"
	"slices"
	"strings"

	"longpole/internal/result"
)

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
		w.Paragraph("", w.Say("Ranks are numbered as they start: ")+strings.Join(named, ", ")+".")
	}
}
