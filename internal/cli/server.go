package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"longpole/internal/cluster/local"
	"longpole/internal/cluster/slurm"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service/api"
	"longpole/storage"
)

// cancelWait is how long an interrupted command tries to cancel its job.
const cancelWait = 2 * time.Second

// taskLabel says which task of an srun has submitted a job.
const taskLabel = "slurm-task"

// remote holds the flags that name a server.
type remote struct{ server, token, ca string }

func (r *remote) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	// These are plain strings, as a flag that refuses its value prints it.
	flags.StringVar(&r.server, "server", "", "work on the service at `URL` instead of the store")
	flags.StringVar(&r.token, "token", "", "the service's `TOKEN`; other users can see a flag, so prefer LONGPOLE_TOKEN")
	flags.Var(value(&r.ca, parseName), "ca", "trust the server if the certificates in `FILE` vouch for it")
}

// readSettings is readEnvironment, except that --store on the command line also wins over LONGPOLE_SERVER.
func (a *app) readSettings(cmd *cobra.Command) error {
	flags := cmd.Flags()
	local := flags.Changed("store") && !flags.Changed("server")
	if flags.Changed("server") && a.server == "" {
		return errors.New("--server is empty")
	}
	err := readEnvironment(cmd)
	if local {
		a.server = ""
	}
	return err
}

// connect returns a client of the named server, or of the running service that holds the store, or else nil.
func (a *app) connect() (*api.Client, error) {
	if a.server != "" {
		return api.NewClient(a.server, a.token, a.ca)
	}
	switch served := storage.Served(a.store); {
	case served == nil:
		return nil, nil
	case served.Token == "":
		return nil, fmt.Errorf("cannot use the store %s: %w", a.store, served)
	default:
		return api.NewClient(served.URL, served.Token, "")
	}
}

var errNoServer = errors.New("this command needs a service: name one with --server URL, or start one with 'longpole serve'")

// serverAction is action for a command that makes no sense without a service.
func (a *app) serverAction(run func(ctx context.Context, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := a.connect()
		if err != nil {
			return failure{err}
		} else if client == nil {
			return errNoServer
		}
		return action(func(ctx context.Context, args []string) error { return run(ctx, client, args) })(cmd, args)
	}
}

// remoteLibrary is a server's jobs, until its context ends.
type remoteLibrary struct {
	ctx    context.Context
	client *api.Client
}

func (l remoteLibrary) Find(ref string) (string, error) {
	status, err := l.client.Status(l.ctx, ref)
	return status.ID, err
}

func (l remoteLibrary) Summary(id string) (*result.Summary, error) {
	return l.client.Summary(l.ctx, id)
}

func (l remoteLibrary) Tables(id string) result.PageReader { return l.client.Tables(l.ctx, id) }

func (l remoteLibrary) Remove(id string) error { return l.client.Remove(l.ctx, id) }

// runOnServer has a service do a job. As with a local one, an interrupt ends it.
func (a *app) runOnServer(ctx context.Context, client *api.Client, request job.Request) (*result.Summary, error) {
	submission := job.Submission{Request: request, Name: a.name}
	if step := slurm.FromEnvironment(); step != nil {
		// The tasks of an srun that ask for the same make one job, which the first of them to arrive reports.
		work, err := json.Marshal(request)
		if err != nil {
			return nil, err
		}
		submission.IdempotencyKey, submission.Labels = step.Key(work), map[string]string{taskLabel: strconv.Itoa(step.Task)}
	}
	status, err := send(ctx, client, submission, false)
	if err != nil {
		return nil, err
	}
	if status.Labels[taskLabel] != submission.Labels[taskLabel] {
		return nil, local.ErrHelped
	}
	summary, err := a.await(ctx, client, status.ID)
	if ctx.Err() != nil {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelWait)
		defer stop()
		if _, err := client.Cancel(ctx, status.ID); err != nil {
			notify("job " + status.ID + " may still be running: " + err.Error())
		}
	}
	return summary, err
}

// follower is a way to reach a service: its HTTP API, or NATS.
type follower interface {
	Wait(ctx context.Context, id string, progress func(job.Status)) (job.Status, error)
	Summary(ctx context.Context, id string) (*result.Summary, error)
}

// await returns a job's result, or why it has none.
func (a *app) await(ctx context.Context, service follower, id string) (*result.Summary, error) {
	status, err := a.watch(ctx, service, id)
	if err == nil {
		err = outcome(status)
	}
	if err != nil {
		return nil, err
	}
	return service.Summary(ctx, id)
}

// watch shows a job's progress until it ends.
func (a *app) watch(ctx context.Context, service follower, id string) (job.Status, error) {
	show := func(job.Status) {}
	if terminalWidth(os.Stderr) > 0 {
		bar := startProgressBar()
		defer bar.close()
		show = func(status job.Status) {
			if status.Progress.Stage == "" {
				status.Progress.Stage = string(status.State)
			}
			bar.update(status.Progress)
		}
	}
	status, err := service.Wait(ctx, id, show)
	if err != nil {
		return status, fmt.Errorf("lost sight of job %s: %w", id, err)
	}
	return status, nil
}

// outcome is nil unless the job has ended without a result.
func outcome(status job.Status) error {
	switch status.State {
	case job.Failed:
		return fmt.Errorf("job %s failed: %s", status.ID, status.Error)
	case job.Cancelled:
		return fmt.Errorf("job %s was cancelled", status.ID)
	}
	return nil
}
