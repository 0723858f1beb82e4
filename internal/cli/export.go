package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"longpole/internal/result/jobfile"
	"longpole/internal/service/api"
	"longpole/internal/view/export"
)

// exportRequest holds the flags of export.
type exportRequest struct {
	// format has no name until one is given or found.
	format  export.Format
	output  string
	trace   string
	options export.Options
	// query holds the options as they were typed, for a server.
	query url.Values
}

func (a *app) exportCommand() *cobra.Command {
	r := exportRequest{output: "-", query: url.Values{}}
	cmd := &cobra.Command{
		Use:   "export JOB",
		Short: "Write a job as one file, a web page, a graph, a timeline, a profile or a table",
		Long:  "Write a job for another program, or as a job file to take away. JOB may be such a file.\n\n" + formatList(),
		Example: `  longpole export last -o run.longpole
  longpole export run.longpole -o report.html
  longpole export last --format dot | dot -Tsvg > path.svg
  longpole export last --window 2:2.5 --ranks 0-15 -o run.perfetto.json
  longpole export last | jq .metrics.late_sender.total`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		PreRunE:           func(*cobra.Command, []string) error { return r.settle() },
		RunE:              action(func(ctx context.Context, args []string) error { return a.export(ctx, args[0], r) }),
	}
	flags := cmd.Flags()
	flags.Var(value(&r.format, export.ByName), "format", "write `FORMAT` (default: the one with the extension of --output, or json)")
	flags.VarP(value(&r.output, parseName), "output", "o", "write to `FILE`, whole or not at all (default: standard output)")
	addTraceFlag(cmd, &r.trace)
	for _, option := range export.AllOptions {
		flag := flags.VarPF(setter(func(arg string) error {
			r.query.Add(option.Name, arg)
			return option.Set(new(export.Options), arg)
		}), option.Name, "", option.Help)
		if option.Switch {
			flag.Value, flag.NoOptDefVal = switchSetter{flag.Value}, "true"
		}
	}
	must(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(export.Names(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// switchSetter makes help show a flag without a value.
type switchSetter struct{ pflag.Value }

func (switchSetter) Type() string { return "bool" }

func formatList() string {
	list := "Formats, with their extensions and flags:"
	for _, f := range export.Formats {
		line := fmt.Sprintf("\n  %-9s %-15s", f.Name, f.Extension)
		for _, option := range f.Options {
			line += " --" + option
		}
		if f.ReadsTrace {
			line += " --trace"
		}
		list += strings.TrimRight(line, " ")
	}
	return list
}

// settle picks the format, and refuses flags that it would ignore.
func (r *exportRequest) settle() error {
	if r.format.Name == "" {
		var known bool
		if r.format, known = export.ForFile(r.output); !known && filepath.Ext(r.output) != "" {
			return fmt.Errorf("no format has the extension of %s; name one with --format: %s", r.output, strings.Join(export.Names(), ", "))
		} else if !known {
			r.format = export.Formats[0]
		}
	}
	for _, option := range export.AllOptions {
		if !r.query.Has(option.Name) || slices.Contains(r.format.Options, option.Name) {
			continue
		}
		// A variable such as LONGPOLE_WINDOW may be meant for another command or format.
		if os.Getenv(variable(option.Name)) == "" {
			return fmt.Errorf("--%s does not apply to the format %s", option.Name, r.format.Name)
		}
		r.query.Del(option.Name)
	}
	if r.trace != "" && !r.format.ReadsTrace {
		if os.Getenv(variable("trace")) == "" {
			return fmt.Errorf("--trace does not apply to the format %s, which reads no trace", r.format.Name)
		}
		r.trace = ""
	}
	var err error
	if r.options, err = r.format.Parse(r.query); err != nil {
		return err
	}
	if r.format.Binary && isStdout(r.output) && terminalWidth(os.Stdout) > 0 {
		return fmt.Errorf("the format %s is not text; give -o FILE", r.format.Name)
	}
	return nil
}

func (a *app) export(ctx context.Context, ref string, r exportRequest) error {
	moved, err := movedTrace(ctx, r.trace)
	if err != nil {
		return err
	}
	// A trace that the user names is read here, with a server's tables if need be.
	if !jobfile.Is(ref) && moved == "" {
		if client, err := a.connect(); err != nil {
			return err
		} else if client != nil {
			return exportOnServer(ctx, client, ref, r)
		}
	}
	var job export.Job
	var snapshot *export.Snapshot
	write := func() error {
		return writeOutput(r.output, func(to io.Writer) error { return r.format.Write(ctx, interruptible{ctx, to}, job, r.options) })
	}
	err = a.withJobs(ctx, []string{ref}, func(jobs library) (err error) {
		if job.Summary, err = findAnalysis(jobs, ref); err != nil {
			return err
		}
		job.Tables = jobs.Tables(job.Summary.Job)
		job.Trace = export.LocalTrace(job.Summary, cmp.Or(moved, job.Summary.Request.Trace), a.store)
		if jobfile.Is(ref) || !isStream(r.output) {
			return write()
		}
		// The reader of a pipe could keep the store locked for ever.
		snapshot, err = export.NewSnapshot(ctx, job.Tables, r.format)
		return err
	})
	if snapshot != nil {
		if job.Tables = snapshot; err == nil {
			err = write()
		}
		err = errors.Join(err, snapshot.Close())
	}
	if err == nil {
		warn(job.Summary)
	}
	return err
}

// exportOnServer leaves the work to the service, which has the tables and the trace at hand.
func exportOnServer(ctx context.Context, client *api.Client, ref string, r exportRequest) error {
	summary, err := findAnalysis(remoteLibrary{ctx, client}, ref)
	if err != nil {
		return err
	}
	r.query.Set("format", r.format.Name)
	body, err := client.Export(ctx, summary.Job, r.query)
	if err != nil {
		return err
	}
	defer warn(summary)
	return errors.Join(writeOutput(r.output, func(to io.Writer) error {
		_, err := io.Copy(interruptible{ctx, to}, body)
		return err
	}), body.Close())
}

func isStdout(path string) bool { return path == "-" || path == "/dev/stdout" }

// isStream reports whether a path is anything but a regular file or none.
func isStream(path string) bool {
	info, err := os.Stat(path)
	if isStdout(path) {
		info, err = os.Stdout.Stat()
	}
	return err == nil && !info.Mode().IsRegular()
}
