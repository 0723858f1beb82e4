package otf2

import (
	"math"
	"slices"
)

// The types of local definition.
const (
	defMappingTable = 5
	defClockOffset  = 6
)

// The kinds of id that are mapped and used.
const (
	mapString    = 0
	mapAttribute = 1
	mapLocation  = 2
	mapRegion    = 3
	mapGroup     = 4
	mapMetric    = 5
	mapComm      = 6
	mapParameter = 7
	mapWindow    = 8
	mapContext   = 10
)

// locals holds a location's own definition file. One value serves any number of locations in turn.
type locals struct {
	mappings [mapIOHandle + 1]table[uint32]
	// locations is the mapping of the one kind of id that has 64 bits.
	locations table[uint64]
	offsets   []clockOffset
	// mayRunBackwards is set if the offsets fall so fast that correcting can swap two times.
	mayRunBackwards bool
}

type clockOffset struct {
	at     uint64
	offset int64
}

func (l *locals) reset() {
	for i := range l.mappings {
		l.mappings[i] = l.mappings[i][:0]
	}
	l.locations, l.offsets, l.mayRunBackwards = l.locations[:0], l.offsets[:0], false
}

func (l *locals) read(file *chunkFile, fields *cursor) error {
	return file.readDefinitions(fields, func(kind byte) {
		switch kind {
		case defMappingTable:
			l.defineMapping(fields)
		case defClockOffset:
			l.defineOffset(fields)
		}
	})
}

func (l *locals) defineMapping(c *cursor) {
	kind := c.u8()
	switch kind {
	case mapLocation:
		readMapping(c, &l.locations)
	case mapString, mapAttribute, mapRegion, mapMetric, mapComm, mapContext, mapIOHandle, mapGroup, mapParameter, mapWindow:
		readMapping(c, &l.mappings[kind])
	}
}

func readMapping[T uint32 | uint64](c *cursor, mapping *table[T]) {
	n, sparse := c.count(c.c64()), c.u8()
	if sparse > 1 || len(*mapping) > 0 {
		c.fail()
	}
	for i := 0; i < n && !c.bad; i++ {
		local := uint64(i)
		if sparse == 1 {
			local = c.c64()
		}
		mapping.define(c, local, T(c.c64()))
	}
	if sparse == 1 {
		mapping.seal()
	}
}

func (l *locals) defineOffset(c *cursor) {
	o := clockOffset{at: c.u64(), offset: int64(c.c64())}
	if n := len(l.offsets); n > 0 && o.at <= l.offsets[n-1].at {
		c.fail()
	}
	if !c.bad {
		l.offsets = append(l.offsets, o)
		l.mayRunBackwards = l.mayRunBackwards || l.interval(o.at).slope < -0.5
	}
}

// global maps a local id of the given kind.
func (l *locals) global(kind int, local uint32) uint32 {
	if id, ok := l.mappings[kind].get(local); ok {
		return id
	}
	return local
}

func (l *locals) location(local uint64) uint64 {
	if i, ok := l.locations.index(local); ok {
		return l.locations[i].value
	}
	return local
}

func (l *locals) isEmpty() bool {
	return len(l.offsets) == 0 && !slices.ContainsFunc(l.mappings[:], func(t table[uint32]) bool { return len(t) > 0 })
}

// An interval corrects the raw times up to until.
type interval struct {
	clockOffset
	until uint64
	slope float64
}

// interval returns the one that holds a raw time. The first and the last extrapolate.
func (l *locals) interval(raw uint64) interval {
	if len(l.offsets) < 2 {
		return interval{until: math.MaxUint64}
	}
	inner := l.offsets[1 : len(l.offsets)-1]
	i, _ := slices.BinarySearchFunc(inner, raw, func(o clockOffset, raw uint64) int {
		if o.at < raw {
			return -1
		}
		return 1
	})
	a, b := l.offsets[i], l.offsets[i+1]
	in := interval{clockOffset: a, until: b.at, slope: float64(b.offset-a.offset) / float64(b.at-a.at)}
	if i == len(inner) {
		in.until = math.MaxUint64
	}
	return in
}

// maxDrift is beyond any real clock, and small enough to round exactly by addition.
const maxDrift = 1 << 50

// correct agrees with the OTF2 library to the tick. It fails for an absurd drift.
func (in *interval) correct(raw uint64) (corrected uint64, ok bool) {
	// The conversion keeps the product from being fused with the sum below.
	drift := float64(in.slope * float64(int64(raw-in.at)))
	// Adding 1.5 * 2^52 rounds half to even, and leaves the integer in the low bits.
	// Unlike math.RoundToEven, it never needs a call, which would slow the whole decoding loop.
	const rounder, rounderBits = 3 << 51, 0x4338 << 48
	rounded := math.Float64bits(drift+rounder) - rounderBits
	return raw + uint64(in.offset) + rounded, rounded+maxDrift < 2*maxDrift
}
