package coordinator

import (
	"context"

	"longpole/internal/pipeline"
	"longpole/internal/source"
	"longpole/internal/trace"
)

// ingest opens the job's trace, after a worker has unpacked it if it is an archive. It also returns where tasks find it.
func (r *run) ingest(ctx context.Context) (tr trace.Trace, at source.Location, err error) {
	at = source.Location{Job: r.ID, Ref: r.request.Trace}
	open := func() (err error) {
		tr, err = r.config.Open(ctx, at)
		return err
	}
	switch err = r.Timed(&pipeline.Plan, open); {
	case err == nil:
		// The workers need not look for the anchor file again.
		at.Ref = tr.Definitions().Path
	case source.IsPacked(err):
		if at, err = r.unpack(ctx, at); err == nil {
			err = r.Timed(&pipeline.Plan, open)
		}
	}
	if err != nil {
		return nil, at, err
	}
	at.Fingerprint = tr.Definitions().Fingerprint
	return tr, at, r.checkIdentity(tr.Definitions().Path, source.Identify(tr))
}

func (r *run) unpack(ctx context.Context, at source.Location) (source.Location, error) {
	answers, err := pipeline.Ingest.Run(ctx, r.Job, at)
	if err != nil {
		return at, err
	}
	if at = answers[0]; at.Unsplit() > 0 {
		answers, err = pipeline.Split.Run(ctx, r.Job, at)
		for i, answer := range answers {
			at.Parts[i] = answer.Parts[0]
		}
	}
	return at, err
}
