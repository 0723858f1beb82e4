package otf2

import (
	"errors"
	"io"
	"strings"

	"longpole/internal/trace"
)

// The format allows a location to have no definition file. Its ids are then global. But where the file was
// lost, the same ids name other regions and communicators, and nothing fails. So evidence has to decide.

// unnamedName is the name of every function of an archive that has lost its mapping tables.
const unnamedName = "(unnamed code)"

// writesLocals reports whether the recorder is one that writes a definition file for every location.
func (a *anchor) writesLocals() bool { return strings.HasPrefix(a.creator, "Score-P") }

// strays reports whether, with its ids taken as global, most of a location's
// first MPI records lie in regions that are no MPI calls, although the archive defines calls that could hold them.
func (r *reader) strays(location uint64) (bool, error) {
	const recordsToTry = 4096
	regions := r.archive.regions
	if !regions.hasCalls {
		return false, nil
	}
	defer r.file.close()
	var open []uint32
	balance := 0
	err := r.openEvents(location)
	for err == nil && r.file.events < recordsToTry {
		var kind byte
		if kind, err = r.file.next(&r.fields); kind >= firstEvent {
			r.file.events++
		}
		switch {
		case kind == eventEnter:
			open = append(open, r.fields.c32())
		case kind == eventContextEnter:
			region, _ := regions.contexts.get(r.fields.c32())
			open = append(open, region)
		case len(open) == 0:
		case kind == eventLeave, kind == eventContextLeave:
			open = open[:len(open)-1]
		case eventSend <= kind && kind <= eventCollectiveEnd:
			if id, ok := regions.byID.get(open[len(open)-1]); ok && regions.list[id].Traits.Has(trace.Communication) {
				balance--
			} else {
				balance++
			}
		}
	}
	if errors.Is(err, io.EOF) || asFault(err) != nil { // Reading the events reports that.
		err = nil
	}
	return balance > 0, err
}

// forgetNames drops all that only mapping tables could tell. MPI's calls stay: a recorder
// defines them alike on every rank, and strays checks that on each location.
func (a *archive) forgetNames(g *globals) {
	a.unmapped, a.comms.unmapped = true, true
	a.regions, a.counters, a.teamSizes = newRegions(g, false), newCounters(&globals{}), nil
	a.regions.contexts = nil
	a.dropQueues()
	a.comms.windows, a.definitions.HasWindows = nil, false
	a.definitions.Regions, a.definitions.Counters = a.regions.list, nil
}

// doWithoutLocals decides what a lost local definition file means for the events.
// Read with the wrong ids or clock, they would look fine and give false waits.
func (r *reader) doWithoutLocals(location uint64, err error) {
	a, f := r.archive, asFault(err)
	if f == nil {
		r.failure = err
		return
	}
	needed := a.usesLocals || !r.locals.isEmpty()
	if f.absent {
		needed, r.failure = r.strays(location)
		// Among named locations, an unnamed one would seem to run functions of its own.
		needed = needed || a.anchor.writesLocals() && !a.unmapped
	}
	switch {
	case needed:
		r.countOnly, r.sampled = true, false
		r.note(f.with("the events of its location are left out, as their ids and times depend on it"))
	case !f.absent:
		r.note(f.with("the events of its location were read without it"))
	case a.unmapped:
		r.note(f.with("without it functions have no names and count as one, and communicators cannot be told apart"))
	}
}
