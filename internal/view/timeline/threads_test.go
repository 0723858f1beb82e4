package timeline_test

import (
	"errors"
	"slices"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
	"longpole/internal/view/timeline"
	"longpole/storage"
)

// The regions, and the call paths, of the run that threadedJob describes.
const (
	inMain = 1 + iota
	inSolve
	onMaster
	onWorker
)

var threadedTree = result.CallTree{
	{Region: &trace.Region{}}, {Region: &trace.Region{Name: "main"}}, {Parent: inMain, Region: &trace.Region{Name: "solve", Paradigm: trace.OpenMP, Construct: trace.Parallel}},
	{Parent: inSolve, Region: &trace.Region{Name: "on_master"}}, {Parent: inSolve, Region: &trace.Region{Name: "on_worker"}},
}

// threadedJob has the given waits. Rank 0 forks a team in solve at time 10, whose master works until 80. Its worker works from start until 50.
func threadedJob(t *testing.T, start trace.Ticks, waits ...result.Wait) (*timeline.Job, timeline.Source) {
	enter := func(at trace.Ticks, r trace.RegionID) trace.Event {
		return trace.Event{Time: at, Kind: trace.Enter, Region: r}
	}
	leave := func(at trace.Ticks, r trace.RegionID) trace.Event {
		return trace.Event{Time: at, Kind: trace.Leave, Region: r}
	}
	begin, end := trace.Event{Time: 10, Kind: trace.TeamBegin, Tag: 2}, trace.Event{Time: 90, Kind: trace.TeamEnd}
	path := must(otf2write.Whole{
		Definitions: &trace.Definitions{TicksPerSecond: 1, Processes: []trace.Process{{Threads: 2}, {Threads: 1}, {Threads: 1}}, Nodes: []string{"node"}},
		Region:      func(id trace.RegionID) trace.Region { return *threadedTree[id].Region },
		Events: [][][]trace.Event{
			{
				{enter(0, inMain), enter(10, inSolve), begin, enter(10, onMaster), leave(80, onMaster), end, leave(100, inMain)},
				{begin, enter(start, onWorker), leave(50, onWorker), end},
			},
			{{enter(0, inMain), leave(100, inMain)}},
			{{enter(0, inMain), leave(100, inMain)}},
		},
	}.Write(t.TempDir()))

	store := must(storage.Open(t.Context(), t.TempDir(), zap.NewNop()))
	t.Cleanup(func() { _ = store.Close() })
	summary := &result.Summary{Job: "threads", Request: job.Request{Waits: job.AllWaits}, Ranks: 3, Shards: 1, TicksPerSecond: 1, Teams: &result.Teams{Threads: 4}}
	must(0, store.Commit(t.Context(), summary, func(w result.PageWriter) error {
		zones := result.NewRowWriter[result.Zone](w, result.WaitZoneTable)
		rows := result.NewZonedWriter[result.Wait](w, result.WaitTable(0), 0, zones)
		for _, wait := range waits {
			rows.Add(wait)
		}
		return errors.Join(rows.Close(), zones.Close(), result.WriteCallTree(w, threadedTree), result.WriteLayout(w, &result.Layout{
			Grid: result.Grid{Width: 100, Bins: 1, Group: 1}, Last: 100, ShardOf: make([]int32, 3), LastOf: []trace.Ticks{100, 100, 100},
		}))
	}))
	return must(timeline.Open(summary, store.Tables(summary.Job))), reader(t, path)
}

var (
	forWorker    = result.Wait{Rank: 1, Start: 10, Length: 40, Cause: 0, CauseThread: 1, Metric: metric.LateSender}
	ofMaster     = result.Wait{Rank: 0, Start: 12, Length: 30, Cause: 2, Metric: metric.LateSender}
	ofWorker     = result.Wait{Rank: 0, Thread: 1, Start: 50, Length: 30, Cause: 2, Metric: metric.LateReceiver}
	beforeWorker = result.Wait{Rank: 0, Thread: 1, Start: 11, Length: 30, Cause: 2, Metric: metric.LateReceiver}
)

func TestAChainEndsInTheWorkersOwnFunction(t *testing.T) {
	j, source := threadedJob(t, 12, ofMaster, forWorker)
	chain := must(j.Follow(t.Context(), forWorker))
	if origin := must(j.Origin(t.Context(), source, chain)); len(chain.Waits) != 1 || origin == nil || *origin != (timeline.Work{Path: onWorker, Cause: 38, Thread: 1}) {
		t.Errorf("the chain %+v began with %+v", chain, origin)
	}
}

