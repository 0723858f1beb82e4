package report

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// listedCommand is the most columns that a command takes in a list of jobs.
const listedCommand = 60

// Listed is a job in a list.
type Listed[T any] struct {
	Job T
	// Under is set for a what-if that follows the analysis which it replayed.
	Under bool
}

// WhatIfsUnder moves each what-if to just after its analysis, if that is listed. The order is otherwise kept.
func WhatIfsUnder[T any](jobs []T, identify func(T) (id string, whatIf *job.WhatIf)) (list []Listed[T]) {
	analyses, whatIfs := map[string]bool{}, map[string][]Listed[T]{}
	for _, j := range jobs {
		if id, what := identify(j); what == nil {
			analyses[id] = true
		} else {
			whatIfs[what.Of] = append(whatIfs[what.Of], Listed[T]{j, true})
		}
	}
	for _, j := range jobs {
		if id, what := identify(j); what == nil {
			list = append(append(list, Listed[T]{Job: j}), whatIfs[id]...)
			delete(whatIfs, id) // A job file may be listed beside its stored job.
		} else if !analyses[what.Of] {
			list = append(list, Listed[T]{Job: j})
		}
	}
	return list
}

// Jobs lists jobs one to a line, each starting with its id, with times in the given zone.
func Jobs(jobs []*result.Summary, zone *time.Location) string {
	const nameColumn = 5
	rows, named := [][]string{{"JOB", "CREATED", "RANKS", "RUN TIME", "EFFICIENCY", "NAME", "TRACE"}}, false
	for _, l := range WhatIfsUnder(jobs, func(s *result.Summary) (string, *job.WhatIf) { return s.Job, s.Request.WhatIf }) {
		s := l.Job
		runtime, efficiency := s.Runtime, text.Percent(metric.Headline(s.Totals))
		if s.Prediction != nil {
			runtime, efficiency = s.Predicted, "-"
		}
		named = named || s.GivenName() != ""
		rows = append(rows, []string{
			s.Job, s.Created.In(zone).Format("2006-01-02 15:04"), text.Count(s.Ranks), text.Seconds(runtime), efficiency,
			cmp.Or(s.GivenName(), "-"), Entry(s, l.Under),
		})
	}
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if !named {
			row = slices.Delete(row, nameColumn, nameColumn+1)
		}
		for i := range row {
			row[i] = text.Safe(row[i])
		}
		_, _ = io.WriteString(table, strings.Join(row, "\t")+"\n") // A strings.Builder cannot fail.
	}
	_ = table.Flush()
	return out.String()
}

// Entry ends a job's line in a list: About and the recorded command, or for a what-if under its analysis, what it assumed.
func Entry(s *result.Summary, under bool) string {
	switch {
	case under && s.Prediction != nil:
		return "  what if " + assumed(s) + ": " + Outcome(s)
	case under:
		return "  what if " + assumed(s)
	case len(s.Command) > 0:
		return About(s) + ": " + clipMiddle(text.Command(s.Command), listedCommand)
	}
	return About(s)
}

// clipMiddle keeps a command's launcher and its last arguments, in which runs most often differ.
func clipMiddle(command string, width int) string {
	if text.Width(command) <= width {
		return command
	}
	head, tail := strings.TrimSuffix(text.Clip(command, width/3), "..."), strings.TrimPrefix(text.ClipLeft(command, width-width/3), "...")
	// Whole words are left out, unless one fills a part.
	if at := strings.LastIndexByte(head, ' '); at > 0 {
		head = head[:at+1]
	}
	if at := strings.IndexByte(tail, ' '); at >= 0 {
		tail = tail[at:]
	}
	return head + "..." + tail
}

func assumed(s *result.Summary) string {
	return strings.Join(Changes(s.Request.WhatIf, s.Say("rank")), " and ")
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
	if s.Request.WhatIf != nil {
		about += ", if " + assumed(s)
	}
	return about
}

// Title is the job's name with its trace's, or that alone.
func Title(s *result.Summary) string {
	if name := s.GivenName(); name != "" && name != TraceName(s) {
		return name + " (" + TraceName(s) + ")"
	}
	return TraceName(s)
}
