package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"longpole/internal/view/diff"
)

func (a *app) diffCommand() *cobra.Command {
	var (
		asJSON    bool
		failAbove *float64
	)
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show what changed from one job to another",
		Long: `Show what changed from job A to job B: run time, efficiency, waiting, critical path and findings.

Call paths are matched by name. Waiting is compared per rank, so the runs may differ in size.

--fail-above applies to the run time, and to its sum with start-up and shut-down where both
jobs have those. It also fails if A and B are one job, if either trace is cut short, or
if they cover different phases or windows.`,
		Example: `  longpole diff k3f9 last
  longpole diff "$BASELINE" last --fail-above 5%`,
		Args:              arguments("A", "B"),
		ValidArgsFunction: a.completeJobs(2),
		RunE: action(func(ctx context.Context, args []string) error {
			d, err := a.compare(ctx, args)
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSON(ctx, d)
			} else {
				err = printText(ctx, d.Render(pageStyle()))
			}
			switch {
			case err != nil || failAbove == nil:
				return err
			case d.Comparable() != nil:
				return fmt.Errorf("%w, so the run times cannot show that B is within the limit", d.Comparable())
			case d.SlowerByMoreThan(*failAbove):
				return fmt.Errorf("%s, above the limit of %.6g%%", d.Outcome(), 100**failAbove)
			}
			return nil
		}),
	}
	cmd.Flags().Var(value(&failAbove, parsePercent), "fail-above", "exit with status 1 if B's run time exceeds A's by more than `PERCENT`, such as 5%")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (a *app) compare(ctx context.Context, refs []string) (*diff.Diff, error) {
	var runs [2]*diff.Profile
	err := a.withJobs(ctx, refs, func(store library) error {
		for i, ref := range refs {
			summary, err := findAnalysis(store, ref)
			if err != nil {
				return err
			}
			if runs[i], err = diff.Load(summary, store.Tables(summary.Job)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if id := runs[0].Summary.Job; id == runs[1].Summary.Job {
		notify("warning: A and B are both job " + id + "; a what-if stands for the analysis that it replayed")
	}
	for _, run := range runs {
		for _, w := range run.Summary.Warnings {
			notify("warning: job " + run.Summary.Job + ": " + w.Message)
		}
	}
	return diff.Compare(runs[0], runs[1]), nil
}
