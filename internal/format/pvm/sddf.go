package pvm

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"longpole/internal/format/split"
)

// An SDDF file is a comment, and then descriptors and records mixed, each ending with two semicolons:
//
//	#1046: "mcast(0.0)" { int "TS"; ... int "MDL"[]; };;
//	"mcast(0.0)" { 1798218386, ..., [3] { 262148, 262149, 262150 } };;

// field is one of the values that matter, whichever place a descriptor gives it.
type field int

const (
	unused field = iota
	seconds
	microseconds
	taskID
	parentID
	returnCode
	tag
	context
	byteCount
	elementCount
	elementType
	source
	destination
	barrierCount
	// list is tasks that are sent to or spawned, and name that of a program, host or group.
	list
	name
	fieldCount
)

var fieldsByName = map[string]field{
	"TS": seconds, "TU": microseconds, "TID": taskID, "PT": parentID, "CC": returnCode, "MC": tag,
	"MCX": context, "RCX": context, "CXS": context, "MNB": byteCount, "PC": elementCount, "PDT": elementType,
	"SRC": source, "DST": destination, "GBC": barrierCount, "MDL": list, "STL": list, "TN": name, "HN": name, "GN": name,
}

// shape is how a value is written.
type shape int

const (
	integer shape = iota
	integers
	text
	fraction
	// opaque is anything else, such as the data that a call packs. It ends what is read of a record.
	opaque
)

type column struct {
	field field
	shape shape
}

// descriptor is the layout of a kind of record. "send(0.0)" is the entry to a call, "send(1.1)" its exit and "newtask(0)" an event.
type descriptor struct {
	title, subject string
	phase          phase
	columns        []column
	has            [fieldCount]bool
}

type phase int64

const (
	event phase = iota
	entry
	exit
)

// record holds the values that its descriptor has. The others are 0.
type record struct {
	*descriptor
	values [fieldCount]int64
	list   []int64
	name   []byte
}

var (
	descriptorStart = regexp.MustCompile(`^#\d+:\s*(?://.*\s*)*"(([^"(]*)(?:\(\d+(?:\.([01]))?\))?[^"]*)"\s*\{`)
	declaration     = regexp.MustCompile(`^\s*(?://.*\s*)*(?:([a-z ]+?)\s*"([^"]*)"((?:\s*\[\s*\])*)\s*;|\}\s*;;)`)
)

// scanner reads items from the start of rest.
type scanner struct{ rest []byte }

func (s *scanner) skipSpace() {
	for len(s.rest) > 0 && (s.rest[0] == ' ' || s.rest[0]-'\t' <= '\r'-'\t') {
		s.rest = s.rest[1:]
	}
}

func (s *scanner) take(token string) bool {
	s.skipSpace()
	found := len(s.rest) >= len(token) && string(s.rest[:len(token)]) == token
	if found {
		s.rest = s.rest[len(token):]
	}
	return found
}

func (s *scanner) takeThrough(token string) (before []byte, found bool) {
	before, after, found := bytes.Cut(s.rest, []byte(token))
	if found {
		s.rest = after
	}
	return before, found
}

func (s *scanner) descriptor() (*descriptor, error) {
	start := descriptorStart.FindSubmatch(s.rest)
	if start == nil {
		return nil, errors.New(`a descriptor must start as #NUMBER: "NAME" {`)
	}
	s.rest = s.rest[len(start[0]):]
	d := &descriptor{title: string(start[1]), subject: string(start[2]), phase: map[string]phase{"0": entry, "1": exit}[string(start[3])]}
	for {
		match := declaration.FindSubmatch(s.rest)
		if match == nil {
			s.skipSpace()
			return nil, fmt.Errorf(`a field of %q is not declared as TYPE "NAME";`, d.title)
		}
		if s.rest = s.rest[len(match[0]):]; match[1] == nil {
			return d, nil
		}
		c := columnOf(string(match[1]), string(match[2]), bytes.Count(match[3], []byte("[")))
		if last := len(d.columns) - 1; last < 0 || d.columns[last].shape != opaque {
			d.columns, d.has[c.field] = append(d.columns, c), true
		}
	}
}

func columnOf(kind, title string, dimensions int) column {
	c := column{shape: opaque}
	switch isFraction := kind == "float" || kind == "double"; {
	case kind == "char" && dimensions == 1:
		c.shape = text
	case kind == "char" || dimensions > 1 || isFraction && dimensions == 1:
	case isFraction:
		c.shape = fraction
	case dimensions == 1:
		c.shape = integers
	default:
		c.shape = integer
	}
	switch f := fieldsByName[title]; {
	case f == name && c.shape == text, f == list && c.shape == integers, f < list && c.shape == integer:
		c.field = f
	}
	return c
}

