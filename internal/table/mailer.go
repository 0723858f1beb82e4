package table

import "slices"

// Mailer writes to many addresses at once, each through a numbered box.
type Mailer[T any] struct {
	topic   int64
	out     *Outbox
	address func(box int) Address
	// shelves is indexed by box/shelfBoxes, and is nil where no box has been used. Most tasks write to few of many shards.
	shelves []*[shelfBoxes][]T
	// filled lists the boxes with rows, and made those with room.
	filled, made []int
	// held is the rows that the boxes have room for.
	held, limit int
}

const shelfBoxes = 64

// Mailer returns a mailer whose boxes have the given addresses.
func (t Topic[T]) Mailer(o *Outbox, address func(box int) Address) *Mailer[T] {
	m := &Mailer[T]{topic: t.numberIn(o), out: o, address: address, limit: o.ws.sharePages() * rowsPerPage[T]() / 2}
	o.closers = append(o.closers, m.Flush)
	o.ws.cleanups = append(o.ws.cleanups, m.release)
	return m
}

// ShardMailer returns a mailer with a box for each shard, whose rows form the table To 0 there.
func (t Topic[T]) ShardMailer(o *Outbox, from int) *Mailer[T] {
	return t.Mailer(o, func(shard int) Address { return Address{Shard: shard, From: int64(from)} })
}

// Buckets is how many parts a shard's mail can be sent in. Sorting one at a time keeps it in the processor's cache.
const Buckets = 16

// BucketMailer returns a mailer with Buckets boxes for each shard, to be read with Sorted.
func (t Topic[T]) BucketMailer(o *Outbox, from int) *Mailer[T] {
	return t.Mailer(o, func(box int) Address {
		return Address{Shard: box / Buckets, To: int64(box % Buckets), From: int64(from)}
	})
}

// Add appends a row of arbitrary content to a box, for the caller to fill.
func (m *Mailer[T]) Add(box int) *T {
	if shelf := uint(box) / shelfBoxes; shelf >= uint(len(m.shelves)) || m.shelves[shelf] == nil {
		m.addShelf(int(shelf))
	}
	rows := m.box(box)
	if len(*rows) == cap(*rows) {
		m.makeRoom(box)
	} else if len(*rows) == 0 {
		m.filled = append(m.filled, box)
	}
	*rows = (*rows)[:len(*rows)+1]
	return &(*rows)[len(*rows)-1]
}

func (m *Mailer[T]) box(box int) *[]T { return &m.shelves[uint(box)/shelfBoxes][uint(box)%shelfBoxes] }

func (m *Mailer[T]) addShelf(shelf int) {
	if shelf >= len(m.shelves) {
		m.shelves = slices.Grow(m.shelves, shelf+1-len(m.shelves))[:shelf+1]
	}
	m.shelves[shelf] = new([shelfBoxes][]T)
}

func (m *Mailer[T]) makeRoom(box int) {
	if m.held > m.limit {
		m.Flush()
		m.release()
	}
	rows := m.box(box)
	if len(*rows) == rowsPerPage[T]() {
		writeBlock(m.out, m.topic, m.address(box), *rows)
		*rows = (*rows)[:0]
		return
	}
	if len(*rows) == 0 {
		m.filled, m.made = append(m.filled, box), append(m.made, box)
	}
	*rows = append(spaceFor[T](max(4, 4*len(*rows))), *rows...)
	m.held += cap(*rows) - len(*rows)
}

func (m *Mailer[T]) release() {
	for _, box := range m.made {
		recycle(*m.box(box))
		*m.box(box) = nil
	}
	m.made, m.held = m.made[:0], 0
}

// Flush writes out all boxes, after which their addresses may change.
func (m *Mailer[T]) Flush() {
	slices.Sort(m.filled)
	for _, box := range m.filled {
		rows := m.box(box)
		writeBlock(m.out, m.topic, m.address(box), *rows)
		*rows = (*rows)[:0]
	}
	m.filled = m.filled[:0]
}
