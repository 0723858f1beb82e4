// Package files is the little that trace readers need of a file system, so that
// a trace can as well lie in a bucket or an archive.
package files

import (
	"errors"
	"io"
	"io/fs"
	"strings"
)

// System finds files by the paths that users see, such as /runs/a/traces.def or
// s3://runs/a/traces.def. It is safe for concurrent use. An error that matches
// fs.ErrNotExist or fs.ErrPermission is final; any other may pass.
type System interface {
	// Open may leave it to the first read to notice that the file is missing.
	Open(path string) (File, error)
	// Type returns the type bits of the mode of what a path leads to.
	Type(path string) (fs.FileMode, error)
	// Size is 0 for a file that cannot be found. It is made for asking about every file of a directory.
	Size(path string) int64
	// List returns a directory's entries by name.
	List(dir string) ([]Entry, error)
}

// Links is a System that has symbolic links.
type Links interface {
	// Target returns the path that a link ends at. For any other file, it is the path itself.
	Target(path string) string
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// File is an open file, for one goroutine.
type File interface {
	// ReadSome may fill only the start of p. It returns 0 and no error at the end of the file.
	ReadSome(p []byte, offset int64) (int, error)
	io.Closer
}

// Fetcher is a File that reads ahead, and can be told how far.
type Fetcher interface {
	// Fetch is ReadSome for a caller that wants the bytes up to end, and none after them.
	Fetch(p []byte, offset, end int64) (int, error)
}

// ReadWithin is ReadSome for a range of a file that many readers share. It neither reads nor fetches from end on.
func ReadWithin(file File, p []byte, offset, end int64) (int, error) {
	if offset >= end {
		return 0, nil
	}
	p = p[:min(int64(len(p)), end-offset)]
	if fetcher, ok := file.(Fetcher); ok {
		return fetcher.Fetch(p, offset, end)
	}
	return file.ReadSome(p, offset)
}

// From makes a File of a reader and what closes it.
func From(r io.ReaderAt, c io.Closer) File { return adapted{r, c} }

type adapted struct {
	io.ReaderAt
	io.Closer
}

func (a adapted) ReadSome(p []byte, offset int64) (int, error) {
	n, err := a.ReadAt(p, offset)
	if err == io.EOF { //nolint:errorlint // A wrapped one is a broken connection, not the end of the file.
		err = nil
	}
	return n, err
}

// ReaderAt reads a File as the standard library expects.
type ReaderAt struct{ File }

// ReadAt implements io.ReaderAt.
func (r ReaderAt) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		var got int
		if got, err = r.ReadSome(p[n:], offset+int64(n)); got == 0 && err == nil {
			err = io.EOF
		}
		n += got
	}
	return n, err
}

// Head returns up to limit bytes from the start of a file.
func Head(system System, path string, limit int64) ([]byte, error) {
	file, err := system.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.NewSectionReader(ReaderAt{file}, 0, limit))
}

// Join is filepath.Join for a clean dir, which may be a URL.
func Join(dir, name string) string {
	if dir == "." {
		return name
	}
	return strings.TrimRight(dir, "/") + "/" + name
}

// Dir is filepath.Dir for a clean path, which may be a URL.
func Dir(path string) string {
	slash := strings.LastIndexByte(path, '/')
	if slash < 0 {
		return "."
	}
	return path[:max(slash, 1)]
}

// Passing keeps an error of a network or of scratch from being taken for one about the file itself.
func Passing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return errors.New(err.Error())
	}
	return err
}

// Cause strips the operation and the path from an error, for a message that names the file itself.
func Cause(err error) error {
	if pathError, ok := err.(*fs.PathError); ok { //nolint:errorlint // One deeper down is about another file.
		return pathError.Err
	}
	return err
}
