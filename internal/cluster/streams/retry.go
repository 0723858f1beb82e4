// Package streams is what the users of JetStream share: repeating a request, purging, and the size of a new stream.
package streams

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A request that was lost with a server is never answered, so the first tries do not wait for long.
	firstTimeout = 2 * time.Second
	maxTimeout   = 10 * time.Second
	// patience is how long a request is repeated while NATS is away or overloaded.
	patience = 2 * time.Minute
)

// Retry repeats a request, with growing pauses, while its failure may pass.
func Retry(ctx context.Context, request func(context.Context) error) error {
	var waited time.Duration
	for pause, timeout := 5*time.Millisecond, firstTimeout; ; pause, timeout = min(2*pause, time.Second), min(timeout+time.Second, maxTimeout) {
		started := time.Now()
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := request(attempt)
		cancel()
		// Time for which the process was suspended does not count.
		waited += min(time.Since(started), timeout) + pause
		if !Transient(err) || waited > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// JetStream's error codes that the client has no names for.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeNoPeers          jetstream.ErrorCode = 10005
	codeUnavailable      jetstream.ErrorCode = 10008
	codeNotLeader        jetstream.ErrorCode = 10009
	codeNoResources      jetstream.ErrorCode = 10023
	codeNoStorage        jetstream.ErrorCode = 10047
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeStreamOffline    jetstream.ErrorCode = 10118
	codeConsumerOffline  jetstream.ErrorCode = 10119
	codeTooManyRequests  jetstream.ErrorCode = 10167
)

var passing = []error{
	context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, nats.ErrDisconnected, jetstream.ErrNoStreamResponse,
}

// Transient reports whether a request to NATS may succeed if it is repeated.
func Transient(err error) bool {
	return slices.ContainsFunc(passing, func(target error) bool { return errors.Is(err, target) }) ||
		hasCode(err, codeUnavailable, codeNotLeader, codeStreamOffline, codeConsumerOffline, codeTooManyRequests)
}

// Full reports whether a message was refused because its stream, the account or the server has no room.
func Full(err error) bool { return hasCode(err, codeAccountFull, codeNoResources, codeStoreFailed) }

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}
