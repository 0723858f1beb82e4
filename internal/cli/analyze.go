package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/cluster/slurm"
	"longpole/internal/job"
	"longpole/internal/result"
)

// resources holds the flags that say what a job may use. None changes its result.
type resources struct {
	shards, workers int
	memory          int64
	scratch         string
}

func (r *resources) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(value(&r.shards, countUpTo(job.MaxShards)), "shards", "cut the ranks into `N` shards (default: suits the trace)")
	flags.Var(value(&r.workers, countUpTo(maxWorkers)), "workers", "run `N` tasks at once (default: suits the machine)")
	flags.Var(value(&r.memory, parseMemory), "memory", "keep peak memory under `SIZE`, such as 2GiB (default: suits the machine)")
	flags.Var(value(&r.scratch, parseName), "scratch", "keep temporary files under `DIR` (default: $TMPDIR)")
	completeDirectory(cmd, "scratch")
}

// run does a job in this process, or has the server do it.
func (a *app) run(ctx context.Context, r resources, request job.Request) (*result.Summary, error) {
	request.Shards = r.shards
	if client, err := a.connect(); err != nil {
		return nil, err
	} else if client != nil {
		return a.runOnServer(ctx, client, request)
	}
	options := local.Options{
		Store: a.store, Name: a.name, Scratch: r.scratch, Workers: r.workers, Memory: r.memory,
		Step: slurm.FromEnvironment(), Notify: notify,
		// What goes wrong in a job comes back as its error or its warnings.
		Log:      a.logger(zap.PanicLevel),
		Progress: func(job.Progress) {},
	}
	if terminalWidth(os.Stderr) > 0 && !a.verbose {
		bar := startProgressBar()
		defer bar.close()
		options.Progress = bar.update
	}
	return local.Run(ctx, options, request)
}

func (a *app) runAndPrint(ctx context.Context, r resources, request job.Request, show *presentation) error {
	summary, err := a.run(ctx, r, request)
	if err != nil {
		return err
	}
	return show.print(ctx, summary)
}

func (a *app) analyzeCommand() *cobra.Command {
	var (
		request   job.Request
		limits    resources
		show      presentation
		debugDirs []string
	)
	cmd := &cobra.Command{
		Use:     "analyze TRACE",
		Aliases: []string{"analyse"},
		Short:   "Analyse a trace, store the result and print the report",
		Long: `Analyse a trace, store the result as a job and print the report.

TRACE is an OTF2 anchor file (traces.otf2), a Paraver trace (.prv, .prv.gz), a PVM
trace, a PyTorch profile (.json, .json.gz) or an export of Nsight Systems (.sqlite);
the directory that holds one run; or an archive of it (.tar, .tar.gz, .tar.zst, .zip).
It is a path or s3://BUCKET/KEY.
A damaged trace is analysed as far as it goes, with warnings.
Under srun, all the tasks work on the one job.`,
		Example: `  longpole analyze scorep-run
  longpole analyze scorep-run --name baseline
  longpole analyze scorep-run --phase solve
  longpole analyze scorep-run --metrics waiting-per-step.metrics
  longpole analyze scorep-run --window 10s:20s --correct-clocks=false
  longpole analyze scorep-run --memory 2GiB --scratch "$SCRATCH" --json`,
		Args: arguments("TRACE"),
		RunE: action(func(ctx context.Context, args []string) (err error) {
			if err := renameFunctions(args[0], debugDirs); err != nil {
				return err
			}
			if request.Trace, err = traceRef(ctx, args[0]); err != nil {
				return err
			}
			return a.runAndPrint(ctx, limits, request, &show)
		}),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addNameFlag(cmd, &a.name)
	addScopeFlags(cmd, &request)
	addDebugDirFlag(cmd, &debugDirs)
	show.addFlags(cmd)
	limits.addFlags(cmd)
	return cmd
}

func addScopeFlags(cmd *cobra.Command, request *job.Request) {
	flags := cmd.Flags()
	flags.Var(value(&request.Phase, parseName), "phase", "report only the time inside `REGION`")
	flags.Var(value(&request.Window, job.ParseWindow), "window", "report only the time `FROM:TO` since the trace's start, such as 2s:5s or 2s:")
	addStepsFlag(cmd, request)
	flags.BoolVar(&request.CorrectClocks, "correct-clocks", true, "correct clocks that disagree; =false keeps the recorded times")
	flags.Var(value(&request.Waits, job.ParseWaits), "waits", "the `KINDS` of wait to follow: all, which is the default, or classic for only MPI's messages and collectives")
	flags.Var(value(&request.Metrics, readMetrics), "metrics", "also compute the metrics and alerts that `FILE` defines")
}
