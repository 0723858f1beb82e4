package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ReadFlags open a file for reading. O_NONBLOCK keeps a named pipe from hanging the open.
const ReadFlags = syscall.O_RDONLY | syscall.O_CLOEXEC | syscall.O_NONBLOCK

// Local is all of this machine's file system.
type Local struct{}

// Open calls the system directly, because an os.File costs more calls than reading a short file does.
func (Local) Open(path string) (File, error) {
	fd, err := uninterrupted(func() (int, error) { return syscall.Open(path, ReadFlags, 0) })
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return descriptor(fd), nil
}

// OpenLocal opens a file for a reader that needs more than a File.
func OpenLocal(path string) (*os.File, error) { return os.OpenFile(path, ReadFlags, 0) }

// Type implements System.
func (Local) Type(path string) (fs.FileMode, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Mode().Type(), nil
}

// Size implements System.
func (Local) Size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// List implements System.
func (Local) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	return Entries(found), err
}

// Target implements Links.
func (Local) Target(path string) string {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSymlink {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
	}
	return path
}

// Entries converts a listing.
func Entries(found []fs.DirEntry) []Entry {
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{entry.Name(), entry.IsDir()}
	}
	return entries
}

type descriptor int

func (d descriptor) ReadSome(p []byte, offset int64) (int, error) {
	n, err := uninterrupted(func() (int, error) { return syscall.Pread(int(d), p, offset) })
	return max(n, 0), err
}

func (d descriptor) Close() error { return syscall.Close(int(d)) }

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}
