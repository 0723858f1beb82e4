package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"longpole/internal/job"
	"longpole/internal/result"
)

func (a *app) whatIfCommand() *cobra.Command {
	var (
		what    job.WhatIf
		finding int
		limits  resources
		show    presentation
	)
	cmd := &cobra.Command{
		Use:   "whatif JOB",
		Short: "Predict the run time after a change",
		Long: `Replay a job's run with all the given changes made, and predict its run time.

The job's trace is read again, and any other is refused. If it has moved, give
--trace. With no change, the replay arrives at the measured run time.

REGION and CALL are a name or any unique part of one, a pattern such as 'fft_*',
or a call path such as 'solve > MPI_Wait at halo.c:41'.`,
		Example: `  longpole whatif last --finding 1
  longpole whatif last --speedup 'refine_mesh=2'
  longpole whatif last --speedup 'assemble=1.5@0-3,8' --balance solve
  longpole whatif last --latency +5us --bandwidth 10GB/s
  longpole whatif last --with-workers 32`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		RunE: action(func(ctx context.Context, args []string) error {
			request, err := a.whatIfRequest(ctx, args[0], what, finding)
			if err != nil {
				return err
			}
			return a.runAndPrint(ctx, limits, request, &show)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(value(&finding, countUpTo(maxFindings)), "finding", "make the change of the report's finding `N`")
	addChangeFlags(flags, &what)
	addTraceFlag(cmd, &what.Trace)
	a.completeRegions(cmd, "speedup", "=")
	a.completeRegions(cmd, "balance", "")
	show.addFlags(cmd)
	limits.addFlags(cmd)
	return cmd
}

func addChangeFlags(flags *pflag.FlagSet, what *job.WhatIf) {
	for _, c := range job.Changes {
		add := setter(func(arg string) error { return c.Add(what, arg) })
		switch {
		case c.Takes == job.TakesNothing:
			flags.BoolFunc(c.Flag, c.Help, func(arg string) error {
				if on, err := strconv.ParseBool(arg); err != nil || !on {
					return err
				}
				return add("")
			})
		case c.Repeats():
			flags.Var(add, c.Flag, c.Help+" (repeatable)")
		default:
			flags.Var(add, c.Flag, c.Help)
		}
	}
}

const maxFindings = 1000

func (a *app) whatIfRequest(ctx context.Context, ref string, changes job.WhatIf, finding int) (request job.Request, err error) {
	if changes.Trace, err = movedTrace(ctx, changes.Trace); err != nil {
		return request, err
	}
	err = a.withJobs(ctx, []string{ref}, func(jobs library) error {
		analysis, err := findAnalysis(jobs, ref)
		if err == nil && finding > 0 {
			err = analysis.AddFinding(&changes, finding)
		}
		if err == nil {
			request, err = result.WhatIfRequest(analysis, jobs.Tables(analysis.Job), changes)
		}
		return err
	})
	return request, err
}

func addTraceFlag(cmd *cobra.Command, to *string) {
	cmd.Flags().Var(value(to, parseName), "trace", "read the job's trace at `PATH`, if it has moved")
}

// movedTrace is traceRef for the value of --trace, which may be empty.
func movedTrace(ctx context.Context, arg string) (string, error) {
	if arg == "" {
		return "", nil
	}
	return traceRef(ctx, arg)
}
