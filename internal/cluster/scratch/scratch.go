// Package scratch holds the immutable blobs that one stage of a job leaves for later ones.
package scratch

import (
	"io"
	"time"
)

// Range is a part of one of a job's blobs.
type Range struct {
	Blob   string `json:"blob"`
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
}

// Store keeps blobs by job and name. A name has up to 200 letters, digits,
// dots, hyphens and underscores, and does not start with a dot. A Store is safe
// for concurrent use.
type Store interface {
	// Create starts a blob. Callers give each attempt at a task its own names.
	Create(job, name string) (Writer, error)
	// Open finds a committed blob, or returns an error that matches fs.ErrNotExist.
	Open(job, name string) (Blob, error)
	// Remove deletes all the blobs of a job, if it has any.
	Remove(job string) error
	// Jobs lists the jobs that have anything here, unfinished blobs included.
	Jobs() ([]Job, error)
	// Free is the number of bytes that there is still room for.
	Free() (int64, error)
}

// Job is what a sweep for orphans needs to know of a job's blobs.
type Job struct {
	ID string
	// Written is about when one of them last grew, by the store's clock.
	Written time.Time
}

// Writer writes one blob. Small writes are slow.
type Writer interface {
	io.Writer
	// Commit makes the blob visible, whole. It need not survive a crash of the machine.
	Commit() error
	// Abort discards the blob. After Commit it does nothing, so it can be deferred.
	Abort()
}

// Blob reads one blob.
type Blob interface {
	io.ReaderAt
	io.Closer
}
