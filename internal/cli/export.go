package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"longpole/internal/export"
	"longpole/internal/result"
)

type exporter func(io.Writer, *result.Summary, result.PageReader) error

func parseFormat(arg string) (exporter, error) {
	if arg != "json" {
		return nil, errors.New("the only format is json")
	}
	return export.JSON, nil
}

func (a *app) exportCommand() *cobra.Command {
	format, output := exporter(export.JSON), "-"
	cmd := &cobra.Command{
		Use:   "export JOB",
		Short: "Write every metric by call path, rank and thread",
		Example: `  longpole export last --format json -o cells.json
  longpole export last | jq .metrics.late_sender.total`,
		Args:              arguments("JOB"),
		ValidArgsFunction: a.completeJobs(1),
		RunE: action(func(ctx context.Context, args []string) error {
			summary, tables, err := a.snapshot(ctx, args[0])
			if err != nil {
				return err
			}
			warn(summary)
			write := func(to io.Writer) error { return format(interruptible{ctx, to}, summary, tables) }
			return errors.Join(writeOutput(output, write), tables.Close())
		}),
	}
	cmd.Flags().Var(value(&format, parseFormat), "format", "write `FORMAT`: json (default: json)")
	cmd.Flags().VarP(value(&output, parseName), "output", "o", "write to `FILE`, whole or not at all (default: standard output)")
	must(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"json"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (a *app) snapshot(ctx context.Context, ref string) (summary *result.Summary, tables *export.Snapshot, err error) {
	err = a.withLibrary(ctx, func(store library) error {
		if summary, err = findAnalysis(store, ref); err == nil {
			tables, err = export.NewSnapshot(ctx, store.Tables(summary.Job))
		}
		return err
	})
	return summary, tables, err
}

func writeOutput(path string, write func(io.Writer) error) error {
	if path == "-" || path == "/dev/stdout" {
		return write(os.Stdout)
	}
	save := replaceFile
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		save = writeInPlace
	}
	err := save(path, write)
	// The name of the temporary file would only confuse.
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, pathErr.Err)
	}
	return err
}

// writeInPlace is for pipes and devices, which must not be replaced by a file.
func writeInPlace(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func replaceFile(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return errors.Join(err, file.Cleanup())
}
