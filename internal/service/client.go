package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/result"
)

const (
	// clientPatience is how long a Client outlasts a service that is away.
	clientPatience = 2 * time.Minute
	// clientPause is how often it asks for a status, in case it has missed a change.
	clientPause = 2 * time.Second
)

// Client is one submitter's access to a service over NATS. Give Conn the inbox prefix bus.Inbox(Owner).
type Client struct {
	Conn  *nats.Conn
	Owner string
}

// Submit publishes a submission once, and waits for the answer.
func (c Client) Submit(ctx context.Context, submission job.Submission) (status job.Status, err error) {
	data, err := json.Marshal(submission)
	if err != nil {
		return status, err
	}
	err = c.request(ctx, bus.SubmitSubject(c.Owner), data, 2*answerTime, &status)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		err = refuse(ErrUnavailable, "no coordinator has set up this NATS yet")
	case errors.Is(err, context.DeadlineExceeded):
		err = refuse(ErrUnavailable, "no coordinator answers; if NATS has kept the submission, it becomes a job when one is back, so repeat it only with a --key")
	}
	return status, err
}

// Wait follows a job until it ends.
func (c Client) Wait(ctx context.Context, id string, progress func(job.Status)) (status job.Status, err error) {
	changes := make(chan *nats.Msg, 64)
	sub, err := c.Conn.ChanSubscribe(bus.StatusSubjects+c.Owner+"."+id, changes)
	if err != nil {
		return status, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	for err = c.ask(ctx, bus.GetSubjects, id, &status); err == nil && !status.State.Ended(); {
		progress(status)
		status = job.Status{}
		select {
		case msg := <-changes:
			err = json.Unmarshal(msg.Data, &status)
		case <-time.After(clientPause):
			err = c.ask(ctx, bus.GetSubjects, id, &status)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return status, err
}

// Summary fetches the summary of a job that is done.
func (c Client) Summary(ctx context.Context, id string) (*result.Summary, error) {
	summary := new(result.Summary)
	return summary, c.ask(ctx, bus.SummarySubjects, id, summary)
}

// Cancel stops a job and returns its final status.
func (c Client) Cancel(ctx context.Context, id string) (status job.Status, err error) {
	err = c.ask(ctx, bus.CancelSubjects, id, &status)
	return status, err
}

// ask repeats a request about a job while no coordinator leads.
func (c Client) ask(ctx context.Context, subjects, id string, answer any) error {
	for began := time.Now(); ; {
		err := c.request(ctx, subjects+c.Owner+"."+id, nil, clientPause, answer)
		away := bus.Transient(err) || errors.Is(err, ErrNotLeader) || errors.Is(err, ErrUnavailable)
		if !away || time.Since(began) > clientPatience {
			return err
		}
		if err := bus.Sleep(ctx, joinPause); err != nil {
			return err
		}
	}
}

func (c Client) request(ctx context.Context, subject string, data []byte, timeout time.Duration, answer any) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// NATS reports a forbidden subject apart from the request, which would only time out.
	earlier := c.Conn.LastError()
	go func() {
		for bus.Sleep(ctx, joinPause/5) == nil {
			if err := c.Conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, earlier) {
				cancel(fmt.Errorf("NATS does not let you act as %s: %w", c.Owner, err))
			}
		}
	}()
	limited, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	msg, err := c.Conn.RequestWithContext(limited, subject, data)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	var p problem
	if json.Unmarshal(msg.Data, &p) == nil && p.Code != "" {
		return p.asError()
	}
	return json.Unmarshal(msg.Data, answer)
}
