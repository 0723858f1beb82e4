// Package delay explains waiting by the work that caused it. Link describes the interval
// before each wait on both ranks, Weigh compares the two, Sweep passes costs back along
// chains of waits, and Charge books them.
package delay

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// LinkReads is the topics that Link reads.
var LinkReads = analysis.Points.Set() | analysis.Timelines.Set() | analysis.LocalPaths.Set() | analysis.Outsiders.Set()

// Observer learns of each rank's linked waits as Link passes them.
type Observer interface {
	// Waited reports a wait of the current rank.
	Waited(*analysis.Wait)
	// Caused reports that the current rank made another wait until stop.
	Caused(waiter trace.Rank, stop trace.Ticks)
	EndRank(trace.Rank)
}

type linker struct {
	shard    *analysis.Shard
	observer Observer
	history  history
	meetings meetings
	paths    []analysis.PathID

	waits      *table.Writer[analysis.Wait]
	waiterWork *table.Writer[analysis.Work]
	causeWork  *table.Mailer[analysis.Work]
	replies    *table.Mailer[analysis.Reply]
	// heirs holds the current rank's, ascending and apart.
	heirs *table.Spill[analysis.Span]
	// sentWork counts the rows of causeWork, by shard.
	sentWork []int64

	// An allreduce has many waiters but few distinct intervals. published finds, by interval
	// and shard, the entry of vectors that the record publishedFor has sent already.
	publishedFor analysis.RecordKey
	published    flatmap.Map
	vectors      []vectorRef
}

type vectorRef struct{ key, offset, entries int64 }

// Link walks the synchronisation points of the shard's ranks. For each wait it stores the
// waiter's work, and for each wait that a rank caused, it sends the waiter the cause's.
func Link(s *analysis.Shard, observer Observer) {
	l := &linker{
		shard: s, observer: observer, history: newHistory(s), meetings: newMeetings(s),
		waits: analysis.Waits.Writer(s.Out, s.ToCentral()), waiterWork: analysis.WaiterWork.Writer(s.Out, s.Own()),
		causeWork: analysis.CauseWork.ShardMailer(s.Out, s.Index), replies: analysis.Replies.TrayMailer(s.Out, s.Index),
		heirs: table.NewSpill[analysis.Span](s.WS), sentWork: make([]int64, s.Count), publishedFor: -1,
	}
	heirs := analysis.Heirs.Writer(s.Out, s.Own())
	points := analysis.Points.Sorted(s.In)
	for p := points.Peek(); p != nil; {
		rank := p.Record.Rank()
		l.paths = s.RankPaths(rank, l.paths)
		l.history.start(rank, len(l.paths))
		l.meetings.reset()
		for ; p != nil && p.Record.Rank() == rank; p = points.Peek() {
			l.visit(p)
			points.Next()
		}
		for i := range l.heirs.Len() {
			*heirs.Add() = analysis.Heir{Rank: rank, Span: *l.heirs.At(i)}
		}
		l.heirs.Reset()
		observer.EndRank(rank)
	}
}

func (l *linker) visit(p *analysis.Point) {
	l.history.seek(p.Row)
	switch {
	case p.Flags&analysis.Caused != 0:
		l.reply(p)
	case p.Flags&analysis.Waited != 0:
		l.wait(p)
	}
	switch {
	case p.Flags&analysis.MeetsPartner != 0:
		l.meetings.withRank(p.Partner.Rank(), l.history.mark(p.Skip))
	case p.Flags&analysis.MeetsParty != 0:
		l.meetings.withParty(p.Party, l.history.mark(p.Skip))
	}
}

func (l *linker) wait(p *analysis.Point) {
	work := l.history.workSince(l.meetings.last(p.Partner.Rank()))
	for _, w := range work {
		*l.waiterWork.Add() = analysis.Work{Path: l.paths[w.path], Time: w.time}
	}
	w := l.waits.Add()
	*w = analysis.Wait{
		Rank: p.Record.Rank(), Start: p.Stop - p.Length, Length: p.Length, Cause: p.Partner.Rank(),
		Metric: p.Metric, Path: l.paths[l.history.path()], Entries: int64(len(work)),
	}
	l.history.addWait(p.Stop, p.Length)
	l.observer.Waited(w)
}

func (l *linker) reply(p *analysis.Point) {
	waiter := p.Partner.Rank()
	home, since := l.shard.Home(waiter), l.meetings.last(waiter)
	vector := l.publish(p.Record, since, home)
	reply := l.replies.Add(l.shard.Tray(waiter))
	reply.Waiter, reply.Shard, reply.Offset, reply.Entries = p.Partner, int64(l.shard.Index), vector.offset, vector.entries
	l.history.describeInnerWaits(since, p.Stop, reply)
	if reply.Inner.Count > 0 {
		l.addHeirs(reply.Inner.First, reply.Inner.First+reply.Inner.Count)
	}
	l.observer.Caused(waiter, p.Stop)
}

// addHeirs takes in a span that ends no earlier than those before it.
func (l *linker) addHeirs(first, end int64) {
	for ; l.heirs.Len() > 0; l.heirs.Pop() {
		last := l.heirs.At(l.heirs.Len() - 1)
		if last.First+last.Count < first {
			break
		}
		first = min(first, last.First)
	}
	*l.heirs.Add() = analysis.Span{First: first, Count: end - first}
}

func (l *linker) publish(record analysis.RecordKey, since *mark, home int) vectorRef {
	key := since.serial*int64(l.shard.Count) + int64(home)
	if record != l.publishedFor {
		for _, vector := range l.vectors {
			l.published.Take(vector.key)
		}
		l.publishedFor, l.vectors = record, l.vectors[:0]
	} else if i := l.published.Get(key); i >= 0 {
		return l.vectors[i]
	}
	work := l.history.workSince(since)
	for _, w := range work {
		*l.causeWork.Add(home) = analysis.Work{Path: l.paths[w.path], Time: w.time}
	}
	vector := vectorRef{key, l.sentWork[home], int64(len(work))}
	l.sentWork[home] += vector.entries
	l.published.Put(key, int64(len(l.vectors)))
	l.vectors = append(l.vectors, vector)
	return vector
}
