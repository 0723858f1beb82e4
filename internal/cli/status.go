package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service/api"
	"longpole/internal/source"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, wait bool
	cmd := &cobra.Command{
		Use:   "status JOB",
		Short: "Say how far a service's job has come",
		Long:  "Say how far a service's job has come. The exit status is 1 if it has failed or was cancelled.",
		Example: `  longpole status last
  longpole status k3f9 --wait --json`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		RunE: a.serverAction(func(ctx context.Context, client *api.Client, args []string) error {
			status, err := client.Status(ctx, args[0])
			if err == nil && wait {
				status, err = a.watch(ctx, client, status.ID)
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				err = printJSON(ctx, status)
			default:
				err = printText(ctx, statusTable([]job.Status{status}))
			}
			return cmp.Or(err, outcome(status))
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until the job has ended")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel JOB...",
		Short:   "Stop a service's queued or running jobs",
		Long:    "Stop a service's queued or running jobs. If any job is unknown, none is stopped.",
		Example: "  longpole cancel last",
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments(slices.Repeat([]string{"JOB"}, max(1, len(args)))...)(cmd, args)
		},
		ValidArgsFunction: a.completeJobs(anyNumber),
		RunE: a.serverAction(func(ctx context.Context, client *api.Client, refs []string) (err error) {
			ids := make([]string, len(refs))
			for i, ref := range refs {
				if ids[i], err = (remoteLibrary{ctx, client}).Find(ref); err != nil {
					return err
				}
			}
			for _, id := range ids {
				status, err := client.Cancel(ctx, id)
				if err != nil {
					return err
				}
				if status.State != job.Cancelled {
					notify(fmt.Sprintf("job %s had already ended; its state is %s", id, status.State))
				}
			}
			return nil
		}),
	}
}

// sketch is as much of a job's summary as its status has.
func sketch(status job.Status) *result.Summary {
	s := &result.Summary{Job: status.ID, Name: status.Name, Created: status.Submitted, Request: status.Request, Trace: source.Name(status.Request.Trace)}
	if r := status.Result; r != nil {
		s.Ranks, s.Events, s.Runtime, s.Command = r.Ranks, r.Events, r.Runtime, r.Command
		if r.Predicted != nil {
			s.Prediction = &result.Prediction{Predicted: *r.Predicted}
		}
	}
	return s
}

func sketches(jobs []job.Status) []*result.Summary {
	summaries := make([]*result.Summary, len(jobs))
	for i, status := range jobs {
		summaries[i] = sketch(status)
	}
	return summaries
}

// servedJob is an entry of `jobs --json` for a service.
type servedJob struct {
	listedJob
	State job.State `json:"state"`
	job.Ticket
	Error string `json:"error,omitempty"`
}

func listServer(ctx context.Context, client *api.Client, asJSON bool) error {
	jobs, err := client.List(ctx)
	switch {
	case err != nil:
		return err
	case asJSON:
		entries := make([]servedJob, len(jobs))
		for i, entry := range listed(sketches(jobs)) {
			entries[i] = servedJob{entry.listedJob, jobs[i].State, jobs[i].Ticket, jobs[i].Error}
		}
		return printJSON(ctx, entries)
	case len(jobs) == 0:
		notify("no jobs at " + client.URL() + "; 'longpole submit TRACE' makes one")
		return nil
	}
	return printText(ctx, statusTable(jobs))
}

func statusTable(jobs []job.Status) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = text.Safe(cmp.Or(cells[i], "-"))
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // A strings.Builder cannot fail.
	}
	row("JOB", "SUBMITTED", "OWNER", "STATE", "RANKS", "RUN TIME", "NAME", "TRACE")
	for _, l := range report.WhatIfsUnder(jobs, func(s job.Status) (string, *job.WhatIf) { return s.ID, s.Request.WhatIf }) {
		s := l.Job
		state, ranks, runtime := string(s.State), "", ""
		if s.State == job.Running {
			state = fmt.Sprintf("running %.0f%%", 100*s.Progress.Fraction)
		}
		if r := s.Result; r != nil {
			ranks, runtime = text.Count(r.Ranks), text.Seconds(*cmp.Or(r.Predicted, &r.Runtime))
		}
		row(s.ID, s.Submitted.Local().Format("2006-01-02 15:04"), s.Owner, state, ranks, runtime, s.Name, report.Entry(sketch(s), l.Under))
	}
	_ = table.Flush()
	return out.String()
}