// record reads one, reusing the space of r.
func (s *scanner) record(known map[string]*descriptor, r *record) error {
	s.rest = s.rest[1:]
	title, closed := s.takeThrough(`"`)
	*r = record{descriptor: known[string(title)], list: r.list[:0]}
	switch {
	case !closed || !s.take("{"):
		return errors.New(`a record must start as "NAME" {`)
	case r.descriptor == nil:
		return fmt.Errorf("no descriptor before it defines the record %s", split.Quote(title))
	}
	for i, c := range r.columns {
		if i > 0 && !s.take(",") {
			return fmt.Errorf("the record has no value %d, of the %d that its descriptor lists", i+1, len(r.columns))
		}
		if c.shape == opaque {
			return s.skipRecord()
		}
		if !s.value(c, r) {
			return fmt.Errorf("value %d is not what the record's descriptor says", i+1)
		}
	}
	if !s.take("}") || !s.take(";;") {
		return fmt.Errorf("the record does not end with };; after the %d values that its descriptor lists", len(r.columns))
	}
	return nil
}

func (s *scanner) skipRecord() error {
	for {
		if _, found := s.takeThrough("};;"); !found {
			return errors.New("the record does not end with };;")
		}
		if endsLine(s.rest) {
			return nil
		}
	}
}

func endsLine(rest []byte) bool {
	rest = bytes.TrimLeft(rest, " \t\r")
	return len(rest) == 0 || rest[0] == '\n'
}

// whole is the length of the items at the start of some text that are followed by the end of their line.
func whole(text []byte) int {
	for end := bytes.LastIndexByte(text, '\n'); end >= 0; end = bytes.LastIndexByte(text[:end], '\n') {
		if bytes.HasSuffix(bytes.TrimRight(text[:end], " \t\r"), []byte("};;")) {
			return end + 1
		}
	}
	return 0
}

func (s *scanner) value(c column, r *record) (ok bool) {
	switch c.shape {
	case integer:
		r.values[c.field], ok = s.integer()
		return ok
	case fraction:
		s.skipSpace()
		end := max(0, bytes.IndexAny(s.rest, ", }"))
		_, err := strconv.ParseFloat(string(bytes.TrimPrefix(s.rest[:end], []byte("-"))), 64)
		s.rest = s.rest[end:]
		return err == nil
	}
	if !s.take("[") {
		return false
	}
	length, ok := s.integer()
	if !ok || !s.take("]") || !s.take("{") {
		return false
	}
	if c.shape == text {
		content, ok := s.text(length - 1)
		if c.field == name {
			r.name = content
		}
		return ok
	}
	for i := range length {
		if i > 0 && !s.take(",") {
			return false
		}
		value, ok := s.integer()
		if !ok {
			return false
		}
		if c.field == list {
			r.list = append(r.list, value)
		}
	}
	return s.take("}")
}

// integer gives the greatest that fits for one beyond 63 bits, as packed data may be.
func (s *scanner) integer() (value int64, ok bool) {
	negative, digits := s.take("-"), 0
	for ; digits < len(s.rest) && s.rest[digits]-'0' <= 9; digits++ {
		if value = value*10 + int64(s.rest[digits]-'0'); digits >= 18 {
			value = math.MaxInt64
		}
	}
	if s.rest = s.rest[digits:]; negative {
		value = -value
	}
	return value, digits > 0
}

// text reads a string and the brace after it. The tracer escapes nothing, so only the length tells where a
// string ends. Where that is wrong, as after a change of encoding or of line ends, a closing quote on the line does.
func (s *scanner) text(length int64) (content []byte, ok bool) {
	if !s.take(`"`) {
		return nil, false
	}
	inside := s.rest
	endsAt := func(end int64) bool {
		if end < 0 || end >= int64(len(inside)) || inside[end] != '"' {
			return false
		}
		content, s.rest = inside[:end], inside[end+1:]
		return s.take("}")
	}
	if endsAt(length) {
		return content, true
	}
	line, _, _ := bytes.Cut(inside, []byte{'\n'})
	ok = endsAt(int64(bytes.Index(line, []byte(`" }, `)))) || endsAt(int64(bytes.LastIndexByte(line, '"')))
	return content, ok
}