func TestAWorkerThatBeganLateIsNoOrigin(t *testing.T) {
	j, source := threadedJob(t, 45, forWorker)
	if origin := must(j.Origin(t.Context(), source, must(j.Follow(t.Context(), forWorker)))); origin != nil {
		t.Errorf("the chain began with %+v", origin)
	}
}

func TestAChainFollowsTheCausesThreadPastOthersPages(t *testing.T) {
	others := slices.Repeat([]result.Wait{{Thread: 2, Start: 20, Length: 1, Cause: 2, Metric: metric.LateSender}}, 20_000)
	j, _ := threadedJob(t, 12, slices.Concat([]result.Wait{ofMaster, beforeWorker}, others, []result.Wait{forWorker})...)
	if chain := must(j.Follow(t.Context(), forWorker)); !slices.Equal(chain.Waits, []result.Wait{forWorker, beforeWorker}) {
		t.Errorf("the chain is %+v", chain)
	}
}

func TestRowsShowTheFirstThreadsWaitsAndExcerptsAll(t *testing.T) {
	j, source := threadedJob(t, 12, ofMaster, ofWorker)
	frame := must(j.Draw(t.Context(), source, timeline.View{To: 100, Columns: 5, Rows: 1}))
	if !slices.Equal(frame.Waiting, []uint8{40, 100, 10, 0, 0}) || must(j.WaitAt(0, 60, 70)) != nil {
		t.Errorf("rank 0's row has the waiting %v", frame.Waiting)
	}
	excerpt := must(j.Excerpt(t.Context(), source, timeline.Window{To: 100, Ranks: []trace.Rank{0}}, 100))
	if !slices.Equal(excerpt.Waits, []result.Wait{ofMaster, ofWorker}) {
		t.Errorf("the excerpt has %+v", excerpt.Waits)
	}
}

func TestAWaitInATeamIsExplainedWithinItsParallelRegion(t *testing.T) {
	pragma, slowPart := sim.PragmaAt("a.c", 3), sim.Function("slow_part", "a.c", 4)
	for slow := range 2 {
		// Before the fork, rank 0's master works and waits for far longer than the slow thread takes after it.
		path := must(sim.Run(sim.Program{Ranks: 2, Threads: 2, Main: func(r *sim.Rank) {
			r.Enter(step)
			r.Work(work, trace.Ticks(1+r.ID())*100*ms)
			r.Barrier(sim.World)
			r.Parallel(pragma, []int{1}, func(r *sim.Rank) {
				if r.Work(work, ms); r.Thread() == slow {
					r.Work(slowPart, 10*ms)
				}
			})
			r.Leave()
		}}, t.TempDir())).Trace
		j, source := open(t, path, 1), reader(t, path)
		waits := must(j.Excerpt(t.Context(), source, timeline.Window{To: j.Layout.Last, Ranks: []trace.Rank{0}}, 100)).Waits
		at := slices.IndexFunc(waits, func(w result.Wait) bool { return w.Metric == metric.WaitImplicitBarrier })
		if at < 0 || waits[at].CauseThread != int64(slow) {
			t.Fatalf("with thread %d slow, the waits are %+v", slow, waits)
		}
		chain := must(j.Follow(t.Context(), waits[at]))
		origin := must(j.Origin(t.Context(), source, chain))
		if len(chain.Waits) != 1 || origin == nil || j.Tree[origin.Path].Name != "slow_part" || !slices.Contains(j.Tree.Names(origin.Path), "step") {
			t.Errorf("with thread %d slow, the chain %+v began with %+v", slow, chain, origin)
		}
	}
}

