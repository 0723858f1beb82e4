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
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 5 * time.Second
	// farewellTimeout keeps an absent server from delaying an exit.
	farewellTimeout = 500 * time.Millisecond
	// patience is how long a request is repeated while NATS is away or overloaded.
	patience = 2 * time.Minute
)

// retry repeats a request, with growing pauses, while its failure may pass. A request that
// was lost with a server is never answered, so the first tries do not wait for long.
func retry(ctx context.Context, request func(context.Context) error) error {
	var waited time.Duration
	for pause, timeout := 5*time.Millisecond, 2*time.Second; ; pause, timeout = min(2*pause, time.Second), min(timeout+time.Second, requestTimeout) {
		started := time.Now()
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := request(attempt)
		cancel()
		// Time for which the process was suspended does not count.
		waited += min(time.Since(started), timeout) + pause
		if err == nil || !transient(err) || waited > patience {
			return err
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// Sleep waits, and returns an error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// JetStream's error codes that the client has no names for.
const (
	codeUnavailable     jetstream.ErrorCode = 10008
	codeNotLeader       jetstream.ErrorCode = 10009
	codeNoResources     jetstream.ErrorCode = 10023
	codeStoreFailed     jetstream.ErrorCode = 10077
	codeStreamOffline   jetstream.ErrorCode = 10118
	codeConsumerOffline jetstream.ErrorCode = 10119
	codeTooManyRequests jetstream.ErrorCode = 10167
)

// transient reports whether a request to NATS may succeed if it is repeated.
func transient(err error) bool {
	return isAny(err, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
		nats.ErrDisconnected, jetstream.ErrNoStreamResponse) ||
		hasCode(err, codeUnavailable, codeNotLeader, codeStreamOffline, codeConsumerOffline, codeTooManyRequests)
}

// Transient reports whether an error comes from NATS, a network or a file server that may soon work again.
func Transient(err error) bool {
	if s3, ok := errors.AsType[minio.ErrorResponse](err); ok {
		return s3.StatusCode >= http.StatusInternalServerError || s3.StatusCode == http.StatusTooManyRequests
	}
	return transient(err) || errors.As(err, new(*net.OpError)) || errors.As(err, new(*url.Error)) ||
		isAny(err, syscall.EIO, syscall.ESTALE, syscall.EAGAIN, syscall.ETIMEDOUT, syscall.ENOTCONN, syscall.ESHUTDOWN, syscall.EMFILE, syscall.ENFILE)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}
