package table

import (
	"os"
	"unsafe"
)

// Spill is a growing array of rows that keeps only its share of memory, and the
// rest in a temporary file. A pointer or slice into it is valid until the next call.
type Spill[T any] struct {
	ws     *Workspace
	frames []frame
	// resident lists the frames that have a page. They are evicted in turn, from hand on.
	resident []int
	hand     int
	limit    int
	// tail is the filled part of the last page, which stays resident.
	tail   []T
	length int64
	file   *os.File
}

type frame struct {
	page  *page
	dirty bool
}

// NewSpill returns an empty array.
func NewSpill[T any](ws *Workspace) *Spill[T] {
	checkRow[T]()
	s := &Spill[T]{ws: ws, limit: ws.sharePages()}
	ws.cleanups = append(ws.cleanups, s.Reset)
	return s
}

// NewLargeSpill is for a task's only large table, which may take half of its memory.
func NewLargeSpill[T any](ws *Workspace) *Spill[T] {
	s := NewSpill[T](ws)
	s.limit *= sharesPerTask / 2
	return s
}

// Len is the number of rows.
func (s *Spill[T]) Len() int64 { return s.length }

// Add appends a row of arbitrary content, for the caller to fill.
func (s *Spill[T]) Add() *T {
	if len(s.tail) == cap(s.tail) {
		s.extend()
	}
	s.length++
	s.tail = s.tail[:len(s.tail)+1]
	return &s.tail[len(s.tail)-1]
}

// Append appends rows.
func (s *Spill[T]) Append(rows []T) {
	for len(rows) > 0 {
		if len(s.tail) == cap(s.tail) {
			s.extend()
		}
		n := copy(s.tail[len(s.tail):cap(s.tail)], rows)
		s.tail, s.length, rows = s.tail[:len(s.tail)+n], s.length+int64(n), rows[n:]
	}
}

// At returns a row for reading.
func (s *Spill[T]) At(i int64) *T {
	per := uint64(rowsPerPage[T]())
	p := s.frames[uint64(i)/per].page
	if p == nil {
		p = s.load(int(uint64(i) / per))
	}
	return &rowsOf[T](p)[uint64(i)%per]
}

// Edit returns a row for changing.
func (s *Spill[T]) Edit(i int64) *T {
	if at := i - s.length + int64(len(s.tail)); at >= 0 {
		return &s.tail[at]
	}
	return s.editEarlier(i)
}

func (s *Spill[T]) editEarlier(i int64) *T {
	per := uint64(rowsPerPage[T]())
	f := &s.frames[uint64(i)/per]
	if f.page == nil {
		s.load(int(uint64(i) / per))
	}
	f.dirty = true
	return &rowsOf[T](f.page)[uint64(i)%per]
}

// From returns, for reading, row i and those after it on its page.
func (s *Spill[T]) From(i int64) []T {
	per := int64(rowsPerPage[T]())
	return unsafe.Slice(s.At(i), min(per-i%per, s.length-i))
}

// Pop removes the last row.
func (s *Spill[T]) Pop() {
	if len(s.tail) == 0 {
		// The empty last frame stays, for extend to use again.
		per := int64(rowsPerPage[T]())
		s.tail = unsafe.Slice(s.Edit(s.length-per), per)
	}
	s.tail = s.tail[:len(s.tail)-1]
	s.length--
}

// Reset empties the array and gives its memory back.
func (s *Spill[T]) Reset() {
	for _, f := range s.resident {
		pagePool.Put(s.frames[f].page)
	}
	s.frames, s.resident, s.hand, s.tail, s.length = s.frames[:0], s.resident[:0], 0, nil, 0
}

func (s *Spill[T]) extend() {
	next := int(s.length / int64(rowsPerPage[T]()))
	if next == len(s.frames) {
		s.frames = append(s.frames, frame{})
	}
	if s.frames[next].page == nil {
		s.admit(next)
	}
	s.frames[next].dirty = true
	s.tail = rowsOf[T](s.frames[next].page)[:0]
}

func (s *Spill[T]) load(f int) *page {
	p := s.admit(f)
	_, err := s.file.ReadAt(bytesOf(p), int64(f)*pageBytes)
	s.ws.checkTemp(err)
	return p
}

// admit gives frame f a page, if need be that of the frame that has had one longest.
func (s *Spill[T]) admit(f int) *page {
	if len(s.resident) < s.limit {
		s.resident = append(s.resident, f)
		s.frames[f].page = newPage()
		return s.frames[f].page
	}
	s.ws.Poll()
	if unsafe.Pointer(s.frames[s.resident[s.hand]].page) == unsafe.Pointer(unsafe.SliceData(s.tail)) {
		s.hand = (s.hand + 1) % s.limit
	}
	victim := s.resident[s.hand]
	p := s.frames[victim].page
	if s.frames[victim].dirty {
		if s.file == nil {
			s.file = s.ws.tempFile()
		}
		_, err := s.file.WriteAt(bytesOf(p), int64(victim)*pageBytes)
		s.ws.checkTemp(err)
	}
	s.frames[victim], s.frames[f] = frame{}, frame{page: p}
	s.resident[s.hand], s.hand = f, (s.hand+1)%s.limit
	return p
}

func bytesOf(p *page) []byte { return (*[pageBytes]byte)(unsafe.Pointer(p))[:] }
