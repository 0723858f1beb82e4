package paraver

import "longpole/internal/trace"

// counters has the types of event that give a counter's rise since the thread's last reading. A position is a trace.CounterID.
var counters = [...]struct {
	eventType int64
	name      string
}{{42000059, trace.CyclesCounter}, {42000050, trace.InstructionsCounter}}

// counterOf is trace.NoCounter for any other type of event.
func counterOf(eventType int64) trace.CounterID {
	for id, c := range counters {
		if c.eventType == eventType {
			return trace.CounterID(id)
		}
	}
	return trace.NoCounter
}

// defineCounters leaves them out where the states have gaps. A filter has then dropped readings too, and with them the times
// at which the rises that are left began.
func (r *run) defineCounters(defs *trace.Definitions) error {
	if r.counts = r.seen.has&hasCounters != 0 && !r.sparse; r.counts {
		for _, c := range counters {
			defs.Counters = append(defs.Counters, trace.Counter{Name: c.name, Cumulative: true})
		}
	}
	return nil
}

// count takes a counterItem. It is no instant of the translation, which is the same with and without counters.
func (t *translator) count(it *item) {
	if t.counts && it.value >= 0 && it.time <= t.task.end {
		t.totals[it.which] += float64(it.value)
		t.out.Sample(it.time, trace.CounterID(it.which), t.totals[it.which])
	}
}
