package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
	"longpole/internal/view/timeline"
)

// run is an analysed job, opened for its pages.
type run struct {
	*timeline.Job
	tables result.PageReader
	// ID is the job's, and Name says which run it is.
	ID, Name string
	finished time.Time
	// functions names those that have a colour of their own, and colours gives each call path's class in the style sheet.
	functions []string
	colours   []string
	sums      sums
}

// colouredFunctions is how many colours the palette has left, beside those for communication and waiting.
const colouredFunctions = 5

func openRun(ctx context.Context, backend Backend, status job.Status) (*run, error) {
	summary, tables, err := backend.Result(ctx, status.ID)
	if err != nil {
		return nil, err
	}
	r := &run{tables: tables, ID: status.ID, finished: status.Finished, Name: text.Safe(cmp.Or(status.Name, report.TraceName(summary)))}
	if r.Job, err = timeline.Open(summary, tables); err != nil {
		return nil, err
	}
	return r, r.chooseColours()
}

// chooseColours gives the colours to the functions that matter most: by their time on the
// average rank plus that on the critical path, so that the work of one slow rank gets one.
func (r *run) chooseColours() error {
	communicates, weights := r.Tree.InCommunication(), map[string]float64{}
	// A host's time in its GPU's runtime is mostly waiting, and would take the colours from the kernels.
	inRuntime := func(path int) bool { return r.Queues != nil && r.Tree[path].Paradigm == trace.GPU }
	// So would the threads' time in barriers, joins and locks.
	meetsThreads := func(path int) bool {
		c := r.Tree[path].Construct
		return c != trace.NoConstruct && c != trace.Parallel
	}
	for m, scale := range map[metric.ID]float64{metric.Time: r.Summary.PerRank(1), metric.CriticalPath: 1} {
		totals, err := r.totals(m)
		if err != nil {
			return err
		}
		for path := 1; path < len(totals); path++ {
			if totals[path].Sum > 0 && !communicates[path] && !inRuntime(path) && !meetsThreads(path) {
				weights[r.name(path)] += scale * totals[path].Sum
			}
		}
	}
	for name, weight := range weights {
		if weight >= leastShare*r.Summary.Runtime {
			r.functions = append(r.functions, name)
		}
	}
	slices.SortFunc(r.functions, func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	r.functions = r.functions[:min(len(r.functions), colouredFunctions)]
	r.colours = slices.Repeat([]string{"other"}, len(r.Tree))
	for path := 1; path < len(r.Tree); path++ {
		if communicates[path] {
			r.colours[path] = "mpi"
		} else if inRuntime(path) {
			r.colours[path] = "idle"
		} else if i := slices.Index(r.functions, r.name(path)); i >= 0 {
			r.colours[path] = fmt.Sprint("f", i)
		}
	}
	return nil
}

// totals is indexed by call path.
func (r *run) totals(m metric.ID) ([]result.Total, error) {
	totals := make([]result.Total, len(r.Tree))
	return totals, result.ReadRows(r.tables, result.TotalTable(m.Name()), func(t result.Total) error {
		if uint64(t.Path) >= uint64(len(totals)) {
			return fmt.Errorf("job %s is damaged: its totals name a call path that it lacks", r.ID)
		}
		totals[t.Path] = t
		return nil
	})
}

// name is what a call path is called in a label.
func (r *run) name(path int) string {
	if path == 0 {
		return "(outside any function)"
	}
	return text.ShortName(r.Tree[path].Name)
}

// Noun is what the run calls a process.
func (r *run) Noun() string { return cmp.Or(r.Summary.RankWord, "rank") }

// Scope says which part of the run the job covers, or nothing if all of it.
func (r *run) Scope() string { return report.Scope(r.Summary) }

// Caveats head each of the run's pages.
func (r *run) Caveats() report.Caveats { return report.CaveatsOf(r.Summary) }

// WhatIfOf is the address of the what-if form, filled in from a finding. They count from 1. It is empty for one without a what-if.
func (r *run) WhatIfOf(finding int) string {
	if len(r.Summary.Findings[finding-1].WhatIf) == 0 {
		return ""
	}
	return fmt.Sprint(r.URL("whatif"), "?finding=", finding)
}

// URL is that of one of the run's pages, or for an empty name, of its overview.
func (r *run) URL(page string) string {
	if page == "" {
		return "/jobs/" + r.ID
	}
	return "/jobs/" + r.ID + "/" + page
}

// cachedRuns is how many of the runs that were looked at last stay open.
const cachedRuns = 3

// open opens a job that the user may see. A what-if stands for the analysis that it replayed.
func (r *request) open(ref string) (*run, error) {
	status, err := r.backend.Status(r.Context(), ref)
	if err == nil && status.Request.WhatIf != nil {
		status, err = r.backend.Status(r.Context(), status.Request.WhatIf.Of)
	}
	if err != nil {
		return nil, err
	}
	if status.State != job.Done {
		return nil, refuse(http.StatusConflict, "job %s has no result: it is %s", status.ID, status.State)
	}
	opened, cached := r.runs.Get(status.ID)
	// A removed job's id comes again when its idempotency key does.
	if !cached || !opened.finished.Equal(status.Finished) {
		if opened, err = openRun(r.Context(), r.backend, status); err != nil {
			return nil, err
		}
		r.runs.Add(status.ID, opened)
	}
	return opened, nil
}

// ofRun adapts the handler of a page about the job in the URL.
func ofRun(serve func(*request, *run) error) func(*request) error {
	return func(r *request) error {
		opened, err := r.open(r.PathValue("job"))
		if err != nil {
			return err
		}
		return serve(r, opened)
	}
}
