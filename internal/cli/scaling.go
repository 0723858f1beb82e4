package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"longpole/internal/text"
	"longpole/internal/view/scaling"
	"longpole/internal/view/web"
)

var scalingFormats = []string{"text", "json", "csv", "html"}

// scalingRequest holds the flags of scaling.
type scalingRequest struct {
	strong, weak, json bool
	format, output     string
}

func (a *app) scalingCommand() *cobra.Command {
	r := scalingRequest{output: "-"}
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
	flags.Var(value(&r.format, parseScalingFormat), "format", "write `FORMAT`: text, json, csv or html (default: by the extension of --output, or text)")
	flags.VarP(value(&r.output, parseName), "output", "o", "write to `FILE`, whole or not at all (default: standard output)")
	addJSONFlag(cmd, &r.json)
	must(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(scalingFormats, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func parseScalingFormat(name string) (string, error) {
	if !slices.Contains(scalingFormats, name) {
		return "", fmt.Errorf("want one of %s", strings.Join(scalingFormats, ", "))
	}
	return name, nil
}

func (r *scalingRequest) settle() error {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(r.output), "."))
	switch {
	case r.strong == r.weak:
		return errors.New("give either --strong, if all runs solve the same problem, or --weak, if it grows with the number of cores")
	case r.json && r.format != "" && r.format != "json":
		return fmt.Errorf("--json contradicts --format %s", r.format)
	case r.json:
		r.format = "json"
	case r.format != "":
	case extension == "" || extension == "txt":
		r.format = "text"
	case slices.Contains(scalingFormats, extension):
		r.format = extension
	default:
		return fmt.Errorf("no format has the extension of %s; name one with --format: %s", r.output, strings.Join(scalingFormats, ", "))
	}
	return nil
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
	style := text.Style{}
	if isStdout(r.output) {
		style = pageStyle()
	}
	var content string
	var err error
	switch r.format {
	case "text":
		content = study.Render(style)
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
	return writeOutput(r.output, func(to io.Writer) error {
		_, err := io.WriteString(interruptible{ctx, to}, content)
		return err
	})
}
