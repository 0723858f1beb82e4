package otf2

import "longpole/internal/trace"

// A location's ids pass through its mapping table and then a global table, and
// either may be sparse. Direct-mapped caches make that one load. An entry's key
// is its id plus one, so that a cleared entry matches nothing.
const (
	regionCacheSize = 1 << 12
	commCacheSize   = 1 << 6
)

type cachedRegion struct {
	key uint32
	id  trace.RegionID
}

type cachedComm struct {
	key uint64
	commView
}

func (r *reader) region(local uint32) trace.RegionID {
	entry := &r.regionCache[local%regionCacheSize]
	if uint64(entry.key) == uint64(local)+1 {
		return entry.id
	}
	id, ok := r.globalRegion(r.locals.global(mapRegion, local))
	if ok { // Every stream that uses an undefined region must report it.
		*entry = cachedRegion{local + 1, id}
	}
	return id
}

func (r *reader) globalRegion(global uint32) (trace.RegionID, bool) {
	if id, ok := r.archive.regions.byID.get(global); ok {
		return id, true
	}
	if r.damage == nil && !r.fields.bad {
		r.note(newFault(corruptFile, r.file.path+" uses a region that "+r.archive.name+".def does not define; it is shown as "+unknownName))
	}
	return r.archive.regions.unknown, false
}

func (r *reader) comm(local uint32) *commView {
	entry := &r.commCache[local%commCacheSize]
	if key := uint64(local) + 1; entry.key != key {
		*entry = cachedComm{key, r.archive.comms.view(r.locals.global(mapComm, local), r.rank)}
	}
	return &entry.commView
}

func (r *reader) beginProgram(text uint32) {
	if uint64(r.lastProgram.key) != uint64(text)+1 {
		r.lastProgram = cachedRegion{text + 1, r.archive.regions.program(text)}
	}
	r.program = r.lastProgram.id
}
