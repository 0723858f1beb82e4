package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/service"
	"longpole/internal/service/api"
)

// submitting holds the flags of submit.
type submitting struct {
	job.Submission
	wait, upload bool
	show         presentation
	nats         natsFlags
	owner        string
}

func (a *app) submitCommand() *cobra.Command {
	var s submitting
	cmd := &cobra.Command{
		Use:   "submit TRACE",
		Short: "Put a trace in a service's queue, and print the job's id",
		Long: `Put a trace in a service's queue, and print the job's id.

TRACE is as for analyze. If the service cannot read it, it is uploaded.`,
		Example: `  longpole submit scorep-run --server https://longpole.example.org
  longpole submit scorep-run --name baseline --label commit=3f2a --key "$SLURM_JOB_ID"
  longpole submit run.tar.gz --wait --json`,
		Args: arguments("TRACE"),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			// The server wins, unless it comes from a variable and NATS from a flag.
			if a.server != "" && (a.server != os.Getenv(variable("server")) || s.nats.url == os.Getenv(variable("nats"))) {
				s.nats.url = ""
			} else if s.nats.url != "" && s.upload {
				return errors.New("NATS takes no uploads; use --server")
			}
			if s.Trace, err = traceRef(cmd.Context(), args[0]); err != nil {
				return failure{err}
			}
			return s.Check()
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if s.nats.url != "" {
				return action(func(ctx context.Context, _ []string) error { return a.submitToNATS(ctx, &s) })(cmd, args)
			}
			return a.serverAction(func(ctx context.Context, client *api.Client, _ []string) error {
				status, err := send(ctx, client, s.Submission, s.upload)
				if err != nil {
					return err
				}
				return a.submitted(ctx, &s, client, status)
			})(cmd, args)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&s.wait, "wait", false, "wait for the job and print its report")
	addNameFlag(cmd, &s.Name)
	flags.Var(setter(s.addLabel), "label", "label the job with `KEY=VALUE` (repeatable)")
	flags.Var(value(&s.IdempotencyKey, parseName), "key", "make no new job if one of yours has this `KEY`, and fail if that has another trace")
	flags.BoolVar(&s.upload, "upload", false, "send the trace along, even if the service could read its path")
	addScopeFlags(cmd, &s.Request)
	flags.Var(value(&s.Shards, countUpTo(job.MaxShards)), "shards", "cut the ranks into `N` shards (default: suits the trace)")
	s.show.addFlags(cmd)
	s.nats.addFlags(cmd)
	flags.Var(value(&s.owner, parseName), "owner", "with --nats, submit as `USER` (default: the NATS user, or your login name)")
	return cmd
}

func (a *app) submitToNATS(ctx context.Context, s *submitting) error {
	owner, err := s.nats.owner(s.owner)
	if err != nil {
		return err
	}
	conn, err := s.nats.connect(a.logger(zap.ErrorLevel), nats.CustomInboxPrefix(bus.Inbox(owner)))
	if err != nil {
		return err
	}
	defer conn.Close()
	client := service.Client{Conn: conn, Owner: owner}
	status, err := client.Submit(ctx, s.Submission)
	if err != nil {
		return err
	}
	return a.submitted(ctx, s, client, status)
}

func (s *submitting) addLabel(arg string) error {
	key, value, found := strings.Cut(arg, "=")
	if !found {
		return errors.New("want KEY=VALUE")
	}
	if s.Labels == nil {
		s.Labels = map[string]string{}
	}
	s.Labels[key] = value
	return nil
}

// submitted prints what was asked for of a job that the service has accepted.
func (a *app) submitted(ctx context.Context, s *submitting, service follower, status job.Status) error {
	switch {
	case s.wait:
		summary, err := a.await(ctx, service, status.ID)
		if ctx.Err() != nil {
			notify("job " + status.ID + " goes on; 'longpole cancel' stops it")
		}
		if err != nil {
			return err
		}
		return s.show.print(ctx, summary)
	case s.show.json:
		return printJSON(ctx, status)
	}
	return printText(ctx, status.ID+"\n")
}
