package analysis

import "longpole/internal/table"

// FarSlots is the first slot of the requests that stay open for long, of which a rank may have any number.
// Their slots ascend in the order of their completions.
const FarSlots = 1 << 14

// Pending carries a row from each request's start to its completion, for a reader of one rank's operations after another.
type Pending[T any] struct {
	ws *table.Workspace
	// near is indexed by slot, and far is nil until it is needed.
	near  []slotted[T]
	far   *table.PriorityQueue[slotted[T]]
	taken slotted[T]
}

// slotted has the slot -1 if it is empty.
type slotted[T any] struct {
	slot int64
	row  T
}

// NewPending returns one without requests.
func NewPending[T any](ws *table.Workspace) Pending[T] { return Pending[T]{ws: ws} }

// Start keeps a copy of a row, which may be nil, if the operation starts a request that a later one completes.
func (p *Pending[T]) Start(op *Op, row *T) {
	if op.Flags&(Completes|Finishes) != Finishes {
		return
	}
	slot := op.Flags.Slot()
	if slot >= FarSlots {
		p.startFar(slot, row)
		return
	}
	for slot >= len(p.near) {
		p.near = append(p.near, slotted[T]{slot: -1})
	}
	if kept := &p.near[slot]; row == nil {
		kept.slot = -1
	} else {
		kept.slot, kept.row = int64(slot), *row
	}
}

func (p *Pending[T]) startFar(slot int, row *T) {
	if row == nil {
		return
	}
	if p.far == nil {
		p.far = table.NewPriorityQueue[slotted[T]](p.ws)
	}
	p.far.Push(&slotted[T]{int64(slot), *row})
}

// Complete returns what Start kept for a request. It is valid until the next call of either.
func (p *Pending[T]) Complete(op *Op) *T {
	slot := op.Flags.Slot()
	if slot < len(p.near) && p.near[slot].slot >= 0 {
		return &p.near[slot].row
	}
	if p.far == nil {
		return nil
	}
	next := p.far.Peek()
	if next == nil || next.slot != int64(slot) {
		return nil
	}
	p.taken = *next
	p.far.Pop()
	return &p.taken.row
}
