package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"longpole/internal/view/scaling"
	"longpole/internal/view/web"
)

var scalingFormats = []string{"text", "json", "csv", "html"}

// scalingRequest holds the flags of scaling.
type scalingRequest struct {
	document
	strong, weak bool
}

func (a *app) scalingCommand() *cobra.Command {
	var r scalingRequest
	cmd := &cobra.Command{
		Use:   "scaling JOB JOB... --strong|--weak",
		Short: "Show how a program scales over a series of runs, and which call paths do not",
		Long: `Show the POP efficiencies of one program's runs at several sizes, and the call paths that stop scaling.

The jobs may come in any order, and may be job files. The smallest run is the base.`,
		Example: `  longpole scaling k3f9 7bq2 last --strong
  longpole scaling run-*.longpole --weak -o scaling.html
  longpole scaling run-*.longpole --strong --format csv`,
		Args: func(cmd *cobra.Command, args []string) error {
			return arguments(slices.Repeat([]string{"JOB"}, max(2, len(args)))...)(cmd, args)
		},
		ValidArgsFunction: a.completeJobs(1 << 30),
		PreRunE:           func(*cobra.Command, []string) error { return r.settle() },
		RunE: action(func(ctx context.Context, args []string) error {
			study, err := a.study(ctx, args, r.weak)
			if err != nil {
				return err
			}
			return r.write(ctx, study)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&r.strong, "strong", false, "all runs solve the same problem")
	flags.BoolVar(&r.weak, "weak", false, "the problem grows in step with the number of cores")
	r.addFlags(cmd, scalingFormats)
	return cmd
}

func (r *scalingRequest) settle() error {
	if r.strong == r.weak {
		return errors.New("give either --strong, if all runs solve the same problem, or --weak, if it grows with the number of cores")
	}
	return r.document.settle()
}

func (a *app) study(ctx context.Context, refs []string, weak bool) (study *scaling.Study, err error) {
	mode := scaling.Strong
	if weak {
		mode = scaling.Weak
	}
	err = a.withJobs(ctx, refs, func(store library) (err error) {
		var jobs []scaling.Job
		for _, ref := range refs {
			summary, err := findAnalysis(store, ref)
			if err != nil {
				return err
			}
			jobs = append(jobs, scaling.Job{Summary: summary, Tables: store.Tables(summary.Job)})
		}
		study, err = scaling.Compare(mode, jobs)
		return err
	})
	return study, err
}

func (r *scalingRequest) write(ctx context.Context, study *scaling.Study) error {
	var content string
	var err error
	switch r.format {
	case "text":
		content = study.Render(r.style())
	case "json":
		content, err = formatJSON(study)
	case "html":
		content, err = web.ScalingDocument(study)
	case "csv":
		content = study.CSV()
		for _, note := range study.Notes {
			notify("note: " + note)
		}
	}
	if err != nil {
		return err
	}
	return r.document.write(ctx, content)
}
