package groundtruth

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/format"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/storage"
)

func load(t *testing.T, path string) otf2write.Whole {
	t.Helper()
	tr, err := format.Open(path)
	must(t, err)
	whole, err := otf2write.Load(tr)
	must(t, err)
	return whole
}

// spoil spreads a trace's ranks over nodes, and gives each node an offset and a drift over the run of up to 1 ms either way.
// Unless declared, the trace still names one node.
func spoil(t *testing.T, path string, nodes int, declared bool, seed uint64) string {
	t.Helper()
	whole, random := load(t, path), rand.New(rand.NewPCG(seed, 1))
	defs := *whole.Definitions
	defs.Processes, defs.Nodes, whole.Definitions = slices.Clone(defs.Processes), nil, &defs
	first := whole.Events[0][0]
	millisecond := func() float64 { return (2*random.Float64() - 1) * float64(defs.TicksPerSecond) / 1000 }
	var faults []trace.Shift
	for node := range nodes {
		faults = append(faults, trace.Shift{Offset: millisecond(), Drift: millisecond() / float64(first[len(first)-1].Time)})
		if declared || node == 0 {
			defs.Nodes = append(defs.Nodes, fmt.Sprint("node", node))
		}
	}
	for rank, threads := range whole.Events {
		node := rank * nodes / len(whole.Events)
		defs.Processes[rank].Node = min(node, len(defs.Nodes)-1)
		for _, events := range threads {
			for i := range events {
				events[i].Time = faults[node].Apply(events[i].Time)
			}
		}
	}
	anchor, err := whole.Write(t.TempDir())
	must(t, err)
	return anchor
}

func waiting(s *result.Summary) (total float64) {
	for m := range metric.Common {
		if m.IsWait() {
			total += s.Totals[m.Name()]
		}
	}
	return total
}

func correct(t *testing.T, path string) *result.Summary {
	t.Helper()
	return run(t, job.Request{Trace: path, Shards: 2, CorrectClocks: true})
}

// wantUntouched checks that a job found nothing wrong with the clocks, and spent no stage on them.
func wantUntouched(t *testing.T, s *result.Summary) {
	t.Helper()
	if s.Clocks != nil || slices.ContainsFunc(s.Stages, func(c result.StageCost) bool { return c.Stage == "bound" }) {
		t.Fatalf("good clocks got %+v and the stages %v", s.Clocks, s.Stages)
	}
}

func firstFinding(s *result.Summary) string {
	if len(s.Findings) == 0 {
		return "none"
	}
	return fmt.Sprint(s.Findings[0].Kind, s.Findings[0].CallPath, s.Findings[0].Ranks)
}

var everyRecording = flag.Bool("every-recording", false, "spoil the clocks of the larger recordings too")

func TestSpoiltClocksAreMended(t *testing.T) {
	const planted = 5
	names := []string{"balanced-8", "hidden-cause-8", "moving-imbalance-8", "pipeline-8", "master-bottleneck-8", "zoo-8", "comd-8", "npb-bt-9"}
	if *everyRecording {
		names = append(names, "late-sender-2", "master-tail-8", "pipeline-8-fixed", "hidden-cause-8-fixed",
			"npb-cg-16", "npb-lu-16", "npb-ft-32", "npb-mg-64", "lulesh-27", "lulesh-omp-8x2")
	}
	for seed, name := range names {
		t.Run(name, func(t *testing.T) {
			path := recorded(t, name)
			sound := correct(t, path)
			wantUntouched(t, sound)
			if (len(sound.Faults()) == 0) != (name == "balanced-8") && seed < planted {
				t.Errorf("the first finding is %s", firstFinding(sound))
			}
			for _, declared := range []bool{true, false} {
				got := correct(t, spoil(t, path, 4, declared, uint64(seed)))
				near(t, "total waiting", waiting(got), waiting(sound), 0.05)
				if c := got.Clocks; c != nil && c.Violations != 0 {
					t.Errorf("violations remain: %+v", c)
				}
				if firstFinding(got) != firstFinding(sound) {
					t.Errorf("the first finding is %s, and was %s", firstFinding(got), firstFinding(sound))
				}
			}
		})
	}
}

// These runs are so short that a millisecond of drift is a large error. In master-worker the results queue up,
// so messages bound the workers' clocks closely on one side only, and the middle between the bounds is wrong.
func TestSpoiltSimulationsAreMended(t *testing.T) {
	for seed, pattern := range sim.Patterns {
		t.Run(pattern.Name, func(t *testing.T) {
			p, err := sim.Build(pattern.Name, sim.Size{Ranks: 128, Events: 60_000, Seed: 1})
			must(t, err)
			truth, err := sim.Run(p, t.TempDir())
			must(t, err)
			sound, got := run(t, job.Request{Trace: truth.Trace}), correct(t, spoil(t, truth.Trace, 4, true, uint64(101+seed)))
			tolerance := 0.05
			if pattern.Name == "master-worker" {
				tolerance = 0.06
			}
			near(t, fmt.Sprintf("total waiting in %.3f s", sound.Runtime), waiting(got), waiting(sound), tolerance)
			if firstFinding(got) != firstFinding(sound) {
				t.Errorf("the first finding is %s, and was %s", firstFinding(got), firstFinding(sound))
			}
		})
	}
}

