package sim

import "longpole/internal/trace"

// heap is a binary min-heap. Unlike container/heap it does not allocate on each push.
type heap[T any] []entry[T]

type entry[T any] struct {
	time  trace.Ticks
	tie   int64
	value T
}

func (e *entry[T]) before(other *entry[T]) bool {
	return e.time < other.time || e.time == other.time && e.tie < other.tie
}

func (h *heap[T]) push(e entry[T]) {
	*h = append(*h, e)
	h.raise(len(*h)-1, e)
}

// raise puts e at i or above.
func (h heap[T]) raise(i int, e entry[T]) {
	for ; i > 0 && e.before(&h[(i-1)/2]); i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i] = e
}

// remove moves the gap at i down to a leaf, and fills it with the last entry.
func (h *heap[T]) remove(i int) entry[T] {
	all := *h
	removed, last, rest := all[i], all[len(all)-1], all[:len(all)-1]
	*h = rest
	if i == len(rest) {
		return removed
	}
	for child := 2*i + 1; child < len(rest); child = 2*i + 1 {
		if child+1 < len(rest) && rest[child+1].before(&rest[child]) {
			child++
		}
		rest[i], i = rest[child], child
	}
	rest.raise(i, last)
	return removed
}
