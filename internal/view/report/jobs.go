package report

import (
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Jobs lists jobs one to a line, each starting with its id, with times in the given zone.
func Jobs(jobs []*result.Summary, zone *time.Location) string {
	rows := [][]string{{"JOB", "CREATED", "RANKS", "RUN TIME", "EFFICIENCY", "TRACE"}}
	for _, s := range jobs {
		runtime, efficiency := s.Runtime, text.Percent(metric.Headline(s.Totals))
		if s.Prediction != nil {
			runtime, efficiency = s.Predicted, "-"
		}
		rows = append(rows, []string{
			s.Job, s.Created.In(zone).Format("2006-01-02 15:04"), text.Count(s.Ranks), text.Seconds(runtime), efficiency, About(s),
		})
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Safe(row[i])
		}
		_, _ = io.WriteString(table, strings.Join(row, "\t")+"\n") // A strings.Builder cannot fail.
	}
	_ = table.Flush()
	return out.String()
}

// About tells a job from others: its trace, and what was asked of it.
func About(s *result.Summary) string {
	about := TraceName(s)
	if scope := Scope(s); scope != "" {
		about += ", " + scope
	}
	if s.Clocks.Corrected() {
		about += ", clocks corrected"
	}
	if what := s.Request.WhatIf; what != nil {
		about += ", if " + strings.Join(Changes(what, s.Say("rank")), " and ")
	}
	return about
}
