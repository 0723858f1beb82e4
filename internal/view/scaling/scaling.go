// Package scaling compares the runs of one program at several sizes. docs/scaling.md defines the figures.
package scaling

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// Mode says how the problem changed with the number of cores.
type Mode string

// The modes.
const (
	// Strong keeps the problem's size.
	Strong Mode = "strong"
	// Weak keeps its size for each core.
	Weak Mode = "weak"
)

// Job is a stored analysis.
type Job struct {
	Summary *result.Summary
	Tables  result.PageReader
}

// Study is what `scaling --json` prints. Every list of figures in it is in the order of Runs.
type Study struct {
	Mode Mode `json:"mode"`
	// Runs ascends in size. The first is the base.
	Runs    []Run    `json:"runs"`
	Factors []Factor `json:"factors"`
	// CallPaths falls short in the mean rank's time, and CriticalPath in the time on the critical path. The worst come first.
	CallPaths    []Laggard `json:"callpaths"`
	CriticalPath []Laggard `json:"critical_path"`
	// Notes are sentences on how far the study can be trusted.
	Notes []string `json:"notes"`
	// Caveats are the notes of the jobs' own reports.
	Caveats []string `json:"caveats"`
	// unlike says why the run times do not measure the same thing, or is empty.
	unlike string
	// say puts prose in the words of the runs' library.
	say func(string) string
}

// Run is one job of a study. Times are seconds.
type Run struct {
	Job   string `json:"job"`
	Name  string `json:"name,omitempty"`
	Trace string `json:"trace"`
	Ranks int    `json:"ranks"`
	// Cores counts the ranks and the threads that join their teams.
	Cores   int     `json:"cores"`
	Runtime float64 `json:"runtime"`
	// Useful is summed over the cores.
	Useful       float64 `json:"useful"`
	Speedup      float64 `json:"speedup"`
	IdealSpeedup float64 `json:"ideal_speedup"`
	// These are of the useful time, and are set if all runs have the counters. Frequency is in cycles per second.
	Cycles       float64 `json:"cycles,omitempty"`
	Instructions float64 `json:"instructions,omitempty"`
	IPC          float64 `json:"ipc,omitempty"`
	Frequency    float64 `json:"frequency,omitempty"`
}

// ErrSeries marks jobs that do not make a study.
var ErrSeries = errors.New("these jobs are no scaling series")

// Compare takes the jobs in any order.
func Compare(mode Mode, jobs []Job) (*Study, error) {
	jobs = slices.Clone(jobs)
	slices.SortStableFunc(jobs, func(a, b Job) int {
		return cmp.Or(cmp.Compare(cores(a.Summary), cores(b.Summary)), cmp.Compare(b.Summary.Ranks, a.Summary.Ranks))
	})
	if err := check(jobs); err != nil {
		return nil, err
	}
	base := jobs[0].Summary
	s := &Study{Mode: mode, Notes: []string{}, say: base.Say}
	for _, one := range jobs {
		j := one.Summary
		r := Run{Job: j.Job, Name: j.GivenName(), Trace: j.Trace, Ranks: j.Ranks, Cores: cores(j), Runtime: j.Runtime}
		r.Useful, r.IdealSpeedup = overall(j)*j.Runtime*float64(r.Cores), float64(r.Cores)/float64(cores(base))
		r.Speedup = base.Runtime / j.Runtime * s.growth(r)
		s.Runs = append(s.Runs, r)
	}
	s.addFactors(jobs)
	s.addNotes(jobs)
	return s, s.addLaggards(jobs)
}

func check(jobs []Job) error {
	seen := map[string]bool{}
	for _, one := range jobs {
		j := one.Summary
		if seen[j.Job] {
			return fmt.Errorf("%w: job %s is given twice; a what-if stands for the analysis that it replayed", ErrSeries, j.Job)
		}
		if seen[j.Job] = true; j.Runtime <= 0 || overall(j) <= 0 {
			return fmt.Errorf("%w: job %s (%s) has no useful time to compare", ErrSeries, j.Job, report.TraceName(j))
		}
	}
	if len(jobs) < 2 {
		return fmt.Errorf("%w: it takes at least two", ErrSeries)
	}
	first, last := jobs[0].Summary, jobs[len(jobs)-1].Summary
	if cores(first) == cores(last) && first.Ranks == last.Ranks {
		return fmt.Errorf("%w: all have %s; diff compares runs of one size", ErrSeries, text.Plural(first.Ranks, first.Say("rank")))
	}
	return nil
}

