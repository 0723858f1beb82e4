package report

import (
	"fmt"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
)

// noticeable is the share of the time from which a brief report has a line for start-up or unexplained time.
const noticeable = 0.01

// Outside words the time before and after the run, or is empty.
func Outside(s *result.Summary) string {
	var parts []string
	if s.StartUp != nil {
		parts = append(parts, s.Sayf("start-up %s before MPI begins", text.Seconds(*s.StartUp)))
	}
	if s.ShutDown != nil {
		parts = append(parts, s.Sayf("shut-down %s after MPI ends", text.Seconds(*s.ShutDown)))
	}
	if s.InitAndFinalize > 0 {
		parts = append(parts, s.Sayf("%s in beginning and ending it", text.Seconds(s.InitAndFinalize)))
	}
	return sentence(strings.Join(parts, ", "))
}

func (w writer) outside() {
	matters := func(seconds *float64) bool { return seconds != nil && (w.full || *seconds >= noticeable*w.Runtime) }
	if matters(w.StartUp) || matters(w.ShutDown) {
		w.Paragraph("  Beside the run time: ", Outside(w.Summary))
	}
}

// Unexplained words the time in blocking calls without a known cause, if it is noticeable.
func Unexplained(s *result.Summary) string {
	const named = 3
	u := s.Unexplained
	if u == nil || u.Share < noticeable || len(u.Calls) == 0 {
		return ""
	}
	var calls []string
	for i, call := range u.Calls[:min(len(u.Calls), named)] {
		if i == 0 || call.Seconds >= u.Seconds/10 {
			calls = append(calls, fmt.Sprintf("%s (%s)", text.CallPath(call.CallPath, 2), text.Seconds(call.Seconds)))
		}
	}
	return fmt.Sprintf("%s of all time (%s) is blocked for no known cause, most in %s. %s",
		text.Percent(u.Share), text.Seconds(u.Seconds), strings.Join(calls, ", "), u.Calls[0].Remedy)
}

func (w writer) unexplained() {
	if words := Unexplained(w.Summary); words != "" {
		w.Paragraph("  Unexplained: ", words)
	}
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
		rows = append(rows, []string{text.Seconds(call.Seconds), w.callPath(call.Place, nil), call.Source, remedy})
	}
	w.Heading("Unexplained time", ": "+text.Seconds(w.Unexplained.Seconds)+" in blocking calls whose cause the trace does not show")
	w.Table([]text.Column{text.Number, text.Path, text.Label, text.Prose}, nil, rows)
}

func (w writer) cores() {
	if c := w.Cores; w.full && c != nil {
		w.Paragraph("Cores: ", fmt.Sprintf("%s on %s ran for %s and waited for a core for %s. Involuntary switches: %s.",
			text.Plural(c.Threads, "thread"), text.Plural(c.CPUs, "CPU"), text.Seconds(c.CPUTime), text.Seconds(c.Waited), text.Count(c.Switches)))
	}
}
