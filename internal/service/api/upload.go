package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"longpole/internal/job"
	"longpole/internal/service"
	"longpole/internal/text"
)

// upload streams the body to where workers can read it. It reads nothing of one that it refuses or has no need of.
func (h *handlers) upload(w http.ResponseWriter, r *http.Request) error {
	submission, err := UploadSubmission(r)
	if err != nil {
		return err
	}
	tooLarge := &Error{codeTooLarge, "an upload may have " + text.Bytes(h.maxUpload) + "; put a larger trace where the service can read it"}
	if r.ContentLength > h.maxUpload {
		return tooLarge
	}
	body := &steadyBody{body: http.MaxBytesReader(w, r.Body, h.maxUpload), control: http.NewResponseController(w)}
	upload := &service.Upload{Content: body, MaxBytes: h.maxUpload}
	if submission.IdempotencyKey != "" {
		upload.Digest = fmt.Sprintf("%.64s", r.Header.Get(digestHeader))
	}
	status, created, err := h.service.SubmitUpload(r.Context(), Principal(r), submission, upload)
	switch {
	case err == nil:
		return replyAccepted(w, status, created)
	case errors.As(body.err, new(*http.MaxBytesError)):
		refuseMidway(w, r, tooLarge)
	case body.err == nil && body.begun:
		refuseMidway(w, r, err)
	case body.err != nil && !errors.Is(body.err, io.EOF):
		return invalid("the upload did not arrive whole: %v", body.err)
	default:
		return err
	}
	return nil
}

// refuseMidway answers a client that is still sending, and gives it time to stop. Closing
// the connection with data unread would reset it, and the answer would be lost.
func refuseMidway(w http.ResponseWriter, r *http.Request, refusal error) {
	const timeToStop = 10 * time.Second
	w.Header().Set("Connection", "close")
	handlerFunc(func(http.ResponseWriter, *http.Request) error { return refusal }).ServeHTTP(w, r)
	control := http.NewResponseController(w)
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(timeToStop)) == nil {
		_, _ = io.Copy(io.Discard, r.Body) // It ends in an error when the client hangs up.
	}
}

// UploadSubmission reads the parameters of an upload. The trace is the name of its file.
func UploadSubmission(r *http.Request) (s job.Submission, err error) {
	q := parseQuery(r, "filename", "name", "label", "phase", "window", "steps", "correct_clocks", "waits", "metrics", "shards", "whatif")
	s = job.Submission{Name: q.Get("name"), Labels: q.labels(), IdempotencyKey: r.Header.Get(keyHeader), Request: job.Request{
		Trace: q.Get("filename"), Phase: q.Get("phase"), Shards: q.number("shards", 0, 0, job.MaxShards), CorrectClocks: !q.Has("correct_clocks") || q.flag("correct_clocks"),
		Waits: q.Get("waits"), Metrics: q.Get("metrics"),
	}}
	if s.Trace == "" {
		s.Trace = "trace"
	}
	if q.Has("window") {
		if s.Window, err = job.ParseWindow(q.Get("window")); err != nil {
			q.fail("window: %v", err)
		}
	}
	if q.Has("steps") {
		if s.Steps, err = job.ParseSteps(q.Get("steps")); err != nil {
			q.fail("steps: %v", err)
		}
	}
	if q.Has("whatif") {
		if s.WhatIf, err = parseWhatIf([]byte(q.Get("whatif"))); err != nil {
			q.fail("whatif %v", err)
		}
	}
	if err := s.Check(); err != nil {
		q.fail("%v", err)
	}
	return s, q.err
}
