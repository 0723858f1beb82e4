package scratch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"sync"

	"longpole/internal/job"
)

// A checked blob is kept as frames: frameData bytes, or fewer in the last, and then their CRC-32C.
// The sum starts from the blob's name and the frame's number, so a frame in the wrong place fails too.
const (
	frameSize = 2 << 10
	frameData = frameSize - crc32.Size
	// framesAtOnce bounds a request to the store beneath.
	framesAtOnce = 128
)

// ErrDamaged is the error of reading what was not written.
var ErrDamaged = errors.New("the scratch data is damaged")

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	frameBuffers = sync.Pool{New: func() any { return new([framesAtOnce * frameSize]byte) }}
)

// Checked keeps checksums with the blobs of a service's attempts, which are read again after a machine has crashed.
// Other blobs, such as uploads, stay as they are.
func Checked(store Store) Store { return checked{store} }

type checked struct{ Store }

func (c checked) Create(id, name string) (Writer, error) {
	w, err := c.Store.Create(id, name)
	if err != nil || !job.IsAttempt(id) {
		return w, err
	}
	seed := crc32.Checksum([]byte(name), castagnoli)
	return &checkedWriter{Writer: w, seed: seed, sum: seed}, nil
}

func (c checked) Open(id, name string) (Blob, error) {
	b, err := c.Store.Open(id, name)
	if err != nil || !job.IsAttempt(id) {
		return b, err
	}
	return checkedBlob{b, name, crc32.Checksum([]byte(name), castagnoli)}, nil
}

type checkedWriter struct {
	Writer
	// seed is what the sum of the open frame started from, and filled counts that frame's bytes.
	seed, sum uint32
	filled    int
}

func (w *checkedWriter) Write(p []byte) (n int, err error) {
	buffer := frameBuffers.Get().(*[framesAtOnce * frameSize]byte)
	defer frameBuffers.Put(buffer)
	for n < len(p) && err == nil {
		out := buffer[:0]
		for n < len(p) && len(out)+frameSize <= cap(out) {
			data := p[n:][:min(len(p)-n, frameData-w.filled)]
			out, w.sum, n = append(out, data...), crc32.Update(w.sum, castagnoli, data), n+len(data)
			if w.filled += len(data); w.filled == frameData {
				out = w.endFrame(out)
			}
		}
		_, err = w.Writer.Write(out)
	}
	return n, err
}

func (w *checkedWriter) endFrame(out []byte) []byte {
	out = binary.LittleEndian.AppendUint32(out, w.sum)
	w.seed++
	w.sum, w.filled = w.seed, 0
	return out
}

func (w *checkedWriter) Commit() error {
	if w.filled > 0 {
		if _, err := w.Writer.Write(w.endFrame(nil)); err != nil {
			w.Abort()
			return err
		}
	}
	return w.Writer.Commit()
}

type checkedBlob struct {
	Blob
	name string
	seed uint32
}

func (b checkedBlob) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fs.ErrInvalid
	}
	buffer := frameBuffers.Get().(*[framesAtOnce * frameSize]byte)
	defer frameBuffers.Put(buffer)
	for n < len(p) {
		frame, skip := (offset+int64(n))/frameData, int((offset+int64(n))%frameData)
		wanted := min(framesAtOnce, (skip+len(p)-n+frameData-1)/frameData) * frameSize
		got, err := b.Blob.ReadAt(buffer[:wanted], frame*frameSize)
		if got < wanted && err != io.EOF { //nolint:errorlint // A wrapped one is a broken connection.
			return n, err
		}
		for at := 0; at < got; at, frame, skip = at+frameSize, frame+1, 0 {
			end := min(at+frameSize, got) - crc32.Size
			if end <= at || crc32.Update(b.seed+uint32(frame), castagnoli, buffer[at:end]) != binary.LittleEndian.Uint32(buffer[end:]) {
				return n, fmt.Errorf("%w: %s, at byte %d", ErrDamaged, b.name, frame*frameSize)
			}
			n += copy(p[n:], buffer[min(at+skip, end):end])
		}
		if got < wanted && n < len(p) {
			return n, io.EOF
		}
	}
	return n, nil
}
