package steps

import (
	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// call is one that starts some communication. Those that only complete it, or poll, vary too much from step to step.
type call struct {
	// Work is the rank's time outside communication so far, and Visit counts the earlier visits of the call path.
	Time, Work trace.Ticks
	Visit      int64
	Symbol     int64
	// Ahead has the low bytes of the symbols from this call on, the first of them highest.
	Ahead uint64
}

// A symbol stands for the calls that look the same: those of one call path that send to one rank, meet in one communicator, or do neither.
type symbol struct {
	path         analysis.LocalPath
	sends, meets bool
	// first and last are numbers of calls.
	count, first, last int64
}

const (
	lookAhead = 8
	// mostSymbols is where further partners are no longer told apart.
	mostSymbols = 1 << 14
)

// sequence is the calls of a rank's main lane during the run.
type sequence struct {
	*localPaths
	shard   *analysis.Shard
	main    trace.Lane
	run     analysis.LaneInfo
	calls   *table.Spill[call]
	symbols []symbol
	index   flatmap.Map
	ahead   uint64
	// visits and inside are indexed by local path. inside is the work with that of the callees.
	visits []int64
	inside []trace.Ticks
}

func readSequence(s *analysis.Shard, rank trace.Rank) *sequence {
	main := s.Lanes.Main(rank)
	q := &sequence{localPaths: newLocalPaths(s), shard: s, main: main, run: s.Info(main), calls: table.NewLargeSpill[call](s.WS)}
	q.open(s, rank)
	q.visits, q.inside = make([]int64, len(q.ids)), make([]trace.Ticks, len(q.ids))
	operations := analysis.Operations.Cursor(s.In, int64(rank))
	var row int64
	var work trace.Ticks
	previous := analysis.PathChange{Time: q.run.First}
	analysis.Timelines.EachBlock(s.In, int64(main), func(changes []analysis.PathChange) {
		for _, now := range changes {
			if !q.communicates[previous.Path] {
				q.inside[previous.Path] += now.Time - previous.Time
				work += now.Time - previous.Time
			}
			if q.enters(previous.Path, now.Path) {
				if q.communicates[now.Path] && !q.communicates[previous.Path] && now.Time >= q.run.Start && now.Time <= q.run.End {
					q.take(now, work, started(&operations, row))
				}
				q.visits[now.Path]++
			}
			previous, row = now, row+1
		}
	})
	for path := len(q.inside) - 1; path > 0; path-- {
		q.inside[q.parent[path]] += q.inside[path]
	}
	for missing := int64(1); missing < lookAhead; missing++ {
		if i := q.calls.Len() - lookAhead + missing; i >= 0 {
			q.calls.Edit(i).Ahead = q.ahead << (8 * missing)
		}
	}
	return q
}

// started finds the first operation that the call at a row of the main lane's timeline starts, if any.
func started(operations *table.Cursor[analysis.Op], row int64) *analysis.Op {
	for op := operations.Peek(); op != nil && (op.Thread != 0 || op.Row <= row); op = operations.Peek() {
		if op.Thread == 0 && op.Row == row && op.Flags.Has(analysis.Starts) {
			return op
		}
		operations.Next()
	}
	return nil
}

func (q *sequence) node(path analysis.LocalPath) *trace.Region {
	return q.shard.Tree[q.ids[path]].Region
}

func (q *sequence) take(at analysis.PathChange, work trace.Ticks, op *analysis.Op) {
	traits := q.node(at.Path).Traits
	if traits.Has(trace.Init|trace.Finalize|trace.Repeats) || op == nil && !q.shard.Defs.OmitsMessages && !traits.Has(trace.OnWindow) {
		return
	}
	key, id := int64(at.Path)<<32, int64(-1)
	sends, meets := op != nil && op.Flags.Has(analysis.IsSend), op != nil && op.Flags.Has(analysis.IsCollective)
	if sends || meets {
		to := key | int64(uint32(op.Peer+2))
		if meets {
			to = key | int64(uint32(op.Channel.Comm()+2))
		}
		if id = q.index.Get(to); id < 0 && len(q.symbols) < mostSymbols {
			key = to
		}
	}
	if id < 0 {
		id = q.index.Get(key)
	}
	number := q.calls.Len()
	if id < 0 {
		id, q.symbols = int64(len(q.symbols)), append(q.symbols, symbol{path: at.Path, sends: sends, meets: meets, first: number})
		q.index.Put(key, id)
	}
	q.symbols[id].count, q.symbols[id].last = q.symbols[id].count+1, number
	*q.calls.Add() = call{Time: at.Time, Work: work, Visit: q.visits[at.Path], Symbol: id}
	if q.ahead = q.ahead<<8 | uint64(byte(id)); number >= lookAhead-1 {
		q.calls.Edit(number - lookAhead + 1).Ahead = q.ahead
	}
}

// each visits the calls with numbers from first up to end. The visitor must not look at others.
func (q *sequence) each(first, end int64, visit func(number int64, calls []call)) {
	for end = min(end, q.calls.Len()); first < end; {
		q.shard.WS.Poll()
		calls := q.calls.From(first)
		calls = calls[:min(int64(len(calls)), end-first)]
		visit(first, calls)
		first += int64(len(calls))
	}
}

// caller is the innermost call path that holds two others, and callee the next on the way from it to the first.
func (q *sequence) caller(a, b analysis.LocalPath) (caller, callee analysis.LocalPath) {
	for callee = a; a != b; {
		if a > b {
			callee, a = a, q.parent[a]
		} else {
			b = q.parent[b]
		}
	}
	return a, callee
}
