package storage

import (
	"errors"
	"os"
	"syscall"
)

// bulkSize is a multiple of any disk's block. The runtime aligns a buffer that large to a page.
const bulkSize = 1 << 20

// bulkWriter appends to a new file that will be synced. Whole buffers bypass the page cache where the
// file system allows it: filling that cache costs several times as much processor time as the rest of a commit.
type bulkWriter struct {
	file   *os.File
	buffer []byte
	direct bool
}

// start moves on to an empty file.
func (w *bulkWriter) start(file *os.File) {
	if w.buffer == nil {
		w.buffer = make([]byte, 0, bulkSize)
	}
	w.file, w.buffer, w.direct = file, w.buffer[:0], bypassCache(file, true) == nil
}

func (w *bulkWriter) write(data []byte) error {
	for len(data) > 0 {
		n := min(len(data), bulkSize-len(w.buffer))
		if w.buffer, data = append(w.buffer, data[:n]...), data[n:]; len(w.buffer) == bulkSize {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *bulkWriter) flush() error {
	rest := w.buffer
	w.buffer = rest[:0]
	if w.direct && len(rest) == bulkSize {
		// A file system may refuse only now, or want another alignment.
		n, err := w.file.Write(rest)
		if rest = rest[n:]; !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	if w.direct {
		if err := bypassCache(w.file, false); err != nil {
			return err
		}
		w.direct = false
	}
	_, err := w.file.Write(rest)
	return err
}
