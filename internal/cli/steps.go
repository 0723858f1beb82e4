package cli

import (
	"context"

	"github.com/spf13/cobra"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/view/report"
)

// addStepsFlag also checks it against --window at once, as record would otherwise run its program first.
func addStepsFlag(cmd *cobra.Command, request *job.Request) {
	cmd.Flags().Var(value(&request.Steps, job.ParseSteps), "steps", "report only the steps `FIRST:LAST` of the main loop, such as 10:20 or 10:")
	prepare := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if err := request.CheckSteps(); err != nil || prepare == nil {
			return err
		}
		return prepare(cmd, args)
	}
}

func (a *app) stepsCommand() *cobra.Command {
	var (
		wanted *job.StepRange
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "steps JOB",
		Short: "List the steps of a job's main loop, with their times and slowest ranks",
		Example: `  longpole steps last --steps 10:20
  longpole steps last --json`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		RunE: action(func(ctx context.Context, args []string) error {
			var summary *result.Summary
			var rows []report.StepRow
			err := a.withJobs(ctx, args, func(jobs library) (err error) {
				if summary, err = findAnalysis(jobs, args[0]); err == nil {
					rows, err = report.ReadSteps(summary, jobs.Tables(summary.Job), wanted)
				}
				return err
			})
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(ctx, rows)
			}
			return printText(ctx, report.StepTable(summary, rows, pageStyle()))
		}),
	}
	cmd.Flags().Var(value(&wanted, job.ParseSteps), "steps", "list only the steps `FIRST:LAST`, such as 10:20")
	addJSONFlag(cmd, &asJSON)
	return cmd
}
