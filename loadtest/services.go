package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service/api"
	"longpole/internal/testing/rig"
)

// site is where a run of the service takes place.
type site struct {
	*rig.Rig
	longpole string
	out      io.Writer
	log      *log.Logger
}

// serviceCommand makes a command that runs on a site. The directory of a run that fails is kept, for its logs.
func serviceCommand(cmd *cobra.Command, do func(context.Context, *site) error) *cobra.Command {
	var s site
	var parent string
	cmd.Args = cobra.NoArgs
	cmd.Flags().StringVar(&s.longpole, "longpole", "", "binary to run (default: build ./cmd/longpole)")
	cmd.Flags().StringVar(&parent, "dir", os.TempDir(), "where to make the run's directory")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		parent, err := filepath.Abs(parent)
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp(parent, "longpole-"+cmd.Name())
		if err != nil {
			return err
		}
		if s.longpole, err = buildUnless(s.longpole, "longpole/cmd/longpole", filepath.Join(dir, "longpole")); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
		s.Rig, s.out, s.log = rig.New(dir, s.longpole), cmd.OutOrStdout(), log.New(cmd.ErrOrStderr(), "", log.Ltime|log.Lmicroseconds)
		err = do(ctx, &s)
		if s.Close(); err != nil {
			return fmt.Errorf("%w\nThe logs are in %s", err, dir)
		}
		return os.RemoveAll(dir)
	}
	return cmd
}

// buildUnless returns the given program, or else builds one.
func buildUnless(given, pkg, path string) (string, error) {
	if given != "" {
		return given, nil
	}
	return path, run(exec.Command("go", "build", "-o", path, pkg), "go build")
}

func (s *site) traces() string { return filepath.Join(s.Dir, "traces") }

// generate writes a trace under the site's trace root, and returns its directory.
func (s *site) generate(p pattern) (string, error) {
	dir := filepath.Join(s.traces(), p.name())
	_, err := generate(p, dir)
	return dir, err
}

// analyse has a service do a job.
func analyse(ctx context.Context, client *api.Client, request job.Request) (*result.Summary, error) {
	status, err := client.Submit(ctx, job.Submission{Request: request})
	if err == nil {
		status, err = client.Wait(ctx, status.ID, func(job.Status) {})
	}
	if err != nil {
		return nil, err
	} else if status.State != job.Done {
		return nil, fmt.Errorf("job %s is %s: %s", status.ID, status.State, status.Error)
	}
	return client.Summary(ctx, status.ID)
}
