package scratch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"longpole/internal/source/s3"
)

// JetStream is the spec of a store in NATS itself.
const JetStream = "jetstream"

// An Option changes a default of Open.
type Option func(*options)

type options struct {
	s3         s3.Settings
	replicas   int
	serverDir  string
	cacheDir   string
	cacheBytes int64
}

// WithS3 names the S3 service, which is otherwise that of the environment.
func WithS3(settings s3.Settings) Option { return func(o *options) { o.s3 = settings } }

// WithReplicas says on how many servers a new stream is kept.
func WithReplicas(n int) Option { return func(o *options) { o.replicas = n } }

// WithServerDir names a directory on the disk of a NATS server that runs in this process.
func WithServerDir(dir string) Option { return func(o *options) { o.serverDir = dir } }

// WithCacheDir names the local directory in which blobs from S3 or JetStream are cached.
func WithCacheDir(dir string) Option { return func(o *options) { o.cacheDir = dir } }

// IsRemote reports whether a spec names anything but a directory.
func IsRemote(spec string) bool { return spec == JetStream || strings.Contains(spec, "://") }

// Open returns the store that spec names: a directory, s3://BUCKET/PREFIX or "jetstream".
// Only the last needs nc. Once ctx has ended, the store still works but waits little for its server.
func Open(ctx context.Context, spec string, nc *nats.Conn, with ...Option) (Store, error) {
	o := options{cacheBytes: defaultCacheBytes}
	for _, option := range with {
		option(&o)
	}
	var far backend
	var err error
	switch {
	case spec == "":
		return nil, errors.New("no scratch space is named: give --scratch a directory, s3://BUCKET/PREFIX or " + JetStream)
	case !IsRemote(spec):
		return NewDir(spec)
	case spec == JetStream:
		far, err = newStream(ctx, nc, o)
	default:
		far, err = newBucket(ctx, spec, o.s3)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as scratch space: %w", spec, err)
	}
	if o.cacheDir == "" {
		o.cacheDir = tempDirOnDisk(os.TempDir(), "/var/tmp")
	}
	return &remote{backend: far, spec: spec, life: ctx, cache: newCache(o.cacheDir, o.cacheBytes)}, nil
}
