// Package web is the pages of the user interface. It does no authentication: mount it behind some.
package web

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/klauspost/compress/gzhttp"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/service"
	"longpole/internal/view/timeline"
	"longpole/storage"
)

//go:embed static
var static embed.FS

// Backend is the jobs that one user may see. A ref is a job's id, the start of only one, or "last".
type Backend interface {
	// List returns the jobs in every state, newest first.
	List(ctx context.Context) ([]job.Status, error)
	// Status is asked in every request about a job, and decides whether the user may see it.
	Status(ctx context.Context, ref string) (job.Status, error)
	// Result opens a job that is done. The tables outlive ctx, and are shared between users.
	Result(ctx context.Context, id string) (*result.Summary, result.PageReader, error)
	Trace(*result.Summary) timeline.Source
	// Roots lists where the trace of a submission may lie, unless that is anywhere.
	Roots() (roots []string, anywhere bool)
	// Submit starts the analysis of a trace at a path. Its error for a wrong path is service.ErrInvalid or Invalid.
	Submit(ctx context.Context, submission job.Submission) (job.Status, error)
	Predict(ctx context.Context, changes job.WhatIf) (job.Status, error)
	Cancel(ctx context.Context, id string) error
	Remove(ctx context.Context, id string) error
}

// Options is what the pages are made from.
type Options struct {
	Backend func(*http.Request) Backend
	// Source holds the traced program's source files. It may be nil.
	Source *os.Root
}

// UploadPath is where the jobs page posts a trace, with its name in the parameter filename, and any of the job's in name.
// Whoever mounts the pages serves it, as the HTTP API does.
const UploadPath = "/api/v1/uploads"

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

type site struct {
	Options
	sections []section
	runs     *lru.Cache[string, *run]
}

// request is one request, with what its handler needs.
type request struct {
	*http.Request
	*site
	w       http.ResponseWriter
	backend Backend
}

// New returns the handler of all pages.
func New(o Options) http.Handler { return (&site{Options: o, sections: sections}).handler(routes()) }

func (s *site) handler(routes map[string]func(*request) error) http.Handler {
	s.runs, _ = lru.New[string, *run](cachedRuns) // It fails only for a size below 1.
	mux := http.NewServeMux()
	for pattern, serve := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, hr *http.Request) {
			r := &request{hr, s, w, s.Backend(hr)}
			if err := serve(r); err != nil && hr.Context().Err() == nil {
				r.fail(err)
			}
		})
	}
	mux.Handle("GET /static/{file}", http.FileServerFS(static))
	return gzhttp.GzipHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w)
		mux.ServeHTTP(w, r)
	}))
}

func protect(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

// refusal is an error with its HTTP status.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, arguments ...any) error {
	return refusal{status, fmt.Errorf(format, arguments...)}
}

// Invalid marks a Backend's error as the user's mistake.
func Invalid(err error) error { return refusal{http.StatusBadRequest, err} }

// Conflict is a Backend's error for what a job's state does not allow.
func Conflict(message string) error { return refusal{http.StatusConflict, errors.New(message)} }

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	for _, known := range []struct {
		kind   error
		status int
	}{
		{service.ErrNotFound, http.StatusNotFound}, {storage.ErrNotFound, http.StatusNotFound}, {result.ErrNoOverview, http.StatusNotFound},
		{service.ErrInvalid, http.StatusBadRequest}, {storage.ErrAmbiguous, http.StatusBadRequest}, {service.ErrWrongState, http.StatusConflict},
		{service.ErrTraceGone, http.StatusGone}, {service.ErrQueueFull, http.StatusTooManyRequests},
		{service.ErrNotLeader, http.StatusServiceUnavailable}, {service.ErrUnavailable, http.StatusServiceUnavailable},
	} {
		if errors.Is(err, known.kind) {
			return known.status
		}
	}
	return http.StatusInternalServerError
}

// fail answers with a page, or with JSON to a script that asks for it.
func (r *request) fail(err error) {
	status, message := statusOf(err), sentence(err.Error())
	if r.Header.Get("Accept") == jsonType {
		_ = r.reply(status, map[string]string{"error": message}) // The client has gone.
		return
	}
	_ = r.render(status, page{Template: "error", Title: http.StatusText(status), Body: message}) // The same.
}
