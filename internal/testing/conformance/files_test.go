package conformance

import (
	"longpole/internal/metric"
	"longpole/internal/trace"
)

var fileIDs = []metric.ID{metric.WaitFile, metric.IOTime, metric.IOBytesRead, metric.IOBytesWritten, metric.IOOperations}

// useFiles makes a collective call on a file, with a record or without. Some ranks write inside it, or after it.
func (g *generator) useFiles() {
	parts, recorded, everyoneWaits := g.parts(trace.FileAccess), !g.oneIn(3), g.oneIn(2)
	name := "MPI_File_set_view"
	if recorded {
		name = "MPI_File_write_all"
	}
	var last trace.Ticks
	for _, p := range parts {
		// Readers know such a record by its call, so there always is one.
		g.compute(p.actor)
		g.enter(p.actor, name)
		p.leave = func() { g.leave(p.actor, name) }
		last = max(last, p.now)
	}
	write := func(a *actor) {
		if g.oneIn(3) {
			leave := g.call(a, "pwrite")
			g.emit(a, trace.Event{Kind: pick(g, trace.FileRead, trace.FileWrite), Bytes: 512})
			leave()
		}
	}
	for _, p := range parts {
		if everyoneWaits || g.oneIn(2) {
			p.await(last)
		}
		if write(p.actor); recorded {
			p.done.Received = 0
			g.emit(p.actor, p.done, commUser{p.done.Comm, p.rank})
		}
		p.leave()
		write(p.actor)
	}
}

func inFile(groups []group) []group {
	for i := range groups {
		groups[i].wait = metric.WaitFile
	}
	return groups
}

func (r *reference) countFileBytes(rec *record) {
	read, written := rec.FileBytes()
	if at := rec.thread.cell(rec.after); rec.after.fileCalls <= 1 && read+written > 0 && rec.Kind != trace.CollectiveDone {
		r.values.add(metric.IOBytesRead.Name(), at, float64(read))
		r.values.add(metric.IOBytesWritten.Name(), at, float64(written))
		r.values.add(metric.IOOperations.Name(), at, 1)
	}
}
