package diagnosis_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"longpole/internal/format/otf2"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

// visits is a thread that is in one function from each time to the next but one, in milliseconds.
func visits(times ...trace.Ticks) (events []trace.Event) {
	for i, at := range times {
		events = append(events, trace.Event{Time: at * 1e6, Kind: trace.Enter + trace.Kind(i%2)})
	}
	return events
}

func analyseThreads(t *testing.T, ranks ...[][]trace.Event) *result.Summary {
	t.Helper()
	defs := &trace.Definitions{TicksPerSecond: 1e9}
	for _, threads := range ranks {
		defs.Processes = append(defs.Processes, trace.Process{Threads: max(1, len(threads))})
	}
	region := func(trace.RegionID) trace.Region { return trace.Region{Name: "update", File: "cells.c", Line: 3} }
	path, err := otf2write.Whole{Definitions: defs, Region: region, Events: ranks}.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return run(t, job.Request{Trace: path})
}

func TestRanksWithoutRecordsAreNotIdle(t *testing.T) {
	short, long := [][]trace.Event{visits(0, 100)}, [][]trace.Event{visits(0, 300)}
	for name, recorded := range map[string][][][]trace.Event{"even": {short, short}, "uneven": {short, short, long}} {
		alone, among := analyseThreads(t, recorded...), analyseThreads(t, append(recorded, nil, nil, nil)...)
		for _, m := range []string{metric.LoadBalance, metric.ParallelEfficiency, metric.CriticalPathImbalance.Name()} {
			if got, want := among.Totals[m], alone.Totals[m]; got != want {
				t.Errorf("%s: %s is %v, and %v without the empty ranks", name, m, got, want)
			}
		}
		if got, want := fmt.Sprint(among.Findings), fmt.Sprint(alone.Findings); got != want {
			t.Errorf("%s: the findings are %s, and %s without the empty ranks", name, got, want)
		}
		mentions(t, fmt.Sprint(among.Caveats), fmt.Sprintf("Nothing was recorded of ranks %d-", len(recorded)))
	}
}

func TestWorkersStandInForAFirstThreadWithoutRecords(t *testing.T) {
	s := analyseThreads(t, [][]trace.Event{nil, visits(0, 60, 100, 190), visits(10, 50, 160, 200)})
	near(t, "time", s.Totals[metric.Time.Name()], 0.23, 1e-9)
	near(t, "run time", s.Runtime, 0.2, 1e-9)
	near(t, "efficiency", s.Totals[metric.ParallelEfficiency], 0.75, 1e-9)
	near(t, "transfer", s.Totals[metric.TransferEfficiency], 1, 1e-9)
	near(t, "the critical path", s.Totals[metric.CriticalPath.Name()], 0.19, 1e-9)
	// The threads are between their tasks for as long as before, and the one that ends at 200 saves 40.
	s.Request.WhatIf = &job.WhatIf{Speedups: []job.Speedup{{Region: "update", Factor: 2}}}
	near(t, "the prediction", run(t, s.Request).Predicted, 0.16, 1e-9)
}

func withoutRankOne(t *testing.T, p sim.Program) *result.Summary {
	t.Helper()
	path := record(t, p)
	if err := os.Remove(filepath.Join(filepath.Dir(path), "traces", "1.evt")); err != nil {
		t.Fatal(err)
	}
	return run(t, job.Request{Trace: path})
}

func TestWaitingForALostRankIsUnexplained(t *testing.T) {
	s := withoutRankOne(t, reducing(4, 300, func(r *sim.Rank, i int) { work(r, refine, pick(r.ID() == 1, 2*ms, ms), i) }))
	if len(s.Faults()) > 0 || s.Unexplained == nil || s.Unexplained.Calls[0].Reason != "no-partner" {
		t.Fatalf("the findings are %+v, and unexplained is %+v", s.Findings, s.Unexplained)
	}
	mentions(t, s.Verdict, "the trace is incomplete")
}

func TestWaitingForOneLostRankOfManyIsNoFaultOfTheCalls(t *testing.T) {
	findings := withoutRankOne(t, sim.Program{Ranks: 32, Main: func(r *sim.Rank) {
		for i := range 10 {
			work(r, refine, pick(r.ID() == 1, 20*ms, ms), i)
			if r.ID() > 0 {
				r.Ssend(sim.Message{Bytes: 8})
			}
			for peer := 1; r.ID() == 0 && peer < r.Size(); peer++ {
				r.Recv(sim.Message{Peer: peer})
			}
		}
	}}).Findings
	if len(findings) == 0 {
		t.Fatal("there is no finding")
	}
	mentions(t, findings[0].Title, "may be waiting for rank 1")
}

func TestAWorkerWaitsBesideAFirstThreadWithoutRecords(t *testing.T) {
	regions := []trace.Region{{Name: "update"}, otf2.DescribeCall("MPI_Barrier")}
	thread := func(arrives trace.Ticks) []trace.Event {
		return append(visits(0, arrives), trace.Event{Time: arrives * ms, Kind: trace.Enter, Region: 1},
			trace.Event{Time: 50 * ms, Kind: trace.CollectiveEnd, Collective: trace.Barrier, Peer: int32(trace.NoRank)}, trace.Event{Time: 50 * ms, Kind: trace.Leave, Region: 1})
	}
	path, err := otf2write.Whole{
		Definitions: &trace.Definitions{
			TicksPerSecond: 1e9, Processes: []trace.Process{{Threads: 2}, {Threads: 1}},
			Comms: []trace.Comm{{Name: "world"}}, Groups: []trace.Group{trace.NewGroup([]trace.Rank{0, 1})},
		},
		Region: func(id trace.RegionID) trace.Region { return regions[id] }, Events: [][][]trace.Event{{nil, thread(10)}, {thread(40)}},
	}.Write(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	totals := run(t, job.NewRequest(path)).Totals
	near(t, "the wait", totals[metric.WaitBarrier.Name()], 0.03, 1e-9)
	near(t, "its cost", totals[metric.DelayShortTerm.Name()], 0.03, 1e-9)
}
