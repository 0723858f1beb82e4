package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"longpole/internal/source/files"
	"longpole/internal/source/s3"
)

// A file is fetched in ranges that grow, so that a look at its start costs little and reading it all takes few requests.
const (
	firstFetch = 64 << 10
	maxFetch   = 4 << 20
)

// bucket is the file system of one trace in S3.
type bucket struct {
	ctx    context.Context
	client *s3.Client
	allows func(s3.Path) bool

	mutex sync.Mutex
	// sizes holds the listing of the directory that Size was last asked about.
	listed string
	sizes  map[string]int64
}

func (o *Opener) openBucket(ctx context.Context, ref string) (files.System, string, error) {
	path, err := s3.Parse(ref)
	if err != nil {
		return nil, "", err
	}
	b := &bucket{ctx: ctx, allows: func(p s3.Path) bool {
		return o.config.Anywhere || slices.ContainsFunc(o.buckets, func(root s3.Path) bool { return root.Holds(p) })
	}}
	if !b.allows(path) {
		return nil, "", o.refuse(ref)
	}
	if b.client, err = o.client(); err != nil {
		return nil, "", fmt.Errorf("%s cannot be read: %w", ref, err)
	}
	return b, path.String(), nil
}

func (b *bucket) parse(name string) (s3.Path, error) {
	path, err := s3.Parse(name)
	if err == nil && !b.allows(path) {
		err = ErrForbidden
	}
	return path, err
}

func (b *bucket) Open(name string) (files.File, error) {
	path, err := b.parse(name)
	if err != nil {
		return nil, err
	}
	return &object{bucket: b, path: path}, nil
}

func (b *bucket) Type(name string) (fs.FileMode, error) {
	path, err := b.parse(name)
	if err != nil || path.Key == "" {
		return fs.ModeDir, err
	}
	// Some servers show a directory as an empty object.
	info, missing := b.client.Stat(b.ctx, path)
	if info.Size > 0 || missing != nil && !errors.Is(missing, fs.ErrNotExist) {
		return 0, missing
	}
	isDir := false
	err = b.client.List(b.ctx, path, false, func(s3.Object) bool { isDir = true; return false })
	if err != nil || isDir {
		return fs.ModeDir, err
	}
	return 0, missing
}

func (b *bucket) Size(name string) int64 {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	dir := files.Dir(name)
	if dir != b.listed {
		b.listed, b.sizes = dir, map[string]int64{}
		// Whatever fails here shows when the files are read.
		_ = b.list(dir, func(o s3.Object) { b.sizes[o.Name] = o.Size })
	}
	return b.sizes[name[len(dir)+1:]]
}

func (b *bucket) sizeOf(name string) (int64, error) {
	path, err := b.parse(name)
	if err != nil {
		return 0, err
	}
	info, err := b.client.Stat(b.ctx, path)
	return info.Size, err
}

func (b *bucket) List(dir string) (entries []files.Entry, err error) {
	err = b.list(dir, func(o s3.Object) {
		name, isDir := strings.CutSuffix(o.Name, "/")
		entries = append(entries, files.Entry{Name: name, IsDir: isDir})
	})
	slices.SortFunc(entries, func(a, b files.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func (b *bucket) list(dir string, visit func(s3.Object)) error {
	path, err := b.parse(dir)
	if err != nil {
		return err
	}
	return b.client.List(b.ctx, path, false, func(o s3.Object) bool { visit(o); return true })
}

// object holds the range of an object that was fetched last.
type object struct {
	bucket *bucket
	path   s3.Path
	data   []byte
	start  int64
	// atEnd is set if the object ends where data does.
	atEnd bool
}

func (o *object) ReadSome(p []byte, offset int64) (int, error) {
	size := firstFetch
	// OTF2 skips the padding at the end of each chunk.
	if end := o.start + int64(len(o.data)); offset >= end && offset-end <= maxFetch {
		size = max(firstFetch, 8*len(o.data))
	}
	return o.Fetch(p, offset, offset+int64(size))
}

// Fetch implements files.Fetcher.
func (o *object) Fetch(p []byte, offset, limit int64) (int, error) {
	end := o.start + int64(len(o.data))
	if offset == end && o.atEnd {
		return 0, nil
	}
	if offset < o.start || offset >= end {
		size := int(min(limit-offset, maxFetch))
		buffer := slices.Grow(o.data[:0], size)[:size]
		n, err := o.bucket.client.Read(o.bucket.ctx, o.path, buffer, offset)
		o.data, o.start, o.atEnd = buffer[:n], offset, n < size && err == nil
		if err != nil {
			return 0, err
		}
	}
	return copy(p, o.data[offset-o.start:]), nil
}

func (*object) Close() error { return nil }
