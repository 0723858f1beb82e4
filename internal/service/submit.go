package service

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"longpole/internal/cluster/bus"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
	"longpole/internal/usermetric"
	"longpole/storage"
)

// answerTime is how long a caller is kept waiting while NATS or a trace's server does not answer.
const answerTime = 10 * time.Second

// Submit accepts a job, which is then never lost. If the owner has a job with the
// same idempotency key, it returns that one instead, and created is false; or ErrConflict, if the trace is another.
func (s *Service) Submit(ctx context.Context, who job.Principal, submission job.Submission) (status job.Status, created bool, err error) {
	return s.SubmitUpload(ctx, who, submission, nil)
}

// SubmitUpload is Submit for a trace that comes with the job, whose name takes the place of the submission's.
// It reads the upload only if the job has a place in the queue, or to compare it with that of an earlier job.
func (s *Service) SubmitUpload(ctx context.Context, who job.Principal, submission job.Submission, upload *Upload) (status job.Status, created bool, err error) {
	t, err := s.enter()
	if err != nil {
		return status, false, err
	}
	defer t.leave()
	ctx, cancel := t.bound(ctx)
	defer cancel()
	return t.submit(ctx, application{Submission: submission, who: who, stamp: bus.NewJobID(), sent: time.Now(), upload: upload})
}

// application is a submission with its circumstances.
type application struct {
	job.Submission
	who job.Principal
	// stamp is the same if the application is made again because its answer was lost.
	stamp  string
	sent   time.Time
	upload *Upload
	// digest is set for an analysis with an idempotency key.
	digest string
}

// id is a hash, so that a repeated submission names the same job with no table of keys to keep in step.
func (a *application) id() string {
	name := "stamp " + a.stamp
	if a.IdempotencyKey != "" {
		name = "key " + a.IdempotencyKey
	}
	sum := sha256.Sum256([]byte(a.who.Name + " " + name))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:12])
}

func (a *application) check() error {
	if err := errors.Join(job.CheckOwner(a.who.Name), a.Check()); err != nil {
		return refusal{ErrInvalid, err}
	}
	if a.Metrics != "" {
		if _, err := usermetric.Parse(a.Metrics); err != nil {
			return refusal{ErrInvalid, err}
		}
	}
	if encoded, _ := json.Marshal(a.Submission); len(encoded) > job.MaxSubmission {
		return refuse(ErrTooLarge, "the submission has %d bytes; the limit is %d", len(encoded), job.MaxSubmission)
	}
	return nil
}

func (t *term) submit(ctx context.Context, a application) (status job.Status, created bool, err error) {
	defer func() {
		if err != nil && t.ctx.Err() != nil {
			err = ErrNotLeader
		} else if err != nil {
			t.refused(a.who.Name, err)
		}
	}()
	if err := a.check(); err != nil {
		return status, false, err
	}
	if a.upload != nil {
		t.countUpload(1)
		defer t.countUpload(-1)
	}
	id := a.id()
	earlier, settle, err := t.reserve(ctx, id, &a)
	if settle == nil {
		if err == nil && a.IdempotencyKey != "" {
			if err := t.checkRepeat(ctx, &earlier, &a); err != nil {
				return status, false, err
			}
		}
		return earlier, false, err
	}
	defer settle()
	t.trimUploads(0)
	if err := t.locate(ctx, &a); err != nil {
		return status, false, err
	}
	status = job.Status{
		Version: job.Version, ID: id, State: job.Queued, Request: a.Request,
		Ticket: job.Ticket{Owner: a.who.Name, Name: a.Name, Labels: a.Labels, IdempotencyKey: a.IdempotencyKey, TraceDigest: a.digest, Submitted: a.sent.UTC()},
	}
	// A caller that goes away now must not leave it open whether the job exists.
	saving, cancel := context.WithTimeout(t.ctx, answerTime)
	defer cancel()
	e := &entry{record: record{Status: status}}
	if err := t.save(saving, e.record); err != nil {
		return job.Status{}, false, refuse(ErrUnavailable, "the job could not be queued: %w", err)
	}
	t.metrics.submitted.Inc()
	t.log.Info("job accepted", zap.String("job", id), zap.String("owner", status.Owner), zap.String("name", status.Name))
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.jobs[id], t.queue = e, append(t.queue, e)
	t.publish(status)
	t.schedule()
	return status, true, nil
}

func (t *term) countUpload(change int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.uploads += change
}

func (t *term) refused(owner string, err error) {
	t.metrics.refused.WithLabelValues(Code(err)).Inc()
	t.log.Info("submission refused", zap.String("owner", owner), zap.String("code", Code(err)))
}

