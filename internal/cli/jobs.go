package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/view/report"
	"longpole/storage"
)

func (a *app) load(ctx context.Context, ref string, find func(library, string) (*result.Summary, error)) (*result.Summary, error) {
	var summary *result.Summary
	err := a.withJobs(ctx, []string{ref}, func(store library) (err error) {
		summary, err = find(store, ref)
		return err
	})
	return summary, err
}

func (a *app) list(ctx context.Context) ([]*result.Summary, error) {
	if client, err := a.connect(); err != nil {
		return nil, err
	} else if client != nil {
		jobs, err := client.List(ctx)
		return sketches(jobs), err
	}
	var jobs []*result.Summary
	err := a.withStore(ctx, func(store *storage.Store) (err error) {
		jobs, err = store.Jobs()
		return err
	})
	return jobs, err
}

func findJob(store library, ref string) (*result.Summary, error) {
	id, err := store.Find(ref)
	if err != nil {
		return nil, err
	}
	return store.Summary(id)
}

// findAnalysis lets a what-if job stand for the analysis that it replayed.
func findAnalysis(store library, ref string) (*result.Summary, error) {
	s, err := findJob(store, ref)
	if err != nil || s.Request.WhatIf == nil {
		return s, err
	}
	analysis, err := store.Summary(s.Request.WhatIf.Of)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, fmt.Errorf("job %s is a what-if of job %s, which has been removed; analyze %s again", s.Job, s.Request.WhatIf.Of, s.Trace)
	}
	return analysis, err
}

func addNameFlag(cmd *cobra.Command, to *string) {
	cmd.Flags().Var(value(to, job.ParseName), "name", "call the job `NAME`, which then stands for its id")
}

// listedJob is an entry of `jobs --json`. Its fields are those of the job's summary.
type listedJob struct {
	Job       string      `json:"job"`
	Command   []string    `json:"command,omitempty"`
	Created   time.Time   `json:"created"`
	Request   job.Request `json:"request"`
	Trace     string      `json:"trace"`
	Ranks     int         `json:"ranks"`
	Events    int64       `json:"events"`
	Runtime   float64     `json:"runtime"`
	Predicted *float64    `json:"predicted,omitempty"`
}

// namedJob adds what a service's job has in its ticket.
type namedJob struct {
	listedJob
	Name string `json:"name,omitempty"`
}

func listed(jobs []*result.Summary) []namedJob {
	entries := make([]namedJob, len(jobs))
	for i, s := range jobs {
		entries[i] = namedJob{listedJob{s.Job, s.Command, s.Created, s.Request, s.Trace, s.Ranks, s.Events, s.Runtime, nil}, s.GivenName()}
		if s.Prediction != nil {
			entries[i].Predicted = &s.Predicted
		}
	}
	return entries
}

func (a *app) jobsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List the stored jobs, newest first, each with its what-ifs",
		Example: `  longpole jobs
  longpole jobs --store results --json`,
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(ctx context.Context, _ []string) error {
			if client, err := a.connect(); err != nil {
				return err
			} else if client != nil {
				return listServer(ctx, client, asJSON)
			}
			jobs, err := a.list(ctx)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(ctx, listed(jobs))
			case len(jobs) == 0:
				notify("no jobs in " + a.store + "; 'longpole analyze TRACE' makes one")
				return nil
			}
			return printText(ctx, report.Jobs(jobs, time.Local))
		}),
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (a *app) reportCommand() *cobra.Command {
	var show presentation
	cmd := &cobra.Command{
		Use:   "report JOB",
		Short: "Print a stored job's report",
		Example: `  longpole report last --full
  longpole report k3f9 --json`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		RunE: action(func(ctx context.Context, args []string) error {
			summary, err := a.load(ctx, args[0], findJob)
			if err != nil {
				return err
			}
			return show.print(ctx, summary)
		}),
	}
	show.addFlags(cmd)
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm JOB...",
		Short: "Remove jobs from the store",
		Long:  "Remove jobs from the store. Of their traces, only uploaded copies go with them. If any job is unknown, none is removed.",
		Example: `  longpole rm last
  longpole rm k3f9 7bq2`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments(slices.Repeat([]string{"JOB"}, max(1, len(args)))...)(cmd, args)
		},
		ValidArgsFunction: a.completeJobs(anyNumber),
		RunE: action(func(ctx context.Context, refs []string) error {
			return a.withLibrary(ctx, func(store library) error { return remove(store, refs) })
		}),
	}
}

func remove(store library, refs []string) error {
	var ids []string
	for _, ref := range refs {
		id, err := store.Find(ref)
		if err != nil {
			return err
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if err := store.Remove(id); err != nil {
			return err
		}
	}
	return nil
}
