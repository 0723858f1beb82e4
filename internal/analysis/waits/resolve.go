// Package waits finds the wait states of a shard's ranks, charges them, and sends word of
// each linked one to the shard of its cause.
package waits

import (
	"longpole/internal/analysis"
	"longpole/internal/analysis/clocks"
	"longpole/internal/analysis/match"
	"longpole/internal/analysis/network"
	"longpole/internal/metric"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Reads is the topics that Run reads.
var Reads = match.Reads | analysis.Verdicts.Set() | analysis.LocalPaths.Set()

// Summary is what the coordinator needs of a resolved shard.
type Summary struct {
	Network network.Evidence
	// Violations describes the messages in scope that were received before they were sent.
	Violations clocks.Violations
	Faults     clocks.Faults
}

type resolver struct {
	shard     *analysis.Shard
	ledger    *analysis.Ledger
	points    *table.Mailer[analysis.Point]
	couplings *table.Mailer[analysis.Coupling]
	verdicts  *table.Sorter[analysis.Verdict]
	clocks    *clocks.Checker
	summary   Summary

	rank  trace.Rank
	paths []analysis.PathID
	// open holds the calls with operations still to come, and probes the closed ones that await their receive.
	open, probes []call
	// deferred holds, by slot, the verdict of each non-blocking collective in progress.
	deferred []deferredVerdict
	// inOrder holds, by thread, the late senders not yet known to be in the wrong order.
	inOrder []*table.Spill[lateSender]
}

// Run resolves the shard's ranks.
func Run(s *analysis.Shard) Summary {
	r := &resolver{
		shard: s, ledger: analysis.NewLedger(s, analysis.Charges), clocks: clocks.NewChecker(s.Defs),
		couplings: analysis.Couplings.TrayMailer(s.Out, s.Index),
		points:    analysis.Points.TrayMailer(s.Out, s.Index), verdicts: analysis.Verdicts.Sorted(s.In),
	}
	matcher := match.New(s.In)
	for _, rank := range s.Ranks {
		r.rank, r.paths = rank, s.RankPaths(rank, r.paths)
		matcher.Each(rank, r.visit)
		r.finishRank()
	}
	r.ledger.Flush()
	r.summary.Faults = r.clocks.Faults
	return r.summary
}

func (r *resolver) visit(number int64, op *analysis.Op, other *analysis.Half) {
	r.clocks.Operation(r.rank, op, other)
	switch flags := op.Flags; {
	case !flags.Has(analysis.Starts | analysis.Completes):
	case flags.Has(analysis.IsSend):
		r.send(number, op, other)
	case flags.Has(analysis.IsReceive):
		r.receive(number, op, other)
	case flags.Has(analysis.IsCollective):
		r.collective(number, op)
	default:
		r.probe(number, op)
	}
	if op.Flags.Has(analysis.Closes) {
		r.summary.Network.Call.Observe(int64(op.Length))
		if len(r.open) > 0 {
			r.close(op)
		}
	}
}

func (r *resolver) finishRank() {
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

// count adds one to a metric at an operation.
func (r *resolver) count(op *analysis.Op, m metric.ID) bool {
	path := r.paths[op.Path]
	if !r.shard.InPhase[path] || !r.shard.Scope.Holds(op.Time()) {
		return false
	}
	r.ledger.Add(analysis.CellAt(r.rank, op.Thread, path), m, 1)
	return true
}

// charge books a wait. One that is not linked has no cause to explain it, and passes nothing on.
func (r *resolver) charge(at analysis.CellKey, m metric.ID, start, stop trace.Ticks, linked bool) {
	length := r.shard.InScope(at.Path(), start, stop)
	r.ledger.AddTicks(at, m, length)
	if linked {
		return
	}
	r.ledger.AddTicks(at, metric.DelayUnexplained, length)
	if m.IsSplit() {
		r.ledger.AddTicks(at, metric.WaitDirect, length)
		r.ledger.AddTicks(at, metric.WaitTerminal, length)
	}
}
