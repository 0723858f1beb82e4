package pvm

import (
	"fmt"

	"longpole/internal/trace"
)

// role is what a call does for the analyses.
type role int64

const (
	other role = iota
	sends
	multicasts
	receives
	spawns
	exits
	// The rest concern groups.
	joins
	leaves
	barrier
	reduces
	gathers
	scatters
)

// A PVM send returns without its receive, whatever its size.
var callsBySubject = map[string]struct {
	role   role
	traits trace.Traits
}{
	"send": {sends, trace.Buffered}, "psend": {sends, trace.Buffered},
	"mcast": {multicasts, trace.Buffered}, "bcast": {multicasts, trace.Buffered},
	"recv": {receives, 0}, "trecv": {receives, 0}, "precv": {receives, 0}, "nrecv": {receives, trace.Polls}, "probe": {other, trace.Polls},
	"spawn": {spawns, 0}, "exit": {exits, 0}, "joingroup": {joins, 0}, "lvgroup": {leaves, 0},
	"barrier": {barrier, 0}, "reduce": {reduces, 0}, "gather": {gathers, 0}, "scatter": {scatters, 0},
}

var collectives = map[role]trace.Collective{barrier: trace.Barrier, reduces: trace.Reduce, gathers: trace.Gather, scatters: trace.Scatter}

type call struct {
	role   role
	region trace.RegionID
}

// describe refuses a descriptor without the fields that its call's role needs.
func (r *run) describe(d *descriptor) (call, error) {
	c := callsBySubject[d.subject]
	var needs []string
	switch {
	case c.role == sends && d.phase == entry:
		needs = []string{"DST", "MC"}
	case c.role == multicasts && d.phase == entry:
		needs = []string{"MC"}
	case c.role == receives && d.phase == exit:
		needs = []string{"SRC", "MC"}
	case c.role >= joins && d.phase == entry:
		needs = []string{"GN"}
	}
	for _, title := range needs {
		if !d.has[fieldsByName[title]] {
			return call{}, fmt.Errorf("the record's descriptor lacks the field %s", title)
		}
	}
	return call{c.role, r.job.Region(trace.Region{Name: "pvm_" + d.subject, Traits: trace.Communication | c.traits})}, nil
}

// elementSizes is indexed by PVM's code for a type, from PVM_STR to PVM_ULONG, on a 64-bit host.
var elementSizes = []int64{1, 1, 2, 4, 4, 8, 8, 16, 8, 2, 4, 8}

// size is that of a record's message in bytes, or 0 if it does not say.
func (r *record) size() int64 {
	const largest = 1 << 40
	if kind := r.values[elementType]; !r.has[byteCount] && 0 <= kind && kind < int64(len(elementSizes)) {
		return min(max(r.values[elementCount], 0), largest) * elementSizes[kind]
	}
	return min(max(r.values[byteCount], 0), largest)
}
