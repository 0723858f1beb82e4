package scratch

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/job"
	"longpole/internal/source/s3"
)

const objectSize = 4 << 20

// bucket keeps a blob's whole pieces as objects NAME=ATTEMPT-N, and the last as NAME, with
// a note of the others. A multipart upload would leave parts that no listing shows when its writer dies.
type bucket struct {
	client *s3.Client
	root   s3.Path
}

func newBucket(ctx context.Context, spec string, settings s3.Settings) (*bucket, error) {
	root, err := s3.Parse(spec)
	if err != nil {
		return nil, err
	}
	client, err := s3.New(settings)
	if err != nil {
		return nil, err
	}
	return &bucket{client, root}, client.List(ctx, root, false, func(s3.Object) bool { return false })
}

func (b *bucket) pieceSize() int { return objectSize }

func (b *bucket) free(context.Context) (int64, error) { return math.MaxInt64, nil }

func (b *bucket) dir(id string) s3.Path { return b.root.Join(jobPrefix + id) }

func pieceName(name, attempt string, index int64) string {
	return name + "=" + attempt + "-" + strconv.FormatInt(index, 10)
}

func (b *bucket) create(id, name string) upload {
	return &bucketUpload{client: b.client, dir: b.dir(id), name: name, attempt: rand.Text()[:12]}
}

func (b *bucket) find(ctx context.Context, id, name string) (*stored, error) {
	last, err := b.client.Stat(ctx, b.dir(id).Join(name))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var attempt string
	var pieces int64
	if _, err := fmt.Sscan(last.Note, &attempt, &pieces); err != nil {
		return nil, fmt.Errorf("%s has lost its metadata", name)
	}
	fetch := func(ctx context.Context, into []byte, offset int64) error {
		object := name
		if offset/objectSize < pieces {
			object = pieceName(name, attempt, offset/objectSize)
		}
		n, err := b.client.Read(ctx, b.dir(id).Join(object), into, offset%objectSize)
		if err == nil && n < len(into) {
			err = fmt.Errorf("%s is shorter than it was", object)
		}
		return err
	}
	return &stored{size: pieces*objectSize + last.Size, fetch: fetch}, nil
}

func (b *bucket) remove(ctx context.Context, id string) error {
	var names []string
	err := b.client.List(ctx, b.dir(id), true, func(o s3.Object) bool {
		names = append(names, o.Name)
		return true
	})
	if err != nil {
		return err
	}
	return b.client.Remove(ctx, b.dir(id), names)
}

func (b *bucket) jobs(ctx context.Context) ([]Job, error) {
	jobs := map[string]Job{}
	err := b.client.List(ctx, b.root, true, func(o s3.Object) bool {
		folder, blob, _ := strings.Cut(o.Name, "/")
		if id, ok := strings.CutPrefix(folder, jobPrefix); ok && blob != "" && job.CheckID(id) == nil && o.Modified.After(jobs[id].Written) {
			jobs[id] = Job{ID: id, Written: o.Modified}
		}
		return true
	})
	return slices.Collect(maps.Values(jobs)), err
}

type bucketUpload struct {
	client        *s3.Client
	dir           s3.Path
	name, attempt string
	pieces        []string
}

func (u *bucketUpload) add(ctx context.Context, piece []byte) error {
	name := pieceName(u.name, u.attempt, int64(len(u.pieces)))
	u.pieces = append(u.pieces, name)
	return u.client.Put(ctx, u.dir.Join(name), piece, "piece")
}

func (u *bucketUpload) finish(ctx context.Context, piece []byte) error {
	return u.client.Put(ctx, u.dir.Join(u.name), piece, fmt.Sprint(u.attempt, " ", len(u.pieces)))
}

func (u *bucketUpload) discard(ctx context.Context) error {
	return u.client.Remove(ctx, u.dir, u.pieces)
}
