package nsight

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"longpole/internal/source/files"
)

// content is the bytes of a database, for reading in any order.
type content struct {
	from io.ReaderAt
	io.Closer
	size int64
	// failure is the first error of from, which SQLite would report as a mere code.
	failure error
}

func (c *content) Size() (int64, error) { return c.size, nil }

func (c *content) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.from.ReadAt(p, offset)
	if c.failure == nil && err != nil && !errors.Is(err, io.EOF) {
		c.failure = err
	}
	return n, err
}

// openContent reads a plain file of this machine where it lies. Of any other, it copies the text to a temporary
// file, which has no name, so that not even a kill leaves the recorded environment behind.
func openContent(ctx context.Context, system files.System, path string, text io.Reader, tempDir string) (*content, error) {
	if _, local := system.(files.Links); local {
		if head, err := files.Head(system, path, int64(len(magic))); err == nil && Recognises(head) {
			file, err := system.Open(path)
			if err != nil {
				return nil, fmt.Errorf("%s cannot be read: %w", path, files.Cause(err))
			}
			return &content{from: files.ReaderAt{File: file}, Closer: file, size: system.Size(path)}, nil
		}
	}
	file, err := os.CreateTemp(tempDir, "nsight-")
	if err != nil {
		return nil, fmt.Errorf("reading %s takes temporary space: %w", path, err)
	}
	c := &content{from: file, Closer: file}
	for err = os.Remove(file.Name()); err == nil; {
		var copied int64
		if copied, err = io.CopyN(file, text, 4<<20); err == nil {
			err = ctx.Err()
		}
		c.size += copied
	}
	switch fault, _ := errors.AsType[*os.PathError](err); {
	case errors.Is(err, io.EOF):
		return c, nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = cutShort(path)
	case fault != nil && fault.Path == file.Name():
		err = fmt.Errorf("reading %s takes temporary space: %w", path, err)
	}
	return nil, errors.Join(err, file.Close())
}
