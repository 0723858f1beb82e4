package report

import (
	"regexp"
	"slices"
	"strings"

	"longpole/internal/text"
)

// warnings leaves a mark in a report that is saved apart from standard error, where their text goes.
func (w writer) warnings() {
	var kinds []string
	for _, warning := range w.Warnings {
		if !slices.Contains(kinds, warning.Kind) {
			kinds = append(kinds, warning.Kind)
		}
	}
	if _, printed := w.Layout.(*text.Page); printed && len(kinds) > 0 { // Web pages begin with the warnings themselves.
		w.Paragraph("Warnings: ", strings.Join(kinds, ", ")+" (explained on standard error).")
	}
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
