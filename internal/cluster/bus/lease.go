package bus

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"longpole/internal/cluster/streams"
)

const (
	leaseBucket = "LONGPOLE_V1_LEASE"
	leaseKey    = "leader"
	// renewals is how often a lease is renewed in the time that it lasts.
	renewals = 5
)

// ErrLeaseTaken is the error of TakeLease while another coordinator leads.
var ErrLeaseTaken = errors.New("another coordinator holds the lease")

// Lease is the right to lead. It is a key that expires unless its holder writes it again.
type Lease struct {
	bucket   jetstream.KeyValue
	holder   string
	duration time.Duration
	revision uint64
	// until is, by this process's clock, a time before which the key cannot have expired.
	until atomic.Pointer[time.Time]
}

// TakeLease tries once to get the lease. It touches nothing but the lease's bucket.
func TakeLease(ctx context.Context, nc *nats.Conn, holder string, duration time.Duration, replicas int) (*Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	// Some accounts require a limit.
	config := jetstream.KeyValueConfig{Bucket: leaseBucket, TTL: duration, Replicas: replicas, MaxBytes: streams.Tiny}
	l := &Lease{holder: holder, duration: duration}
	if l.bucket, err = js.KeyValue(ctx, leaseBucket); errors.Is(err, jetstream.ErrBucketNotFound) {
		l.bucket, err = js.CreateKeyValue(ctx, config)
	}
	if isAny(err, nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled, jetstream.ErrJetStreamNotEnabledForAccount) {
		return nil, fmt.Errorf("opening the NATS bucket %s, for which JetStream must be enabled: %w", leaseBucket, err)
	} else if err != nil {
		return nil, fmt.Errorf("opening the NATS bucket %s: %w", leaseBucket, err)
	}
	if err := l.write(ctx); err != nil {
		return nil, err
	}
	status, err := l.bucket.Status(ctx)
	if err != nil {
		return nil, err
	}
	if found := status.Config(); found.TTL != duration || found.Replicas < replicas {
		config.Replicas, config.MaxBytes = max(replicas, found.Replicas), max(config.MaxBytes, found.MaxBytes)
		if _, err := js.UpdateKeyValue(ctx, config); err != nil {
			return nil, fmt.Errorf("changing the NATS bucket %s: %w", leaseBucket, err)
		}
		return l, l.write(ctx) // It may have expired under the old setting.
	}
	return l, nil
}

// write takes or renews the lease. Only a write is trusted, as a read may come from a replica that lags.
func (l *Lease) write(ctx context.Context) error {
	until := time.Now().Add(l.duration * 9 / 10)
	entry, err := l.bucket.Get(ctx, leaseKey)
	var revision uint64
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		revision, err = l.bucket.Create(ctx, leaseKey, []byte(l.holder))
	case err != nil:
	case string(entry.Value()) != l.holder:
		err = ErrLeaseTaken
	default:
		revision, err = l.bucket.Update(ctx, leaseKey, []byte(l.holder), max(l.revision, entry.Revision()))
	}
	if errors.Is(err, jetstream.ErrKeyExists) {
		return ErrLeaseTaken
	}
	if err == nil {
		l.revision = revision
		l.until.Store(&until)
	}
	return err
}

// Held reports whether the lease is sure not to have expired.
func (l *Lease) Held() bool { return time.Now().Before(*l.until.Load()) }

// Keep renews the lease. It returns an error as soon as the lease may be another's, or gives it up and returns nil when ctx ends.
func (l *Lease) Keep(ctx context.Context) error {
	var err error
	for pause := l.duration / renewals; Sleep(ctx, min(pause, time.Until(*l.until.Load()))) == nil; {
		if !l.Held() {
			return errors.Join(errors.New("the lease was not renewed in time"), err)
		}
		attempt, cancel := context.WithTimeout(ctx, min(l.duration/renewals, time.Until(*l.until.Load())))
		err = l.write(attempt)
		cancel()
		if pause = l.duration / renewals; err != nil {
			pause /= 10
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	_ = l.bucket.Delete(ctx, leaseKey, jetstream.LastRevision(l.revision)) // or else it expires
	return nil
}
