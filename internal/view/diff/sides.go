package diff

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/view/report"
)

const (
	// mostRuns bounds a side, whose runs are all in memory.
	mostRuns = 100
	// enoughRuns is how many a side needs before its spread says much.
	enoughRuns = 3
)

// Expand lists the jobs that an argument stands for. It may have several, with commas between them, and a name stands for
// all the runs that have it: of each trace its newest analysis. jobs come newest first. What names none of them is passed on.
func Expand(arg string, jobs []job.Status) (refs []string, err error) {
	named := func(name string) (ids []string) {
		traces := map[string]bool{}
		for _, j := range jobs {
			if j.ID == name || name == "last" || name == "" {
				return nil
			}
			if j.Name == name && j.Result != nil && j.Request.WhatIf == nil && !traces[j.Result.Fingerprint] {
				ids, traces[j.Result.Fingerprint] = append(ids, j.ID), j.Result.Fingerprint != ""
			}
		}
		slices.Reverse(ids)
		return ids
	}
	if refs = named(arg); refs == nil {
		for part := range strings.SplitSeq(arg, ",") {
			switch ids := named(part); {
			case part == "":
				return nil, fmt.Errorf("%.80q has an empty entry; write several jobs as k3f9,7bq2", arg)
			case ids == nil:
				refs = append(refs, part)
			default:
				refs = append(refs, ids...)
			}
		}
	}
	if len(refs) > mostRuns {
		return nil, fmt.Errorf("%.80q stands for %d runs, and a side may have %d", arg, len(refs), mostRuns)
	}
	return refs, nil
}

// Side describes A or B. Job, Trace and Ranks are those of its first run.
type Side struct {
	Job   string `json:"job"`
	Trace string `json:"trace"`
	Ranks int    `json:"ranks"`
	// Name is set if all its jobs have the same.
	Name string   `json:"name,omitempty"`
	Jobs []string `json:"jobs"`

	letter string
	runs   []*result.Summary
}

func newSide(letter string, runs []*Profile) (Side, error) {
	if len(runs) == 0 {
		return Side{}, fmt.Errorf("%s has no job", letter)
	}
	first := runs[0].Summary
	side := Side{Job: first.Job, Trace: first.Trace, Ranks: first.Ranks, Name: first.GivenName(), letter: letter}
	for _, run := range runs {
		if slices.Contains(side.Jobs, run.Summary.Job) {
			return side, fmt.Errorf("job %s is given twice for %s; a what-if stands for the analysis that it replayed", run.Summary.Job, letter)
		}
		if run.Summary.GivenName() != side.Name {
			side.Name = ""
		}
		side.Jobs, side.runs = append(side.Jobs, run.Summary.Job), append(side.runs, run.Summary)
	}
	return side, nil
}

// distinct lists what the side's runs have of something, each once.
func (s Side) distinct(of func(*result.Summary) string) (all []string) {
	for _, run := range s.runs {
		if value := of(run); !slices.Contains(all, value) {
			all = append(all, value)
		}
	}
	return all
}

func (s Side) rankWord() string { return s.runs[0].Say("rank") }

// called names one of the side's runs.
func (s Side) called(run *result.Summary) string {
	if len(s.runs) == 1 {
		return s.letter
	}
	return "job " + run.Job + " of " + s.letter
}

const wholeRun = "the whole run"

func scope(s *result.Summary) string {
	asked := result.Summary{Request: s.Request}
	if w := s.Request.Window; w != nil && *w == (job.Window{}) {
		asked.Request.Window = nil
	}
	if scope := report.Scope(&asked); scope != "" {
		return scope
	}
	return wholeRun
}

// differing words something that not all the runs have alike, or is empty.
func (d *Diff) differing(of func(*result.Summary) string) string {
	a, b := d.A.distinct(of), d.B.distinct(of)
	if len(a) == 1 && slices.Equal(a, b) {
		return ""
	}
	return fmt.Sprintf("(A: %s; B: %s)", strings.Join(a, " or "), strings.Join(b, " or "))
}

