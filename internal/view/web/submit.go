package web

import (
	"encoding/json"
	"net/http"
	"path"
	"strconv"
	"strings"

	"longpole/internal/format"
	"longpole/internal/job"
	"longpole/internal/source"
)

// traceForm submits a trace by its path. It holds what the user typed.
type traceForm struct {
	Trace, Name, Phase, Window, Steps string
	// Roots are where a trace may lie. They are nil if it may lie anywhere.
	Roots []string
	// Mistakes is keyed by the fields' names, and by "" for what concerns none of them.
	Mistakes map[string]string
}

// newTraceForm is nil if only uploads can be analysed.
func (r *request) newTraceForm() *traceForm {
	roots, anywhere := r.backend.Roots()
	if len(roots) == 0 && !anywhere {
		return nil
	}
	return &traceForm{Roots: roots, Mistakes: map[string]string{}}
}

// formField is for the template "trace-field".
type formField struct{ Name, Label, Value, Hint, Mistake string }

// Fields lists them in order.
func (f *traceForm) Fields() []formField {
	where := "On the machine that longpole runs on."
	if f.Roots != nil {
		where = "Under " + strings.Join(f.Roots, " or ") + "."
	}
	fields := []formField{
		{Name: "trace", Label: "Path", Value: f.Trace, Hint: "A trace, its folder or an archive. " + where},
		{Name: "name", Label: "Name", Value: f.Name, Hint: "For the list of jobs"},
		{Name: "phase", Label: "Phase", Value: f.Phase, Hint: "Only the time inside this region"},
		{Name: "window", Label: "Window", Value: f.Window, Hint: "Only this time, such as 2s:5s or 2s:"},
		{Name: "steps", Label: "Steps", Value: f.Steps, Hint: "Only these steps, such as 10:20"},
	}
	for i := range fields {
		fields[i].Mistake = f.Mistakes[fields[i].Name]
	}
	return fields
}

// submission reads the fields, and notes the mistakes in them.
func (f *traceForm) submission() job.Submission {
	s := job.Submission{Request: job.NewRequest(f.Trace)}
	s.Phase = f.Phase
	read := func(name, value string, parse func() error) {
		if value == "" {
			return
		}
		if err := parse(); err != nil {
			f.Mistakes[name] = err.Error()
		}
	}
	read("name", f.Name, func() (err error) { s.Name, err = job.ParseName(f.Name); return err })
	read("window", f.Window, func() (err error) { s.Window, err = job.ParseWindow(f.Window); return err })
	read("steps", f.Steps, func() (err error) {
		if s.Steps, err = job.ParseSteps(f.Steps); err != nil {
			return err
		}
		return s.CheckSteps()
	})
	if f.Trace == "" {
		f.Mistakes["trace"] = "give the path of a trace"
	} else if err := s.Check(); err != nil && len(f.Mistakes) == 0 {
		f.Mistakes[""] = err.Error()
	}
	return s
}

// submit starts the analysis that the form asks for, or shows the form again.
func (r *request) submit() error {
	f := r.newTraceForm()
	if f == nil {
		return refuse(http.StatusForbidden, "this service has no trace roots; upload the trace")
	}
	r.Body = http.MaxBytesReader(r.w, r.Body, job.MaxSubmission)
	if err := r.ParseForm(); err != nil {
		return refusal{http.StatusBadRequest, err}
	}
	for name, to := range map[string]*string{"trace": &f.Trace, "name": &f.Name, "phase": &f.Phase, "window": &f.Window, "steps": &f.Steps} {
		*to = strings.TrimSpace(r.PostFormValue(name))
	}
	submission := f.submission()
	if len(f.Mistakes) > 0 {
		return r.showJobs(http.StatusBadRequest, f)
	}
	status, err := r.backend.Submit(r.Context(), submission)
	switch {
	case err == nil:
		return r.redirect("/jobs/" + status.ID)
	case statusOf(err) == http.StatusBadRequest: // All else has been checked.
		f.Mistakes["trace"] = err.Error()
	default:
		f.Mistakes[""] = err.Error()
	}
	return r.showJobs(statusOf(err), f)
}

// formOfFailed fills in the form for a job that has failed, as some mistakes show only in the trace. It is nil if the form cannot ask for that job.
func (r *request) formOfFailed(status job.Status) *traceForm {
	f, asked := r.newTraceForm(), status.Request
	if f == nil || status.State != job.Failed || source.IsUpload(asked.Trace) || asked.WhatIf != nil ||
		asked.Metrics != "" || asked.Waits == job.ClassicWaits || !asked.CorrectClocks || len(status.Labels) > 0 {
		return nil
	}
	f.Trace, f.Name, f.Phase = asked.Trace, status.Name, asked.Phase
	if asked.Phase != "" && strings.Contains(status.Error, strconv.Quote(asked.Phase)) {
		f.Mistakes["phase"] = status.Error
	} else {
		f.Mistakes[""] = status.Error
	}
	if w := asked.Window; w != nil {
		f.Window = strconv.FormatFloat(w.From, 'f', -1, 64) + "s:"
		if w.To > 0 {
			f.Window += strconv.FormatFloat(w.To, 'f', -1, 64) + "s"
		}
	}
	if asked.Steps != nil {
		f.Steps = asked.Steps.String()
	}
	return f
}

// maxFileList is the most bytes that the names of the files in one drop may take.
const maxFileList = 32 << 20

// groupFiles tells static/upload.js which of the files that a user has chosen belong together.
func (r *request) groupFiles() error {
	var names []string
	if err := json.NewDecoder(http.MaxBytesReader(r.w, r.Body, maxFileList)).Decode(&names); err != nil {
		return refuse(http.StatusBadRequest, "the list of files cannot be read (%v); pack a trace of very many files first", err)
	}
	groups, others, err := format.Group(names)
	if err != nil {
		return refusal{http.StatusBadRequest, err}
	}
	type upload struct {
		Filename string   `json:"filename"`
		Name     string   `json:"name"`
		Files    []string `json:"files"`
	}
	uploads, namesakes := []upload{}, map[string]int{}
	for _, group := range groups {
		namesakes[path.Base(group.Path)]++
	}
	for _, group := range groups {
		u := upload{Filename: path.Base(group.Path), Files: group.Files}
		if name, err := job.ParseName(group.Path); err == nil && namesakes[u.Filename] > 1 {
			u.Name = name
		}
		uploads = append(uploads, u)
	}
	return r.reply(http.StatusOK, map[string]any{"uploads": uploads, "others": append([]string{}, others...)})
}
