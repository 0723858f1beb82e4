package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"longpole/internal/service"
	"longpole/internal/text"
	"longpole/internal/view/export"
	"longpole/storage"
)

// Error is the body of every refusal, on both sides.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Is lets callers treat a job that a server lacks like one that the store lacks.
func (e *Error) Is(target error) bool { return target == storage.ErrNotFound && e.Code == codeNotFound }

const (
	codeInvalid      = "invalid"
	codeUnauthorized = "unauthorized"
	codeForbidden    = "forbidden"
	codeNotFound     = "not_found"
	codeWrongMethod  = "wrong_method"
	codeTooLarge     = "too_large"
	codeNotLeader    = "not_leader"
	codeUnavailable  = "unavailable"
	codeInternal     = "internal"
)

const challenge = `Bearer realm="longpole"`

var statusOf = map[string]int{
	codeInvalid:      http.StatusBadRequest,
	codeUnauthorized: http.StatusUnauthorized,
	codeForbidden:    http.StatusForbidden,
	codeNotFound:     http.StatusNotFound,
	codeWrongMethod:  http.StatusMethodNotAllowed,
	"wrong_state":    http.StatusConflict,
	"conflict":       http.StatusConflict,
	"trace_gone":     http.StatusGone,
	codeTooLarge:     http.StatusRequestEntityTooLarge,
	"queue_full":     http.StatusTooManyRequests,
	codeInternal:     http.StatusInternalServerError,
	codeNotLeader:    http.StatusServiceUnavailable,
	codeUnavailable:  http.StatusServiceUnavailable,
}

var (
	errNoToken = &Error{codeUnauthorized,
		"this server needs a token: give --token or an Authorization: Bearer header, or sign in with a browser"}
	errWrongToken = &Error{codeUnauthorized, "this server does not know the token"}
)

func invalid(format string, args ...any) error {
	return &Error{codeInvalid, fmt.Sprintf(format, args...)}
}

func forbidden(message string) error { return &Error{codeForbidden, message} }

func classify(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	code := service.Code(err)
	switch {
	case errors.Is(err, export.ErrRefused) && statusOf[code] != http.StatusGone && statusOf[code] != http.StatusServiceUnavailable:
		code = codeInvalid
	case errors.Is(err, context.Canceled):
		return &Error{codeUnavailable, "the request was cut short, as the server is stopping"}
	case statusOf[code] == 0:
		code = codeInternal
	}
	return &Error{code, err.Error()}
}

// handlerFunc is a handler that may return an error in place of a response.
type handlerFunc func(http.ResponseWriter, *http.Request) error

func (f handlerFunc) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := f(w, r)
	if err == nil {
		return
	}
	if record, ok := w.(*response); ok {
		if record.err = err; record.status != 0 {
			// Only a broken connection keeps the client from taking a part for the whole.
			panic(http.ErrAbortHandler)
		}
	}
	refusal := classify(err)
	status := statusOf[refusal.Code]
	w.Header().Del("Content-Disposition")
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", challenge)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	if strings.HasPrefix(r.URL.Path, "/api/") || r.Header.Get("Accept") == jsonType {
		_ = reply(w, status, refusal) // nobody is left to tell
	} else {
		http.Error(w, text.Safe(refusal.Message), status)
	}
}

func reply(w http.ResponseWriter, status int, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	encoded = append(text.SafeJSON(encoded), '\n')
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	w.WriteHeader(status)
	_, err = w.Write(encoded)
	return err
}

// IsUnreadable reports whether a submission may have been refused only because the service cannot read its trace.
func IsUnreadable(err error) bool { return hasCode(err, codeForbidden) || hasCode(err, codeInvalid) }
