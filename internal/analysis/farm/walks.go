package farm

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// workerWalk cuts a worker's operations into tasks.
type workerWalk struct {
	*meter
	Worker
	farm *Farm
	out  *table.Writer[task]

	started, open, answered bool
	task                    task
	// end is that of the open task so far, and met counts the collectives since the last message.
	end trace.Ticks
	met int64
}

// headersPerSecond is the inverse of the longest gap between two receives that bring parts of one task.
const headersPerSecond = 10_000

func (w *workerWalk) visit(_ int64, op *analysis.Op, d *analysis.Dependency) {
	if !w.admits(op) {
		return
	}
	receives, sends := w.exchange(op, d, IsMaster)
	switch {
	case meets(op) && w.started:
		w.met++
		w.close(w.answered)
	case receives:
		w.receive(op, d)
	case sends && w.open:
		w.task.Work += w.workUntil(op.Enter)
		w.task.Back, w.answered, w.end = w.Network.Flight(op.Bytes), true, op.Enter
	}
	if receives || sends {
		w.Collectives, w.met = w.Collectives+w.met, 0
	}
}

func (w *workerWalk) receive(op *analysis.Op, d *analysis.Dependency) {
	if !w.started {
		w.skipTo(op.Enter)
	}

	work := w.workUntil(op.Enter)
	switch {
	case !w.open:
	case w.answered:
		w.task.After, w.end = work, w.end+work
		w.close(true)
	case work > trace.Ticks(w.shard.Defs.TicksPerSecond/headersPerSecond):
		w.task.Work, w.end = work, op.Enter
		w.close(true)
	}
	// The master is busy with a send for its overhead, or for all its flight if it needs the receive.
	var flight trace.Ticks
	if !w.Network.Handshakes(d) {
		flight = min(w.Network.Flight(op.Bytes), max(0, op.Leave()-d.Ready-w.Network.Overhead))
	}
	w.task, w.started, w.open, w.answered = task{Send: d.Node(), Out: flight}, true, true, false
}

// close writes the open message as a task, or else as a dismissal.
func (w *workerWalk) close(isTask bool) {
	if !w.open {
		return
	}
	if size, master := w.task.Work+w.task.After, w.shard.Lanes.Rank(w.task.Send.Lane()); isTask {
		if w.Tasks == 0 {
			w.Master, w.Shortest = master, size
		}
		w.Tasks, w.Work, w.Shared = w.Tasks+1, w.Work+size, w.Shared || master != w.Master
		w.Shortest, w.Longest, w.End = min(w.Shortest, size), max(w.Longest, size), w.end
		if master != w.Master {
			w.farm.hand(master, Load{1, size})
			w.farm.hand(w.Master, Load{-1, -size})
		}
	} else {
		w.task.Work = dismissal
	}
	*w.out.Add(), w.open = w.task, false
}

// finish takes a last message for a dismissal even if the worker said goodbye, unless that took work.
func (w *workerWalk) finish() {
	w.close(w.answered && 100*w.task.Work*trace.Ticks(w.Tasks) >= w.Work)
	if w.Tasks > 0 {
		w.farm.hand(w.Master, w.Load)
	}
}

// masterWalk charges a master's time to its sends.
type masterWalk struct {
	*meter
	Master
	out *table.Writer[dispatch]

	started, listening, unanswered bool
	next                           dispatch
	heard                          trace.Rank
	// ready is when the partners of the open call were, and involved whether any is a worker.
	ready    trace.Ticks
	involved bool
	// awaited holds the workers that have not answered, and several is set once it has held more than one.
	awaited map[trace.Rank]bool
	several bool
}

func (m *masterWalk) visit(number int64, op *analysis.Op, d *analysis.Dependency) {
	if !m.admits(op) {
		return
	}
	if meets(op) && m.started {
		m.next.Meets, m.listening, m.Collectives = 1, true, m.Collectives+1
	}
	receives, sends := m.exchange(op, d, IsWorker)
	if m.isWith(op, d, IsWorker) && (m.started || receives || sends) {
		m.exchangeWith(op, d, receives)
	}
	if m.involved && op.Flags.Has(analysis.Closes) {
		m.charge(max(op.Leave()-max(op.Enter, m.ready), min(m.Network.Overhead, op.Length)))
		m.End, m.involved = op.Leave(), false
	}
	if receives {
		m.heard, m.unanswered, m.next.Send = op.Peer, true, analysis.KeyOf(m.main, number)
		m.collect(op.Peer)
	}
	if sends {
		m.awaited[op.Peer] = true
		m.several = m.several || len(m.awaited) > 1
		if m.Sends++; op.Peer == m.heard {
			m.Replies++
		}
		m.next.Send = analysis.KeyOf(m.main, number)
		*m.out.Add(), m.next, m.listening, m.unanswered = m.next, dispatch{}, false, false
	}
}

// collect notes an answer, which may end a round.
func (m *masterWalk) collect(worker trace.Rank) {
	if delete(m.awaited, worker); len(m.awaited) == 0 && m.several {
		m.next.Collecting, m.next.Ends, m.several = m.next.Service, 1, false
		m.Rounds, m.Collecting = m.Rounds+1, m.Collecting+m.next.Service
	}
}

func (m *masterWalk) exchangeWith(op *analysis.Op, d *analysis.Dependency, receives bool) {
	switch {
	case receives:
		m.ready = max(m.ready, min(d.Ready+m.Network.Flight(op.Bytes), op.Leave()))
	case op.Flags.Has(analysis.Completes) && d.Ready < op.Leave():
		m.ready = max(m.ready, d.Ready)
	}
	if !m.started {
		m.started, m.Begin, m.Saved = true, max(op.Enter, m.ready), m.skipTo(op.Enter)
	}
	work := m.workUntil(op.Enter)
	if m.charge(work); receives && !m.unanswered {
		m.Meanwhile += work
	}
	m.involved, m.listening = true, m.listening || receives
}

func (m *masterWalk) charge(busy trace.Ticks) {
	if m.Busy += busy; m.listening {
		m.next.Service += busy
	} else {
		m.next.Before += busy
	}
}

func (m *masterWalk) finish() {
	if m.unanswered {
		*m.out.Add() = m.next
	}
	if len(m.Speedups) > 0 {
		m.Saved += m.skipTo(m.run.End)
	}
}