// OnBothSides finds a job that is among the runs of both A and B.
func (d *Diff) OnBothSides() (id string, found bool) {
	for _, id := range d.A.Jobs {
		if slices.Contains(d.B.Jobs, id) {
			return id, true
		}
	}
	return "", false
}

// Comparable returns why the run times cannot show whether B is a regression, or nil.
func (d *Diff) Comparable() error {
	if id, found := d.OnBothSides(); found {
		return fmt.Errorf("A and B are both job %s", id) //nolint:staticcheck // A is a name.
	}
	return d.unlike()
}

// unlike returns why the run times do not measure the same thing, or nil.
func (d *Diff) unlike() error {
	if scopes := d.differing(scope); scopes != "" {
		return fmt.Errorf("the jobs cover different parts of their runs %s", scopes)
	}
	for _, side := range []Side{d.A, d.B} {
		for _, run := range side.runs {
			if _, short := report.CutShort(run); short {
				return fmt.Errorf("the trace of %s is cut short", side.called(run))
			}
		}
	}
	if !slices.ContainsFunc(slices.Concat(d.A.runs, d.B.runs), func(s *result.Summary) bool { return !s.FillsWindow() }) {
		return errors.New("all runs fill the window")
	}
	return nil
}

func (d *Diff) note(format string, arguments ...any) {
	d.Notes = append(d.Notes, fmt.Sprintf(format, arguments...))
}

func (d *Diff) addNotes() {
	if id, found := d.OnBothSides(); found {
		d.note("Job %s is on both sides.", id)
	}
	if scopes := d.differing(scope); scopes != "" {
		d.note("The jobs cover different parts of their runs %s, so their times may not be comparable.", scopes)
	}
	if sizes := d.differing(size); sizes != "" {
		d.note("The runs differ in size %s. Waiting is compared per %s.", sizes, d.B.rankWord())
	}
	if kinds := d.differing(waitsFollowed); kinds != "" {
		d.note("The jobs follow different kinds of wait %s, so their waiting and critical paths may not be comparable.", kinds)
	}
	d.noteTraces(d.A)
	d.noteTraces(d.B)
	d.noteSpread()
	runs := slices.Concat(d.A.runs, d.B.runs)
	d.Caveats = report.NotesOfRuns(runs, func(i int) string {
		if i < len(d.A.runs) {
			return d.A.called(runs[i])
		}
		return d.B.called(runs[i])
	})
}

func waitsFollowed(s *result.Summary) string {
	if s.Request.Waits == job.AllWaits {
		return job.AllWaits
	}
	return job.ClassicWaits
}

func (d *Diff) noteTraces(side Side) {
	analysedBy := map[string]string{}
	for _, run := range side.runs {
		cut, _ := report.CutShort(run)
		for _, w := range run.Warnings {
			switch w.Kind {
			case cut.Kind:
				d.note("The figures of %s cover only a part of its run: %s.", side.called(run), w.Message)
			case "incomplete-recording":
				d.note("The recording of %s is incomplete: %s.", side.called(run), w.Message)
			default:
				d.note("In %s: %s.", side.called(run), w.Message)
			}
		}
		if other, twice := analysedBy[run.Fingerprint]; twice && run.Fingerprint != "" {
			d.note("Jobs %s and %s analyse the same trace, so they do not show how much the runs of %s vary.", other, run.Job, side.letter)
		}
		analysedBy[run.Fingerprint] = run.Job
	}
}

func (d *Diff) noteSpread() {
	fewer, more := d.A, d.B
	if len(fewer.runs) > len(more.runs) {
		fewer, more = more, fewer
	}
	switch {
	case len(more.runs) == 1:
		d.note("With one run a side, the spread from run to run is unknown, and a small change may be chance. Compare several runs a side to tell.")
	case len(fewer.runs) == 1:
		d.note("%s is one run, so its spread is unknown. It is taken to be that of %s.", fewer.letter, more.letter)
	}
	if len(fewer.runs) == enoughRuns-1 || len(more.runs) == enoughRuns-1 {
		d.note("Two runs say little of the spread, so chance can still pass for a change. Three or more a side are safer.")
	}
}
