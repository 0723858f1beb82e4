package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// Observer learns of each lane's waits as Link passes them.
type Observer interface {
	// Waited reports a wait of the current lane.
	Waited(*analysis.Wait)
	// Caused reports that the current lane made another wait until stop.
	Caused(waiter trace.Lane, stop trace.Ticks)
	EndLane(trace.Lane)
}

type linker struct {
	shard    *analysis.Shard
	observer Observer
	history  history
	parties  parties
	meetings meetings
	forks    forks
	paths    []analysis.PathID
	chain    chain
	audience audience

	waits      *table.Writer[analysis.Wait]
	intervals  *table.Writer[interval]
	waiterWork *table.Writer[work]
	causeWork  *table.Mailer[work]
	replies    *table.Mailer[reply]
	// inner holds the current lane's inner waits, ascending and apart.
	inner *table.Spill[waitRange]
	// sentWork counts the rows of causeWork, by shard.
	sentWork flatmap.Map

	// An allreduce has many waiters but few distinct intervals. published finds, by interval
	// and shard, the entry of vectors that the record publishedFor has sent already.
	publishedFor analysis.RecordKey
	published    flatmap.Map
	vectors      []vectorRef
}

type vectorRef struct{ key, offset, entries int64 }

// Link walks the synchronisation points of the shard's lanes. For each wait it stores the
// waiter's work, and for each wait that a lane caused, it sends the waiter the cause's.
func Link(s *analysis.Shard, observer Observer) {
	l := &linker{
		shard: s, observer: observer, history: newHistory(s), parties: newParties(s),
		waits: analysis.Waits.Writer(s.Out, s.ToCentral()), intervals: intervals.Writer(s.Out, s.ToSelf()), waiterWork: waiterWork.Writer(s.Out, s.ToSelf()),
		causeWork: causeWork.ShardMailer(s.Out, s.Index), replies: replies.BucketMailer(s.Out, s.Index),
		inner: table.NewSpill[waitRange](s.WS), publishedFor: -1,
	}
	l.chain = chain{overlapped: analysis.Overlapped.Table(s.In), waits: movedWaits.Writer(s.Out, s.ToSelf())}
	l.audience = audience{replies: sharedReplies.ShardMailer(s.Out, s.Index), exceptions: exceptions.BucketMailer(s.Out, s.Index), cause: analysis.NoNode}
	l.meetings = newMeetings(&l.parties)
	l.forks = forks{settled: newMeetings(&l.parties), pending: table.NewSpill[meeting](s.WS)}
	inner, points := innerWaits.Writer(s.Out, s.ToSelf()), analysis.Points.Sorted(s.In)
	for p := points.Peek(); p != nil; {
		lane := p.Record.Lane()
		if rank := s.Lanes.Rank(lane); l.parties.open(rank, lane) {
			l.paths = s.RankPaths(rank, l.paths)
		}
		// A main lane without records still gets copies of its workers' points.
		recorded := l.history.start(s, lane, len(l.paths))
		l.openChain(lane)
		l.meetings.reset()
		l.forks.reset(l.parties.hasWorkers())
		for ; p != nil && p.Record.Lane() == lane; p = points.Peek() {
			if p.Flags.Has(analysis.Unweighed) {
				l.passUnweighed(p)
			} else if recorded {
				l.visit(p)
			}
			points.Next()
		}
		for i := range l.inner.Len() {
			*inner.Add() = *l.inner.At(i)
		}
		l.inner.Reset()
		observer.EndLane(lane)
	}
}

func (l *linker) visit(p *analysis.Point) {
	if p.Flags.Has(analysis.Copied) {
		l.visitCopy(p)
		return
	}
	skip := p.Skip
	switch {
	case p.Flags.Has(analysis.Moved):
		skip = l.visitMoved(p)
	case p.Row == analysis.AtTime:
		skip = l.history.seekTime(p.Skip)
	default:
		l.history.seek(p.Row)
	}
	switch {
	case p.Flags.Has(analysis.Moved):
	case p.Flags.Has(analysis.Caused):
		if p.Flags.Has(analysis.Shared) {
			l.replyToShard(p)
		} else {
			l.reply(p)
		}
		l.observer.Caused(p.Partner.Lane(), p.Stop)
	case p.Flags.Has(analysis.Waited):
		l.wait(p)
	}
	if !p.Flags.Has(analysis.MeetsPartner|analysis.MeetsParty) || l.chain.isOverlapped(p) {
		return
	}
	m := meeting{l.history.mark(skip), l.shard.Weighed(p.Partner.Lane()), p.Party}
	if l.meetings.add(&m); p.Flags.Has(analysis.Begins) {
		l.meetings.begin(m.mark, p.Flags.Has(analysis.Inherits))
	}
	if l.forks.active {
		l.forks.add(&m, p.Flags)
	}
}

