package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Caveat is a sentence or two on a job's figures. Its label may be empty.
type Caveat struct{ Label, Text string }

// Caveats is all that a job says about its own figures. Whatever shows some of them shows these too.
type Caveats struct {
	// Limits say what is wrong with the trace, and which part of it the job covers.
	Limits []Caveat
	// Notes say how far the figures can be trusted.
	Notes []Caveat
}

// CaveatsOf gathers the caveats that a report spreads over its sections and standard error.
func CaveatsOf(s *result.Summary) (c Caveats) {
	c.Limits = append(Warnings(s), coverage(s)...)
	c.Notes = slices.DeleteFunc(append(notes(s), unexplained(s), blindSpots(s), clocks(s)), func(c Caveat) bool { return c.Text == "" })
	return c
}

// Warnings is the part of a job's caveats that a printed report leaves to standard error.
func Warnings(s *result.Summary) (all []Caveat) {
	for _, w := range s.Warnings {
		all = append(all, Caveat{"Warning", sentence(w.Message)})
	}
	return all
}

// CutShort finds the warning that a trace ends before the run did, or lacks part of it.
func CutShort(s *result.Summary) (result.Warning, bool) {
	for _, w := range s.Warnings {
		if slices.Contains([]string{"unfinished-run", "truncated-file", "missing-file", "corrupt-file"}, w.Kind) {
			return w, true
		}
	}
	return result.Warning{}, false
}

// NotesOfRuns gives the notes of several jobs as sentences, each once and after the names of the jobs that have it.
func NotesOfRuns(runs []*result.Summary, called func(run int) string) []string {
	const most = 12
	var distinct []Caveat
	having := map[Caveat][]string{}
	for i, run := range runs {
		for _, c := range CaveatsOf(run).Notes {
			if having[c] == nil {
				distinct = append(distinct, c)
			}
			having[c] = append(having[c], called(i))
		}
	}
	sentences := []string{}
	for _, c := range distinct[:min(len(distinct), most)] {
		who := strings.Join(having[c], ", ")
		if len(having[c]) == len(runs) {
			who = "all runs"
		}
		if c.Label != noteLabel {
			who += ", " + strings.ToLower(c.Label)
		}
		sentences = append(sentences, "In "+who+": "+c.Text)
	}
	if len(distinct) > most {
		sentences = append(sentences, fmt.Sprintf("The jobs' own reports have %s.", text.Plural(len(distinct)-most, "more note")))
	}
	return sentences
}

// All lists the limits, and then the notes.
func (c Caveats) All() []Caveat { return slices.Concat(c.Limits, c.Notes) }

func (w writer) caveat(indent string, c Caveat) {
	if c.Label != "" {
		indent += c.Label + ": "
	}
	if c.Text != "" {
		w.Paragraph(indent, c.Text)
	}
}

// coverage says what the request has left out.
func coverage(s *result.Summary) (all []Caveat) {
	if scope := Scope(s); scope != "" {
		all = append(all, Caveat{Text: "All figures cover only the time " + scope + "."})
	}
	if s.Request.Waits == job.ClassicWaits {
		all = append(all, Caveat{Text: s.Say("Only the classic waits count: those in MPI's messages and collectives.")})
	}
	return all
}

const noteLabel = "Note"

func notes(s *result.Summary) (all []Caveat) {
	for _, caveat := range s.Caveats {
		all = append(all, Caveat{noteLabel, sentence(caveat)})
	}
	return all
}

func unexplained(s *result.Summary) Caveat { return Caveat{"Unexplained", Unexplained(s)} }

var blindTitles = map[string]string{
	trace.OpenMP.String():     "OpenMP",
	trace.GPU.String():        "GPU calls",
	trace.OneSided.String():   "one-sided calls",
	trace.IO.String():         "I/O",
	trace.Flush.String():      "the recorder writing its buffers",
	trace.Unrecorded.String(): "time with recording switched off",
	trace.Omitted.String():    "calls whose details the trace lacks",
}

func blindSpots(s *result.Summary) Caveat {
	var parts []string
	for _, b := range s.NotAnalysed {
		parts = append(parts, fmt.Sprintf("%s, %s of all time (%s)", cmp.Or(blindTitles[b.Kind], b.Kind), text.Percent(b.Share), writer{Summary: s}.summed(b.Seconds, true)))
	}
	if len(parts) == 0 {
		return Caveat{}
	}
	return Caveat{"Not analysed", strings.Join(parts, "; ") + ". It may hide more waiting."}
}

// clockCorrection says how a job's clocks were corrected, or is empty.
func clockCorrection(s *result.Summary) string {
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

func clocks(s *result.Summary) Caveat {
	c, words := s.Clocks, clockCorrection(s)
	if words == "" && c != nil && c.Violations+c.EarlyCalls > 0 {
		words = fmt.Sprintf("%s, by up to %s (%s in all).",
			text.ClockFaults(c.Violations, c.EarlyCalls), text.Seconds(max(c.Worst, c.EarlyWorst)), text.Seconds(c.Sum+c.EarlySum))
		if !s.Request.CorrectClocks {
			words += " Try --correct-clocks."
		}
	}
	return Caveat{"Clocks", words}
}
