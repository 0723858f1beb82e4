package replay

import (
	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
)

// nodeIndex finds the slots of open nodes. Most lie in a few entries kept by lane, which stay in
// the processor's cache while the lane and its neighbours run. One hash table would scatter them.
type nodeIndex struct {
	near     []laneNodes
	overflow flatmap.Map
}

const nearNodes = 15

type laneNodes struct {
	// overflowed counts the lane's nodes whose entry was taken.
	overflowed int64
	// An entry is 0, or holds a node's number, divided by nearNodes, above its slot plus one.
	entries [nearNodes]uint64
}

const slotBits = 27

func (x *nodeIndex) entry(key analysis.RecordKey) (own *laneNodes, entry *uint64, tag uint64) {
	own, number := &x.near[key.Lane()], uint64(key.Number())
	return own, &own.entries[number%nearNodes], number / nearNodes
}

func (x *nodeIndex) get(key analysis.RecordKey) int32 {
	switch own, entry, tag := x.entry(key); {
	case *entry != 0 && *entry>>slotBits == tag:
		return int32(*entry&(1<<slotBits-1)) - 1
	case own.overflowed > 0:
		return int32(x.overflow.Get(int64(key)))
	}
	return none
}

func (x *nodeIndex) put(key analysis.RecordKey, slot int32) {
	own, entry, tag := x.entry(key)
	if *entry == 0 && slot+1 < 1<<slotBits {
		*entry = tag<<slotBits | uint64(slot+1)
		return
	}
	own.overflowed++
	x.overflow.Put(int64(key), int64(slot))
}

func (x *nodeIndex) remove(key analysis.RecordKey) {
	own, entry, tag := x.entry(key)
	if *entry != 0 && *entry>>slotBits == tag {
		*entry = 0
		return
	}
	own.overflowed--
	x.overflow.Take(int64(key))
}
