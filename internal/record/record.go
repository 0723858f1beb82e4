// Package record runs an MPI program with the recorder preloaded. The recorder, in lib/, is C
// that the user's MPI compiler builds on first use. Package journal reads what it writes.
package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"longpole/internal/job"
	"longpole/internal/record/journal"
)

// DefaultSamplePeriod is at most a tick of the kernel, which is as fast as samples come.
const DefaultSamplePeriod = time.Millisecond

// Options says what to run, and what to record of it.
type Options struct {
	Command []string
	// Name is for the jobs that analyse the recording. It may be empty.
	Name string
	// Dir must be new or empty.
	Dir string
	// CC and Cache are as for Build.
	CC, Cache string

	NoCallPaths bool
	// SamplePeriod is in CPU time, and 0 takes no samples.
	SamplePeriod time.Duration
	// Exclude has patterns of functions whose time goes to their callers.
	Exclude []string
	// DebugDirs hold separate debugging files.
	DebugDirs []string
	// MaxBytes caps the size of Dir, unless it is 0.
	MaxBytes int64

	// Env is added to this process's environment.
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Notify         func(string)
}

// CheckPattern says whether a pattern of function names is well formed.
func CheckPattern(pattern string) (string, error) {
	if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.ContainsAny(pattern, "/\n") {
		return "", errors.New("want a function's name, in which * stands for any text and ? for any character")
	}
	return pattern, nil
}

// A Run is a command that is being recorded.
type Run struct {
	// Dir is the recording's directory, as an absolute path.
	Dir string
	cmd *exec.Cmd
}

// Start builds the recorder if need be, and starts the command, which does not end with ctx.
func Start(ctx context.Context, o Options) (*Run, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("recording needs Linux")
	}
	if isOneOfManyRanks() {
		return nil, errors.New("record must run once, outside the launcher: longpole record -- mpirun ... ./app")
	}
	if _, err := exec.LookPath(o.Command[0]); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: remove it, or record into another directory", o.Dir)
	}
	shim, err := Build(ctx, o.CC, o.Cache, o.Notify)
	if err != nil {
		return nil, err
	}
	if err := o.prepare(filepath.Join(dir, journal.Subdirectory)); err != nil {
		return nil, fmt.Errorf("%s cannot take a recording: %w", o.Dir, err)
	}
	command, env := forward(ctx, o.Command, o.settings(dir, shim))
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(append(os.Environ(), o.Env...), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = o.Stdin, o.Stdout, o.Stderr
	return &Run{Dir: dir, cmd: cmd}, cmd.Start()
}

func (o *Options) prepare(journals string) error {
	if err := os.MkdirAll(filepath.Dir(journals), 0o777); err != nil {
		return err
	}
	// Of two commands that are given the same directory, one fails here.
	if err := os.Mkdir(journals, 0o777); err != nil {
		return err
	}
	if len(o.DebugDirs) > 0 {
		if err := journal.UseDebugDirs(filepath.Dir(journals), o.DebugDirs); err != nil {
			return err
		}
	}
	if err := (journal.About{Name: o.Name, Command: job.StoredCommand(o.Command)}).Write(journals); err != nil {
		return err
	}
	if o.MaxBytes > 0 {
		if err := os.WriteFile(filepath.Join(journals, journal.CapFile), strconv.AppendInt(nil, o.MaxBytes, 10), 0o666); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(journals, journal.ExcludeFile), []byte(strings.Join(o.Exclude, "\n")), 0o666)
}

// settings lists the variables that every rank needs, as NAME=VALUE.
func (o *Options) settings(dir, shim string) []string {
	paths := "1"
	if o.NoCallPaths {
		paths = "0"
	}
	return []string{
		"LD_PRELOAD=" + joinList(shim, os.Getenv("LD_PRELOAD")),
		// AddressSanitizer refuses to run behind a preloaded library.
		"ASAN_OPTIONS=" + joinList("verify_asan_link_order=0", os.Getenv("ASAN_OPTIONS")),
		"LONGPOLE_JOURNAL=" + filepath.Join(dir, journal.Subdirectory),
		"LONGPOLE_JOURNAL_PATHS=" + paths,
		fmt.Sprint("LONGPOLE_JOURNAL_PERIOD=", o.SamplePeriod.Nanoseconds()),
		fmt.Sprint("LONGPOLE_JOURNAL_BYTES=", o.MaxBytes),
		"LONGPOLE_JOURNAL_EXCLUDE=/" + strings.Join(o.Exclude, "/"),
	}
}

func joinList(first, rest string) string { return strings.TrimSuffix(first+":"+rest, ":") }

// Signal passes a signal to the command.
func (r *Run) Signal(s os.Signal) {
	_ = r.cmd.Process.Signal(s) // It fails only if the command has ended.
}

// Wait returns the command's exit status as a shell gives it, and tells followers that it has ended.
func (r *Run) Wait() int {
	_ = r.cmd.Wait() // The status says it all.
	// An empty file needs no block, so this works on a full disk. Without it, followers only wait longer.
	_ = os.WriteFile(filepath.Join(r.Dir, journal.Subdirectory, journal.ExitedFile), nil, 0o666)
	if status, ok := r.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return r.cmd.ProcessState.ExitCode()
}

// Discard removes a recording that holds nothing, but leaves any other file in its directory.
func Discard(dir string) error {
	err := os.RemoveAll(filepath.Join(dir, journal.Subdirectory))
	_ = os.Remove(dir) // It fails if the command has put files there.
	return err
}
