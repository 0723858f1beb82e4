package table

// A Source yields rows a slice at a time, and nil at the end. A slice is valid until the next call.
type Source[T any] func() []T

// Merger interleaves sources that are each in the order of their first column. On a tie the earlier source comes first.
type Merger[T any] struct {
	sources []Source[T]
	rows    [][]T
	// heap has the key of each source's next row.
	heap Heap[int]
}

// NewMerger starts reading the sources.
func NewMerger[T any](sources []Source[T]) *Merger[T] {
	m := &Merger[T]{sources: sources, rows: make([][]T, len(sources))}
	for i, source := range sources {
		if m.rows[i] = source(); len(m.rows[i]) > 0 {
			m.heap.Push(Key(&m.rows[i][0]), int64(i), i)
		}
	}
	return m
}

// Peek returns the next row without taking it, or nil at the end. The row is valid until the next call of Next.
func (m *Merger[T]) Peek() *T {
	if len(m.heap) == 0 {
		return nil
	}
	return &m.rows[m.heap[0].Value][0]
}

// Next moves past the row that Peek returned.
func (m *Merger[T]) Next() {
	i := m.heap[0].Value
	if m.rows[i] = m.rows[i][1:]; len(m.rows[i]) == 0 {
		if m.rows[i] = m.sources[i](); len(m.rows[i]) == 0 {
			m.heap.Pop()
			return
		}
	}
	m.heap[0].Key = Key(&m.rows[i][0])
	m.heap.sink()
}

// Heap keeps its least entry, by key and then by tie, at index 0. Unlike
// container/heap it neither allocates nor calls through an interface.
type Heap[V any] []Entry[V]

// Entry is an element of a Heap.
type Entry[V any] struct {
	Key, Tie int64
	Value    V
}

func (e *Entry[V]) before(other *Entry[V]) bool {
	return e.Key < other.Key || e.Key == other.Key && e.Tie < other.Tie
}

// Push adds an entry.
func (h *Heap[V]) Push(key, tie int64, value V) {
	e := Entry[V]{key, tie, value}
	*h = append(*h, e)
	s, i := *h, len(*h)-1
	for ; i > 0 && e.before(&s[(i-1)/2]); i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = e
}

// Pop removes and returns the least entry.
func (h *Heap[V]) Pop() Entry[V] {
	s := *h
	least := s[0]
	s[0] = s[len(s)-1]
	if *h = s[:len(s)-1]; len(s) > 2 {
		h.sink()
	}
	return least
}

// sink restores the order after entry 0 has grown.
func (h Heap[V]) sink() {
	e, i := h[0], 0
	for child := 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(&h[child]) {
			child++
		}
		if !h[child].before(&e) {
			break
		}
		h[i], i = h[child], child
	}
	h[i] = e
}
