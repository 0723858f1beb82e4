// Package start is the unit of a thread's start. Traces seldom say who created a thread,
// so it is taken to be the rank's main lane, at the time of the thread's first record.
package start

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/scan"
	"longpole/internal/metric"
	"longpole/internal/trace"
)

// Kind is what the scan does with the starts of threads.
var Kind = scan.Kind{New: func(e *scan.Env) scan.Unit { return &unit{Env: e, starts: map[uint64]scan.Record{}} }}

type unit struct {
	*scan.Env
	// starts holds, by thread, the operation of each lane that the main one has yet to start. Request is its key.
	starts map[uint64]scan.Record
}

func (*unit) Before(*trace.Event) {}
func (*unit) After(*trace.Event)  {}
func (*unit) EndRank()            {}

// EndLane leaves alone a lane that nothing can depend on, or that a fork has started.
func (u *unit) EndLane() {
	if u.Thread == 0 || u.Continued || u.Operations() == 0 || !u.Info.Recorded || u.First() <= u.Began {
		return
	}
	at := min(u.First(), u.Info.Last)
	if at == u.Began {
		return
	}
	u.AddOperation(trace.Mark, u.Began, analysis.Call{Enter: u.Began, Length: u.First() - u.Began}, 0)
	signal := u.AddOperation(trace.Mark, at, analysis.Call{Enter: at, Row: analysis.AtTime}, 0)
	signal.Thread, signal.Request = 0, uint64(u.Thread)
}

func (u *unit) Operation(r *scan.Record, key analysis.RecordKey) {
	if r.Thread > 0 {
		r.Request = uint64(key)
		u.starts[uint64(r.Thread)] = *r
		return
	}
	started := u.starts[r.Request]
	delete(u.starts, r.Request)
	own := analysis.RecordKey(started.Request)
	u.Depend(key, key, analysis.Role(0).With(1, 0))
	u.Depend(own, key, analysis.Role(0).With(0, 1)).Ready = r.Enter - started.Enter
	u.Meet(&analysis.Meeting{
		Own: analysis.Site{Record: own, Enter: started.Enter, Skip: r.Enter - started.Enter}, Cause: analysis.Site{Record: key, Row: analysis.AtTime, Skip: r.Enter},
		Start: started.Enter, Stop: r.Enter, Metric: metric.None, Party: analysis.GroupParty(trace.NoGroup), Flags: analysis.Begins,
	})
}
