package sim

import (
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

var (
	readCall     = &Func{otf2write.FileCall("read")}
	writeCall    = &Func{otf2write.FileCall("write")}
	writeAllCall = &Func{otf2write.Call("MPI_File_write_all")}
)

// Read is the C library's read, which takes a time.
func (r *Rank) Read(bytes int64, d trace.Ticks) { r.useFile(readCall, trace.FileRead, bytes, d) }

// Write is the C library's write.
func (r *Rank) Write(bytes int64, d trace.Ticks) { r.useFile(writeCall, trace.FileWrite, bytes, d) }

func (r *Rank) useFile(f *Func, kind trace.Kind, bytes int64, d trace.Ticks) {
	r.enter(f)
	r.Compute(d)
	r.record(&trace.Event{Time: r.now, Kind: kind, Bytes: bytes})
	r.engine.events++ // OTF2 has two records for it.
	r.leave()
}

// WriteAll blocks until all members have entered it, and then takes a time that only a speed-up of the call itself changes.
func (r *Rank) WriteAll(c Comm, bytes int64, d trace.Ticks) {
	r.enter(writeAllCall)
	r.call = callBarrier
	ready := r.meet(c, noRoot)
	r.engine.waits[metric.WaitFile] += ready - r.now
	r.now = ready + round(float64(d)*r.engine.function(writeAllCall).scale(r.id))
	r.record(&trace.Event{Time: r.now, Kind: trace.CollectiveEnd, Collective: trace.FileAccess, Comm: trace.CommID(c), Peer: int32(noRoot), Bytes: bytes})
	r.engine.events++
	r.leave()
}
