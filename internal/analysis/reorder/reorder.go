// Package reorder measures what a rank would save by taking messages in the order of their arrival.
//
// Waiting for one message while another lies unread costs nothing by itself: it costs only if
// the rank could have worked on the other meanwhile. So a wait is filled with the work that
// follows later receives, until the rank next sends or joins a collective, which may need them all.
package reorder

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/trace"
)

// Reads is the topics that Measure reads.
var Reads = analysis.DependencyReads.With(analysis.LocalPaths)

// Saving is the waiting on a rank that work on other messages could have filled.
type Saving struct {
	Rank  trace.Rank
	Ticks trace.Ticks
}

// Measure examines those of the ranks that lie in the shard.
func Measure(s *analysis.Shard, ranks []trace.Rank) []Saving {
	var savings []Saving
	reader := analysis.NewDependencyReader(s)
	for _, rank := range slices.Sorted(slices.Values(ranks)) {
		if int(s.ShardOf[rank]) == s.Index {
			w := walk{shard: s, paths: s.RankPaths(rank, nil)}
			reader.Each(rank, w.visit)
			savings = append(savings, Saving{rank, w.saved})
		}
	}
	return savings
}

// remembered is how many waits stay open to filling.
const remembered = 16

// span is a wait that ends at an instant, with how much of it is left to fill.
type span struct{ left, to trace.Ticks }

type walk struct {
	shard *analysis.Shard
	paths []analysis.PathID
	saved trace.Ticks

	// idle holds what is unfilled of the waits since the last send or collective.
	idle []span
	// last is the latest call that received, if any has since then, and sent is when its last message was.
	last     analysis.Call
	path     analysis.PathID
	sent     trace.Ticks
	received bool
	// longest is the most work that has lain between two receives since then.
	longest trace.Ticks
	// before is the work that followed the receive before the last, and ready when that work could have begun.
	before, ready trace.Ticks
}

func (w *walk) visit(_ int64, op *analysis.Op, d *analysis.Dependency) {
	switch {
	case op.Thread != 0:
	case op.Flags.Has(analysis.IsReceive) && op.Flags.Has(analysis.Completes) && d != nil:
		if w.received && op.Row == w.last.Row {
			w.sent = max(w.sent, d.Ready)
			return
		}
		if w.received {
			w.longest = max(w.longest, op.Enter-w.last.Leave())
			w.handle(op.Enter - w.last.Leave())
		}
		w.last, w.path, w.sent, w.received = op.Call, w.paths[op.Path], d.Ready, true
	case op.Flags.Has(analysis.IsSend|analysis.IsCollective) && op.Flags.Has(analysis.Starts) && w.received:
		// Of the work after the last message, only as much as the others took is taken to be its own.
		w.handle(min(op.Enter-w.last.Leave(), w.longest))
		w.idle, w.received, w.longest, w.ready = w.idle[:0], false, 0, 0
	}
}

// handle moves the work on the last message into earlier waits, and then notes the wait for that message.
func (w *walk) handle(work trace.Ticks) {
	// Work that follows several receives in a row needs all their messages.
	const inARow = 50
	if w.before > work/inARow {
		w.ready = 0
	}
	w.before, w.ready = work, max(w.ready, w.sent)
	for i := range w.idle {
		idle := &w.idle[i]
		// Work on a message can begin once it is sent, wherever other work has been put.
		if filled := min(work, idle.left, idle.to-w.ready); filled > 0 {
			idle.left, work, w.saved = idle.left-filled, work-filled, w.saved+filled
		}
	}
	w.idle = slices.DeleteFunc(w.idle, func(idle span) bool { return idle.left == 0 })
	stop := min(w.sent, w.last.Leave())
	if waited := w.shard.InScope(w.path, w.last.Enter, stop); waited > 0 {
		w.idle = append(w.idle[max(0, len(w.idle)+1-remembered):], span{waited, stop})
	}
}
