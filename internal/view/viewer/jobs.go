package viewer

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"longpole/internal/cluster/bus"
	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service/api"
	"longpole/internal/source"
	"longpole/internal/view/web"
	"longpole/storage"
)

// started is a job that runs in this process. The Viewer's mutex guards it.
type started struct {
	job.Status
	// storedAs is its id in the store, once it is done.
	storedAs string
	cancel   context.CancelFunc
	ended    chan struct{}
}

func (v *Viewer) find(id string) (started, bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if i := slices.IndexFunc(v.started, func(s *started) bool { return s.ID == id }); i >= 0 {
		return *v.started[i], true
	}
	return started{}, false
}

// unfinished lists the jobs that the store does not have.
func (v *Viewer) unfinished() (all []job.Status) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for _, s := range v.started {
		if s.storedAs == "" {
			all = append(all, s.Status)
		}
	}
	return all
}

func (v *Viewer) start(request job.Request, name string) job.Status {
	ctx, cancel := context.WithCancel(v.life)
	status := job.Status{Version: job.Version, ID: bus.NewJobID(), State: job.Queued, Request: request, Ticket: job.Ticket{Name: name, Submitted: time.Now()}}
	s := &started{Status: status, cancel: cancel, ended: make(chan struct{})}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.started = slices.Insert(v.started, 0, s)
	v.running.Go(func() {
		defer close(s.ended)
		defer cancel()
		summary, err := v.run(ctx, s, request, name)
		defer v.settleUpload(request, err == nil && summary.Job != "")
		v.mutex.Lock()
		defer v.mutex.Unlock()
		switch {
		case err == nil && summary.Job != "":
			s.storedAs = summary.Job
		case err == nil:
			s.State, s.Error = job.Failed, summary.Warnings[len(summary.Warnings)-1].Message
		case ctx.Err() != nil:
			s.State = job.Cancelled
		default:
			s.State, s.Error = job.Failed, err.Error()
		}
	})
	return status
}

func (v *Viewer) run(ctx context.Context, s *started, request job.Request, name string) (*result.Summary, error) {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	options := v.options
	options.Name = name
	options.Progress = func(p job.Progress) {
		v.mutex.Lock()
		defer v.mutex.Unlock()
		s.State, s.Progress = job.Running, p
	}
	return local.Run(ctx, options, request)
}

// Roots implements web.Backend.
func (*Viewer) Roots() ([]string, bool) { return nil, true }

// Submit implements web.Backend.
func (v *Viewer) Submit(ctx context.Context, s job.Submission) (_ job.Status, err error) {
	if source.IsUpload(s.Trace) {
		return job.Status{}, web.Invalid(errors.New("an upload belongs to its own job; upload the trace again"))
	}
	if s.Trace, err = v.Locate(ctx, s.Trace); err == nil {
		err = v.opener.Check(ctx, s.Trace)
	}
	if err != nil {
		return job.Status{}, web.Invalid(err)
	}
	return v.start(s.Request, s.Name), nil //nolint:contextcheck // The job outlives the request.
}

// Predict implements web.Backend.
func (v *Viewer) Predict(ctx context.Context, changes job.WhatIf) (job.Status, error) {
	of, tables, err := v.Result(ctx, changes.Of)
	if err != nil {
		return job.Status{}, err
	}
	changes.Trace = v.moved[of.Job]
	request, err := result.WhatIfRequest(of, tables, changes)
	if err != nil {
		return job.Status{}, err
	}
	return v.start(request, ""), nil //nolint:contextcheck // The job outlives the request.
}

// Cancel implements web.Backend.
func (v *Viewer) Cancel(ctx context.Context, id string) error {
	s, found := v.find(id)
	if !found {
		_, err := v.Status(ctx, id)
		return err
	}
	s.cancel()
	select {
	case <-s.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// upload answers as the HTTP API does.
func (v *Viewer) upload(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	s, err := v.save(r)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()}) // The client has gone.
		return
	}
	w.WriteHeader(http.StatusAccepted)
	_ = json.NewEncoder(w).Encode(v.start(s.Request, s.Name)) //nolint:contextcheck // The job outlives the request.
}

// save keeps an upload in the store, and returns the submission that names it.
func (v *Viewer) save(r *http.Request) (job.Submission, error) {
	s, err := api.UploadSubmission(r)
	if err == nil && s.WhatIf != nil {
		err = errors.New("only a service takes a what-if with an upload")
	}
	if err == nil {
		err = v.trimUploads(r.Context(), min(max(0, r.ContentLength), source.DefaultUploadBytes))
	}
	if err == nil {
		s.Trace, err = v.opener.SaveUpload(r.Context(), s.Trace, r.Body)
	}
	return s, err
}

func (v *Viewer) trimUploads(ctx context.Context, needed int64) error {
	return v.store.use(ctx, func(store *storage.Store) error { return local.TrimUploads(store, v.options.Store, needed) })
}

// settleUpload keeps the upload of an analysis only if that was stored, and only within the cap.
func (v *Viewer) settleUpload(request job.Request, stored bool) {
	if request.WhatIf != nil || !source.IsUpload(request.Trace) {
		return
	}
	// What is left goes when the uploads are next trimmed.
	if stored {
		_ = v.trimUploads(v.life, 0)
	} else {
		_ = v.opener.RemoveUpload(request.Trace)
	}
}
