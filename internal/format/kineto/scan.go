package kineto

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"longpole/internal/format/split"
)

const (
	// lookAhead is more than nearly any record takes, and maxValue is the most that one may take.
	lookAhead, maxValue = 16 << 10, 16 << 20
	readSize            = 256 << 10
)

var (
	memberStart = regexp.MustCompile(`^"([^"\\]*)"\s*:\s*`)
	knownMember = regexp.MustCompile(`"(?:traceEvents|distributedInfo|baseTimeNanoseconds|host_name)"\s*:`)
	// betweenRecords matches from the end of one record into the next.
	betweenRecords = regexp.MustCompile(`\}\s*,\s*\{\s*"(?:ph|name|cat|args|pid|ts|dur|id|bp)"\s*:`)

	lenient = jsontext.AllowInvalidUTF8(true)
	options = []jsontext.Options{lenient, jsontext.AllowDuplicateNames(true)}

	errHopeless = errors.New("too many of its records are not valid JSON")
)

// A scanner reads a file's header and records. It hands the decoder one value at a time, so that it can go on
// after one that is not valid JSON. The decoder's errors quote keys, which may be secret, so none is passed on.
type scanner struct {
	header
	// skipped counts the records that could not be mended, and truncated is set if the file ends early.
	skipped   int64
	truncated bool
	err       error

	from io.Reader
	// text is the unread part of buffer.
	buffer, text []byte
	drained      bool
	// read counts the file's bytes so far, and wasted those that the decoder went through in vain.
	read, wasted int64

	decoder jsontext.Decoder
	source  bytes.Buffer
	record  record
}

// scan visits records until visit returns false. A record is valid during its visit.
func (s *scanner) scan(visit func(*record) bool) {
	s.fill(lookAhead)
	s.text = bytes.TrimPrefix(s.text, []byte(split.ByteOrderMark))
	switch s.next() {
	case '[':
		s.records(visit)
	case '{':
		s.text = s.text[1:]
		s.members(visit)
	}
}

func (s *scanner) members(visit func(*record) bool) {
	for s.next() != '}' {
		match := memberStart.FindSubmatch(s.text)
		if match != nil {
			key := string(match[1])
			if s.text = s.text[len(match[0]):]; key == "traceEvents" && s.next() == '[' {
				if !s.records(visit) {
					return
				}
				continue
			}
			if s.notice(key); s.isExecutionTrace() {
				return
			}
			if value := s.value(); value != nil {
				s.set(key, value)
				continue
			}
		}
		// Users add members of their own, and nothing checks that those are JSON.
		if !s.seek(knownMember) {
			s.truncated = s.truncated || !bytes.HasSuffix(bytes.TrimSpace(s.text), []byte("}"))
			return
		}
	}
}

// records reads an array, and reports whether it got to the end of that.
func (s *scanner) records(visit func(*record) bool) bool {
	s.hasEvents, s.text = true, s.text[1:]
	for s.next() != ']' {
		switch {
		case len(s.text) == 0:
			s.truncated = true
			return false
		case (s.try(s.decodeRecord) || s.repair()) && !visit(&s.record):
			return false
		}
	}
	s.text = s.text[1:]
	return true
}

// next passes over space and commas, and returns the byte after them, or 0 at the end.
func (s *scanner) next() byte {
	for s.fill(lookAhead); len(s.text) > 0; s.fill(lookAhead) {
		switch c := s.text[0]; c {
		case ' ', '\n', '\t', '\r', ',':
			s.text = s.text[1:]
		default:
			return c
		}
	}
	return 0
}

// fill makes the text so long, unless the file ends.
func (s *scanner) fill(length int) {
	if len(s.text) < length && !s.drained {
		s.refill(length)
	}
}

func (s *scanner) refill(length int) {
	// The buffer grows with the file, so that a look at its start costs little.
	if size := length + int(min(s.read, readSize)); len(s.buffer) < size {
		s.buffer = make([]byte, size)
	}
	filled := copy(s.buffer, s.text)
	for filled < len(s.buffer) && !s.drained {
		n, err := s.from.Read(s.buffer[filled:])
		filled, s.read, s.drained = filled+n, s.read+int64(n), err != nil
		if errors.Is(err, io.ErrUnexpectedEOF) {
			s.truncated = true
		} else if err != nil && !errors.Is(err, io.EOF) {
			s.err = err
		}
	}
	s.text = s.buffer[:filled]
}

// grow makes the text longer if it can.
func (s *scanner) grow() bool {
	if s.drained || len(s.text) >= maxValue {
		return false
	}
	s.fill(2 * len(s.text))
	return true
}

func (s *scanner) start(text []byte) {
	s.source = *bytes.NewBuffer(text)
	s.decoder.Reset(&s.source, options...)
}

// try takes the value that decode reads, with as much text as that needs.
func (s *scanner) try(decode func(text []byte) error) bool {
	for {
		err := decode(s.text)
		if err == nil {
			s.text = s.text[s.decoder.InputOffset():]
			return true
		}
		if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			s.wasted += fault.ByteOffset
		}
		if s.wasted > 8*(s.read+readSize) {
			s.err, s.drained, s.text = errHopeless, true, nil
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) || !s.grow() {
			return false
		}
	}
}

// value is nil unless one comes that is valid, and is followed by something, as a number may have been cut.
func (s *scanner) value() (value []byte) {
	if !s.try(func(text []byte) (err error) {
		s.start(text)
		value, err = s.raw(text)
		return err
	}) || len(s.text) == 0 && s.drained {
		return nil
	}
	return value
}

// raw reads a value, as a part of the text that the decoder has started on.
func (s *scanner) raw(text []byte) ([]byte, error) {
	value, err := s.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(s.decoder.InputOffset())
	return text[end-len(value) : end], nil
}

// repair takes a record that is not valid JSON, and reports whether it could be mended.
func (s *scanner) repair() bool {
	between := betweenRecords.FindIndex(s.text)
	for between == nil && s.grow() {
		between = betweenRecords.FindIndex(s.text)
	}
	faulty := s.text
	if between != nil {
		faulty = s.text[:between[0]+1]
	}
	// A phase is one letter. Any other shows that the wrong quotes were taken to end strings.
	if mended, length := mend(faulty); length > 0 && s.decodeRecord(mended) == nil && len(s.record.phase.bare()) == 1 {
		s.text = s.text[length:]
		return true
	}
	if s.seek(betweenRecords) {
		s.skipped, s.text = s.skipped+1, s.text[1:]
	} else {
		s.text = nil
	}
	return false
}

// seek moves to the next match. Without one, it leaves the last bytes of the file.
func (s *scanner) seek(pattern *regexp.Regexp) bool {
	const overlap = 256
	for {
		if at := pattern.FindIndex(s.text); at != nil {
			s.text = s.text[at[0]:]
			return true
		}
		if s.text = s.text[max(0, len(s.text)-overlap):]; s.drained {
			return false
		}
		s.fill(lookAhead)
	}
}
