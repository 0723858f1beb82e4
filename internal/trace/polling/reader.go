package polling

import "longpole/internal/trace"

type reader struct {
	trace.Reader
	joiner Joiner
	// ready has the events from next on that are still to be read.
	ready []trace.Event
	next  int
}

// NewReader returns a reader of a trace that joins the loops in what another one reads.
func NewReader(tr trace.Trace, r trace.Reader) trace.Reader {
	return &reader{Reader: r, joiner: Joiner{Run: NewRun(tr.Region, tr.Definitions().TicksPerSecond)}}
}

func (r *reader) Open(rank trace.Rank, stream int) error {
	r.joiner, r.ready, r.next = Joiner{Run: r.joiner.Run, held: r.joiner.held[:0]}, r.ready[:0], 0
	return r.Reader.Open(rank, stream)
}

func (r *reader) Read(batch []trace.Event) (int, error) {
	for r.next == len(r.ready) {
		n, err := r.Reader.Read(batch)
		if err != nil || r.joiner.polls == 0 && !r.hasPoll(batch[:n]) {
			return n, err
		}
		r.ready, r.next = r.ready[:0], 0
		for i := range batch[:n] {
			r.ready = r.joiner.Take(r.ready, &batch[i])
		}
		if n == 0 {
			r.ready = r.joiner.End(r.ready)
		}
	}
	n := copy(batch, r.ready[r.next:])
	r.next += n
	return n, nil
}

func (r *reader) hasPoll(events []trace.Event) bool {
	classes := r.joiner.classes
	for i := range events {
		if events[i].Kind == trace.Missed {
			return true
		}
		// Most regions are known to be no polls, whatever the event is, and that is quicker to foresee than its kind.
		if id := events[i].Region; uint(id) < uint(len(classes)) && classes[id]-function < test-function {
			continue
		}
		if r.joiner.isPoll(&events[i]) {
			return true
		}
		classes = r.joiner.classes
	}
	return false
}
