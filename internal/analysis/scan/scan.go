// Package scan reads a shard's events, once. It charges the profile, boils each rank down to its
// lanes' timelines and its operations, and hands each operation to the unit of its kind.
package scan

import (
	"fmt"

	"longpole/internal/analysis"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Writes is the topics that Run writes, beside those of the kinds.
var Writes = analysis.RecorderWrites.With(analysis.Timelines, analysis.LaneInfos, analysis.LocalPaths, analysis.Operations, Sizes)

// Kind is a kind of synchronisation, as far as the scan needs to know it.
type Kind struct {
	// Events lists the communication records that are its operations.
	Events []trace.Kind
	// Writes is the topics that its unit writes, beside those of an analysis.Recorder.
	Writes table.Topics
	// New returns its unit for one task, or nil if the trace cannot have the kind.
	New func(*Env) Unit
	// Rewrite is for a kind that needs no unit, as it turns its events into those of another kind.
	Rewrite func(trace.Trace, trace.Reader) trace.Reader
}

// A Unit turns the operations of one kind into dependencies, or mails them to a stage that does.
type Unit interface {
	// Operation takes a rank's next operation of the kind, once all is known of it.
	Operation(r *Record, key analysis.RecordKey)
	// EndRank follows the rank's last.
	EndRank()
}

// A Watcher is a Unit that follows every event of a rank with several lanes, and makes operations of its own.
// The lanes come one after another, the main one first.
type Watcher interface {
	Unit
	// Before and After surround the lane's taking an event.
	Before(*trace.Event)
	After(*trace.Event)
	// EndLane follows the last event of a lane that has any.
	EndLane()
}

// A Settler is a Watcher that learns only from all lanes what its records stand for.
type Settler interface {
	Watcher
	// EndLanes follows a rank's last lane.
	EndLanes()
	// Copies says how many operations of one call a record becomes, which may be none.
	Copies(*Record) int64
}

// Env is what a unit works with.
type Env struct {
	*Lane
	*analysis.Recorder
	Shard   *analysis.Shard
	Summary *Summary
	Reader  trace.Reader
	unit    uint8
}

// Summary is what the coordinator needs of a scanned shard.
type Summary struct {
	Events int64
	// Tree is in the shard's own numbering.
	Tree result.CallTree
	// RankInfos is in the order of the shard's ranks.
	RankInfos []analysis.RankInfo
	// Messages counts the sends with a known receiver, and Crossing those to another shard.
	Messages, Crossing int64
	// ShortestCall is among the communication calls with operations, or else trace.MaxTicks.
	ShortestCall trace.Ticks
	Damage       []trace.Damage
}

const batchEvents = 512

type scanner struct {
	Env
	// events is the Reader as the kinds rewrite it.
	events   trace.Reader
	batch    []trace.Event
	watchers []Watcher
	// runStart is that of an excerpt.
	runStart trace.Ticks
	infos    []analysis.LaneInfo
	// byLane has an entry for each of the rank's lanes with records.
	byLane []analysis.Spent
	lanes  *table.Writer[analysis.LaneInfo]
	locals *table.Writer[analysis.PathID]
}

// Run scans the shard's ranks for the given kinds.
func Run(s *analysis.Shard, tr trace.Trace, kinds []Kind) (Summary, error) {
	sc := &scanner{
		Env:   Env{Lane: newLane(s, tr), Recorder: analysis.NewRecorder(s), Shard: s, Summary: &Summary{}, Reader: tr.NewReader()},
		batch: make([]trace.Event, batchEvents),
		lanes: analysis.LaneInfos.Writer(s.Out, s.ToSelf()), locals: analysis.LocalPaths.Writer(s.Out, s.ToSelf()),
	}
	defer sc.Reader.Close() //nolint:errcheck // It was only read.
	if sc.events = sc.Reader; s.Defs.Excerpt {
		sc.runStart = trace.RunStart(tr)
	}
	if sc.counters = newCounters(s, sc.Lane, sc.Reader); sc.counters != nil {
		sc.events = sc.counters
	}
	for _, kind := range kinds {
		if kind.Rewrite != nil {
			sc.events = kind.Rewrite(tr, sc.events)
		} else {
			sc.addUnit(kind)
		}
	}
	for _, rank := range s.Ranks {
		if err := sc.scanRank(rank); err != nil {
			return Summary{}, err
		}
	}
	sc.Flush()
	sc.sizes.flush()
	sc.Summary.Tree, sc.Summary.ShortestCall = sc.Paths.tree, sc.shortest
	return *sc.Summary, nil
}

func (sc *scanner) addUnit(kind Kind) {
	env := sc.Env
	env.unit = uint8(len(sc.queue.units))
	unit := kind.New(&env)
	if unit == nil {
		return
	}
	sc.queue.units = append(sc.queue.units, unit)
	for _, event := range kind.Events {
		sc.unitOf[event] = env.unit
	}
	sc.watchWindows(unit)
	if settler, settles := unit.(Settler); settles {
		sc.queue.settler, sc.queue.settles = settler, env.unit
	}
	if watcher, watches := unit.(Watcher); watches {
		sc.watchers = append(sc.watchers, watcher)
	}
}

func (sc *scanner) scanRank(rank trace.Rank) error {
	process := sc.Shard.Defs.Processes[rank]
	sc.startRank(rank, sc.Shard.Lanes.Main(rank), process.Threads)
	sc.infos, sc.byLane = sc.infos[:0], sc.byLane[:0]
	for stream := range process.Threads + process.Auxiliary {
		if sc.start(int64(stream)); stream == 0 && sc.Shard.Defs.Excerpt && process.Recorded != (trace.Span{}) {
			sc.bounds = bounds{trace.Span{From: sc.runStart, To: trace.Recorded(sc.Paths.trace, rank).To}, true, true}
		}
		if err := sc.scanStream(stream); err != nil {
			return err
		}
		if stream < process.Threads {
			sc.endLane()
		}
	}
	sc.ends[0] = sc.Info.End
	if !sc.Info.Recorded {
		clear(sc.ends)
	}
	sc.queue.endRank()
	sc.countWorking()
	if sc.counters != nil {
		sc.counters.endRank()
	}
	sc.Summary.RankInfos = append(sc.Summary.RankInfos, *sc.Info)
	for thread, info := range sc.infos {
		if info.Linked >= 0 {
			if info.Start, info.Teamed = sc.Info.Start, int64(min(1, sc.Info.Teams.Workers)); sc.Info.Recorded {
				info.End = sc.Info.End
			}
			if at, ends := sc.ends[int64(thread)]; ends {
				info.End, info.Ends = at, 1
			}
			sc.lanes.Start(int64(sc.Main) + int64(thread))
			*sc.lanes.Add() = info
		}
	}
	sc.locals.Start(int64(rank))
	for i := range sc.Paths.nodes {
		*sc.locals.Add() = sc.Paths.nodes[i].shardPath
	}
	return nil
}

func (sc *scanner) scanStream(stream int) error {
	if err := sc.events.Open(sc.Rank, stream); err != nil {
		return err
	}
	for {
		sc.Shard.WS.Poll()
		n, err := sc.events.Read(sc.batch)
		if err != nil {
			return err
		}
		if n == 0 {
			break
		}
		sc.take(sc.batch[:n])
		if len(sc.Paths.tree) > analysis.MaxPaths {
			return TooManyPaths(sc.Shard.Defs)
		}
	}
	tally := sc.Reader.Tally()
	sc.Summary.Events += tally.Records
	if sc.damaged = tally.Damage != nil; sc.damaged {
		sc.Summary.Damage = append(sc.Summary.Damage, *tally.Damage)
	}
	return nil
}

func (sc *scanner) take(events []trace.Event) {
	if !sc.own.Recorded {
		sc.begin(events[0].Time)
	}
	if !sc.queue.threaded && !sc.bounds.ends {
		sc.consume(events)
		return
	}
	for i := range events {
		if sc.bounds.ends {
			sc.pass(events[i].Time)
		}
		if !sc.queue.threaded {
			sc.consume(events[i : i+1])
			continue
		}
		for _, w := range sc.watchers {
			w.Before(&events[i])
		}
		sc.consume(events[i : i+1])
		for _, w := range sc.watchers {
			w.After(&events[i])
		}
		sc.Taken++
	}
}

// TooManyPaths is the refusal of a call tree beyond analysis.MaxPaths.
func TooManyPaths(defs *trace.Definitions) error {
	return fmt.Errorf("%s has more than %d call paths, which is the limit: record again with small or recursive functions filtered out", defs.Path, analysis.MaxPaths)
}

func (sc *scanner) endLane() {
	if !sc.own.Recorded {
		sc.infos = append(sc.infos, analysis.LaneInfo{Linked: -1})
		return
	}
	if sc.finish(); sc.counters != nil {
		sc.counters.endLane(sc)
	}
	for i := 0; i < len(sc.watchers) && sc.queue.threaded; i++ {
		sc.watchers[i].EndLane()
	}
	info := analysis.LaneInfo{First: sc.Began, End: sc.own.Last}
	if sc.Thread == 0 || !sc.Info.Recorded {
		info.Ends = 1
	}
	if info.Ends != 0 || sc.Operations() > 0 {
		info.Linked, sc.Info.Linked = 1, sc.Thread > 0
	}
	sc.infos = append(sc.infos, info)
	if sc.Thread > 0 {
		sc.Paths.nodes[0].time = 0 // Outside every region, it is idle.
		sc.standInForMain()
	}
	if !sc.Shard.Lanes.IsQueue(sc.Main + trace.Lane(sc.Thread)) {
		sc.byLane = append(sc.byLane, sc.spentInRun())
	}
	for i := range sc.Paths.nodes {
		node := &sc.Paths.nodes[i]
		at := analysis.CellAt(sc.Main+trace.Lane(sc.Thread), node.shardPath)
		sc.Paths.tree[node.shardPath].Operates = sc.Paths.tree[node.shardPath].Operates || node.operates
		sc.AddTicks(at, metric.Time, node.time)
		sc.Add(at, metric.Visits, node.visits)
		sc.Add(at, metric.BytesSent, node.sent)
		sc.Add(at, metric.BytesReceived, node.received)
		sc.chargeFiles(at, node)
		node.time, node.visits, node.sent, node.received = 0, 0, 0, 0
	}
}

// standInForMain lets a lane speak for a main one without records, as task runtimes leave it.
func (sc *scanner) standInForMain() {
	f, own := sc.Info, sc.own
	if f.Recorded {
		return
	}
	if !f.WorkersOnly {
		f.WorkersOnly, f.First, f.Last, f.LastThread = true, own.First, own.Last, sc.Thread
	} else if own.Last > f.Last {
		f.LastThread = sc.Thread
	}
	f.First, f.Last = min(f.First, own.First), max(f.Last, own.Last)
	active, spent := sc.Paths.elapsed()
	f.InitEnter, f.Start, f.End, f.Active, f.Useful = f.First, f.First, f.Last, max(f.Active, active), max(f.Useful, spent.Sum())
}