// since finds where the current lane's interval with a partner begins.
func (l *linker) since(partner trace.Lane) (*mark, intervalFlags) {
	since, flags := l.meetings.last(l.shard.Weighed(partner))
	if l.forks.active && l.parties.isRemote(partner) {
		if settled, _ := l.forks.settled.last(partner); settled.serial > since.serial {
			return settled, 0
		}
	}
	return since, flags
}

// isWork is false outside every region on a lane other than the main one, where that is idle.
func (l *linker) isWork(w localWork) bool { return w.path != 0 || l.parties.lane == l.parties.main }

// describeWaiter stores the current lane's work since it last met the cause of a wait.
func (l *linker) describeWaiter(p *analysis.Point, more intervalFlags) {
	since, flags := l.since(p.Partner.Lane())
	var entries int64
	for _, w := range l.history.workSince(since) {
		if l.isWork(w) {
			*l.waiterWork.Add() = work{place(l.paths[w.path]), w.time}
			entries++
		}
	}
	row := l.intervals.Add()
	if *row = (interval{Entries: entries, Flags: flags | more}); p.Flags.Has(analysis.Shared) {
		row.Flags, row.Cause = row.Flags|shared, p.Partner.Number()
	}
}

func (l *linker) wait(p *analysis.Point) {
	l.describeWaiter(p, 0)
	w := l.waits.Add()
	w.Lane, w.Start, w.Length = p.Record.Lane(), p.Stop-p.Length, p.Length
	w.Cause, w.Metric, w.Path = p.Partner.Lane(), p.Flags.Metric(), l.paths[l.history.path()]
	l.history.addWait(p.Stop, p.Length, l.history.path())
	l.observer.Waited(w)
}

func (l *linker) reply(p *analysis.Point) {
	waiter := p.Partner.Lane()
	since, flags := l.since(waiter)
	r := l.replies.Add(l.shard.Bucket(waiter))
	r.Waiter, r.Flags = analysis.KeyOf(l.shard.Weighed(waiter), p.Partner.Number())|1, flags
	l.describeCause(p, since, l.shard.Home(waiter), r)
}

// describeCause fills in a reply with the current lane's interval from a mark up to a point.
func (l *linker) describeCause(p *analysis.Point, since *mark, home int, r *reply) {
	l.locate(l.publishOnce(p.Record, since, home), r)
	l.history.describeInnerWaits(since, l.history.now.waits, l.history.waited, p.Stop, r)
	l.noteInner(r)
}

func (l *linker) locate(vector vectorRef, r *reply) {
	r.Shard, r.Offset, r.Entries = int64(l.shard.Index), vector.offset, vector.entries
}

// noteInner takes in a reply's inner waits. It errs on the side of those up to the latest, so that ranges end in order.
func (l *linker) noteInner(r *reply) {
	if r.Count == 0 {
		return
	}
	first := r.First
	for ; l.inner.Len() > 0; l.inner.Pop() {
		last := l.inner.At(l.inner.Len() - 1)
		if last.First+last.Count < first {
			break
		}
		if first = min(first, last.First); first == last.First {
			l.inner.Edit(l.inner.Len() - 1).Count = l.history.now.waits - first
			return
		}
	}
	*l.inner.Add() = waitRange{l.parties.lane, first, l.history.now.waits - first}
}

func (l *linker) publishOnce(record analysis.RecordKey, since *mark, home int) vectorRef {
	key := since.serial*int64(l.shard.Count) + int64(home)
	if record != l.publishedFor {
		for _, vector := range l.vectors {
			l.published.Take(vector.key)
		}
		l.publishedFor, l.vectors = record, l.vectors[:0]
	} else if i := l.published.Get(key); i >= 0 {
		return l.vectors[i]
	}
	vector := l.publish(l.history.workSince(since), home)
	vector.key = key
	l.published.Put(key, int64(len(l.vectors)))
	l.vectors = append(l.vectors, vector)
	return vector
}

func (l *linker) publish(vector []localWork, home int) vectorRef {
	ref := vectorRef{offset: max(0, l.sentWork.Get(int64(home)))}
	for _, w := range vector {
		if l.isWork(w) {
			*l.causeWork.Add(home) = work{placeOf(l.paths[w.path], l.chain.thread(w.path)), w.time}
			ref.entries++
		}
	}
	l.sentWork.Put(int64(home), ref.offset+ref.entries)
	return ref
}
