package replay

// pool hands out slots of some values each, which never move and are used again.
type pool[T any] struct {
	width  int
	chunks [][]T
	free   []int32
	made   int32
}

const slotsPerChunk = 256

func (p *pool[T]) inUse() int { return int(p.made) - len(p.free) }

// take returns a slot of arbitrary content.
func (p *pool[T]) take() int32 {
	if last := len(p.free) - 1; last >= 0 {
		slot := p.free[last]
		p.free = p.free[:last]
		return slot
	}
	if p.made%slotsPerChunk == 0 {
		p.chunks = append(p.chunks, make([]T, slotsPerChunk*p.width))
	}
	p.made++
	return p.made - 1
}

func (p *pool[T]) giveBack(slot int32) {
	if slot != none {
		p.free = append(p.free, slot)
	}
}

func (p *pool[T]) at(slot int32) []T {
	return p.chunks[uint32(slot)/slotsPerChunk][int(uint32(slot)%slotsPerChunk)*p.width:][:p.width]
}

// one is the value of a slot in a pool of width 1.
func (p *pool[T]) one(slot int32) *T {
	return &p.chunks[uint32(slot)/slotsPerChunk][uint32(slot)%slotsPerChunk]
}