func TestRanksOfOneNodeAreMended(t *testing.T) {
	got := correct(t, recorded(t, "npb-lu-16-skewed")).Clocks
	if c := got.Correction; c.Clocks != 16 || c.ViolationsBefore != 439 || got.Violations != 0 || c.LargestShift > 10e-6 {
		t.Errorf("got %+v and %d violations; want 16 clocks moved by microseconds, and none of 439 violations left", c, got.Violations)
	}
}

// The stored shifts must be the same for any split, and must give the job's trace back.
func TestShiftsAreStored(t *testing.T) {
	path := spoil(t, recorded(t, "zoo-8"), 4, false, 1)
	stored := func(shards int) (*result.Summary, []trace.Shift) {
		with := options(t)
		summary, err := local.Run(t.Context(), with, job.Request{Trace: path, Shards: shards, CorrectClocks: true})
		must(t, err)
		store, err := storage.Open(t.Context(), with.Store, zap.NewNop())
		must(t, err)
		defer func() { must(t, store.Close()) }()
		shifts, err := result.ReadShifts(store.Tables(summary.Job))
		must(t, err)
		return summary, shifts
	}
	corrected, shifts := stored(1)
	for _, shards := range []int{3, 8} {
		if _, split := stored(shards); !slices.Equal(split, shifts) {
			t.Errorf("%d shards give %v, and one %v", shards, split, shifts)
		}
	}
	tr, err := format.Open(path)
	must(t, err)
	whole, err := otf2write.Load(trace.Shifted(tr, shifts))
	must(t, err)
	shifted, err := whole.Write(t.TempDir())
	must(t, err)
	near(t, "total waiting", waiting(run(t, job.Request{Trace: shifted})), waiting(corrected), 1e-12)
}

// Three ranks pass messages round and round, and one arrives long before it was sent. No shift can mend a loop.
func TestAFitThatDoesHarmIsUndone(t *testing.T) {
	ranks := make([][]span, 3)
	for round := range trace.Ticks(10) {
		at := 100 * round
		ranks[0] = append(ranks[0], work("a", at+10), send(1, at+11), receive(2, at+16))
		ranks[1] = append(ranks[1], receive(0, at+12), send(2, at+13))
		if round == 5 {
			ranks[1] = append(ranks[1][:len(ranks[1])-1], work("b", at+90), send(2, at+91))
		}
		ranks[2] = append(ranks[2], receive(1, at+14), send(0, at+15))
	}
	got := correct(t, onPaper(t, ranks))
	warned := slices.ContainsFunc(got.Warnings, func(w result.Warning) bool { return w.Kind == "clocks-not-corrected" })
	if c := got.Clocks; c.Violations != 1 || c.Correction != nil || !warned {
		t.Errorf("got %d violations, %+v and the warnings %v; want the trace as it was, and a warning", c.Violations, c.Correction, got.Warnings)
	}
}

// ahead moves one rank of a paper trace. Its first span grows, so that it starts with the others.
func ahead(ranks [][]span, rank int, by trace.Ticks) [][]span {
	ranks = slices.Clone(ranks)
	ranks[rank] = slices.Clone(ranks[rank])
	for i := range ranks[rank] {
		ranks[rank][i].until += by
	}
	return ranks
}

// Rank 1 is always late, so the collectives bound its clock closely on one side only.
func TestSkewThatOnlyCollectivesShow(t *testing.T) {
	const rounds = 50
	ranks := make([][]span, 4)
	for rank := range ranks {
		for round := range trace.Ticks(rounds) {
			at := 10_000 + 910*round
			ranks[rank] = append(ranks[rank], work("solve", at+400))
			if rank == 1 {
				ranks[rank] = append(ranks[rank], work("write", at+900))
			}
			ranks[rank] = append(ranks[rank], allreduce(at+910))
		}
	}
	sound := correct(t, onPaper(t, ranks))
	wantUntouched(t, sound)
	for rank, by := range []trace.Ticks{2000, 2000, -2000} {
		path := onPaper(t, ahead(ranks, rank, by))
		got := correct(t, path)
		if c := got.Clocks; !c.Corrected() || c.Correction.EarlyCallsBefore != rounds || c.EarlyCalls != 0 || len(got.Warnings) > 0 {
			t.Fatalf("rank %d: got %+v and the warnings %v", rank, c, got.Warnings)
		}
		near(t, "the shift", got.Clocks.Correction.LargestShift, 2000, 0.01)
		// The first round's waiting is changed by the longer or shorter start.
		window := &job.Window{From: 15_000}
		inWindow := run(t, job.Request{Trace: path, Window: window, CorrectClocks: true})
		near(t, "waiting", waiting(inWindow), waiting(run(t, job.Request{Trace: onPaper(t, ranks), Window: window})), 0.02)
		if firstFinding(inWindow) != firstFinding(sound) {
			t.Errorf("rank %d: the first finding is %s, and was %s", rank, firstFinding(inWindow), firstFinding(sound))
		}
		kept := run(t, job.Request{Trace: path})
		if c := kept.Clocks; c.Corrected() || c.EarlyCalls != rounds || kept.Totals["clock_violations"] != 0 || len(kept.Warnings) != 1 {
			t.Errorf("rank %d as recorded: got %+v and the warnings %v", rank, c, kept.Warnings)
		}
	}
}

