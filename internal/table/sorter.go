package table

import (
	"math"
	"math/bits"
	"slices"
	"sync"
)

// Sorter returns rows in the order of their first column, and equal ones in the
// order in which they were added. Add all rows, then call Sort, then read them.
type Sorter[T any] struct {
	ws *Workspace
	// rows holds the batch that is being collected or read, and order its sorted keys.
	rows *Spill[T]
	*sortKeys
	batch int64
	next  int
	// ahead is the unread part of buffer.
	buffer, ahead []T
	// runs holds earlier batches, each sorted. It is nil until there is one.
	runs   *Spill[T]
	merger *Merger[T]
	// refill adds the next lot of rows once these are read, and reports whether there is one. It may be nil.
	refill func() bool
}

type sortKeys struct{ order, spare []keyed }

var keyPool = sync.Pool{New: func() any { return new(sortKeys) }}

type keyed struct {
	key uint64
	row int64
}

// NewSorter returns an empty sorter.
func NewSorter[T any](ws *Workspace) *Sorter[T] {
	// Two keyed entries take four words beside each row.
	batch := ws.sharePages() * rowsPerPage[T]() * columns[T]() / (columns[T]() + 4)
	keys := keyPool.Get().(*sortKeys) //nolint:forcetypeassert // The pool holds nothing else.
	keys.order = keys.order[:0]
	ws.cleanups = append(ws.cleanups, func() { keyPool.Put(keys) })
	return &Sorter[T]{ws: ws, rows: NewSpill[T](ws), sortKeys: keys, batch: int64(batch)}
}

// Add appends a row of arbitrary content, for the caller to fill.
func (s *Sorter[T]) Add() *T {
	if s.rows.Len() == s.batch {
		s.spillBatch()
	}
	return s.rows.Add()
}

// Sort ends the adding.
func (s *Sorter[T]) Sort() {
	if s.runs == nil || s.runs.Len() == 0 {
		s.sortBatch()
		return
	}
	s.spillBatch()
	var sources []Source[T]
	for first := int64(0); first < s.runs.Len(); first += s.batch {
		sources = append(sources, s.run(first, min(first+s.batch, s.runs.Len())))
	}
	s.merger = NewMerger(sources)
}

// Peek returns the next row without taking it, or nil at the end. The row is valid until Peek is called after Next.
func (s *Sorter[T]) Peek() *T {
	if len(s.ahead) == 0 {
		return s.gather()
	}
	return &s.ahead[0]
}

// Next moves past the row that Peek returned.
func (s *Sorter[T]) Next() { s.ahead = s.ahead[1:] }

// Batch takes the next few rows, or none at the end. They are valid until the next call.
func (s *Sorter[T]) Batch() []T {
	s.Peek()
	rows := s.ahead
	s.ahead = nil
	return rows
}

// gatherRows is how many rows are fetched together. They lie scattered, and a tight loop lets their cache misses overlap.
const gatherRows = 128

func (s *Sorter[T]) gather() *T {
	rows := gatherRows
	if s.merger == nil {
		rows = min(rows, len(s.order)-s.next)
	}
	if len(s.buffer) < rows {
		s.buffer = make([]T, rows)
	}
	n := 0
	if s.merger == nil {
		keys, frames, per := s.order[s.next:min(s.next+gatherRows, len(s.order))], s.rows.frames, uint64(rowsPerPage[T]())
		// A batch fits the share of memory, so all its pages are resident.
		for i, k := range keys {
			s.buffer[i] = rowsOf[T](frames[uint64(k.row)/per].page)[uint64(k.row)%per]
		}
		n, s.next = len(keys), s.next+len(keys)
	}
	for ; s.merger != nil && n < gatherRows && s.merger.Peek() != nil; n++ {
		s.buffer[n] = *s.merger.Peek()
		s.merger.Next()
	}
	if s.ahead = s.buffer[:n]; n > 0 {
		return &s.ahead[0]
	}
	if s.reset(); s.refill == nil || !s.refill() {
		return nil
	}
	s.Sort()
	return s.gather()
}

// Append adds rows.
func (s *Sorter[T]) Append(rows []T) {
	for len(rows) > 0 {
		if s.rows.Len() == s.batch {
			s.spillBatch()
		}
		n := min(int64(len(rows)), s.batch-s.rows.Len())
		s.rows.Append(rows[:n])
		rows = rows[n:]
	}
}

// Drain sorts the rows, visits them, and leaves the sorter empty for another use.
func (s *Sorter[T]) Drain(visit func(*T)) {
	s.Sort()
	for row := s.Peek(); row != nil; row = s.Peek() {
		visit(row)
		s.Next()
	}
}

func (s *Sorter[T]) reset() {
	s.rows.Reset()
	if s.runs != nil {
		s.runs.Reset()
	}
	s.order, s.next, s.merger = s.order[:0], 0, nil
}

func (s *Sorter[T]) spillBatch() {
	if s.runs == nil {
		s.runs = NewSpill[T](s.ws)
		s.runs.limit = minPages
	}
	s.sortBatch()
	for _, k := range s.order {
		*s.runs.Add() = *s.rows.At(k.row)
	}
	s.rows.Reset()
}

// run reads one sorted batch back. It copies each page, as the other runs' reads evict it.
func (s *Sorter[T]) run(at, end int64) Source[T] {
	var own []T
	return func() []T {
		if at == end {
			return nil
		}
		rows := s.runs.From(at)
		own = append(own[:0], rows[:min(int64(len(rows)), end-at)]...)
		at += int64(len(own))
		return own
	}
}

func (s *Sorter[T]) sortBatch() {
	s.ws.Poll()
	n := s.rows.Len()
	s.order = slices.Grow(s.order[:0], int(n))
	var varying, previous uint64
	sorted, reversed := true, true
	for i := int64(0); i < n; {
		rows := s.rows.From(i)
		for j := range rows {
			key := uint64(Key(&rows[j]) ^ math.MinInt64)
			if i > 0 {
				varying |= key ^ previous
				sorted, reversed = sorted && key >= previous, reversed && key < previous
			}
			s.order = append(s.order, keyed{key, i})
			previous = key
			i++
		}
	}
	switch {
	case sorted:
	case reversed:
		slices.Reverse(s.order)
	default:
		s.spare = slices.Grow(s.spare[:0], int(n))[:n]
		s.order, s.spare = radixSort(s.order, s.spare, varying)
	}
}

// radixSort orders keys by the bits that vary among them, lowest first, and returns the sorted slice and the other.
func radixSort(keys, spare []keyed, varying uint64) (sorted, other []keyed) {
	const digitBits = 11
	const mask = 1<<digitBits - 1
	for varying != 0 {
		shift := bits.TrailingZeros64(varying) & 63
		varying &^= mask << shift
		var starts [mask + 1]uint32
		for _, k := range keys {
			starts[k.key>>shift&mask]++
		}
		var sum uint32
		for digit, count := range &starts {
			starts[digit], sum = sum, sum+count
		}
		for _, k := range keys {
			start := &starts[k.key>>shift&mask]
			spare[*start] = k
			*start++
		}
		keys, spare = spare, keys
	}
	return keys, spare
}
