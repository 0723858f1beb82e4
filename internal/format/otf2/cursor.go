package otf2

import (
	"bytes"
	"math"
)

// undefined is the id that refers to nothing.
const undefined = math.MaxUint32

// allOnes is the size byte of a compressed integer that has every bit set and no payload.
const allOnes = 0xFF

// A cursor reads the fields of one record. A field that is malformed or runs past
// the record sets bad, and it and all later ones read as zero.
type cursor struct {
	data      []byte
	bigEndian bool
	bad       bool
}

// more reports whether the record goes on, with fields that a later version added.
func (c *cursor) more() bool { return len(c.data) > 0 }

func (c *cursor) fail() { c.data, c.bad = nil, true }

// fixed reads an integer of up to eight bytes.
func (c *cursor) fixed(width int) uint64 {
	if width > len(c.data) {
		c.fail()
		return 0
	}
	var v uint64
	for i, b := range c.data[:width] {
		if c.bigEndian {
			v = v<<8 | uint64(b)
		} else {
			v |= uint64(b) << (8 * i & 63)
		}
	}
	c.data = c.data[width:]
	return v
}

func (c *cursor) u8() uint8 {
	if len(c.data) == 0 {
		c.fail()
		return 0
	}
	v := c.data[0]
	c.data = c.data[1:]
	return v
}

func (c *cursor) u64() uint64 { return c.fixed(8) }
func (c *cursor) c32() uint32 { return uint32(c.compressed(4)) }
func (c *cursor) c64() uint64 { return c.compressed(8) }

func (c *cursor) compressed(width int) uint64 {
	size := int(c.u8())
	switch {
	case size == allOnes:
		return math.MaxUint64
	case size > width:
		c.fail()
		return 0
	}
	return c.fixed(size)
}

// text reads up to a NUL. The result is part of the record's buffer.
func (c *cursor) text() []byte {
	text, rest, found := bytes.Cut(c.data, []byte{0})
	if !found {
		c.fail()
		return nil
	}
	c.data = rest
	return text
}

// count checks the length of a list against the bytes that are left, so that it is safe to allocate by.
func (c *cursor) count(n uint64) int {
	if n > uint64(len(c.data)) {
		c.fail()
		return 0
	}
	return int(n)
}
