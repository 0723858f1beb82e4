// Package message is the unit of messages and probes. The scan mails each send and each posting to the
// rank at its other end. Resolve matches them there, and finds what each call depends on and what it waited for.
package message

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/analysis/match"
	"longpole/internal/analysis/network"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// The topics that Resolve reads and writes.
var (
	Reads  = match.Reads.With(analysis.Offers, analysis.LocalPaths)
	Writes = analysis.RecorderWrites.With(analysis.OwnDependencies)
)

// Summary is what the coordinator needs of a resolved shard.
type Summary struct {
	Network network.Evidence
	// Violations describes the messages in scope that were received before they were sent.
	Violations clocks.Violations
	Faults     clocks.Faults
}

type resolver struct {
	*analysis.Recorder
	shard        *analysis.Shard
	dependencies *table.Writer[analysis.Dependency]
	offers       *table.Sorter[analysis.Offer]
	clocks       *clocks.Checker
	// overhead is how long a call takes when its messages are already there.
	overhead trace.Ticks
	summary  Summary

	rank trace.Rank
	main trace.Lane
	// paths has the shard's number of each local path.
	paths []analysis.PathID
	// open holds the calls with operations still to come, and probes the closed ones that await their receive.
	open, probes []call
	// offered holds the offer of each request in progress.
	offered analysis.Pending[analysis.Offer]
	// inOrder holds, by thread, the late senders not yet known to be in the wrong order.
	inOrder []*table.Spill[lateSender]
}

// Resolve matches the messages of the shard's ranks. overhead is the length of the run's shortest call.
func Resolve(s *analysis.Shard, overhead trace.Ticks) Summary {
	r := &resolver{
		Recorder: analysis.NewRecorder(s), shard: s, clocks: clocks.NewChecker(s.Defs), overhead: overhead,
		dependencies: analysis.OwnDependencies.Writer(s.Out, s.ToSelf()), offers: analysis.Offers.Sorted(s.In),
		offered: analysis.NewPending[analysis.Offer](s.WS),
	}
	matcher := match.New(s)
	for _, rank := range s.Ranks {
		r.rank, r.main, r.paths = rank, s.Lanes.Main(rank), r.paths[:0]
		analysis.LocalPaths.EachBlock(s.In, int64(rank), func(paths []analysis.PathID) { r.paths = append(r.paths, paths...) })
		r.dependencies.Start(int64(rank))
		matcher.Each(rank, r.visit)
		r.endRank()
	}
	r.Flush()
	r.summary.Faults = r.clocks.Faults
	return r.summary
}

func (r *resolver) visit(number int64, op *analysis.Op, other *analysis.MessageEnd) {
	if !op.Flags.IsLocal() {
		r.clocks.Operation(r.rank, op, other)
	}
	switch flags := op.Flags; {
	case flags.Has(analysis.IsProbe):
		r.probe(number, op)
	case !flags.Has(analysis.Starts | analysis.Completes):
	case flags.Has(analysis.IsSend):
		r.send(number, op, other)
	case flags.Has(analysis.IsReceive):
		r.receive(number, op, other)
	case flags.Has(analysis.Deferred):
		r.request(number, op)
	}
	if op.Flags.Has(analysis.Closes) && len(r.open) > 0 {
		r.close(op)
	}
}

func (r *resolver) endRank() {
	for i := range r.probes {
		r.settle(&r.probes[i])
	}
	r.probes = r.probes[:0]
	for _, stack := range r.inOrder {
		if stack != nil {
			stack.Reset()
		}
	}
}

func (r *resolver) cellOf(op *analysis.Op) analysis.CellKey {
	return analysis.CellAt(r.main+trace.Lane(op.Thread), r.paths[op.Path])
}

func (r *resolver) keyOf(peer trace.Rank, end *analysis.MessageEnd) analysis.RecordKey {
	return analysis.KeyOf(r.shard.Lanes.Main(peer)+trace.Lane(end.Thread()), end.Number)
}

// count adds one to a metric at an operation, and reports whether that is in scope.
func (r *resolver) count(op *analysis.Op, m metric.ID) bool {
	inScope := r.shard.InPhase[r.shard.Paths[r.paths[op.Path]]] && r.shard.Scope.Holds(op.Time())
	if inScope {
		r.Add(r.cellOf(op), m, 1)
	}
	return inScope
}
