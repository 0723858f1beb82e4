package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

var blindTitles = map[string]string{
	trace.OpenMP.String():     "OpenMP",
	trace.GPU.String():        "GPU calls",
	trace.OneSided.String():   "one-sided calls",
	trace.IO.String():         "I/O",
	trace.Flush.String():      "the recorder writing its buffers",
	trace.Unrecorded.String(): "time with recording switched off",
	trace.Omitted.String():    "calls whose details the trace lacks",
}

func (w writer) blindSpots() {
	var parts []string
	for _, b := range w.NotAnalysed {
		parts = append(parts, fmt.Sprintf("%s, %s of all time (%s)", cmp.Or(blindTitles[b.Kind], b.Kind), text.Percent(b.Share), w.summed(b.Seconds, true)))
	}
	if len(parts) > 0 {
		w.Paragraph("Not analysed: ", strings.Join(parts, "; ")+". It may hide more waiting.")
	}
}

// ClockCorrection says how a job's clocks were corrected, or is empty.
func ClockCorrection(s *result.Summary) string {
	c := s.Clocks
	if !c.Corrected() {
		return ""
	}
	if c.Correction.ViolationsBefore+c.Correction.EarlyCallsBefore == 0 {
		return fmt.Sprintf("corrected %s by up to %s, so that GPUs leave their collectives together.", text.Plural(c.Correction.Clocks, "clock"), text.Seconds(c.Correction.LargestShift))
	}
	left := "the correction leaves none"
	if count := c.Violations + c.EarlyCalls; count > 0 {
		left = fmt.Sprintf("the correction leaves %s, by up to %s", text.Count(count), text.Seconds(max(c.Worst, c.EarlyWorst)))
	}
	return fmt.Sprintf("corrected %s by up to %s. As recorded, %s; %s.", text.Plural(c.Correction.Clocks, "clock"),
		text.Seconds(c.Correction.LargestShift), text.ClockFaults(c.Correction.ViolationsBefore, c.Correction.EarlyCallsBefore), left)
}

func (w writer) clocks() {
	if c := w.Clocks; c.Corrected() {
		w.Paragraph("Clocks: ", ClockCorrection(w.Summary))
	} else if c != nil && c.Violations+c.EarlyCalls > 0 {
		note := fmt.Sprintf("%s, by up to %s (%s in all).",
			text.ClockFaults(c.Violations, c.EarlyCalls), text.Seconds(max(c.Worst, c.EarlyWorst)), text.Seconds(c.Sum+c.EarlySum))
		if !w.Request.CorrectClocks {
			note += " Try --correct-clocks."
		}
		w.Paragraph("Clocks: ", note)
	}
}

// warnings leaves a mark in a report that is saved apart from standard error, where their text goes.
func (w writer) warnings() {
	var kinds []string
	for _, warning := range w.Warnings {
		if !slices.Contains(kinds, warning.Kind) {
			kinds = append(kinds, warning.Kind)
		}
	}
	if len(kinds) == 0 {
		return
	}
	words := strings.Join(kinds, ", ")
	if _, printed := w.Layout.(*text.Page); printed { // Web pages show the warnings themselves.
		words += " (explained on standard error)"
	}
	w.Paragraph("Warnings: ", words+".")
}

func (w writer) stages() {
	if !w.full || len(w.Stages) == 0 {
		return
	}
	var rows [][]string
	for _, s := range w.Stages {
		rows = append(rows, []string{
			s.Stage, text.Count(s.Tasks), text.Seconds(s.Wall), text.Seconds(s.CPU), text.Bytes(s.NATSBytes), text.Bytes(s.ScratchBytes),
		})
	}
	w.Heading("What longpole itself took", " to analyse "+w.Trace)
	w.Table([]text.Column{text.Label, text.Number, text.Number, text.Number, text.Number, text.Number},
		[]string{"stage", "tasks", "wall", "CPU", "NATS", "scratch"}, rows)
}

func (w writer) footer() {
	if w.Job == "" {
		w.Paragraph("", "This job was not stored.")
		return
	}
	w.Paragraph("", "Stored as job "+w.Job+".")
	if next := w.nextStep(); next != "" {
		w.Verbatim("Next: longpole " + next)
	}
}

// nextStep suggests the what-if of the first finding. Where that is too long to read, it refers to it.
func (w writer) nextStep() string {
	const longest = 100
	switch {
	case w.Prediction != nil, w.full && (len(w.Findings) == 0 || len(w.Findings[0].WhatIf) == 0):
		return ""
	case len(w.Findings) == 0 || len(w.Findings[0].WhatIf) == 0:
		return "report " + w.Job + " --full"
	case w.Findings[0].Kind == "hang":
		return "view " + w.Job
	}
	command := "whatif " + w.Job
	for _, argument := range w.Findings[0].WhatIf {
		command += " " + shellQuote(argument)
	}
	if len(command) > longest || command != text.Safe(command) || strings.Contains(command, "'#") {
		return "whatif " + w.Job + " --finding 1"
	}
	return command
}

var shellWord = regexp.MustCompile(`^[\w-][\w=:.@,+-]*$`)

func shellQuote(s string) string {
	if shellWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
