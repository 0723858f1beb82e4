package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// forks lets a rank's workers inherit from its main lane. What a worker did before it was forked is what
// the main lane did, since the rank last met the partner. Otherwise a worker that has never met that
// rank would be blamed for its whole history, and one that has, for what the main lane did in between.
type forks struct {
	// active is set while Link is on the main lane of a rank with workers.
	active bool
	// last is the latest fork. Its serial is 0 before the first.
	last mark
	// settled has the meetings of the main lane and its workers with other ranks, up to the latest fork or join. Those
	// since are pending: threads that run side by side do not know of each other's, and must not cut each other's intervals.
	settled meetings
	pending *table.Spill[meeting]
}

func (f *forks) reset(active bool) {
	if f.active, f.last = active, firstRecord; active {
		f.settled.reset()
		f.pending.Reset()
	}
}

// add takes a meeting of the main lane.
func (f *forks) add(m *meeting, flags analysis.PointFlags) {
	if !flags.Has(analysis.Forks | analysis.Joins) {
		if !m.party.IsTeam() {
			*f.pending.Add() = *m
		}
		return
	}
	for i := range f.pending.Len() {
		f.settled.add(f.pending.At(i))
	}
	if f.pending.Reset(); flags.Has(analysis.Forks) {
		f.last = m.mark
	}
}

// visitCopy takes, on the main lane, a worker's point with another rank.
func (l *linker) visitCopy(p *analysis.Point) {
	if !l.parties.inTeam(analysis.Workers, p.Flags.Thread()) {
		return
	}
	if p.Flags.Has(analysis.Caused) {
		l.replyForWorker(p, analysis.KeyOf(l.shard.Weighed(p.Partner.Lane()), p.Partner.Number()), ofCause)
	} else if p.Flags.Has(analysis.Waited) {
		l.replyForWorker(p, analysis.KeyOf(l.parties.main+trace.Lane(p.Flags.Thread()), p.Record.Number()), ofWaiter)
	}
	if p.Flags.Has(analysis.MeetsPartner | analysis.MeetsParty) {
		*l.forks.pending.Add() = meeting{l.history.mark(l.history.seekTime(p.Skip)), p.Partner.Lane(), p.Party}
	}
}

func (l *linker) replyForWorker(p *analysis.Point, waiter analysis.RecordKey, side intervalFlags) {
	since, _ := l.forks.settled.last(p.Partner.Lane())
	if fork := &l.forks.last; since.serial < fork.serial {
		r := l.replies.Add(l.shard.Bucket(waiter.Lane()))
		r.Waiter, r.Flags = waiter, side
		l.locate(l.publish(l.history.workBetween(since, fork), l.shard.Home(waiter.Lane())), r)
		l.history.describeInnerWaits(since, fork.waits, fork.waited, p.Stop, r)
		l.noteInner(r)
	}
}
