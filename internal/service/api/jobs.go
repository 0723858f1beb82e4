package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"longpole/internal/job"
	"longpole/internal/service"
)

const (
	keyHeader = "Idempotency-Key"
	// digestHeader gives service.Upload.Digest.
	digestHeader = "Longpole-Trace-Digest"
	// maxWait is the longest poll in seconds.
	maxWait = 600
	// heartbeat keeps proxies from closing an event stream, and eventGap lets quick changes merge.
	heartbeat = 15 * time.Second
	eventGap  = 50 * time.Millisecond
)

func readSubmission(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := &Error{codeTooLarge, fmt.Sprintf("a submission may have %d bytes; post a trace itself to %s/uploads", job.MaxSubmission, v1)}
	if r.ContentLength > job.MaxSubmission {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, job.MaxSubmission))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, invalid("the submission did not arrive whole: %v", err)
	}
	return body, nil
}

func (h *handlers) submit(w http.ResponseWriter, r *http.Request) error {
	body, err := readSubmission(w, r)
	if err != nil {
		return err
	}
	submission, err := job.ParseSubmission(body)
	if err != nil {
		return invalid("%v", err)
	}
	return h.accept(w, r, submission)
}

func (h *handlers) whatIf(w http.ResponseWriter, r *http.Request) error {
	of, err := h.service.Status(Principal(r), r.PathValue("job"))
	if err != nil {
		return err
	}
	body, err := readSubmission(w, r)
	if err != nil {
		return err
	}
	changes, err := parseWhatIf(body)
	if err != nil {
		return invalid("the body %v", err)
	}
	changes.Of = analysisOf(of)
	return h.accept(w, r, job.Submission{Request: job.Request{WhatIf: changes}})
}

func parseWhatIf(data []byte) (*job.WhatIf, error) {
	changes := new(job.WhatIf)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(changes); err != nil || !json.Valid(data) {
		return nil, fmt.Errorf(`is not a JSON object such as {"balance": ["solve"]}: %.200s`, cmp.Or(err, errors.New("more follows it")).Error())
	}
	return changes, nil
}

// analysisOf lets a what-if job stand for the analysis that it replayed.
func analysisOf(status job.Status) string {
	if status.Request.WhatIf != nil {
		return status.Request.WhatIf.Of
	}
	return status.ID
}

func (h *handlers) accept(w http.ResponseWriter, r *http.Request, submission job.Submission) error {
	key := r.Header.Get(keyHeader)
	if submission.IdempotencyKey = cmp.Or(submission.IdempotencyKey, key); key != "" && key != submission.IdempotencyKey {
		return invalid("the %s header and the field idempotency_key differ", keyHeader)
	}
	status, created, err := h.service.Submit(r.Context(), Principal(r), submission)
	if err != nil {
		return err
	}
	return replyAccepted(w, status, created)
}

func replyAccepted(w http.ResponseWriter, status job.Status, created bool) error {
	w.Header().Set("Location", v1+"/jobs/"+status.ID)
	if created {
		return reply(w, http.StatusCreated, status)
	}
	return reply(w, http.StatusOK, status)
}

type jobPage struct {
	Jobs []job.Status `json:"jobs"`
	Next string       `json:"next,omitempty"`
}

var states = []job.State{job.Queued, job.Running, job.Done, job.Failed, job.Cancelled}

func (h *handlers) list(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "state", "owner", "name", "label", "limit", "cursor")
	filter := service.Filter{State: job.State(q.Get("state")), Owner: q.Get("owner"), Name: q.Get("name"), Labels: q.labels()}
	if filter.State != "" && !slices.Contains(states, filter.State) {
		q.fail("state must be one of %v", states)
	}
	// The cursor is the last job's time and id, so that jobs which come and go shift no page.
	stamp, lastID, paging := strings.Cut(q.Get("cursor"), ".")
	lastTime, err := strconv.ParseInt(stamp, 10, 64)
	if q.Get("cursor") != "" && (err != nil || !paging) {
		q.fail(`cursor must be the "next" of an earlier page`)
	}
	limit := q.limit()
	if q.err != nil {
		return q.err
	}
	var page jobPage
	if page.Jobs, err = h.service.List(Principal(r), filter); err != nil {
		return err
	}
	page.Jobs = slices.DeleteFunc(page.Jobs, func(s job.Status) bool {
		return paging && cmp.Or(cmp.Compare(s.Submitted.UnixNano(), lastTime), cmp.Compare(s.ID, lastID)) >= 0
	})
	if len(page.Jobs) > limit {
		last := page.Jobs[limit-1]
		page = jobPage{page.Jobs[:limit], fmt.Sprintf("%d.%s", last.Submitted.UnixNano(), last.ID)}
	}
	return reply(w, http.StatusOK, page)
}

func (h *handlers) status(w http.ResponseWriter, r *http.Request) error {
	q := parseQuery(r, "wait")
	wait := q.number("wait", 0, 0, maxWait)
	if q.err != nil {
		return q.err
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Duration(wait)*time.Second)
	defer cancel()
	status, err := h.service.Wait(ctx, Principal(r), r.PathValue("job"))
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return reply(w, http.StatusOK, status)
}

// events sends the job's status as server-sent events until it ends.
func (h *handlers) events(w http.ResponseWriter, r *http.Request) error {
	status, err := h.service.Status(Principal(r), r.PathValue("job"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	for id := status.ID; ; {
		if err := h.sendEvents(w, r, id); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

// sendEvents watches a job for one heartbeat.
func (h *handlers) sendEvents(w http.ResponseWriter, r *http.Request, id string) error {
	ctx, cancel := context.WithTimeout(r.Context(), heartbeat)
	defer cancel()
	for status, err := range h.service.Watch(ctx, Principal(r), id) {
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(status)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "data: %s\n\n", encoded); err != nil {
			return err
		}
		if err := http.NewResponseController(w).Flush(); err != nil || status.State.Ended() {
			return err
		}
		// The end of the job is not held back.
		pause, resume := context.WithTimeout(ctx, eventGap)
		_, _ = h.service.Wait(pause, Principal(r), id)
		resume()
	}
	return nil
}

func (h *handlers) cancel(w http.ResponseWriter, r *http.Request) error {
	status, err := h.service.Cancel(r.Context(), Principal(r), r.PathValue("job"))
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, status)
}

func (h *handlers) remove(w http.ResponseWriter, r *http.Request) error {
	if err := h.service.Remove(r.Context(), Principal(r), r.PathValue("job")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
