package otf2

import "longpole/internal/trace"

// The records of POSIX threads, which have consecutive numbers.
const (
	eventThreadCreate = 62
	eventThreadEnd    = 65
)

var (
	threadKinds = [...]trace.Kind{trace.ThreadCreate, trace.ThreadBegin, trace.ThreadWait, trace.ThreadEnd}
	mutexKinds  = [...]trace.Kind{trace.MutexAcquire, trace.MutexRelease}
)

// decodeThreadEvent reports false for a record that pairs with no other, as EZTrace's have no contingent.
// Score-P gives the end of a detached thread no number.
func (r *reader) decodeThreadEvent(kind byte, e *trace.Event) bool {
	contingent, sequence := r.fields.c32(), r.fields.c64()
	e.Kind, e.Request = threadKinds[kind-eventThreadCreate], sequence
	return contingent != undefined
}

// objectAttributes finds those that name what a call of POSIX threads works on: longpole's own, and EZTrace's.
// A condition is known by its mutex.
func objectAttributes(g *globals) table[struct{}] {
	return g.named(g.attributeNames, "pthread object", "mutex", "rwlock", "sem", "barrier")
}

// decodeObject reads a list of attributes as far as they are 64-bit numbers, and returns how many events it wrote.
func (r *reader) decodeObject(out []trace.Event) int {
	const typeUint64 = 4
	c := &r.fields
	for n := c.c32(); n > 0 && !c.bad; n-- {
		attribute := r.locals.global(mapAttribute, c.c32())
		if c.u8() != typeUint64 {
			break
		}
		value := c.c64()
		if _, namesObject := r.archive.objectAttributes.get(attribute); namesObject && !c.bad {
			out[0] = trace.Event{Time: r.now, Kind: trace.Object, Request: value}
			return 1
		}
	}
	return 0
}
