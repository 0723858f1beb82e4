package kineto

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"longpole/internal/trace"
)

// A value is JSON text. It is empty if its key is absent.
type value []byte

// record has the members of one of traceEvents that are of any use. No other is ever kept.
type record struct {
	phase, category, name, pid, tid, start, duration value
	// The others are from its args. rank is that of a merged file.
	rank, correlation, device, stream, awaitedStream, awaitedRecord value
	collective, group, members, groupSize, sequence, peer           value
	elementType, elementsIn, elementsOut, inputs, shapes, types     value
}

func (r *record) member(key []byte) *value {
	switch string(key) {
	case `"ph"`:
		return &r.phase
	case `"cat"`:
		return &r.category
	case `"name"`:
		return &r.name
	case `"pid"`:
		return &r.pid
	case `"tid"`:
		return &r.tid
	case `"ts"`:
		return &r.start
	case `"dur"`:
		return &r.duration
	}
	return nil
}

func (r *record) argument(key []byte) *value {
	switch string(key) {
	case `"rank"`:
		return &r.rank
	case `"correlation"`:
		return &r.correlation
	case `"device"`:
		return &r.device
	case `"stream"`:
		return &r.stream
	case `"wait_on_stream"`:
		return &r.awaitedStream
	case `"wait_on_cuda_event_record_corr_id"`:
		return &r.awaitedRecord
	case `"Collective name"`:
		return &r.collective
	case `"Process Group Name"`:
		return &r.group
	case `"Process Group Ranks"`:
		return &r.members
	case `"Group size"`:
		return &r.groupSize
	case `"Seq"`:
		return &r.sequence
	case `"Src Rank"`, `"Dst Rank"`:
		return &r.peer
	case `"dtype"`:
		return &r.elementType
	case `"In msg nelems"`:
		return &r.elementsIn
	case `"Out msg nelems"`:
		return &r.elementsOut
	case `"Concrete Inputs"`:
		return &r.inputs
	case `"Input Dims"`:
		return &r.shapes
	case `"Input type"`:
		return &r.types
	}
	return nil
}

var errNoObject = errors.New("it is no object")

func (s *scanner) decodeRecord(text []byte) error {
	s.start(text)
	s.record = record{}
	return s.decodeObject(text, false)
}

func (s *scanner) decodeObject(text []byte, isArgs bool) error {
	if token, err := s.decoder.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '{' {
		return errNoObject
	}
	for s.decoder.PeekKind() != '}' {
		key, err := s.decoder.ReadValue()
		if err != nil {
			return err
		}
		var into *value
		if isArgs {
			into = s.record.argument(key)
		} else {
			into = s.record.member(key)
		}
		switch {
		case into != nil:
			*into, err = s.raw(text)
		case !isArgs && string(key) == `"args"` && s.decoder.PeekKind() == '{':
			err = s.decodeObject(text, true)
		default:
			_, err = s.decoder.ReadValue()
		}
		if err != nil {
			return err
		}
	}
	_, err := s.decoder.ReadToken()
	return err
}

func (r *record) hasDuration() bool { return string(r.phase) == `"X"` }

// times are in nanoseconds. A record that was still open when the profiler stopped may have a negative duration.
func (r *record) times() (span trace.Span, ok bool) {
	start, hasStart := r.start.scaled(3)
	duration, hasDuration := r.duration.scaled(3)
	return trace.Span{From: trace.Ticks(start), To: trace.Ticks(start + max(duration, 0))}, hasStart && hasDuration
}

// bare is a string as it is written, without its quotes, or any other value.
func (v value) bare() []byte {
	if len(v) >= 2 && v[0] == '"' {
		return v[1 : len(v)-1]
	}
	return v
}

func (v value) text() string {
	if len(v) == 0 || v[0] != '"' {
		return string(v)
	}
	text, _ := jsontext.AppendUnquote(nil, v) // It replaces what is not UTF-8.
	return string(text)
}

// maxNumber lets two numbers be added. As nanoseconds of Unix time it is in the year 2116.
const maxNumber = math.MaxInt64 / 2

// scaled rounds a number times 10^places, without the errors of floating point. The number may be in a string.
func (v value) scaled(places int) (n int64, ok bool) {
	digits, negative := bytes.CutPrefix(v.bare(), []byte("-"))
	whole := len(digits)
	for i, c := range digits {
		if c == '.' {
			whole = min(whole, i)
		} else if c == 'e' || c == 'E' {
			exponent, err := strconv.ParseInt(string(digits[i+1:]), 10, 8)
			if err != nil {
				return 0, false
			}
			digits, whole, places = digits[:i], min(whole, i), places+int(exponent)
			break
		}
	}
	// wanted counts the digits that are still to come before the point.
	wanted := whole + places
	for i, c := range digits {
		switch {
		case i == whole:
			continue
		case c < '0' || c > '9', wanted > 0 && n >= maxNumber/10:
			return 0, false
		case wanted > 0:
			n = 10*n + int64(c-'0')
		case wanted == 0 && c >= '5':
			n++
		}
		wanted--
	}
	for ; wanted > 0; wanted-- {
		if n >= maxNumber/10 {
			return 0, false
		}
		n *= 10
	}
	if negative {
		n = -n
	}
	return n, whole > 0
}

// number is -1 for anything but a number from 0 on.
func (v value) number() int64 {
	if n, ok := v.scaled(0); ok && n >= 0 {
		return n
	}
	return -1
}

// id takes a process, a thread or a stream: a number, or a string such as "25738" or "stream 7".
func (v value) id() int64 {
	if n, ok := value(bytes.TrimPrefix(v.bare(), []byte("stream "))).scaled(0); ok {
		return n
	}
	return int64(xxhash.Sum64(v) >> 1)
}

// item is empty unless the value is a list that has it.
func (v value) item(i int) value {
	var items []json.RawMessage
	if len(v) == 0 || json.Unmarshal(v, &items) != nil || i >= len(items) {
		return nil
	}
	return value(items[i])
}

// elementSizes has the names of PyTorch's types, and those of C++.
var elementSizes = map[string]int64{
	"complexdouble": 16, "complexfloat": 8, "double": 8, "long": 8, "long int": 8, "uint64": 8, "float": 4, "int": 4, "uint32": 4,
	"half": 2, "bfloat16": 2, "short": 2, "short int": 2, "uint16": 2,
}

// bytesOf is 0 if the count is unknown. Any type that is not listed, such as Bool or Float8_e5m2, takes a byte.
func bytesOf(elements int64, elementType value) int64 {
	name := strings.ToLower(strings.TrimPrefix(elementType.text(), "c10::"))
	return min(max(elements, 0), maxElements) * max(1, elementSizes[name])
}

const maxElements = 1 << 40

// firstInputBytes is 0 unless shapes were recorded.
func (r *record) firstInputBytes() int64 {
	var shape []float64
	if json.Unmarshal(r.shapes.item(0), &shape) != nil {
		return 0
	}
	elements := 1.0
	for _, length := range shape {
		elements = min(elements*min(max(length, 0), maxElements), maxElements)
	}
	return bytesOf(int64(elements), r.types.item(0))
}
