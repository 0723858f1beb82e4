package table

// Cursor reads one table after another, a row at a time.
type Cursor[T any] struct {
	topic        Topic[T]
	in           *Inbox
	refs         []blockRef
	buffer, rows []T
}

// Cursor starts at the first row of a table.
func (t Topic[T]) Cursor(in *Inbox, to int64) Cursor[T] {
	return Cursor[T]{topic: t, in: in, refs: t.blocks(in, to)}
}

// Open moves on to the table of another reader.
func (c *Cursor[T]) Open(to int64) { c.refs, c.rows = c.topic.blocks(c.in, to), nil }

func (c *Cursor[T]) refill() *T {
	if len(c.refs) == 0 {
		return nil
	}
	c.buffer, c.refs = decodeBlock(c.in, &c.refs[0], c.buffer), c.refs[1:]
	c.rows = c.buffer
	return &c.rows[0]
}

// Peek returns the next row without taking it, or nil at the end. The row is valid until Peek or Take is called after Next.
func (c *Cursor[T]) Peek() *T {
	if len(c.rows) == 0 {
		return c.refill()
	}
	return &c.rows[0]
}

// Next moves past the row that Peek returned.
func (c *Cursor[T]) Next() { c.rows = c.rows[1:] }

// Rest returns the unread rows of a block, or none at the end, and moves past them.
func (c *Cursor[T]) Rest() []T {
	c.Peek()
	rows := c.rows
	c.rows = nil
	return rows
}

// Take returns up to n rows, at least one, and moves past them. The table must not have ended.
func (c *Cursor[T]) Take(n int64) []T {
	c.Peek()
	rows := c.rows[:min(n, int64(len(c.rows)))]
	_ = rows[0]
	c.rows = c.rows[len(rows):]
	return rows
}
