package service

import (
	"context"
	"errors"
	"io/fs"

	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
)

// checkRepeat refuses a submission that has the idempotency key of an earlier job, but is about another run.
func (t *term) checkRepeat(ctx context.Context, earlier *job.Status, a *application) error {
	same, err := t.repeats(ctx, earlier, a)
	if same || err != nil {
		return err
	}
	return refuse(ErrConflict, "the key %q is that of job %s, which was submitted with another trace (%s); choose another key, or remove that job",
		a.IdempotencyKey, earlier.ID, source.Name(earlier.Request.Trace))
}

func (t *term) repeats(ctx context.Context, earlier *job.Status, a *application) (bool, error) {
	switch was, now := earlier.Request.WhatIf, a.WhatIf; {
	case (was == nil) != (now == nil):
		return false, nil
	case was != nil && was.Of == now.Of:
		return true, nil
	case was != nil:
		of, err := t.analysis(a.who, now.Of)
		return of.ID == was.Of, err
	case a.upload != nil && a.upload.Digest != "" && a.upload.Digest == earlier.TraceDigest:
		return true, nil
	}
	if err := t.locate(ctx, a); errors.Is(err, fs.ErrNotExist) && a.Trace == earlier.Request.Trace {
		return true, nil // The trace has been cleared away, and no other has taken its place.
	} else if err != nil {
		return false, err
	}
	defer t.removeUpload(a.Trace)
	if a.digest == earlier.TraceDigest {
		return true, nil
	}
	if same, known := t.holdsTraceOf(ctx, earlier, a.Trace); known {
		return same, nil
	}
	// Of a job of the first release, there is nothing more to go by.
	was := earlier.Request.Trace
	return earlier.TraceDigest == "" && source.Name(was) == source.Name(a.Trace) && source.UploadSize(was) == source.UploadSize(a.Trace), nil
}

// holdsTraceOf looks inside a trace, which may be a finished job's own in another packing, if that takes little time.
func (t *term) holdsTraceOf(ctx context.Context, earlier *job.Status, ref string) (same, known bool) {
	defer func() { _ = recover() }() // A reader's panic must not end the coordinator.
	summary, err := t.store.Summary(earlier.ID)
	if err != nil || t.opener.FileSize(ctx, ref) > smallTrace {
		return false, false
	}
	was, err := result.ReadIdentity(summary, t.store.Tables(earlier.ID))
	if err != nil {
		return false, false
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime/2)
	defer cancel()
	tr, release, err := t.opener.Reopen(ctx, ref, was, split.Limits{TempDir: t.config.TempDir, Memory: t.config.TaskMemory, Workers: 1})
	if err != nil {
		return false, ctx.Err() == nil
	}
	defer release()
	if was.Fingerprint != "" {
		return true, true
	}
	if weigh(tr) > smallTrace {
		return false, false
	}
	now, err := source.ReadIdentity(tr)
	return was.Check(ref, now) == nil, err == nil
}
