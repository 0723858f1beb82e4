package service

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"longpole/internal/job"
	"longpole/internal/scratch"
	"longpole/storage"
)

type term struct {
	ctx     context.Context
	store   *storage.Store
	callers sync.WaitGroup
	mutex   sync.Mutex
	jobs    map[string]*entry
}

type entry struct {
	job.Status
	changed chan struct{}
}

type metrics struct{ registry *prometheus.Registry }

func newMetrics(*Service) *metrics { return &metrics{prometheus.NewRegistry()} }

// Run waits for the lease and leads, again and again, until ctx ends. It runs no tasks: see Work.
func (s *Service) Run(context.Context) error { return ErrNotLeader }

// Submit accepts a job, which is then never lost. If the owner has a job with the
// same idempotency key, it returns that one instead, and created is false.
func (s *Service) Submit(ctx context.Context, who job.Principal, submission job.Submission) (status job.Status, created bool, err error) {
	return status, false, ErrNotLeader
}

// Upload puts a trace among the blobs of the job with the given id, and returns the name to open it by.
type Upload func(ctx context.Context, blobs scratch.Store, id string) (trace string, err error)

// SubmitUpload is Submit for a trace that comes with the job, whose name takes the place of the submission's.
// It calls upload only if the job is new and has a place in the queue. The blobs are removed when the job ends or is not accepted.
func (s *Service) SubmitUpload(ctx context.Context, who job.Principal, submission job.Submission, upload Upload) (status job.Status, created bool, err error) {
	return status, false, ErrNotLeader
}

// Cancel stops a job and returns its final status. A job that has ended stays as it is.
func (s *Service) Cancel(ctx context.Context, who job.Principal, ref string) (job.Status, error) {
	return job.Status{}, ErrNotLeader
}

// Remove deletes a job that has ended, with its result.
func (s *Service) Remove(ctx context.Context, who job.Principal, ref string) error {
	return ErrNotLeader
}

// Ask has a worker answer one short question from the trace of a job that is done. The
// payload may have 256 KiB and the reply 16 MiB. See worker/questions.go for the names.
// The error matches ErrTraceGone if the trace has been removed or replaced.
func (s *Service) Ask(ctx context.Context, who job.Principal, ref, name string, payload []byte) ([]byte, error) {
	return nil, ErrNotLeader
}
