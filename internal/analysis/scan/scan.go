// Package scan reads a shard's events, once. It charges the profile, boils each rank down to
// a timeline and its operations, and addresses to other shards what they need of them.
package scan

import (
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Summary is what the coordinator needs of a scanned shard.
type Summary struct {
	Events int64
	// Tree is in the shard's own numbering.
	Tree result.CallTree
	// Facts is in the order of the shard's ranks.
	Facts []analysis.Facts
	// Messages counts the sends with a known receiver, and Crossing those to another shard.
	Messages, Crossing int64
	Damage             []trace.Damage
}

const batchEvents = 512

type scanner struct {
	shard  *analysis.Shard
	reader trace.Reader
	batch  []trace.Event
	paths  *pathIndex
	thread threadScanner
	// teams is nil if the trace has none, and threaded says whether the rank at hand may have some.
	teams    *teamScanner
	threaded bool
	records  *recordQueue
	ledger   *analysis.Ledger
	locals   *table.Writer[analysis.PathID]
	runs     *table.Writer[analysis.Run]
	summary  Summary
}

// Run scans the shard's ranks.
func Run(s *analysis.Shard, tr trace.Trace) (Summary, error) {
	sc := &scanner{
		shard: s, reader: tr.NewReader(), batch: make([]trace.Event, batchEvents),
		paths:  newPathIndex(tr, s.Scope.Phase),
		ledger: analysis.NewLedger(s, analysis.ScanCharges),
		runs:   analysis.Runs.Writer(s.Out, s.Own()),
		locals: analysis.LocalPaths.Writer(s.Out, s.Own()),
	}
	defer sc.reader.Close() //nolint:errcheck // It was only read.
	sc.records = newRecordQueue(s.WS, newEmitter(s, sc.paths, &sc.summary))
	sc.thread = threadScanner{scope: s.Scope, paths: sc.paths, records: sc.records, timeline: analysis.Timelines.Writer(s.Out, s.Own())}
	sc.watchTeams()
	for _, rank := range s.Ranks {
		if err := sc.scanRank(rank); err != nil {
			return Summary{}, err
		}
	}
	sc.ledger.Flush()
	sc.summary.Tree = sc.paths.tree
	return sc.summary, nil
}

func (sc *scanner) scanRank(rank trace.Rank) error {
	process := sc.shard.Defs.Processes[rank]
	if process.Threads > analysis.MaxThreads {
		return fmt.Errorf("%s: rank %d has %d threads, and the limit is %d", sc.shard.Defs.Path, rank, process.Threads, analysis.MaxThreads)
	}
	sc.paths.startRank()
	sc.records.startRank(rank, process.Threads)
	sc.thread.timeline.Start(int64(rank))
	sc.startTeams(rank, process.Threads)
	for thread := range process.Threads + process.Auxiliary {
		sc.thread.start(int64(thread))
		if err := sc.scanStream(rank, thread); err != nil {
			return err
		}
		sc.thread.finish()
		if thread == 0 {
			sc.noteFacts(rank, sc.thread.facts)
		} else if f := &sc.summary.Facts[len(sc.summary.Facts)-1]; !f.Recorded && sc.thread.facts.Recorded {
			sc.addWorker(f, &sc.thread.facts)
		}
		if sc.threaded {
			sc.teams.finishThread()
		}
		sc.chargeProfile(rank, int64(thread))
	}
	if sc.threaded {
		sc.summary.Facts[len(sc.summary.Facts)-1].Teams = sc.teams.finishRank()
	}
	sc.records.finishRank(sc.ledger)
	sc.locals.Start(int64(rank))
	for i := range sc.paths.nodes {
		*sc.locals.Add() = sc.paths.nodes[i].shardPath
	}
	return nil
}

func (sc *scanner) noteFacts(rank trace.Rank, facts analysis.Facts) {
	sc.summary.Facts = append(sc.summary.Facts, facts)
	run := analysis.Run{First: facts.First, Start: facts.Start, End: facts.End}
	if facts.Recorded {
		run.Recorded = 1
	}
	sc.runs.Start(int64(rank))
	*sc.runs.Add() = run
}

// addWorker lets a thread stand in for a thread 0 without records, as task runtimes leave it.
func (sc *scanner) addWorker(f, worker *analysis.Facts) {
	if !f.WorkersOnly {
		f.WorkersOnly, f.First, f.Last = true, worker.First, worker.Last
	}
	f.First, f.Last = min(f.First, worker.First), max(f.Last, worker.Last)
	sc.paths.nodes[0].time = 0 // A worker outside every region is idle.
	active, useful := sc.paths.elapsed()
	f.InitEnter, f.Start, f.End, f.Active, f.Useful = f.First, f.First, f.Last, max(f.Active, active), max(f.Useful, useful)
}

func (sc *scanner) scanStream(rank trace.Rank, stream int) error {
	if err := sc.reader.Open(rank, stream); err != nil {
		return err
	}
	for {
		sc.shard.WS.Poll()
		n, err := sc.reader.Read(sc.batch)
		if err != nil {
			return err
		}
		if n == 0 {
			break
		}
		sc.consume(sc.batch[:n])
		if len(sc.paths.tree) > analysis.MaxPaths {
			return TooManyPaths(sc.shard.Defs)
		}
	}
	tally := sc.reader.Tally()
	sc.summary.Events += tally.Records
	if tally.Damage != nil {
		sc.summary.Damage = append(sc.summary.Damage, *tally.Damage)
	}
	return nil
}

// TooManyPaths is the refusal of a call tree beyond analysis.MaxPaths.
func TooManyPaths(defs *trace.Definitions) error {
	return fmt.Errorf("%s has more than %d call paths, which is the limit: record again with small or recursive functions filtered out", defs.Path, analysis.MaxPaths)
}

func (sc *scanner) chargeProfile(rank trace.Rank, thread int64) {
	if thread > 0 {
		sc.paths.nodes[0].time = 0
	}
	for i := range sc.paths.nodes {
		node := &sc.paths.nodes[i]
		at := analysis.CellAt(rank, thread, node.shardPath)
		sc.ledger.AddTicks(at, metric.Time, node.time)
		sc.ledger.Add(at, metric.Visits, node.visits)
		node.time, node.visits = 0, 0
	}
}
