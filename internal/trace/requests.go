package trace

import "longpole/internal/table/flatmap"

// Requests pairs the records that start a rank's requests with those that end them, and keeps
// a value T for each that is pending. It is ready to use when zero.
type Requests[T any] struct {
	slots   flatmap.Map
	pending []request[T]
	free    []int
}

type request[T any] struct {
	start Kind
	open  bool
	value T
}

// Ending is what a record does to a request.
type Ending uint8

// The endings.
const (
	// Stray ends no pending request of its kind. A stray ReceiveDone or CollectiveDone is its own start.
	Stray Ending = iota
	Completed
	Cancelled
)

// Start takes a SendStart, ReceivePost or CollectiveStart. It returns a slot: a small number that no
// other pending request has. An earlier request with the same id will never end.
func (r *Requests[T]) Start(kind Kind, id uint64, value T) (slot int) {
	if last := len(r.free) - 1; last >= 0 {
		slot, r.free = r.free[last], r.free[:last]
	} else {
		slot, r.pending = len(r.pending), append(r.pending, request[T]{})
	}
	r.pending[slot] = request[T]{kind, true, value}
	if abandoned := r.slots.Swap(int64(id), int64(slot)); abandoned >= 0 {
		r.release(int(abandoned))
	}
	return slot
}

// End takes a SendDone, ReceiveDone, CollectiveDone or Cancel, and returns the value and the slot of what it ends.
func (r *Requests[T]) End(kind Kind, id uint64) (value T, slot int, ending Ending) {
	if slot = int(r.slots.Take(int64(id))); slot < 0 {
		return value, 0, Stray
	}
	start := r.pending[slot]
	r.release(slot)
	if ending = EndingOf(start.start, kind); ending == Stray {
		return value, 0, Stray
	}
	return start.value, slot, ending
}

// EndingOf is what a record does to the pending request with its id.
func EndingOf(start, end Kind) Ending {
	switch {
	case end == Cancel:
		return Cancelled
	case startOf[end] == start:
		return Completed
	}
	return Stray
}

// StartsRequest reports whether the kind is one that Requests.Start takes.
func (k Kind) StartsRequest() bool { return k == SendStart || k == ReceivePost || k == CollectiveStart }

var startOf = [256]Kind{SendDone: SendStart, ReceiveDone: ReceivePost, CollectiveDone: CollectiveStart}

func (r *Requests[T]) release(slot int) { r.pending[slot], r.free = request[T]{}, append(r.free, slot) }

// Peek returns the value of a pending request, and whether there is one.
func (r *Requests[T]) Peek(id uint64) (value T, pending bool) {
	if slot := r.slots.Get(int64(id)); slot >= 0 {
		return r.pending[slot].value, true
	}
	return value, false
}

// Len is the number of pending requests.
func (r *Requests[T]) Len() int { return r.slots.Len() }

// Pending yields the kind of start and the value of each pending request.
func (r *Requests[T]) Pending(yield func(Kind, T) bool) {
	for _, p := range r.pending {
		if p.open && !yield(p.start, p.value) {
			return
		}
	}
}

// Clear forgets all requests.
func (r *Requests[T]) Clear() {
	r.slots.Clear()
	clear(r.pending)
	r.pending, r.free = r.pending[:0], r.free[:0]
}
