package otf2

import (
	"io"

	"longpole/internal/format/otf2/launches"
	"longpole/internal/trace"
)

// gpuReader is the trace.Reader of an archive with streams. It adds the events of a rank's gpuPlan to those of the files.
type gpuReader struct {
	*reader
	// scanner makes the plans. That of the last rank is kept for its other lanes.
	scanner *reader
	plan    *gpuPlan
	buffer  [256]trace.Event
	gpuLane
}

// gpuLane is the part of a gpuReader that starts afresh with each lane.
type gpuLane struct {
	// planned is set for a lane of a rank with streams, and tally for a stream.
	planned bool
	tally   *trace.Tally
	// pending has been read from the file and not yet passed on.
	pending []trace.Event
	// enters counts the Enter events so far, and entered is the time of the last.
	enters  int64
	entered trace.Ticks
	marks   []mark
	work    []launches.Work
	// yielded counts the events of work[0] that have been passed on.
	yielded int
}

func (r *gpuReader) Open(rank trace.Rank, index int) error {
	r.gpuLane = gpuLane{}
	if err := r.reader.Open(rank, index); err != nil {
		return err
	}
	process := &r.archive.layout.processes[rank]
	if len(process.Queues) == 0 || index >= process.Threads {
		return nil
	}
	if r.plan == nil || r.plan.rank != rank {
		var err error
		r.plan = nil // Two need not be in memory at once.
		if r.plan, err = scanRank(r.scanner, rank); err != nil {
			r.file.close()
			return err
		}
	}
	r.planned = true
	if stream := index - process.FirstQueue(); stream < 0 {
		r.marks = r.plan.marks[index]
	} else {
		r.work, r.tally = r.plan.streams[stream].Work, &r.plan.tallies[stream]
		// The file has nothing more to give but samples.
		if r.countOnly = true; !r.sampled {
			r.file.close()
		}
	}
	return nil
}

func (r *gpuReader) Read(batch []trace.Event) (int, error) {
	if !r.planned {
		return r.reader.Read(batch)
	}
	if len(batch) == 0 {
		return 0, io.ErrShortBuffer
	}
	for n := range batch {
		if len(r.marks) > 0 && r.marks[0].enter == r.enters {
			m := &r.marks[0]
			batch[n], r.marks = trace.Event{Time: r.entered, Kind: m.kind, Request: m.request, Peer: m.peer, Tag: uint32(m.cover)}, r.marks[1:]
			continue
		}
		if len(r.pending) == 0 {
			read, err := r.reader.Read(r.buffer[:])
			if err != nil {
				return 0, err
			}
			r.pending = r.buffer[:read]
		}
		if len(r.work) > 0 && r.takeWork(&batch[n]) {
			continue
		}
		if len(r.pending) == 0 {
			return n, nil
		}
		if batch[n], r.pending = r.pending[0], r.pending[1:]; batch[n].Kind == trace.Enter {
			r.enters, r.entered = r.enters+1, batch[n].Time
		}
	}
	return len(batch), nil
}

var workKinds = [...]trace.Kind{trace.WorkBegin, trace.Enter, trace.Leave, trace.WorkEnd}

// takeWork yields the next event of the stream's work, unless a sample comes first.
func (r *gpuReader) takeWork(e *trace.Event) bool {
	w := &r.work[0]
	at := w.Start
	if r.yielded >= len(workKinds)/2 {
		at = w.End
	}
	if len(r.pending) > 0 && r.pending[0].Time <= at {
		return false
	}
	*e = trace.Event{Time: at, Kind: workKinds[r.yielded], Region: w.Region, Request: launchID(w.Call)}
	if r.yielded++; r.yielded == len(workKinds) {
		r.work, r.yielded = r.work[1:], 0
	}
	return true
}

func (r *gpuReader) Tally() trace.Tally {
	if r.tally != nil {
		return *r.tally
	}
	return r.reader.Tally()
}
