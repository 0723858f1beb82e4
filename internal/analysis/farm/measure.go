package farm

import (
	"math"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table"
	"longpole/internal/trace"
)

// Measure finds the tasks of the shard's workers and the dispatches of its masters, on main lanes and in scope.
func Measure(s *analysis.Shard, setup *Setup) Farm {
	f, reader := newFarm(), analysis.NewDependencyReader(s)
	m := &meter{Setup: setup, shard: s, communicates: analysis.InCommunication(s.Tree), timeline: analysis.Timelines.Cursor(s.In, 0)}
	taskRows := tasks.Writer(s.Out, table.Address{Shard: analysis.Central, From: int64(s.Index)})
	dispatchRows := dispatches.Writer(s.Out, table.Address{Shard: analysis.Central})
	for _, rank := range s.Ranks {
		switch setup.Roles[rank] {
		case IsWorker:
			m.open(rank)
			w := workerWalk{meter: m, farm: f, out: taskRows, Worker: Worker{Rank: rank, Master: trace.NoRank}}
			reader.Each(rank, w.visit)
			w.finish()
			m.report(f.TaskWork)
			f.Workers = append(f.Workers, w.Worker)
		case IsMaster:
			m.open(rank)
			dispatchRows.Start(int64(rank))
			w := masterWalk{meter: m, out: dispatchRows, Master: Master{Rank: rank}, heard: trace.NoRank, awaited: map[trace.Rank]bool{}}
			reader.Each(rank, w.visit)
			m.report(f.MasterWork)
			w.finish()
			f.Masters = append(f.Masters, w.Master)
		}
	}
	return *f
}

// meter reads the work off one rank's timeline after another.
type meter struct {
	*Setup
	shard        *analysis.Shard
	communicates []bool
	timeline     table.Cursor[analysis.PathChange]
	main         trace.Lane
	run          analysis.LaneInfo
	// paths, keep and spent are indexed by local path. keep is 0 for what is not work.
	paths []analysis.PathID
	keep  []float64
	spent []trace.Ticks
	path  analysis.LocalPath
	now   trace.Ticks
	// saved is what the speed-ups have taken off the work so far.
	saved float64
}

func (m *meter) open(rank trace.Rank) {
	m.paths, m.keep, m.spent = m.shard.RankPaths(rank, m.paths), m.keep[:0], m.spent[:0]
	for _, path := range m.paths {
		keep := 0.0
		if m.shard.InPhase[path] && !m.communicates[path] {
			keep = 1
		}
		for _, s := range m.Speedups {
			if _, found := slices.BinarySearch(s.Paths, int(path)); found && (len(s.Masters) == 0 || slices.Contains(s.Masters, rank)) {
				keep *= s.Keep
			}
		}
		m.keep, m.spent = append(m.keep, keep), append(m.spent, 0)
	}
	m.main = m.shard.Lanes.Main(rank)
	m.run = m.shard.Info(m.main)
	m.timeline.Open(int64(m.main))
	m.path, m.now, m.saved = 0, m.run.Start, 0
}

// admits reports whether an operation counts.
func (m *meter) admits(op *analysis.Op) bool {
	return op.Thread == 0 && op.Enter >= m.run.Start && op.Enter < m.run.End && m.shard.InPhase[m.paths[op.Path]] && m.shard.Scope.Holds(op.Time())
}

// workUntil returns the work from where the meter stands to an instant, and moves on to that.
func (m *meter) workUntil(to trace.Ticks) trace.Ticks {
	var work float64
	for m.now < to {
		next, until := m.timeline.Peek(), to
		if next != nil {
			until = min(to, max(m.now, next.Time))
		}
		if keep := m.keep[m.path]; keep > 0 {
			length := m.shard.Scope.Overlap(m.now, until)
			m.spent[m.path] += length
			work, m.saved = work+keep*float64(length), m.saved+(1-keep)*float64(length)
		}
		if m.now = until; next != nil && next.Time <= to {
			m.path = next.Path
			m.timeline.Next()
		}
	}
	return trace.Ticks(math.Round(work))
}

// skipTo passes over set-up, and returns what the speed-ups take off it.
func (m *meter) skipTo(to trace.Ticks) trace.Ticks {
	m.saved = 0
	m.workUntil(to)
	clear(m.spent)
	return trace.Ticks(m.saved)
}

func (m *meter) report(byPath map[int]trace.Ticks) {
	for local, work := range m.spent {
		if work > 0 {
			byPath[int(m.paths[local])] += work
		}
	}
}

// isWith reports whether an operation is of a message to or from a rank with a role.
func (m *meter) isWith(op *analysis.Op, d *analysis.Dependency, role Role) bool {
	return d != nil && op.Flags.Has(analysis.IsSend|analysis.IsReceive) && m.Roles[op.Peer] == role
}

// exchange says whether an operation receives from, or starts a send to, a rank with a role.
func (m *meter) exchange(op *analysis.Op, d *analysis.Dependency, with Role) (receives, sends bool) {
	if !m.isWith(op, d, with) {
		return false, false
	}
	return op.Flags.Has(analysis.IsReceive) && op.Flags.Has(analysis.Completes), op.Flags.Has(analysis.IsSend) && op.Flags.Has(analysis.Starts)
}

func meets(op *analysis.Op) bool {
	return op.Flags.Has(analysis.IsCollective) && op.Flags.Has(analysis.Completes)
}
