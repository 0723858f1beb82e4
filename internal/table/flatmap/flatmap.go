// Package flatmap is a hash table from integers to integers for the loops that
// run once per event. BenchmarkChurn compares it with the built-in map.
package flatmap

import "math/bits"

// Map is ready to use when zero. Values must not be negative.
type Map struct {
	// slots is probed linearly. Its length is a power of two, and it is at most a quarter full.
	slots []slot
	shift uint8
	count int
}

type slot struct {
	key int64
	// stored is the value plus one, so that a zero slot is empty.
	stored int64
}

const minSlots = 64

// Scatter multiplies by the golden ratio. All of a number's bits affect the top bits of that, even if it is round, as ticks often are.
func Scatter(number uint64) uint64 { return number * 0x9e3779b97f4a7c15 }

// home is a key's first slot.
func (m *Map) home(key int64) uint64 { return Scatter(uint64(key)) >> (m.shift & 63) }

// Len is the number of keys.
func (m *Map) Len() int { return m.count }

// Get returns the value of a key, or -1.
func (m *Map) Get(key int64) int64 {
	if len(m.slots) == 0 {
		return -1
	}
	return m.slots[m.find(key)].stored - 1
}

// find returns the slot that holds key, or the empty one where it belongs.
func (m *Map) find(key int64) uint64 {
	mask := uint64(len(m.slots) - 1)
	for i := m.home(key); ; i = (i + 1) & mask {
		if s := &m.slots[i]; s.key == key || s.stored == 0 {
			return i
		}
	}
}

// Put sets the value of a key.
func (m *Map) Put(key, value int64) { m.Swap(key, value) }

// Swap sets the value of a key and returns the one it had, or -1.
func (m *Map) Swap(key, value int64) int64 {
	if 4*m.count >= len(m.slots) {
		m.grow()
	}
	s := &m.slots[m.find(key)]
	old := s.stored - 1
	if old < 0 {
		m.count++
	}
	*s = slot{key, value + 1}
	return old
}

// Take removes a key and returns its value, or -1.
func (m *Map) Take(key int64) int64 {
	if m.count == 0 {
		return -1
	}
	hole := m.find(key)
	value := m.slots[hole].stored - 1
	if value < 0 {
		return -1
	}
	// Later entries move back into the hole, so no tombstones build up.
	mask := uint64(len(m.slots) - 1)
	for i := (hole + 1) & mask; m.slots[i].stored != 0; i = (i + 1) & mask {
		if (i-m.home(m.slots[i].key))&mask >= (i-hole)&mask {
			m.slots[hole], hole = m.slots[i], i
		}
	}
	m.slots[hole] = slot{}
	m.count--
	return value
}

// Clear removes all keys, in time proportional to their number.
func (m *Map) Clear() {
	if len(m.slots) > 16*max(m.count, minSlots) {
		m.slots = nil
	}
	clear(m.slots)
	m.count = 0
}

func (m *Map) grow() {
	old := m.slots
	m.slots = make([]slot, max(minSlots, 2*len(old)))
	m.shift = uint8(bits.LeadingZeros64(uint64(len(m.slots) - 1)))
	for _, s := range old {
		if s.stored != 0 {
			m.slots[m.find(s.key)] = s
		}
	}
}