// reserve takes an id and a place in the queue until settle is called. If the job exists, or there is no place, settle is nil.
func (t *term) reserve(ctx context.Context, id string, a *application) (earlier job.Status, settle func(), err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for settled := t.arriving[id]; settled != nil && ctx.Err() == nil; settled = t.arriving[id] {
		t.mutex.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
		}
		t.mutex.Lock()
	}
	switch e := t.jobs[id]; {
	case ctx.Err() != nil:
		return earlier, nil, context.Cause(ctx)
	case e != nil && e.Owner == a.who.Name:
		return e.Status, nil, nil
	case e != nil:
		return earlier, nil, refuse(ErrInvalid, "this idempotency key cannot be used; choose another")
	case len(t.queue)+len(t.arriving) >= t.config.MaxQueue:
		return earlier, nil, refuse(ErrQueueFull, "the queue is full, with %d jobs waiting; try again later", t.config.MaxQueue)
	}
	settled := make(chan struct{})
	t.arriving[id] = settled
	return earlier, func() {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		delete(t.arriving, id)
		close(settled)
	}, nil
}

// locate settles which trace a job reads, and that it may.
func (t *term) locate(ctx context.Context, a *application) (err error) {
	name := a.Trace
	if a.WhatIf != nil {
		if err := t.inherit(a); err != nil {
			return err
		}
	}
	switch {
	case a.upload != nil:
		a.Trace, err = t.saveUpload(ctx, name, a.upload)
		a.digest = a.upload.Digest
	case a.WhatIf != nil && a.WhatIf.Trace == "":
		err = t.checkKept(a.Trace)
	case source.IsUpload(a.Trace):
		err = refuse(ErrInvalid, "an upload belongs to its own job; upload the trace again")
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	switch {
	case a.WhatIf != nil:
		err = source.Advise(t.opener.Check(ctx, a.Trace))
	case a.IdempotencyKey != "" && a.digest == "":
		a.digest, err = t.opener.Digest(ctx, a.Trace)
	default:
		err = t.opener.Check(ctx, a.Trace)
	}
	return traceError(err)
}

// analysis finds a job that is done, or if that is a what-if, the one that it replayed.
func (t *term) analysis(who job.Principal, ref string) (job.Status, error) {
	of, err := t.done(who, ref)
	if err == nil && of.Request.WhatIf != nil {
		return t.done(who, of.Request.WhatIf.Of)
	}
	return of, err
}

// inherit gives a what-if job the trace and the settings of the analysis that it is of.
func (t *term) inherit(a *application) error {
	of, err := t.analysis(a.who, a.WhatIf.Of)
	if err != nil {
		return err
	}
	summary, err := t.store.Summary(of.ID)
	if err == nil {
		shards := a.Shards
		a.Request, err = result.WhatIfRequest(summary, t.store.Tables(of.ID), *a.WhatIf)
		a.Shards = shards
	}
	return removedMeanwhile(of.ID, err)
}

func traceError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, source.ErrTooLarge):
		return refusal{ErrTooLarge, err}
	case bus.Transient(err):
		return refusal{ErrUnavailable, err}
	}
	return refusal{ErrInvalid, err}
}

var errCancelled = errors.New("the job was cancelled")

// Cancel stops a job and returns its final status. A job that has ended stays as it is, as does one whose commit wins the race.
func (s *Service) Cancel(ctx context.Context, who job.Principal, ref string) (job.Status, error) {
	t, err := s.enter()
	if err != nil {
		return job.Status{}, err
	}
	defer t.leave()
	t.mutex.Lock()
	e, err := t.find(who, ref)
	if err != nil {
		t.mutex.Unlock()
		return job.Status{}, err
	}
	id := e.ID
	if at := slices.Index(t.queue, e); at >= 0 {
		t.queue = slices.Delete(t.queue, at, at+1)
		t.callers.Go(func() { t.finish(e, nil, errCancelled) })
	} else if e.stop != nil {
		e.stop(errCancelled)
	}
	t.mutex.Unlock()
	return s.Wait(ctx, who, id)
}

// Remove deletes a job that has ended, with its result.
func (s *Service) Remove(ctx context.Context, who job.Principal, ref string) error {
	t, err := s.enter()
	if err != nil {
		return err
	}
	defer t.leave()
	ctx, cancel := t.bound(ctx)
	defer cancel()
	return t.remove(ctx, who, ref)
}

func (t *term) remove(ctx context.Context, who job.Principal, ref string) error {
	t.removing.Lock()
	defer t.removing.Unlock()
	status, _, err := t.look(who, ref)
	switch {
	case err != nil:
	case !status.State.Ended():
		err = refuse(ErrWrongState, "job %s is %s; cancel it first", status.ID, status.State)
	case status.State == job.Done:
		if err = t.store.Remove(status.ID); errors.Is(err, storage.ErrNotFound) {
			err = nil
		}
	default:
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		if err = t.bus.DropJob(ctx, status.ID); err != nil {
			err = refuse(ErrUnavailable, "job %s could not be removed: %w", status.ID, err)
		}
	}
	if err != nil {
		return err
	}
	t.settleUpload(&status, true)
	t.log.Info("job removed", zap.String("job", status.ID), zap.String("by", who.Name))
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.jobs, status.ID)
	t.wakeJanitor()
	return nil
}
