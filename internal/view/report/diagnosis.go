package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
)

// Meaning says in seconds what the headline efficiency is.
func Meaning(s *result.Summary) string {
	who, work := s.Say("the average rank"), text.Seconds(metric.Headline(s.Totals)*s.Runtime)
	switch {
	case s.Runtime <= 0:
		return "there is no time between start-up and shutdown to measure."
	case s.GPUs != nil:
		return "the average GPU computed for " + work + "."
	case s.Teams != nil:
		who = "the average of " + text.Plural(s.Teams.Threads, "thread")
	case slices.ContainsFunc(metric.Factors(s.Totals), func(f metric.Factor) bool { return f.Name == metric.ThreadsFactor }):
		who = "the average working thread"
	}
	return s.Sayf("%s did useful work, outside MPI, for %s.", who, work)
}

func (w writer) efficiency() {
	if w.Runtime <= 0 {
		w.Heading("Run time 0 s", ": "+Meaning(w.Summary))
		return
	}
	w.Heading(fmt.Sprintf("Run time %s, efficiency %s", text.Seconds(w.Runtime), text.Percent(metric.Headline(w.Totals))), ": "+Meaning(w.Summary))
	var rows [][]string
	for _, f := range metric.Factors(w.Totals) {
		if value, _ := metric.Value(w.Totals, f.Name); f.Depth > 0 {
			rows = append(rows, []string{strings.Repeat("  ", f.Depth-1) + f.Title, text.Percent(value), w.Say(f.Phrase)})
		}
	}
	w.Table([]text.Column{text.Label, text.Number, text.Prose}, nil, rows)
}

func (w writer) diagnosis() {
	if len(w.Findings) == 0 && w.Verdict == "" && len(w.Caveats) == 0 {
		return
	}
	w.Heading("What to fix", "")
	// The first hot spot is always shown, and stands second to the verdict.
	faults, more := len(w.Faults()), 0
	w.Paragraph("  ", sentence(w.Verdict))
	for i, f := range w.Findings {
		if i >= w.findings && i != faults {
			more++
			continue
		}
		if more > 0 {
			w.skipped(i-more+1, i)
			more = 0
		}
		label := fmt.Sprintf("  %d. ", i+1)
		under := strings.Repeat(" ", len(label))
		if i >= w.explained {
			w.Paragraph(label, sentence(f.Title)+" "+Gain(w.Summary, f))
			continue
		}
		w.Strong(label, sentence(f.Title))
		w.Paragraph(under, sentence(f.Evidence))
		w.Strong(under, Gain(w.Summary, f))
		w.Paragraph(under, sentence(f.Advice))
	}
	if more > 0 {
		w.Paragraph("  ", fmt.Sprintf("... and %s, which --full shows.", text.Plural(more, "more finding")))
	}
	for _, c := range notes(w.Summary) {
		w.caveat("  ", c)
	}
}

// skipped stands for findings between those shown. A finding's number is the same in every report, as whatif --finding takes it.
func (w writer) skipped(first, last int) {
	label := fmt.Sprintf("  %d. ", first)
	if last > first {
		label = fmt.Sprintf("  %d-%d. ", first, last)
	}
	w.Paragraph(label, fmt.Sprintf("(%s, which --full shows.)", text.Plural(last-first+1, "more finding")))
}

// Gain is the sentence on what a finding's fix would save.
func Gain(s *result.Summary, f result.Finding) string {
	bound := ""
	if f.UpperBound {
		bound = "at most "
	}
	return fmt.Sprintf("%s would cut the run by %s%s.", cmp.Or(f.Fix, "Fixing it"), bound, writer{Summary: s}.timed(f.Gain))
}

// sentence adds a missing full stop.
func sentence(s string) string {
	if s == "" || strings.HasSuffix(s, ".") {
		return s
	}
	return s + "."
}

var farmLimits = map[string]string{
	"master":       "The master sets the pace.",
	"longest-task": "The longest task sets the run time.",
	"workers":      "The number of workers sets the run time.",
}

func (w writer) structure() {
	description := cmp.Or(w.Structure.Description, w.Structure.Kind)
	if description == "" {
		return
	}
	w.Heading("Structure", ": "+sentence(description))
	for _, g := range w.Structure.Groups {
		w.Paragraph("  ", fmt.Sprintf("%s: %s, busy for %s of the run.", text.ShortName(g.Function), w.who(g.Ranks), text.Percent(share(g.Busy, w.Runtime))))
	}
	if f := w.Structure.Farm; f != nil {
		w.Paragraph("  ", fmt.Sprintf(
			"%s ran %s of %s to %s (mean %s). The master was busy for %s of the run, and the workers idle for %s. %s",
			text.Plural(f.Workers, "worker"), text.Plural(f.Tasks, w.Say("task")),
			text.Seconds(f.ShortestTask), text.Seconds(f.LongestTask), text.Seconds(f.MeanTask),
			text.Percent(f.MasterUtilisation), text.Percent(f.WorkerIdle), w.Say(farmLimits[f.Limit])))
	}
}
