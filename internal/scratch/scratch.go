// Package scratch holds the immutable blobs that one stage of a job leaves for later ones.
package scratch

import "io"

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
	// Free is the number of bytes that there is still room for.
	Free() (int64, error)
}

// Writer writes one blob. It does not buffer.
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
