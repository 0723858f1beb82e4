package split

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"longpole/internal/text"
	"longpole/internal/trace"
)

const (
	firstChunk, largestChunk = 64 << 10, 8 << 20
	// maxRecord has room for a list of trace.MaxRanks numbers.
	maxRecord = 48 << 20
)

// ByteOrderMark is what some editors put at the start of a file.
const ByteOrderMark = "\xef\xbb\xbf"

// A Chunk is a run of whole records.
type Chunk struct {
	Text []byte
	// Number counts chunks from 0, and Line is the number of the first line, from 1.
	Number, Line int64
	// Last marks the chunk with what follows the file's last whole record, which may be a cut one.
	Last bool
	// Context is what Syntax.Context returned for it.
	Context any
}

// Syntax is what must be known of a format to cut it into chunks.
type Syntax struct {
	// Whole returns the length of the whole records at the start of some text.
	Whole func([]byte) int
	// Context, if set, sees all chunks in order, and returns what their parser needs of the earlier ones.
	Context func(*Chunk) any
}

// Lines is the syntax of a file with one record on each line.
var Lines = Syntax{Whole: func(text []byte) int { return bytes.LastIndexByte(text, '\n') + 1 }}

// LineError is a fault in the text.
type LineError struct {
	Path  string
	Line  int64
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s, line %d: %v", e.Path, e.Line, e.Cause) }

// Quote shows the start of some faulty text in a message.
func Quote(faulty []byte) string {
	const shown = 60
	if len(faulty) > shown {
		return fmt.Sprintf("%q...", faulty[:shown])
	}
	return fmt.Sprintf("%q", faulty)
}

// lineFeeds ends every line with LF, whether it ended with CR, CRLF or that.
type lineFeeds struct {
	from    io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.from.Read(p)
	if !l.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	kept := p[:0]
	for _, c := range p[:n] {
		if c == '\r' {
			kept = append(kept, '\n')
		} else if c != '\n' || !l.afterCR {
			kept = append(kept, c)
		}
		l.afterCR = c == '\r'
	}
	return len(kept), err
}

type chunker struct {
	path string
	from io.Reader
	size int

	mutex sync.Mutex
	// rest has been read and not handed out.
	rest         []byte
	number, line int64
	// drained is set once from has ended, and cut if it did so early.
	drained, cut, stopped bool
}

func (c *chunker) stop() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.stopped = true
}

// next fills a chunk, reusing its space, and reports whether there was one.
func (c *chunker) next(syntax Syntax, chunk *Chunk) (bool, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stopped {
		return false, nil
	}
	var whole int
	buffer := chunk.Text[:0]
	buffer = append(buffer, c.rest...)
	// Chunks grow, so that a small file costs little.
	for want := min(c.size, firstChunk<<min(c.number, 16)); ; want = len(buffer) {
		var err error
		if buffer, err = c.fill(buffer, want); err != nil {
			return false, err
		}
		if c.number == 0 {
			buffer = bytes.TrimPrefix(buffer, []byte(ByteOrderMark))
		}
		if whole = syntax.Whole(buffer); whole > 0 || c.drained {
			break
		}
		if len(buffer) > maxRecord {
			return false, &LineError{c.path, c.line, fmt.Errorf("the record is longer than the limit of %s", text.Bytes(maxRecord))}
		}
	}
	if c.stopped = whole == 0; c.stopped {
		whole = len(buffer)
	}
	*chunk = Chunk{Text: buffer[:whole], Number: c.number, Line: c.line, Last: c.stopped}
	c.rest = append(c.rest[:0], buffer[whole:]...)
	c.number, c.line = c.number+1, c.line+int64(bytes.Count(chunk.Text, []byte{'\n'}))
	if syntax.Context != nil {
		chunk.Context = syntax.Context(chunk)
	}
	return true, nil
}

func (c *chunker) fill(buffer []byte, more int) ([]byte, error) {
	end := len(buffer) + more
	for buffer = slices.Grow(buffer, more); len(buffer) < end && !c.drained; {
		n, err := c.from.Read(buffer[len(buffer):end])
		buffer = buffer[:len(buffer)+n]
		c.cut = errors.Is(err, io.ErrUnexpectedEOF)
		if c.drained = c.cut || errors.Is(err, io.EOF); err != nil && !c.drained {
			return nil, err
		}
	}
	return buffer, nil
}

// FirstLine takes the first line that is not blank, before Parse.
func (j *Job) FirstLine() (line []byte, number int64, err error) {
	var chunk Chunk
	_, err = j.chunks.next(Syntax{Whole: func(text []byte) int {
		rest := bytes.TrimLeft(text, " \t\r\n")
		if end := bytes.IndexByte(rest, '\n'); end >= 0 {
			return len(text) - len(rest) + end + 1
		}
		return 0
	}}, &chunk)
	return bytes.TrimSpace(chunk.Text), max(1, j.chunks.line-1), err
}

// EndedEarly reports, after Parse, whether the file's compression shows that it was cut.
func (j *Job) EndedEarly() bool { return j.chunks.cut }

// Truncated is the warning for a file that Parse has found to be cut.
func (j *Job) Truncated(sign string) trace.Damage {
	return trace.Damage{Kind: "truncated-file", Message: fmt.Sprintf("%s is truncated after line %d: %s; it was read up to the cut", j.Path, j.chunks.line-1, sign)}
}
