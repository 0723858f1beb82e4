package service

import (
	"context"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"syscall"

	"go.uber.org/zap"

	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/source"
)

// Upload is a trace that comes with its job. It stays in scratch while a job that has not ended names it, and
// after its analysis for as long as there is room. Unlike a result, it can be had again, so it always goes first.
type Upload struct {
	Content io.Reader
	// MaxBytes is 0 for the default.
	MaxBytes int64
	// Digest may give source.Opener.Digest of the trace that was packed. A repeated submission is then known without its Content.
	Digest string
}

// roomStep is how many bytes of an upload arrive between two looks at the free space.
const roomStep = 1 << 20

// saveUpload returns the name to open an upload by.
func (t *term) saveUpload(ctx context.Context, name string, upload *Upload) (string, error) {
	opener, err := source.New(source.Config{Scratch: t.blobs, Limits: source.Limits{UploadBytes: upload.MaxBytes}})
	if err != nil {
		return "", err
	}
	defer opener.Close()
	ref, err := opener.SaveUpload(ctx, name, &roomMaker{term: t, content: upload.Content})
	// NATS does not tell beforehand how much room its servers have.
	if t.lacksRoom(err) && t.dropUploads(func(idle []string) []string { return idle }) {
		return "", refuse(ErrUnavailable, "%w; older uploads have now been removed, so try again", err)
	}
	return ref, traceError(err)
}

// roomMaker has older uploads give way to one that is arriving.
type roomMaker struct {
	term    *term
	content io.Reader
	left    int
}

func (r *roomMaker) Read(p []byte) (int, error) {
	if r.left <= 0 {
		r.left = roomStep
		r.term.trimUploads(roomStep)
	}
	n, err := r.content.Read(p)
	r.left -= n
	return n, err
}

// findUploads lists the uploads that earlier leaders have kept.
func (t *term) findUploads() error {
	stored, err := t.blobs.Jobs()
	present := map[string]bool{}
	for _, blobs := range stored {
		present[blobs.ID] = true
	}
	for _, e := range slices.SortedFunc(maps.Values(t.jobs), func(a, b *entry) int { return a.Finished.Compare(b.Finished) }) {
		if id, _ := source.UploadID(e.Request.Trace); present[id] && keepsUpload(&e.Status) {
			t.kept = append(t.kept, e.Request.Trace)
		}
	}
	return err
}

func keepsUpload(s *job.Status) bool {
	return s.State == job.Done && s.Request.WhatIf == nil && source.IsUpload(s.Request.Trace)
}

// checkKept refuses to read again an upload that has been removed.
func (t *term) checkKept(ref string) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !source.IsUpload(ref) || slices.Contains(t.kept, ref) {
		return nil
	}
	return refuse(ErrTraceGone, "%s was uploaded, and is no longer kept: the oldest uploads make room for newer ones, and backups hold none; %s", source.Name(ref), job.TraceAdvice)
}

// uploadsInUse returns the traces of the jobs that have not ended, but for one. The caller holds the mutex.
func (t *term) uploadsInUse(except string) map[string]bool {
	used := map[string]bool{}
	for _, e := range slices.Concat(t.queue, t.running) {
		if e.ID != except {
			used[e.Request.Trace] = true
		}
	}
	return used
}

// settleUpload keeps the upload of a job that is ending or has been removed, or removes it if nothing needs it.
func (t *term) settleUpload(s *job.Status, removed bool) {
	ref := s.Request.Trace
	if !source.IsUpload(ref) {
		return
	}
	t.mutex.Lock()
	if keepsUpload(s) && removed {
		t.kept = slices.DeleteFunc(t.kept, func(other string) bool { return other == ref })
	} else if keepsUpload(s) {
		t.kept = append(t.kept, ref)
	}
	needed := slices.Contains(t.kept, ref) || t.uploadsInUse(s.ID)[ref]
	t.mutex.Unlock()
	if !needed {
		t.removeUpload(ref)
	}
}

func (t *term) removeUpload(ref string) {
	if err := t.opener.RemoveUpload(ref); err != nil {
		t.log.Warn("an upload is left for the next sweep", zap.Error(err))
	}
}

// trimUploads removes the oldest uploads that are beyond the limits, or leave too little room for needed bytes.
func (t *term) trimUploads(needed int64) {
	t.dropUploads(func(idle []string) []string {
		limit := t.config.KeepUploads
		if t.config.MaxSize > 0 {
			limit = min(limit, t.config.MaxSize-t.resultBytes())
		}
		free, err := t.blobs.Free()
		if dir := t.uploadDir(); dir != "" && err == nil {
			var onDisk int64
			onDisk, err = machine.FreeDisk(dir)
			free = min(free, onDisk)
		}
		if err != nil {
			return nil // The janitor looks again.
		}
		return source.Surplus(idle, limit, free-needed)
	})
}

func (t *term) resultBytes() (size int64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, e := range t.jobs {
		size += e.size
	}
	return size
}

// dropUploads removes some of the kept uploads that no job is using, and reports whether there were any.
func (t *term) dropUploads(choose func(oldestFirst []string) []string) bool {
	t.trimming.Lock()
	defer t.trimming.Unlock()
	t.mutex.Lock()
	idle := slices.Clone(t.kept)
	if len(idle) > 0 {
		used := t.uploadsInUse("")
		idle = slices.DeleteFunc(idle, func(ref string) bool { return used[ref] })
	}
	t.mutex.Unlock()
	if len(idle) == 0 || !t.lease.Held() {
		return false
	}
	chosen := choose(idle)
	for _, ref := range chosen {
		t.mutex.Lock()
		t.kept = slices.DeleteFunc(t.kept, func(other string) bool { return other == ref })
		t.mutex.Unlock()
		t.removeUpload(ref)
		t.log.Info("upload removed to make room", zap.String("trace", source.Name(ref)), zap.Int64("bytes", source.UploadSize(ref)))
	}
	return len(chosen) > 0
}

// attemptWithRoom is attempt, which it repeats without the older half of the uploads for as long as the job lacks their room.
func (t *term) attemptWithRoom(ctx context.Context, e *entry) (*result.Summary, error) {
	for {
		summary, err := t.attempt(ctx, e)
		if summary != nil || ctx.Err() != nil || !t.lacksRoom(err) || !t.dropUploads(func(idle []string) []string { return idle[:(len(idle)+1)/2] }) {
			return summary, err
		}
	}
}

// scratchFull matches the errors for a lack of scratch space. Those of workers arrive as text.
var scratchFull = regexp.MustCompile(`the scratch directory .* is full|of scratch space|NATS cannot store more`)

// lacksRoom reports whether an error is for a lack of room in the place of the uploads.
func (t *term) lacksRoom(err error) bool {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		if sameDisk(t.uploadDir(), t.config.Store) {
			return true
		}
	}
	return err != nil && scratchFull.MatchString(err.Error())
}

// uploadDir is the local directory in which the uploads take room, if there is one.
func (t *term) uploadDir() string {
	switch {
	case t.config.Scratch == scratch.JetStream:
		return t.config.QueueDir
	case scratch.IsRemote(t.config.Scratch):
		return ""
	}
	return t.config.Scratch
}

func sameDisk(a, b string) bool {
	var statA, statB syscall.Stat_t
	return syscall.Stat(a, &statA) == nil && syscall.Stat(b, &statB) == nil && statA.Dev == statB.Dev
}
