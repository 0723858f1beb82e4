package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"longpole/internal/result"
	"longpole/internal/staging"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// widestPage keeps lines of prose readable on a very wide terminal.
const widestPage = 120

// interruptible gives up a write that is blocked, as on a pager's pipe, when its context ends.
// It must not be used again after that.
type interruptible struct {
	ctx context.Context
	to  io.Writer
}

func (w interruptible) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = w.to.Write(p)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}

func printText(ctx context.Context, s string) error {
	_, err := io.WriteString(interruptible{ctx, os.Stdout}, s)
	return err
}

func formatJSON(v any) (string, error) {
	encoded, err := json.MarshalIndent(v, "", "  ")
	return string(text.SafeJSON(encoded)) + "\n", err
}

func printJSON(ctx context.Context, v any) error {
	formatted, err := formatJSON(v)
	if err != nil {
		return err
	}
	return printText(ctx, formatted)
}

// writeOutput writes to standard output, to a pipe or a device, or to a file that it replaces only once the new one is whole.
func writeOutput(path string, write func(io.Writer) error) error {
	switch {
	case isStdout(path):
		return write(os.Stdout)
	case isStream(path):
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return cannotWrite(path, err)
		}
		return errors.Join(write(outputFile{path, file}), cannotWrite(path, file.Close()))
	}
	return writeFile(path, 0o666, func(target string, to io.Writer) (string, error) { return target, write(to) })
}

// writeFile gives write the path with its links resolved. That returns the name which the new file is to have in the same directory.
func writeFile(path string, perm fs.FileMode, write func(target string, to io.Writer) (string, error)) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	file, err := staging.Create(filepath.Dir(target), perm)
	if err != nil {
		return cannotWrite(path, err)
	}
	if target, err = write(target, outputFile{path, file}); err == nil {
		err = cannotWrite(path, file.Commit(target))
	}
	return errors.Join(err, cannotWrite(path, file.Close()))
}

// outputFile tells its own errors from those of what is being read.
type outputFile struct {
	path string
	to   io.Writer
}

func (f outputFile) Write(p []byte) (int, error) {
	n, err := f.to.Write(p)
	return n, cannotWrite(f.path, err)
}

// cannotWrite leaves out the name of a temporary file, which would only confuse. It passes nil on.
func cannotWrite(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, errno)
	}
	return err
}

// terminalWidth is 0 for anything but a terminal.
func terminalWidth(f *os.File) int {
	width, _, err := term.GetSize(int(f.Fd()))
	switch {
	case err != nil:
		return 0
	case width == 0: // A terminal that was never told its size.
		return 80
	}
	return width
}

func pageStyle() text.Style {
	width := terminalWidth(os.Stdout)
	return text.Style{
		Width: min(width, widestPage),
		Bold:  width > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
}

// logger writes all to standard error under --verbose, and otherwise what reaches the given level.
func (a *app) logger(level zapcore.Level) *zap.Logger {
	format := zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "}
	if a.verbose {
		format, level = zap.NewDevelopmentEncoderConfig(), zap.DebugLevel
	}
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(os.Stderr), level))
}

func addJSONFlag(cmd *cobra.Command, to *bool) {
	cmd.Flags().BoolVar(to, "json", false, "print JSON instead of text")
}

// presentation holds the flags of the commands that print a summary.
type presentation struct{ json, full bool }

func (p *presentation) addFlags(cmd *cobra.Command) {
	addJSONFlag(cmd, &p.json)
	cmd.Flags().BoolVar(&p.full, "full", false, "show every finding and the longer lists, not just one screen")
}

// print writes the warnings last, where they have not scrolled away. It fails for a result that
// was not stored, or a script would go on with "last" naming an older job.
func (p *presentation) print(ctx context.Context, s *result.Summary) (err error) {
	defer func() {
		if warn(s); err == nil && s.Job == "" {
			err = errors.New("no job was stored")
		}
	}()
	switch {
	case p.json:
		return printJSON(ctx, s)
	case p.full:
		return printText(ctx, report.Full(s, pageStyle()))
	}
	return printText(ctx, report.Brief(s, pageStyle()))
}

func warn(s *result.Summary) {
	for _, w := range s.Warnings {
		notify("warning: " + w.Message)
	}
}
