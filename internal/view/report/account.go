package report

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"longpole/internal/result"
	"longpole/internal/text"
)

// noticeable is the share of the time from which a brief report has a line for start-up or unexplained time.
const noticeable = 0.01

// Outside words the time before and after the run, or is empty.
func Outside(s *result.Summary) string {
	var parts []string
	if s.StartUp != nil {
		parts = append(parts, "start-up "+text.Seconds(*s.StartUp))
	}
	if s.ShutDown != nil {
		parts = append(parts, "shut-down "+text.Seconds(*s.ShutDown))
	}
	if s.InitAndFinalize > 0 {
		parts = append(parts, s.Sayf("starting and ending MPI %s", text.Seconds(s.InitAndFinalize)))
	}
	return sentence(strings.Join(parts, ", "))
}

func (w writer) outside() {
	matters := func(seconds *float64) bool { return seconds != nil && (w.full || *seconds >= noticeable*w.Runtime) }
	if matters(w.StartUp) || matters(w.ShutDown) {
		w.Paragraph("  Not in the run time: ", Outside(w.Summary))
	}
}

// Unexplained words the time in blocking calls without a known cause, if it is noticeable.
func Unexplained(s *result.Summary) string {
	const named = 3
	u := s.Unexplained
	if u == nil || u.Share < noticeable || len(u.Calls) == 0 {
		return ""
	}
	shown := 1
	for shown < min(len(u.Calls), named) && u.Calls[shown].Seconds >= u.Seconds/10 {
		shown++
	}
	var calls []string
	for _, call := range u.Calls[:shown] {
		calls = append(calls, text.Seconds(call.Seconds)+" in "+call.ShortPathWithSite(result.PlacesOf(u.Calls[:shown]), 2))
	}
	return fmt.Sprintf("%s of all time (%s) is blocked for no known cause, including %s. %s",
		text.Percent(u.Share), writer{Summary: s}.summed(u.Seconds, true), strings.Join(calls, ", "), u.Calls[0].Remedy)
}

// unexplainedCalls is for a full report, as is cores.
func (w writer) unexplainedCalls() {
	if !w.full || w.Unexplained == nil {
		return
	}
	var rows [][]string
	for i, call := range w.Unexplained.Calls {
		remedy := call.Remedy
		if i > 0 && remedy == w.Unexplained.Calls[i-1].Remedy {
			remedy = ""
		}
		rows = append(rows, []string{text.Seconds(call.Seconds), call.ShortPath(result.PlacesOf(w.Unexplained.Calls), w.depth()), call.Source, remedy})
	}
	w.Heading("Unexplained time", ": "+w.summed(w.Unexplained.Seconds, true)+", in blocking calls whose cause the trace does not show")
	w.Table([]text.Column{text.Number, text.Path, text.Label, text.Prose}, nil, rows)
}

func (w writer) cores() {
	if c := w.Cores; w.full && c != nil {
		w.Paragraph("Cores: ", fmt.Sprintf("%s could use %s. Summed over the threads, they ran for %s, waited for a core for %s, and had it taken away %s.",
			text.Plural(c.Threads, "thread"), text.Plural(c.CPUs, "CPU"), text.Seconds(c.CPUTime), text.Seconds(c.Waited), text.Plural(c.Switches, "time")))
	}
}

// counters is for a full report too.
func (w writer) counters() {
	c := w.UsefulCounts
	if !w.full || c == nil || w.Prediction != nil {
		return
	}
	words := fmt.Sprintf("%s instructions in %s cycles of useful time, or %.2f a cycle.",
		Large(c.Instructions.Count), Large(c.Cycles.Count), share(c.Instructions.Count, c.Cycles.Count))
	if covered := min(c.Cycles.Coverage, c.Instructions.Coverage); covered < 1-noticeable {
		words += " The readings cover " + text.Percent(covered) + " of that time."
	}
	w.Paragraph("Counters: ", words)
}

// Large words a counter's value, as in "1.20 G".
func Large(count float64) string {
	if count < 1000 {
		return text.Count(int64(count))
	}
	value, prefix := humanize.ComputeSI(count)
	return fmt.Sprintf("%.2f %s", value, prefix)
}
