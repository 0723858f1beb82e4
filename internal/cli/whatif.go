package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/text"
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
			summary, err := a.run(ctx, limits, request)
			if err != nil {
				return err
			}
			return show.print(ctx, summary)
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
	flags.Var(repeated(&what.Speedups, parseSpeedup), "speedup", "`REGION=F[@RANKS]` runs F times as fast, with its callees (repeatable)")
	flags.Var(repeated(&what.Balance, parseName), "balance", "spread the work of `REGION[@RANKS]` evenly over the ranks (repeatable)")
	flags.Var(repeated(&what.Remove, parseName), "remove", "leave out a `CALL` such as a barrier (repeatable)")
	flags.Var(repeated(&what.Instant, parseName), "instant", "let a `CALL` take no time but its waiting for others (repeatable)")
	flags.Var(repeated(&what.Eager, parseName), "eager", "let the sends of a `CALL` end without their receives (repeatable)")
	flags.Var(repeated(&what.AnyOrder, parseName), "any-order", "let a `CALL` take messages as they arrive (repeatable)")
	flags.Var(repeated(&what.NoSync, parseName), "no-sync", "let a `CALL` return without waiting for the GPU (repeatable)")
	flags.BoolVar(&what.IdealNetwork, "ideal-network", what.IdealNetwork, "let the network take no time")
	flags.Var(value(&what.Latency, parseLatency), "latency", "add `TIME` to each message and collective, such as +5us")
	flags.Var(value(&what.Bandwidth, parseBandwidth), "bandwidth", "move data at `RATE`, such as 10GB/s")
	flags.Var(value(&what.Workers, countUpTo(maxFarmWorkers)), "with-workers", "hand a master/worker run's tasks to `N` workers")
	flags.BoolVar(&what.FirstFree, "first-free", what.FirstFree, "give each of its tasks to the first free worker")
	flags.BoolVar(&what.EvenTasks, "even-tasks", what.EvenTasks, "make all its tasks the same size")
	flags.Var(value(&what.FasterMaster, countUpTo(maxFactor)), "faster-master", "make its master `N` times as fast, messages included")
}

const maxFindings = 1000

// addFinding adds the changes of an analysis's finding, which count from 1.
func addFinding(changes *job.WhatIf, analysis *result.Summary, finding int) error {
	if finding > len(analysis.Findings) {
		return fmt.Errorf("job %s has %s", analysis.Job, text.Plural(len(analysis.Findings), "finding"))
	}
	arguments := analysis.Findings[finding-1].WhatIf
	if len(arguments) == 0 {
		return fmt.Errorf("job %s does not have its findings' changes: analyse %s again", analysis.Job, analysis.Trace)
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	addChangeFlags(flags, changes)
	return flags.Parse(arguments)
}

func (a *app) whatIfRequest(ctx context.Context, ref string, changes job.WhatIf, finding int) (request job.Request, err error) {
	if changes.Trace, err = movedTrace(ctx, changes.Trace); err != nil {
		return request, err
	}
	err = a.withJobs(ctx, []string{ref}, func(jobs library) error {
		analysis, err := findAnalysis(jobs, ref)
		if err == nil && finding > 0 {
			err = addFinding(&changes, analysis, finding)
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
