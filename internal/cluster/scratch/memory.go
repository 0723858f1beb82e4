package scratch

import (
	"bytes"
	"io"
	"io/fs"
	"math"
	"sort"
	"sync"
	"sync/atomic"
)

// memory is a Store for the tasks of one process. It keeps blobs for as long as there is room, and passes the rest on.
type memory struct {
	overflow Store
	room     atomic.Int64
	// blobs takes a blobKey to its *memoryBlob.
	blobs sync.Map
}

// NewMemory keeps up to so many bytes in memory. overflow may be nil if they are never exceeded.
func NewMemory(size int64, overflow Store) Store {
	m := &memory{overflow: overflow}
	m.room.Store(size)
	return m
}

func (m *memory) Create(job, name string) (Writer, error) {
	if m.room.Load() <= 0 {
		return m.overflow.Create(job, name)
	}
	return &memoryWriter{store: m, key: blobKey{job, name}, blob: &memoryBlob{starts: []int64{0}}}, checkNames(job, name)
}

func (m *memory) Open(job, name string) (Blob, error) {
	if blob, kept := m.blobs.Load(blobKey{job, name}); kept {
		return blob.(*memoryBlob), nil //nolint:forcetypeassert // The map holds nothing else.
	}
	if m.overflow == nil {
		return nil, fs.ErrNotExist
	}
	return m.overflow.Open(job, name)
}

func (m *memory) Remove(job string) error {
	for key, blob := range m.blobs.Range {
		if key.(blobKey).job == job && m.blobs.CompareAndDelete(key, blob) { //nolint:forcetypeassert // The map holds nothing else.
			m.room.Add(blob.(*memoryBlob).size()) //nolint:forcetypeassert // Likewise.
		}
	}
	if m.overflow == nil {
		return nil
	}
	return m.overflow.Remove(job)
}

// Jobs lists none of the memory's, as they end with the process.
func (m *memory) Jobs() ([]Job, error) {
	if m.overflow == nil {
		return nil, nil
	}
	return m.overflow.Jobs()
}

func (m *memory) Free() (int64, error) {
	if m.overflow == nil {
		return m.room.Load(), nil
	}
	free, err := m.overflow.Free()
	return min(free, math.MaxInt64/2) + m.room.Load(), err
}

// memoryBlob has a chunk for each write. starts has the offset of each, and then the size.
type memoryBlob struct {
	chunks [][]byte
	starts []int64
}

func (b *memoryBlob) size() int64 { return b.starts[len(b.chunks)] }

// Bytes lends as much of a range as was written together with its start.
func (b *memoryBlob) Bytes(offset, length int64) []byte {
	i := sort.Search(len(b.chunks), func(i int) bool { return b.starts[i+1] > offset })
	if i == len(b.chunks) {
		return nil
	}
	rest := b.chunks[i][offset-b.starts[i]:]
	return rest[:min(length, int64(len(rest)))]
}

func (b *memoryBlob) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		part := b.Bytes(offset+int64(n), int64(len(p)-n))
		if len(part) == 0 {
			return n, io.EOF
		}
		n += copy(p[n:], part)
	}
	return n, nil
}

func (b *memoryBlob) Close() error { return nil }

// memoryWriter fills blob until that is committed, or has moved to overflow.
type memoryWriter struct {
	store    *memory
	key      blobKey
	blob     *memoryBlob
	overflow Writer
	err      error
}

func (w *memoryWriter) Write(p []byte) (int, error) {
	if w.blob != nil {
		w.blob.chunks, w.blob.starts = append(w.blob.chunks, bytes.Clone(p)), append(w.blob.starts, w.blob.size()+int64(len(p)))
		if w.store.room.Add(-int64(len(p))) < 0 {
			w.moveOut()
		}
	} else if w.err == nil {
		_, w.err = w.overflow.Write(p)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *memoryWriter) moveOut() {
	w.overflow, w.err = w.store.overflow.Create(w.key.job, w.key.name)
	for i := 0; i < len(w.blob.chunks) && w.err == nil; i++ {
		_, w.err = w.overflow.Write(w.blob.chunks[i])
	}
	w.release()
}

func (w *memoryWriter) release() {
	if w.blob != nil {
		w.store.room.Add(w.blob.size())
		w.blob = nil
	}
}

func (w *memoryWriter) Commit() error {
	switch {
	case w.err != nil:
		w.Abort()
		return w.err
	case w.overflow != nil:
		return w.overflow.Commit()
	}
	w.store.blobs.Store(w.key, w.blob)
	w.blob = nil
	return nil
}

func (w *memoryWriter) Abort() {
	if w.release(); w.overflow != nil {
		w.overflow.Abort()
	}
}
