package streams

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// Tiny is the limit in bytes that a stream may start with, until Size gives it its own.
	Tiny = 100_000
	mib  = 1 << 20
	// assumedRoom stands in for the limit of an account that has none.
	assumedRoom = 64 << 30
)

// percentOf is a stream's share of the account's storage. Each of the small ones gets smallPercent.
var percentOf = map[string]int64{"LONGPOLE_V1_SCRATCH": 60, "LONGPOLE_V1_PAGES": 20}

const smallPercent = 3

// Unsized reports whether Size has yet to finish with a stream. Until then, its limit is Tiny above whole MiB.
func Unsized(stream jetstream.Stream) bool { return stream.CachedInfo().Config.MaxBytes%mib == Tiny }

// Size creates or changes a stream so that it has no limit. If the account requires one
// (max_bytes_required), the stream gets its share of the storage, which NATS then reserves for it.
func Size(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	limit := func(bytes int64) (jetstream.Stream, error) {
		config.MaxBytes = bytes
		return js.CreateOrUpdateStream(ctx, config)
	}
	if stream, err := limit(-1); !hasCode(err, codeMaxBytesRequired) {
		return stream, err
	}
	free, taken, most, err := storage(ctx, js, config)
	if err != nil {
		return nil, err
	}
	// A client is not told how much the servers themselves have left, so it asks for less until they agree.
	for {
		trial := max(0, min(free, most)-Tiny)/mib*mib + Tiny
		if _, err = limit(trial); err == nil {
			break
		}
		if trial == Tiny || !hasCode(err, codeNoStorage, codeNoPeers) {
			return nil, fmt.Errorf("the NATS account requires a size for each stream, and %d bytes were refused: %w", trial, err)
		}
		free = trial / 2
	}
	percent, large := percentOf[config.Name]
	if !large {
		percent = smallPercent
	}
	// Whole KiB are never taken for Unsized.
	return limit(max(1, min((free+taken)/100*percent, free, most)>>10) << 10)
}

// storage returns the bytes that a stream could reserve in its account, those that the service's
// other streams have reserved, and the most that one stream may have. All are for one replica.
func storage(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (free, taken, most int64, err error) {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return 0, 0, 0, err
	}
	// An account has either a limit for each number of replicas, or one that every replica counts against.
	replicas := max(1, config.Replicas)
	limits, copies := account.Limits, func(replicas int) int64 { return int64(max(1, replicas)) }
	tier, tiered := account.Tiers[fmt.Sprint("R", replicas)]
	if tiered {
		limits, copies = tier.Limits, func(int) int64 { return 1 }
	}
	var reserved int64
	list := js.ListStreams(ctx)
	for other := range list.Info() {
		c := other.Config
		if c.Name == config.Name || c.MaxBytes <= 0 || c.Storage != jetstream.FileStorage || tiered && c.Replicas != replicas {
			continue
		}
		if reserved += c.MaxBytes * copies(c.Replicas); strings.HasPrefix(c.Name, "LONGPOLE_") {
			taken += c.MaxBytes
		}
	}
	if free = max(assumedRoom-taken, assumedRoom/10); limits.MaxStore >= 0 {
		free = (limits.MaxStore - reserved) / copies(replicas)
	}
	if most = limits.StoreMaxStreamBytes; most <= 0 {
		most = free
	}
	return free, taken, most, list.Err()
}
