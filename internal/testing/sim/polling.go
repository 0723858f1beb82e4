package sim

import "longpole/internal/trace"

// Spin calls MPI_Test until all the thread's open requests are complete. It ends when Waitall would.
func (r *Rank) Spin() {
	r.enterCall(callTest)
	r.complete(r.requests...)
	r.requests = r.requests[:0]
}

// recordMisses cuts the open call into polls that find nothing, and one that lasts beyond a time.
func (r *Rank) recordMisses(until trace.Ticks) {
	const period = 20 * Microsecond
	for at := r.now; at+r.margin() < until; at += period {
		r.record(&trace.Event{Time: at, Kind: trace.Leave, Region: r.engine.calls[callTest]})
		r.record(&trace.Event{Time: at + r.margin(), Kind: trace.Enter, Region: r.engine.calls[callTest]})
	}
}