func TestAChainEndsInATeamThatThreadZeroDoesNotLead(t *testing.T) {
	pragma, helper, slowPart := sim.PragmaAt("a.c", 3), sim.Function("helper", "a.c", 2), sim.Function("slow_part", "a.c", 4)
	path := must(sim.Run(sim.Program{Ranks: 1, Threads: 3, Main: func(r *sim.Rank) {
		r.Spawn(1, helper, func(r *sim.Rank) {
			r.Parallel(pragma, []int{2}, func(r *sim.Rank) {
				if r.Work(work, ms); r.Thread() == 2 {
					r.Work(slowPart, 10*ms)
				}
			})
		})
		r.Work(work, 20*ms)
	}}, t.TempDir())).Trace
	j, source := open(t, path, 1), reader(t, path)
	waits := must(j.Excerpt(t.Context(), source, timeline.Window{To: j.Layout.Last, Ranks: []trace.Rank{0}}, 100)).Waits
	if len(waits) != 1 {
		t.Fatalf("the waits are %+v", waits)
	}
	origin := must(j.Origin(t.Context(), source, must(j.Follow(t.Context(), waits[0]))))
	if origin == nil || j.Tree[origin.Path].Name != "slow_part" || !slices.Contains(j.Tree.Names(origin.Path), "helper") {
		t.Errorf("the chain began with %+v", origin)
	}
}

func TestAnOpenRankShowsEachThreadOverSeveralBlocks(t *testing.T) {
	pragma, helper, slowPart := sim.PragmaAt("a.c", 3), sim.Function("helper", "a.c", 2), sim.Function("slow_part", "a.c", 4)
	path := must(sim.Run(sim.Program{Ranks: 2, Threads: 3, Main: func(r *sim.Rank) {
		r.Enter(step)
		thread := r.Create(2, helper, func(r *sim.Rank) { r.Work(work, trace.Ticks(4000+2000*r.ID())*ms) })
		for range 1000 {
			r.Parallel(pragma, []int{1}, func(r *sim.Rank) {
				if r.Work(work, ms); r.Thread() == 1 {
					r.Work(slowPart, 2*ms)
				}
			})
		}
		r.Join(thread)
		r.Barrier(sim.World)
		r.Leave()
	}}, t.TempDir())).Trace
	j, source := open(t, path, 2), reader(t, path)
	for from := 2 * ms; from < 3000*ms; from += 333 * ms {
		f := must(j.Draw(t.Context(), source, timeline.View{From: from, To: from + ms/2, Last: 1, Rows: 2, Columns: 1, Open: []trace.Rank{1}}))
		var rows []string
		for _, path := range f.Paths[2:] {
			names := j.Tree.Names(int(path))
			rows = append(rows, names[1]+" "+names[len(names)-1])
		}
		whole := slices.ContainsFunc(f.Calls, func(c timeline.Call) bool { return c.Thread == 1 && c.Leave-c.Enter == 2*ms && c.Enter < from })
		if !slices.Equal(rows, []string{"step slow_part", "step work"}) || !slices.Equal(f.Waiting, []uint8{100, 100, 0, 0}) || !whole || f.CriticalThreads[0] != 2 {
			t.Fatalf("at %d the threads are in %q, wait %v and have the path on %v, with the calls %v", from, rows, f.Waiting, f.CriticalThreads, f.Calls)
		}
	}
	// Rank 1 is late because it joins a thread that works longer.
	origin := must(j.Origin(t.Context(), source, must(j.Follow(t.Context(), *must(j.WaitAt(0, 5000*ms, 5000*ms))))))
	if origin == nil || origin.Thread != 2 || j.Tree[origin.Path].Name != "work" || origin.Cause-origin.Waiter != 2000*ms {
		t.Errorf("the chain began with %+v", origin)
	}
}

func TestATraceIsKnownAgainHoweverItsFirstThreadEnds(t *testing.T) {
	visit := func(from, to trace.Ticks) []trace.Event {
		return []trace.Event{{Time: from, Kind: trace.Enter}, {Time: to, Kind: trace.Leave}}
	}
	inTeam := slices.Concat([]trace.Event{{Time: 10, Kind: trace.TeamBegin, Tag: 2}}, visit(20, 30), []trace.Event{{Time: 40, Kind: trace.TeamEnd}})
	for name, threads := range map[string][][]trace.Event{
		"without records":     {nil, visit(0, 90), visit(10, 50)},
		"with its team's end": {inTeam, inTeam},
	} {
		path := must(otf2write.Whole{
			Definitions: &trace.Definitions{TicksPerSecond: 1, Processes: []trace.Process{{Threads: len(threads)}}},
			Region: func(trace.RegionID) trace.Region {
				return trace.Region{Name: "!$omp parallel", Paradigm: trace.OpenMP, Construct: trace.Parallel}
			},
			Events: [][][]trace.Event{threads},
		}.Write(t.TempDir()))
		if _, err := open(t, path, 1).Excerpt(t.Context(), reader(t, path), timeline.Window{To: 40, Ranks: []trace.Rank{0}}, 100); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
