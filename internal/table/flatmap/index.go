package flatmap

// Index numbers distinct things that the caller keeps in a list of its own, in 11 to 22 bytes each. It is ready to use when zero.
type Index struct {
	// A slot is 0, or has the upper half of a mixed hash above a number plus one. They are probed linearly.
	slots []uint64
	count int
}

const numberMask = 1<<32 - 1

// Find returns the number of the thing with a hash that passes a test, or -1.
func (x *Index) Find(hash uint64, is func(number int) bool) int {
	if x.count == 0 {
		return -1
	}
	tag := tagOf(hash)
	for i := x.home(tag); x.slots[i] != 0; i = (i + 1) & (len(x.slots) - 1) {
		if number := int(x.slots[i]&numberMask) - 1; x.slots[i]&^numberMask == tag && is(number) {
			return number
		}
	}
	return -1
}

// Add returns the next number, from 0 on, for a thing that Find has not found.
func (x *Index) Add(hash uint64) int {
	if 4*x.count >= 3*len(x.slots) {
		old := x.slots
		x.slots = make([]uint64, max(minSlots, 2*len(old)))
		for _, slot := range old {
			if slot != 0 {
				x.place(slot)
			}
		}
	}
	x.count++
	x.place(tagOf(hash) | uint64(x.count))
	return x.count - 1
}

func tagOf(hash uint64) uint64 { return Scatter(hash) &^ numberMask }

func (x *Index) home(slot uint64) int { return int(slot >> 32 * uint64(len(x.slots)) >> 32) }

func (x *Index) place(slot uint64) {
	i := x.home(slot)
	for x.slots[i] != 0 {
		i = (i + 1) & (len(x.slots) - 1)
	}
	x.slots[i] = slot
}
