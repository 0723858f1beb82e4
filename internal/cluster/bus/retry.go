package bus

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"

	"longpole/internal/cluster/streams"
)

const (
	requestTimeout = 5 * time.Second
	// farewellTimeout keeps an absent server from delaying an exit.
	farewellTimeout = 500 * time.Millisecond
)

// Sleep waits, and returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// Transient reports whether an error comes from NATS, a network or a file server that may soon work again.
func Transient(err error) bool {
	if s3, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return s3.StatusCode >= http.StatusInternalServerError || s3.StatusCode == http.StatusTooManyRequests
	}
	return streams.Transient(err) || errors.As(err, new(*net.OpError)) || errors.As(err, new(*url.Error)) ||
		isAny(err, syscall.EIO, syscall.ESTALE, syscall.EAGAIN, syscall.ETIMEDOUT, syscall.ENOTCONN, syscall.ESHUTDOWN, syscall.EMFILE, syscall.ENFILE)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
