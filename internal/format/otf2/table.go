package otf2

import (
	"cmp"
	"math"
	"slices"
)

// A table holds the definitions of one kind. Their ids may be sparse, unordered
// and repeated, but are mostly 0, 1, 2, ..., which it looks up without a search.
type table[T any] []row[T]

type row[T any] struct {
	id    uint64
	value T
}

// define adds a row, unless the record that it came from was malformed.
func (t *table[T]) define(from *cursor, id uint64, value T) {
	if from.bad {
		return
	}
	if len(*t) == cap(*t) {
		*t = slices.Grow(*t, len(*t)+1) // Doubling copies less than append does.
	}
	*t = append(*t, row[T]{id, value})
}

// seal orders the rows by id and keeps the last of each id. It comes before any lookup.
func (t *table[T]) seal() {
	rows := *t
	byID := func(a, b row[T]) int { return cmp.Compare(a.id, b.id) }
	if !slices.IsSortedFunc(rows, byID) {
		slices.SortStableFunc(rows, byID)
	}
	kept := rows[:0]
	for i, r := range rows {
		if i+1 == len(rows) || rows[i+1].id != r.id {
			kept = append(kept, r)
		}
	}
	*t = kept
}

func (t table[T]) index(id uint64) (int, bool) {
	if id < uint64(len(t)) && t[id].id == id {
		return int(id), true
	}
	return slices.BinarySearchFunc(t, id, func(r row[T], id uint64) int { return cmp.Compare(r.id, id) })
}

// get looks up one of the 32-bit ids that all definitions but locations have.
func (t table[T]) get(id uint32) (value T, ok bool) {
	i, ok := t.index(uint64(id))
	if ok {
		value = t[i].value
	}
	return value, ok
}

// texts holds the String definitions in one block, which the strings that it returns share.
type texts struct {
	spans table[span]
	// block takes the place of collected once that is whole.
	collected []byte
	block     string
}

type span struct{ from, to uint32 }

func (t *texts) define(c *cursor) {
	id, from, text := c.c32(), len(t.collected), c.text()
	c.bad = c.bad || from+len(text) > math.MaxUint32
	if !c.bad {
		t.collected = append(t.collected, text...)
	}
	t.spans.define(c, uint64(id), span{uint32(from), uint32(len(t.collected))})
}

func (t *texts) seal() {
	t.spans.seal()
	t.spans, t.block, t.collected = slices.Clone(t.spans), string(t.collected), nil
}

// get returns "" for an id that is not defined.
func (t *texts) get(id uint32) string {
	s, _ := t.spans.get(id)
	return t.text(s)
}

func (t *texts) text(s span) string { return t.block[s.from:s.to] }
