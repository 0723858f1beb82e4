package journal

import "longpole/internal/trace"

const (
	recordFileCall = 60 + iota
	recordFileBytes
)

// opFileAccess is the operation of a collective read or write.
const opFileAccess = 60

func (t *thread) useFile(kind uint64, c *cursor) {
	if kind == recordFileCall {
		if stack, name := t.stack(c), string(c.text()); !c.bad {
			t.standStill(stack)
			t.moveTo(t.now, t.path.child(t.j.f.defs.calledAt(trace.Region{Name: name, Paradigm: trace.IO}, t.named.site)))
		}
		return
	}
	e := trace.Event{Time: t.now, Kind: trace.FileRead, Comm: trace.NoComm}
	read, written := int64(c.number()), int64(c.number())
	if e.Bytes = read; written > 0 {
		e.Kind, e.Bytes = trace.FileWrite, written
	}
	if !c.bad && e.Bytes > 0 {
		t.add(e)
	}
}
