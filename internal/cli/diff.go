package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"longpole/internal/job"
	"longpole/internal/result/jobfile"
	"longpole/internal/service"
	"longpole/internal/view/diff"
)

func (a *app) diffCommand() *cobra.Command {
	var (
		asJSON    bool
		failAbove *float64
		sides     [2][]string
	)
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show what changed from some runs to others",
		Long: `Show what changed from A to B: run time, efficiency, waiting, critical path and findings.

Each side is one job or several: a list with commas, or a name, which stands for all the runs
that have it. With -- between the sides, spaces will do for commas. Given several runs, diff
compares medians, and calls a change only what lies beyond the runs' spread.

Call paths are matched by name, even if lines have moved. Waiting is compared per rank, so the
runs may differ in size.

--fail-above applies to the run time, and to its sum with start-up and shut-down where all jobs
have those. A change within the spread passes. It also fails if a job is on both sides, if a trace
is cut short, if the jobs cover different parts of their runs, or if all runs fill one --window.`,
		Example: `  longpole diff k3f9 last
  longpole diff k3f9,7bq2,m4cd x2ab,p5rt,last
  longpole diff before after --fail-above 5%
  longpole diff --json before-*.longpole -- after-*.longpole`,
		Args: func(cmd *cobra.Command, args []string) (err error) {
			sides, err = diffSides(cmd, args)
			return err
		},
		ValidArgsFunction: a.completeJobs(2),
		RunE: action(func(ctx context.Context, _ []string) error {
			d, err := a.compare(ctx, sides)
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

// diffSides divides the arguments at --, or else wants two.
func diffSides(cmd *cobra.Command, args []string) (sides [2][]string, err error) {
	dash := cmd.ArgsLenAtDash()
	if dash <= 0 || dash == len(args) {
		if len(args) > 2 {
			return sides, fmt.Errorf("unexpected argument %q; for several runs a side, write A1,A2 B1,B2 or A1 A2 -- B1 B2", args[2])
		}
		if err := arguments("A", "B")(cmd, args); err != nil {
			return sides, err
		}
		dash = 1
	} else if slices.ContainsFunc(args[dash:], func(arg string) bool { return strings.HasPrefix(arg, "--") }) {
		return sides, errors.New("only the jobs of B may follow --; put flags before it")
	}
	return [2][]string{args[:dash], args[dash:]}, nil
}

// expand turns each side's lists and names into single jobs. For job files it asks neither store nor server.
func (a *app) expand(ctx context.Context, sides [2][]string) (refs [2][]string, err error) {
	isFile := func(ref string) bool {
		_, err := os.Stat(ref)
		return err == nil && jobfile.Is(ref)
	}
	var jobs []job.Status
	for i, args := range sides {
		for _, arg := range args {
			if isFile(arg) {
				refs[i] = append(refs[i], arg)
				continue
			}
			if jobs == nil && slices.ContainsFunc(strings.Split(arg, ","), func(ref string) bool { return !isFile(ref) }) {
				if jobs, err = a.statuses(ctx); err != nil {
					return refs, err
				}
			}
			expanded, err := diff.Expand(arg, jobs)
			if err != nil {
				return refs, err
			}
			refs[i] = append(refs[i], expanded...)
		}
	}
	return refs, nil
}

// statuses lists the jobs of the server or the store, newest first.
func (a *app) statuses(ctx context.Context) (jobs []job.Status, err error) {
	if client, err := a.connect(); err != nil {
		return nil, err
	} else if client != nil {
		return client.List(ctx)
	}
	summaries, err := a.list(ctx)
	for _, s := range summaries {
		jobs = append(jobs, service.StatusOf(s))
	}
	return jobs, err
}

func (a *app) compare(ctx context.Context, sides [2][]string) (*diff.Diff, error) {
	refs, err := a.expand(ctx, sides)
	if err != nil {
		return nil, err
	}
	var runs [2][]*diff.Profile
	err = a.withJobs(ctx, slices.Concat(refs[:]...), func(store library) error {
		for side := range refs {
			for _, ref := range refs[side] {
				summary, err := findAnalysis(store, ref)
				if err != nil {
					return err
				}
				run, err := diff.Load(summary, store.Tables(summary.Job))
				if err != nil {
					return err
				}
				runs[side] = append(runs[side], run)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	d, err := diff.Compare(runs[0], runs[1])
	if err != nil {
		return nil, err
	}
	if id, found := d.OnBothSides(); found {
		notify("warning: A and B are both job " + id + "; a what-if stands for the analysis that it replayed")
	}
	for _, run := range slices.Concat(runs[:]...) {
		for _, w := range run.Summary.Warnings {
			notify("warning: job " + run.Summary.Job + ": " + w.Message)
		}
	}
	return d, nil
}
