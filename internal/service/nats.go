package service

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
)

// problem is the reply to a request that was refused.
type problem struct {
	Version int    `json:"version"`
	Code    string `json:"code"`
	Error   string `json:"error"`
	// Name and IdempotencyKey let a submitter that awaited no reply tell which submission it was.
	Name           string `json:"name,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

func problemOf(err error) problem {
	return problem{Version: job.Version, Code: Code(err), Error: err.Error()}
}

func reply(status job.Status, err error) any {
	if err != nil {
		return problemOf(err)
	}
	return status
}

// serveNATS lets any NATS client submit, follow and cancel jobs, until the term ends. Nobody is an administrator here.
func (t *term) serveNATS(ready func()) error {
	err := errors.Join(
		t.bus.Handle(t.ctx, bus.GetSubjects, func(owner, ref string) any { return reply(t.Status(job.Principal{Name: owner}, ref)) }),
		t.bus.Handle(t.ctx, bus.SummarySubjects, t.summaryReply),
		t.bus.Handle(t.ctx, bus.CancelSubjects, func(owner, ref string) any { return reply(t.Cancel(t.ctx, job.Principal{Name: owner}, ref)) }),
	)
	if err != nil {
		return err
	}
	return t.bus.TakeSubmissions(t.ctx, t.config.Replicas, bus.SubmissionHandler{Screen: screen, Accept: t.accept}, ready)
}

func (t *term) summaryReply(owner, ref string) any {
	summary, err := t.Summary(job.Principal{Name: owner}, ref)
	if err != nil {
		return problemOf(err)
	}
	encoded, err := json.Marshal(summary)
	if limit := t.config.Conn.MaxPayload(); err == nil && int64(len(encoded)) > limit {
		err = refuse(ErrTooLarge, "the summary has %d bytes, and a NATS message at most %d; fetch it over HTTP", len(encoded), limit)
	}
	if err != nil {
		return problemOf(err)
	}
	return json.RawMessage(encoded)
}

func read(msg bus.Submission) (job.Submission, error) {
	submission, err := job.ParseSubmission(msg.Data)
	if len(msg.Data) > job.MaxSubmission {
		return submission, refusal{ErrTooLarge, err}
	}
	if err = errors.Join(job.CheckOwner(msg.Owner), err); err != nil {
		return submission, refusal{ErrInvalid, err}
	}
	return submission, nil
}

func screen(msg bus.Submission) any {
	if _, err := read(msg); err != nil {
		return problemOf(err)
	}
	return nil
}

func (t *term) accept(ctx context.Context, msg bus.Submission) (any, error) {
	var status job.Status
	submission, err := read(msg)
	if err == nil {
		a := application{Submission: submission, who: job.Principal{Name: msg.Owner}, stamp: msg.Stamp, sent: msg.Sent}
		if msg.Redelivered {
			err = t.checkNotRemoved(ctx, &a)
		}
		if err == nil {
			status, _, err = t.submit(ctx, a)
		}
	} else {
		t.refused(msg.Owner, err)
	}
	if err == nil || errors.Is(err, ErrNotLeader) || errors.Is(err, ErrUnavailable) {
		return status, err
	}
	p := problemOf(err)
	p.Name, p.IdempotencyKey = submission.Name, submission.IdempotencyKey
	if job.CheckOwner(msg.Owner) == nil {
		t.bus.Tell(bus.RefusedSubjects+msg.Owner, p)
	}
	return p, nil
}

// checkNotRemoved refuses a submission whose acknowledgement was lost, and whose job has since ended and been removed.
func (t *term) checkNotRemoved(ctx context.Context, a *application) error {
	if _, _, err := t.look(a.who, a.id()); err == nil {
		return nil
	}
	dropped, err := t.bus.DroppedSince(ctx, a.id(), a.sent)
	if err != nil {
		return refusal{ErrUnavailable, err}
	} else if dropped {
		return refuse(ErrNotFound, "job %s has been removed", a.id())
	}
	return nil
}

// publish tells a job's owner of its status.
func (t *term) publish(status job.Status) {
	t.bus.Tell(bus.StatusSubjects+status.Owner+"."+status.ID, status)
	if status.State.Ended() {
		t.bus.Tell(bus.EndedSubjects+status.Owner+"."+status.ID, status)
	}
}

// Ask has a worker answer one short question from the trace of a job that is done. The
// payload may have 256 KiB and the reply 16 MiB. See worker/questions.go for the names.
// The error matches ErrTraceGone if the trace has been removed or replaced.
func (s *Service) Ask(ctx context.Context, who job.Principal, ref, name string, payload []byte) ([]byte, error) {
	t, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer t.leave()
	status, err := t.done(who, ref)
	if err != nil {
		return nil, err
	}
	if len(payload) > bus.MaxQuestion {
		return nil, refuse(ErrTooLarge, "the question has %d bytes; the limit is %d", len(payload), bus.MaxQuestion)
	}
	if err := t.checkKept(status.Request.Trace); err != nil {
		return nil, err
	}
	ctx, cancel := t.bound(ctx)
	defer cancel()
	was := job.Identity{Fingerprint: status.Result.Fingerprint, Ranks: status.Result.Ranks}
	answer, err := t.bus.Ask(ctx, bus.Question{Name: name, Job: status.ID, Trace: status.Request.Trace, Identity: was, Payload: payload})
	switch {
	case errors.Is(err, bus.ErrTraceGone):
		err = refuse(ErrTraceGone, "%s", strings.TrimPrefix(err.Error(), bus.ErrTraceGone.Error()+": "))
	case errors.Is(err, bus.ErrNoAnswer):
		err = refusal{ErrUnavailable, err}
	case errors.As(err, new(*bus.Failure)):
		err = refusal{ErrInvalid, err}
	}
	return answer, err
}