func TestWhatShowsSkew(t *testing.T) {
	collective := func(operation trace.Collective, root trace.Rank, sent, received int64, until trace.Ticks) span {
		end := trace.Event{Kind: trace.CollectiveEnd, Collective: operation, Peer: int32(root), Bytes: sent, Received: received}
		return call("MPI_Collective", until, trace.Event{Kind: trace.CollectiveBegin}, end)
	}
	// Rank 0 has left before rank 1 comes.
	pair := func(operation trace.Collective, root trace.Rank, sent0, received0, sent1, received1 int64) [][]span {
		return [][]span{
			{work("a", 10), collective(operation, root, sent0, received0, 11), work("c", 100)},
			{work("b", 50), collective(operation, root, sent1, received1, 52), work("c", 100)},
		}
	}
	message := func(name string, sent, received trace.Ticks, instant span) [][]span {
		return [][]span{
			{work("a", sent), call(name, sent+10, trace.Event{Kind: trace.Send, Peer: 1, Bytes: 8}), instant},
			{work("b", received-10), receive(0, received)},
		}
	}
	for name, c := range map[string]struct {
		ranks  [][]span
		skewed bool
	}{
		"a barrier":                        {pair(trace.Barrier, trace.NoRank, 0, 0, 0, 0), true},
		"an allreduce":                     {pair(trace.AllReduce, trace.NoRank, 8, 8, 8, 8), true},
		"an allreduce of nothing":          {pair(trace.AllReduce, trace.NoRank, 0, 0, 0, 0), false},
		"a member that gets nothing":       {pair(trace.ReduceScatter, trace.NoRank, 8, 0, 8, 16), false},
		"a member that gives nothing":      {pair(trace.AllGatherV, trace.NoRank, 8, 8, 0, 8), false},
		"an uneven all-to-all":             {pair(trace.AllToAllV, trace.NoRank, 8, 8, 8, 8), false},
		"a broadcast's root":               {pair(trace.Broadcast, 0, 16, 8, 0, 8), false},
		"a broadcast's receiver":           {pair(trace.Broadcast, 1, 0, 8, 16, 8), true},
		"a reduction's root":               {pair(trace.Reduce, 0, 8, 16, 8, 0), true},
		"a reduction's sender":             {pair(trace.Reduce, 1, 8, 0, 8, 16), false},
		"the first of a scan":              {pair(trace.Scan, trace.NoRank, 8, 8, 8, 8), false},
		"a standard send":                  {message("MPI_Send", 20, 70, work("c", 100)), false},
		"a synchronous send":               {message("MPI_Ssend", 20, 70, work("c", 100)), true},
		"a message, by a tick":             {message("MPI_Send", 31, 30, work("c", 100)), false},
		"a message, by three ticks":        {message("MPI_Send", 33, 30, work("c", 100)), true},
		"a message, within a timer's step": {message("MPI_Send", 33, 30, send(1, 43)), false},
		"a message, by more than a step":   {message("MPI_Send", 43, 30, send(1, 53)), true},
	} {
		t.Run(name, func(t *testing.T) {
			s := correct(t, onPaper(t, c.ranks))
			fitted := slices.ContainsFunc(s.Stages, func(c result.StageCost) bool { return c.Stage == "bound" })
			if fitted != c.skewed || s.Clocks.Corrected() != c.skewed {
				t.Errorf("fitted: %v, and got %+v; want skew: %v", fitted, s.Clocks, c.skewed)
			}
		})
	}
}

func TestPVMOnOneHostShowsNoSkew(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "traces", "pvm"), "collectives*.sddf"))
	if err != nil || len(paths) == 0 {
		t.Fatal("no traces: ", err)
	}
	for _, path := range paths {
		wantUntouched(t, correct(t, path))
	}
}
