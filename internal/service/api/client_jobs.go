package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"longpole/internal/job"
)

// restartPatience is how long Wait outlasts a server that is away.
const restartPatience = 2 * time.Minute

// Describe says who the client is, and what the server offers.
func (c *Client) Describe(ctx context.Context) (Description, error) {
	return call[Description](ctx, c, http.MethodGet, "/service", nil)
}

// Submit asks for a job on a trace that the service can read, or for a what-if.
func (c *Client) Submit(ctx context.Context, submission job.Submission) (job.Status, error) {
	return call[job.Status](ctx, c, http.MethodPost, "/jobs", submission)
}

// An Archive opens a packed trace from its start. The size is -1 if it is not known.
type Archive func() (content io.ReadCloser, size int64, err error)

// Upload asks for a job on a trace that it sends along. The submission's Trace only names it.
func (c *Client) Upload(ctx context.Context, s job.Submission, archive Archive) (job.Status, error) {
	return c.UploadKnown(ctx, s, archive, "")
}

// UploadKnown is Upload for a trace whose source.Opener.Digest is known, which spares sending it again under the same key.
func (c *Client) UploadKnown(ctx context.Context, s job.Submission, archive Archive, digest string) (status job.Status, err error) {
	q := url.Values{
		"filename": {s.Trace}, "name": {s.Name}, "phase": {s.Phase},
		"shards": {strconv.Itoa(s.Shards)}, "correct_clocks": {strconv.FormatBool(s.CorrectClocks)},
	}
	if s.Waits != "" {
		q.Set("waits", s.Waits)
	}
	if s.Steps != nil {
		q.Set("steps", s.Steps.String())
	}
	if s.Metrics != "" {
		q.Set("metrics", s.Metrics)
	}
	if s.WhatIf != nil {
		changes, err := json.Marshal(s.WhatIf)
		if err != nil {
			return status, err
		}
		q.Set("whatif", string(changes))
	}
	for key, value := range s.Labels {
		q.Add("label", key+"="+value)
	}
	if w := s.Window; w != nil && w.To > 0 {
		q.Set("window", fmt.Sprintf("%g:%g", w.From, w.To))
	} else if w != nil {
		q.Set("window", fmt.Sprintf("%g:", w.From))
	}
	send := func() error {
		r, err := c.request(ctx, http.MethodPost, "/uploads?"+q.Encode(), nil)
		if err != nil {
			return err
		}
		if r.Body, r.ContentLength, err = archive(); err != nil {
			return err
		}
		r.Header.Set("Content-Type", binaryType)
		r.Header.Set("Expect", "100-continue")
		r.Header.Set(keyHeader, s.IdempotencyKey)
		r.Header.Set(digestHeader, digest)
		body, err := c.send(r)
		if err != nil {
			return err
		}
		return c.decode(body, &status)
	}
	// A service that has run out of room for an upload makes some.
	if err = untilLeading(ctx, send); hasCode(err, codeUnavailable) {
		err = untilLeading(ctx, send)
	}
	return status, err
}

// Status returns a job, which ref names by its id, the start of that, or "last".
func (c *Client) Status(ctx context.Context, ref string) (job.Status, error) {
	return call[job.Status](ctx, c, http.MethodGet, jobPath(ref, ""), nil)
}

// List returns the jobs that the client may see, newest first.
func (c *Client) List(ctx context.Context) ([]job.Status, error) {
	jobs := []job.Status{}
	for cursor := ""; ; {
		page, err := call[jobPage](ctx, c, http.MethodGet, "/jobs?cursor="+url.QueryEscape(cursor), nil)
		if jobs, cursor = append(jobs, page.Jobs...), page.Next; err != nil || cursor == "" {
			return jobs, err
		}
	}
}

// Cancel stops a job and returns its final status.
func (c *Client) Cancel(ctx context.Context, ref string) (job.Status, error) {
	return call[job.Status](ctx, c, http.MethodPost, jobPath(ref, "/cancel"), nil)
}

// Remove deletes a job that has ended.
func (c *Client) Remove(ctx context.Context, ref string) error {
	body, err := c.open(ctx, http.MethodDelete, jobPath(ref, ""), nil)
	if err != nil {
		return err
	}
	return body.Close()
}

// Wait tells progress of a job until it ends, well or not, and returns its final status. It outlasts a restart of the server.
func (c *Client) Wait(ctx context.Context, id string, progress func(job.Status)) (job.Status, error) {
	var status job.Status
	for heard := time.Now(); ; {
		err := c.follow(ctx, id, func(latest job.Status) {
			status, heard = latest, time.Now()
			progress(status)
		})
		if status.State.Ended() {
			return status, nil
		}
		refusal, refused := errors.AsType[*Error](err)
		if refused && statusOf[refusal.Code] != http.StatusServiceUnavailable || time.Since(heard) > restartPatience {
			return status, err
		}
		if !sleep(ctx, 5*retryGap) {
			return status, ctx.Err()
		}
	}
}

// follow reads one stream of events, and says why it ended.
func (c *Client) follow(ctx context.Context, id string, visit func(job.Status)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(3*heartbeat, func() { cancel(errors.New("it has fallen silent")) })
	defer silence.Stop()
	body, err := c.open(ctx, http.MethodGet, jobPath(id, "/events"), nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		silence.Reset(3 * heartbeat)
		if data, found := bytes.CutPrefix(lines.Bytes(), []byte("data:")); found {
			var status job.Status
			if err := json.Unmarshal(data, &status); err != nil {
				return c.unreadable(err)
			}
			visit(status)
		}
	}
	return c.unreadable(cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}
