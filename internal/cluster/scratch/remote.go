package scratch

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"time"

	"longpole/internal/job"
)

// A backend keeps a blob on a server as pieces of one size, and a last one that may be shorter.
type backend interface {
	// pieceSize is a multiple of blockSize.
	pieceSize() int
	create(id, name string) upload
	find(ctx context.Context, id, name string) (*stored, error)
	remove(ctx context.Context, id string) error
	jobs(ctx context.Context) ([]Job, error)
	free(ctx context.Context) (int64, error)
}

// An upload is one attempt at a blob.
type upload interface {
	add(ctx context.Context, piece []byte) error
	// finish adds the last piece, which may be empty, and makes the blob visible.
	finish(ctx context.Context, piece []byte) error
	discard(ctx context.Context) error
}

// stored is a committed blob.
type stored struct {
	size int64
	// fetch fills into with bytes of one piece, from the start of a block on.
	fetch func(ctx context.Context, into []byte, offset int64) error
}

// remote is a Store on a server.
type remote struct {
	backend backend
	spec    string
	life    context.Context
	cache   *cache
}

// grace is how long a request may still take when the process is stopping.
const grace = 2 * time.Second

// request calls the backend, and names the store in its error.
func (r *remote) request(doing string, call func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.life))
	defer cancel()
	defer context.AfterFunc(r.life, func() { time.AfterFunc(grace, cancel) })()
	if err := call(ctx); err != nil {
		return fmt.Errorf("%s scratch data in %s: %w", doing, r.spec, err)
	}
	return nil
}

func (r *remote) Create(id, name string) (Writer, error) {
	if err := checkNames(id, name); err != nil {
		return nil, err
	}
	return &remoteWriter{remote: r, key: blobKey{id, name}, upload: r.backend.create(id, name)}, nil
}

func (r *remote) Open(id, name string) (Blob, error) {
	key := blobKey{id, name}
	if blob := r.cache.blob(key); blob != nil {
		return remoteBlob{r, blob}, nil
	}
	if err := checkNames(id, name); err != nil {
		return nil, err
	}
	var blob *stored
	err := r.request("reading", func(ctx context.Context) (err error) {
		blob, err = r.backend.find(ctx, id, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return remoteBlob{r, r.cache.addBlob(key, blob)}, nil
}

func (r *remote) Remove(id string) error {
	if err := job.CheckID(id); err != nil {
		return err
	}
	defer r.cache.forget(func(key blobKey) bool { return key.job == id })
	return r.request("removing", func(ctx context.Context) error { return r.backend.remove(ctx, id) })
}

func (r *remote) Jobs() (jobs []Job, err error) {
	err = r.request("listing", func(ctx context.Context) (err error) {
		jobs, err = r.backend.jobs(ctx)
		return err
	})
	return jobs, err
}

func (r *remote) Free() (free int64, err error) {
	err = r.request("finding room for", func(ctx context.Context) (err error) {
		free, err = r.backend.free(ctx)
		return err
	})
	return free, err
}

type remoteWriter struct {
	remote *remote
	key    blobKey
	upload upload
	piece  []byte
	// err is the first failed write, after which the blob has a gap.
	err   error
	ended bool
}

func (w *remoteWriter) Write(p []byte) (n int, err error) {
	if w.ended {
		return 0, fs.ErrClosed
	}
	for size := w.remote.backend.pieceSize(); n < len(p) && w.err == nil; {
		taken := min(len(p)-n, size-len(w.piece))
		w.piece, n = append(w.piece, p[n:n+taken]...), n+taken
		if len(w.piece) == size {
			w.err = w.remote.request("writing", func(ctx context.Context) error { return w.upload.add(ctx, w.piece) })
			w.piece = w.piece[:0]
		}
	}
	return n, w.err
}

func (w *remoteWriter) Commit() error {
	if w.ended {
		return fs.ErrClosed
	}
	if w.err != nil {
		w.Abort()
		return w.err
	}
	// A request that fails may yet have taken effect, so from here on the pieces stay until the job goes.
	w.ended = true
	defer w.remote.cache.forgetBlob(w.key)
	return w.remote.request("writing", func(ctx context.Context) error { return w.upload.finish(ctx, w.piece) })
}

func (w *remoteWriter) Abort() {
	if w.ended {
		return
	}
	w.ended = true
	// What cannot be removed here goes with the job.
	_ = w.remote.request("removing", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		return w.upload.discard(ctx)
	})
}

type remoteBlob struct {
	remote *remote
	*stored
}

func (remoteBlob) Close() error { return nil }

func (b remoteBlob) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fs.ErrInvalid
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= b.size {
			return n, io.EOF
		}
		block, skip := blockKey{b.stored, at / blockSize}, at%blockSize
		part := p[n:][:min(int64(len(p)-n), blockSize-skip, b.size-at)]
		hit, err := b.remote.cache.read(block, part, skip)
		if err == nil && !hit {
			err = b.load(block, part, skip)
		}
		if err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

// load fetches a block into the cache and reads from it. A reader that has come
// through the blocks before it gets as many more in the same request.
func (b remoteBlob) load(block blockKey, into []byte, skip int64) error {
	start, piece := block.index*blockSize, int64(b.remote.backend.pieceSize())
	room := min(piece-start%piece, b.size-start)
	data := make([]byte, min(room, blockSize*b.remote.cache.span(block, piece/blockSize)))
	if err := b.remote.request("reading", func(ctx context.Context) error { return b.fetch(ctx, data, start) }); err != nil {
		return err
	}
	copy(into, data[skip:])
	return b.remote.cache.add(block, data)
}