// cores takes a rank that was not recorded to have as many threads as the others.
func cores(s *result.Summary) int {
	if s.Teams != nil {
		return s.Teams.Threads * s.Ranks / max(1, s.Recorded())
	}
	return s.Ranks
}

// overall is the share of all cores' time that is useful.
func overall(s *result.Summary) float64 {
	if metric.HasGPUs(s.Totals) {
		return ofHosts(s) * s.Totals[metric.GPUBusyEfficiency] * s.Totals[metric.GPUCopyEfficiency]
	}
	return ofHosts(s)
}

// ofHosts leaves out what GPUs lose beside communication.
func ofHosts(s *result.Summary) float64 {
	if s.Teams != nil {
		return s.Totals[metric.HybridEfficiency]
	}
	return s.Totals[metric.ParallelEfficiency]
}

// growth is how much larger a run's problem is than the base's.
func (s *Study) growth(r Run) float64 {
	if s.Mode == Weak {
		return r.IdealSpeedup
	}
	return 1
}

// Ideal is what a time of the base would be in a run that scaled perfectly.
func (s *Study) Ideal(base float64, r Run) float64 { return base * s.growth(r) / r.IdealSpeedup }

// Largest is the last run.
func (s *Study) Largest() Run { return s.Runs[len(s.Runs)-1] }

// Hybrid reports whether any run has teams of threads.
func (s *Study) Hybrid() bool {
	return slices.ContainsFunc(s.Runs, func(r Run) bool { return r.Cores > r.Ranks })
}

// Unit is what the sizes count.
func (s *Study) Unit() string {
	if s.Hybrid() {
		return "thread"
	}
	return s.say("rank")
}

func (s *Study) addNotes(jobs []Job) {
	note := func(format string, arguments ...any) { s.Notes = append(s.Notes, fmt.Sprintf(format, arguments...)) }
	var summaries []*result.Summary
	for _, one := range jobs {
		summaries = append(summaries, one.Summary)
	}
	s.Caveats = report.NotesOfRuns(summaries, func(i int) string { return "job " + summaries[i].Job })
	scope := func(j *result.Summary) string { return cmp.Or(report.Scope(j), "the whole run") }
	if scopes := differing(summaries, scope); scopes != "" {
		s.unlike = "the jobs cover different parts of their runs"
		note("The jobs cover different parts of their runs %s, so their times may not be comparable.", scopes)
	} else if scope := report.Scope(summaries[0]); scope != "" {
		note("All figures cover only the time %s.", scope)
		if !slices.ContainsFunc(summaries, func(j *result.Summary) bool { return !j.FillsWindow() }) {
			s.unlike = "all runs fill the window"
		}
	}
	if kinds := differing(summaries, func(j *result.Summary) string { return cmp.Or(j.Request.Waits, job.ClassicWaits) }); kinds != "" {
		note("The jobs follow different kinds of wait %s, so their factors may not be comparable.", kinds)
	}
	// Useful time that follows the other mode's ideal, and is far from this one's, suggests the wrong flag.
	last := s.Largest()
	switch grown := last.Useful / s.Runs[0].Useful; {
	case last.IdealSpeedup < 2 || s.unlike != "":
	case s.Mode == Strong && grown > 0.9*last.IdealSpeedup:
		note("The useful time grows with the number of %ss. If the problem grew too, this is weak scaling.", s.Unit())
	case s.Mode == Weak && grown < 0.55*last.IdealSpeedup:
		note("Each %s has less to do in the larger runs. If the problem stayed the same, this is strong scaling.", s.Unit())
	}
	for _, one := range jobs {
		j := one.Summary
		if j.Teams == nil && j.GPUs == nil && j.Threads > j.Ranks {
			note("Job %s has threads but no records of their teams, so only its master threads count.", j.Job)
		}
		if _, short := report.CutShort(j); short && s.unlike == "" {
			s.unlike = "the trace of job " + j.Job + " is cut short"
		}
		for _, w := range j.Warnings {
			note("Job %s: %s.", j.Job, w.Message)
		}
	}
}

// differing words something that not all the jobs have alike, or is empty.
func differing(jobs []*result.Summary, of func(*result.Summary) string) string {
	var parts []string
	alike := true
	for _, j := range jobs {
		parts, alike = append(parts, "job "+j.Job+": "+of(j)), alike && of(j) == of(jobs[0])
	}
	if alike {
		return ""
	}
	return "(" + strings.Join(parts, "; ") + ")"
}
