package table

import (
	"slices"
	"sort"
)

// Table reads the rows of one table after another in any order, and keeps the
// blocks that it read last. A pointer or slice into it is valid until the next call.
type Table[T any] struct {
	topic Topic[T]
	in    *Inbox
	refs  []blockRef
	// starts has the number of each block's first row, and then the number of rows.
	starts []int64
	// decoded is indexed by block. cached lists the blocks in it, which are evicted in turn from hand on.
	decoded [][]T
	cached  []int
	hand    int
	limit   int
	// recent is the block of the last access by row number.
	recent int
}

// smallCache is enough for a few readers that move steadily, and stays in the processor's cache.
const smallCache = 16

// Table returns a reader that suits access near a few moving positions.
func (t Topic[T]) Table(in *Inbox) *Table[T] {
	table := &Table[T]{topic: t, in: in, limit: min(smallCache, in.ws.sharePages()), starts: []int64{0}}
	in.ws.cleanups = append(in.ws.cleanups, table.Close)
	return table
}

// Open moves on to the table of a reader.
func (t *Table[T]) Open(to int64) *Table[T] {
	t.Close()
	t.refs, t.recent = t.topic.blocks(t.in, to), 0
	t.starts, t.decoded = t.starts[:1], t.decoded[:0]
	for i := range t.refs {
		t.starts = append(t.starts, t.starts[i]+t.refs[i].Rows)
		t.decoded = append(t.decoded, nil)
	}
	return t
}

// Keep sets how many blocks may stay in memory, up to the table's share. Call it right after Open.
func (t *Table[T]) Keep(blocks int) {
	var rows int64 = 1
	for i := range t.refs {
		rows = max(rows, t.refs[i].Rows)
	}
	pages := t.in.ws.sharePages()
	if 4*int(rows) < rowsPerPage[T]() {
		pages *= rowsPerPage[T]() / int(rows)
	}
	t.limit = min(max(blocks, smallCache), pages)
}

// Len is the number of rows.
func (t *Table[T]) Len() int64 { return t.starts[len(t.refs)] }

// Blocks is the number of blocks.
func (t *Table[T]) Blocks() int { return len(t.refs) }

// Start is the number of a block's first row.
func (t *Table[T]) Start(block int) int64 { return t.starts[block] }

// Sender is the From of a block's address.
func (t *Table[T]) Sender(block int) int64 { return t.refs[block].From }

// Block returns the rows of a block.
func (t *Table[T]) Block(block int) []T {
	if rows := t.decoded[block]; rows != nil {
		return rows
	}
	return t.load(block)
}

// From returns row i and those after it in its block.
func (t *Table[T]) From(i int64) []T {
	if i < t.starts[t.recent] || i >= t.starts[t.recent+1] {
		t.recent = t.blockOf(i)
	}
	return t.Block(t.recent)[i-t.starts[t.recent]:]
}

// At returns row i.
func (t *Table[T]) At(i int64) *T { return &t.From(i)[0] }

// Search returns the first row whose first column exceeds key, in a table that is sorted by it.
func (t *Table[T]) Search(key int64) int64 {
	return t.searchBefore(sort.Search(len(t.refs), func(b int) bool { return t.refs[b].FirstKey > key }), key)
}

// SearchFrom is Search among the rows of one sender, in a table where only those of each are sorted.
func (t *Table[T]) SearchFrom(sender, key int64) int64 {
	end := sort.Search(len(t.refs), func(b int) bool {
		return t.refs[b].From > sender || t.refs[b].From == sender && t.refs[b].FirstKey > key
	})
	if end > 0 && t.refs[end-1].From < sender {
		return t.starts[end]
	}
	return t.searchBefore(end, key)
}

// searchBefore searches the block before the given one.
func (t *Table[T]) searchBefore(end int, key int64) int64 {
	block := end - 1
	if block < 0 {
		return 0
	}
	rows := t.Block(block)
	return t.starts[block] + int64(sort.Search(len(rows), func(i int) bool { return Key(&rows[i]) > key }))
}

func (t *Table[T]) blockOf(i int64) int {
	// No block is more than full, and in most tables nearly all are full.
	low := int(i / int64(rowsPerPage[T]()))
	for near := low + 8; low < near; low++ {
		if i < t.starts[low+1] {
			return low
		}
	}
	block, _ := slices.BinarySearch(t.starts[low+1:], i+1)
	return low + block
}

func (t *Table[T]) load(block int) []T {
	var space []T
	if len(t.cached) < t.limit {
		t.cached = append(t.cached, block)
	} else {
		victim := &t.cached[t.hand]
		space, t.decoded[*victim] = t.decoded[*victim], nil
		*victim, t.hand = block, (t.hand+1)%len(t.cached)
	}
	if rows := int(t.refs[block].Rows); cap(space) < rows {
		space = spaceFor[T](rows)
	}
	t.decoded[block] = decodeBlock(t.in, &t.refs[block], space)
	return t.decoded[block]
}

// Close gives the table's memory back. It can be opened again.
func (t *Table[T]) Close() {
	for _, block := range t.cached {
		recycle(t.decoded[block])
		t.decoded[block] = nil
	}
	t.cached, t.hand = t.cached[:0], 0
}
