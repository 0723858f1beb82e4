package cli

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"longpole/internal/result"
	"longpole/internal/view/profile"
)

var profileFormats = []string{"text", "json", "csv"}

// profileViews has a flag for each view, in the order in which they are shown.
var profileViews = [...]struct {
	view profile.View
	help string
}{
	{profile.Flat, "show time by function"},
	{profile.Tree, "show time by call path"},
	{profile.Lines, "show the hot lines of the source"},
	{profile.MPI, "show MPI by call site, with communicators and histograms of sizes"},
	{profile.IO, "show I/O by call site, with histograms of sizes"},
	{profile.PeakMemory, "show each rank's peak memory"},
}

// profileRequest holds the flags of profile.
type profileRequest struct {
	document
	profile.Options
	wanted [len(profileViews)]bool
	full   bool
}

func (a *app) profileCommand() *cobra.Command {
	var r profileRequest
	cmd := &cobra.Command{
		Use:   "profile JOB",
		Short: "Show a job's time by function, and its MPI and I/O by call site",
		Long: `Show a job's time by function, with the least, mean and most over ranks, and its MPI and I/O by call site.

Without a flag for a view, it shows the top of each table. JSON holds all views, and CSV one. JOB may be a job file.`,
		Example: `  longpole profile last
  longpole profile last --tree
  longpole profile last --mpi --io --top 5
  longpole profile run.longpole --mpi -o mpi.csv`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		PreRunE:           func(*cobra.Command, []string) error { return r.settle() },
		RunE:              action(func(ctx context.Context, args []string) error { return a.profile(ctx, args[0], &r) }),
	}
	flags := cmd.Flags()
	for i, v := range profileViews {
		flags.BoolVar(&r.wanted[i], string(v.view), false, v.help)
	}
	flags.BoolVar(&r.Inclusive, "inclusive", false, "order functions by their time with callees, and give the least and most of that")
	flags.Var(value(&r.Rows, countUpTo(math.MaxInt32)), "top", "show the first `N` rows of each table")
	flags.BoolVar(&r.full, "full", false, "show every row")
	r.addFlags(cmd, profileFormats)
	return cmd
}

func (r *profileRequest) settle() error {
	if err := r.document.settle(); err != nil {
		return err
	}
	for i, v := range profileViews {
		if r.wanted[i] {
			r.Views = append(r.Views, v.view)
		}
	}
	if r.full && r.Rows == 0 {
		r.Rows = math.MaxInt
	}
	if r.format == "csv" && len(r.Views) > 1 {
		return errors.New("a CSV file holds one table: give one of --flat, --tree, --lines, --mpi, --io and --peak-memory")
	}
	return nil
}

func (a *app) profile(ctx context.Context, ref string, r *profileRequest) error {
	var summary *result.Summary
	var p *profile.Profile
	err := a.withJobs(ctx, []string{ref}, func(jobs library) (err error) {
		if summary, err = findAnalysis(jobs, ref); err == nil {
			p, err = profile.New(summary, jobs.Tables(summary.Job))
		}
		return err
	})
	if err != nil {
		return err
	}
	defer warn(summary)
	var content string
	switch r.format {
	case "text":
		content = p.Render(r.style(), r.Options)
	case "json":
		if content, err = formatJSON(p); err != nil {
			return err
		}
	case "csv":
		content = p.CSV(append(r.Views, profile.Flat)[0])
		for _, note := range p.Notes {
			notify("note: " + note)
		}
	}
	return r.write(ctx, content)
}
