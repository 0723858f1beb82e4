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

func (w writer) efficiency() {
	if w.Runtime <= 0 {
		w.Heading("Run time 0 s", ": there is no time between start-up and shutdown to measure.")
		return
	}
	overall, factors, who := metric.Headline(w.Totals), metric.Factors(w.Totals), w.Say("the average rank")
	if w.Teams != nil {
		who = "the average of " + text.Plural(w.Teams.Threads, "thread")
	} else if slices.ContainsFunc(factors, func(f metric.Factor) bool { return f.Name == metric.ThreadsFactor }) {
		who = "the average working thread"
	}
	meaning := w.Sayf(": %s did useful work, outside MPI, for %s.", who, text.Seconds(overall*w.Runtime))
	if w.GPUs != nil {
		meaning = ": the average GPU computed for " + text.Seconds(overall*w.Runtime) + "."
	}
	w.Heading(fmt.Sprintf("Run time %s, efficiency %s", text.Seconds(w.Runtime), text.Percent(overall)), meaning)
	var rows [][]string
	for _, f := range factors {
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

// Gain says in a sentence what fixing one of a job's findings would gain.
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
