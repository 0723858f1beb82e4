package service

import (
	"errors"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"go.uber.org/zap"

	"longpole/internal/job"
	"longpole/internal/source"
)

const (
	// sweepWaits is the time between sweeps, in the time that a worker may be silent.
	sweepWaits = 2
	// maxFailures is how many failed and cancelled jobs are remembered.
	maxFailures = 10_000
	// stalledUpload is how long an upload that no job names may lie untouched while others arrive.
	stalledUpload = time.Hour
)

var janitor = job.Principal{Name: "retention", Admin: true}

// tend removes old jobs and stray data until the term ends.
func (t *term) tend() {
	tick := time.NewTicker(sweepWaits * t.config.AckWait)
	defer tick.Stop()
	t.trimUploads(0)
	for worked := false; ; {
		select {
		case <-t.ctx.Done():
			return
		case <-t.ended:
			t.trimUploads(0)
			if worked = true; t.config.MaxSize > 0 {
				t.expire()
			}
		case <-tick.C:
			t.trimUploads(0)
			t.expire()
			if idle := t.sweep(); idle && worked {
				worked = false
				debug.FreeOSMemory()
			}
		}
	}
}

func (t *term) wakeJanitor() {
	select {
	case t.ended <- struct{}{}:
	default:
	}
}

// expire removes the jobs that are past the limits. The newest result stays whatever its size.
func (t *term) expire() {
	t.mutex.Lock()
	ended := slices.DeleteFunc(slices.Collect(maps.Values(t.jobs)), func(e *entry) bool { return !e.State.Ended() })
	t.mutex.Unlock()
	slices.SortFunc(ended, func(a, b *entry) int { return b.Finished.Compare(a.Finished) })
	var size int64
	failures := 0
	for _, e := range ended {
		surplus := t.config.MaxAge > 0 && time.Since(e.Finished) > t.config.MaxAge
		if e.State == job.Done {
			surplus = surplus || (t.config.MaxSize > 0 && size > 0 && size+e.size > t.config.MaxSize)
			size += e.size
		} else if failures++; failures > maxFailures {
			surplus = true
		}
		if surplus && t.ctx.Err() == nil {
			if err := t.remove(t.ctx, janitor, e.ID); err != nil && !errors.Is(err, ErrNotFound) {
				t.log.Warn("cannot remove an old job", zap.String("job", e.ID), zap.Error(err))
			}
		}
	}
}

// sweep removes what killed coordinators and late workers have left, and reports whether no job is running.
// It lists before it looks at what is needed, so that what appears in between is not on the list.
func (t *term) sweep() (idle bool) {
	stray, err := t.bus.Remembered(t.ctx)
	stored, listErr := t.blobs.Jobs()
	if err = errors.Join(err, listErr); err != nil {
		if t.ctx.Err() == nil {
			t.log.Warn("cannot look for stray data", zap.Error(err))
		}
		return false
	}
	t.mutex.Lock()
	for _, blobs := range stored {
		isUpload := source.IsUploadID(blobs.ID) && (t.uploads == 0 || time.Since(blobs.Written) > stalledUpload)
		if isUpload || job.IsAttempt(blobs.ID) {
			stray[blobs.ID] = true
		}
	}
	for _, e := range t.jobs {
		if upload, _ := source.UploadID(e.Request.Trace); !e.State.Ended() {
			delete(stray, upload)
			delete(stray, e.Checkpoint.Attempt)
		}
	}
	for _, ref := range t.kept {
		upload, _ := source.UploadID(ref)
		delete(stray, upload)
	}
	idle = len(t.running) == 0
	t.mutex.Unlock()
	for id := range stray {
		t.forget(id)
	}
	return idle
}

// forget removes the messages and blobs of an attempt or an upload.
func (t *term) forget(id string) {
	if !t.lease.Held() || t.ctx.Err() != nil {
		return
	}
	if err := errors.Join(t.bus.Forget(t.ctx, id), t.blobs.Remove(id)); err != nil {
		t.log.Warn("intermediate data is left for the next sweep", zap.String("job", job.OfAttempt(id)), zap.Error(err))
	}
}
