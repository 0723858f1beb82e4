package streams

import (
	"context"
	"fmt"
	"syscall"

	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/cluster/machine"
)

// purgeRoom is less than the reserve that a service gives up on a full disk.
const purgeRoom = 1 << 20

// Purge removes the messages on a subject. serverDir is on the server's disk, or empty if that is out of sight.
//
// It refuses while that disk is full: NATS 2.15 deadlocks a stream for good if it can write only
// a part of a purge's tombstones (PurgeEx holds the lock that flushPendingMsgs then takes, in filestore.go).
func Purge(ctx context.Context, stream jetstream.Stream, subject, serverDir string) error {
	return Retry(ctx, func(ctx context.Context) error {
		if serverDir != "" {
			if free, err := machine.FreeDisk(serverDir); err == nil && free < purgeRoom {
				return fmt.Errorf("NATS needs room in %s to remove messages: %w", serverDir, syscall.ENOSPC)
			}
		}
		return stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
	})
}
