package service

import (
	"errors"
	"fmt"
)

// The kinds of refusal, for errors.Is. An error's text is fit to show to the user.
var (
	// ErrNotFound also stands for a job of another owner.
	ErrNotFound  = errors.New("no such job")
	ErrInvalid   = errors.New("invalid request")
	ErrTooLarge  = errors.New("too large")
	ErrQueueFull = errors.New("the queue is full")
	// ErrNotLeader means that the service is starting, stopping or waiting for the lease. Try again.
	ErrNotLeader = errors.New("this coordinator is not leading; try again")
	// ErrWrongState is the error for the result of a job that is not done, and for removing one that has not ended.
	ErrWrongState = errors.New("the job is not in the right state")
	// ErrConflict is the error for an idempotency key that came with another trace before.
	ErrConflict = errors.New("the key belongs to another trace")
	// ErrTraceGone means that the trace of a stored job cannot be opened any more, or has changed.
	ErrTraceGone = errors.New("the trace is gone")
	// ErrForbidden is the error for what only an administrator may do.
	ErrForbidden = errors.New("only an administrator may do this")
	// ErrUnavailable means that NATS or the workers do not answer. Try again.
	ErrUnavailable = errors.New("the service is unavailable")
)

type refusal struct {
	kind error
	error
}

func (r refusal) Unwrap() []error { return []error{r.kind, r.error} }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Errorf(format, args...)}
}

var codes = map[string]error{
	"not_found": ErrNotFound, "invalid": ErrInvalid, "too_large": ErrTooLarge, "queue_full": ErrQueueFull, "not_leader": ErrNotLeader,
	"wrong_state": ErrWrongState, "forbidden": ErrForbidden, "unavailable": ErrUnavailable, "trace_gone": ErrTraceGone, "conflict": ErrConflict,
}

// Code names the kind of an error, as replies do.
func Code(err error) string {
	for code, kind := range codes {
		if errors.Is(err, kind) {
			return code
		}
	}
	return "internal"
}

// asError undoes problemOf.
func (p problem) asError() error {
	if kind, known := codes[p.Code]; known {
		return refuse(kind, "%s", p.Error)
	}
	return errors.New(p.Error)
}
