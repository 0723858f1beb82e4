package diagnosis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/text"
	"longpole/internal/trace"
	"longpole/internal/view/report"
)

var (
	compute   = otf2write.Function("compute", "main.c", 5)
	fwrite    = otf2write.Region{Name: "fwrite", Paradigm: otf2write.Compiler, Role: otf2write.RoleFileIO}
	gpuSync   = otf2write.Region{Name: "cudaDeviceSynchronize", Paradigm: otf2write.CUDA, Role: otf2write.RoleWrapper}
	join      = otf2write.Region{Name: "pthread_join", Paradigm: otf2write.Pthread, Role: otf2write.RoleWrapper}
	mpiInit   = otf2write.Call("MPI_Init")
	mpiEnd    = otf2write.Call("MPI_Finalize")
	mpiSend   = otf2write.Call("MPI_Send")
	mpiRecv   = otf2write.Call("MPI_Recv")
	mpiDetach = otf2write.Call("MPI_Buffer_detach")
)

// A span lasts some milliseconds, and may end with a record.
type span struct {
	region otf2write.Region
	ms     trace.Ticks
	record trace.Event
}

func in(region otf2write.Region, ms trace.Ticks) span { return span{region: region, ms: ms} }

func message(region otf2write.Region, ms trace.Ticks, kind trace.Kind, peer int32) span {
	return span{region, ms, trace.Event{Kind: kind, Peer: peer, Bytes: 8}}
}

// writeSpans makes a trace from the spans of each rank's threads.
func writeSpans(t *testing.T, usage []trace.Usage, ranks ...[][]span) string {
	t.Helper()
	var options otf2write.Options
	for _, threads := range ranks {
		options.Processes = append(options.Processes, trace.Process{Threads: len(threads)})
	}
	a, err := otf2write.Create(t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	a.AddWorld()
	a.SetUsage(usage)
	ids := map[otf2write.Region]trace.RegionID{}
	for rank, threads := range ranks {
		for thread, spans := range threads {
			stream, now := a.Stream(trace.Rank(rank), thread), trace.Ticks(0)
			for _, s := range spans {
				if _, known := ids[s.region]; !known {
					ids[s.region] = a.AddRegion(s.region)
				}
				stream.Write(&trace.Event{Time: now, Kind: trace.Enter, Region: ids[s.region]})
				if now += s.ms * ms; s.record.Kind != trace.Enter {
					s.record.Time = now
					stream.Write(&s.record)
				}
				stream.Write(&trace.Event{Time: now, Kind: trace.Leave, Region: ids[s.region]})
			}
		}
	}
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	return a.Anchor()
}

func analyseSpans(t *testing.T, usage []trace.Usage, ranks ...[]span) *result.Summary {
	t.Helper()
	var threads [][][]span
	for _, spans := range ranks {
		threads = append(threads, [][]span{spans})
	}
	return run(t, job.Request{Trace: writeSpans(t, usage, threads...)})
}

func expectFactors(t *testing.T, s *result.Summary, parallel, threads, io, blocking float64) {
	t.Helper()
	for name, want := range map[string]float64{
		metric.ParallelEfficiency: parallel, metric.ThreadsFactor: threads, metric.IOEfficiency: io, metric.BlockingEfficiency: blocking,
		metric.Efficiency: parallel * threads * io * blocking,
	} {
		near(t, name, s.Totals[name], want, 1e-9)
	}
}

func TestOnlyWorkCountsInTheHeadline(t *testing.T) {
	// What lies before and after the run changes no factor.
	rank := []span{in(fwrite, 300), in(mpiInit, 20), in(compute, 20), in(fwrite, 50), in(gpuSync, 30), in(mpiEnd, 10), in(gpuSync, 70)}
	s := analyseSpans(t, nil, rank, rank)
	expectFactors(t, s, 1, 1, 0.5, 0.4)
	near(t, "run time", s.Runtime, 0.1, 1e-9)
	near(t, "start-up", *s.StartUp, 0.3, 1e-9)
	near(t, "shut-down", *s.ShutDown, 0.07, 1e-9)
	near(t, "Init and Finalize", s.InitAndFinalize, 0.03, 1e-9)
	near(t, "unexplained time", s.Unexplained.Seconds, 0.2, 1e-9)
	if strings.Contains(s.Verdict, allClear) {
		t.Errorf("the verdict is %q", s.Verdict)
	}
	mentions(t, report.Brief(s, text.Style{}), "efficiency 20%", "start-up 300 ms", "shut-down 70.0 ms", "Unexplained:", "cudaDeviceSynchronize")
}

func TestThreadsThatOnlyWaitAreNoCores(t *testing.T) {
	threads := [][]span{{in(join, 100)}, {in(compute, 100)}, {in(compute, 50)}, {in(compute, 1)}}
	expectFactors(t, run(t, job.Request{Trace: writeSpans(t, nil, threads)}), 1, 0.75, 1, 1)
}

func TestATraceFromInitOnHasNoStartUp(t *testing.T) {
	rank := []span{in(mpiInit, 20), in(compute, 20), in(mpiEnd, 10), in(compute, 1)}
	if s := analyseSpans(t, nil, rank, rank); s.Outside != (result.Outside{}) {
		t.Errorf("got %+v", s.Outside)
	}
}

func TestUnexplainedTimeBlamesNothing(t *testing.T) {
	for reason, call := range map[string]span{"no-records": in(mpiDetach, 80), "no-partner": message(mpiRecv, 80, trace.Receive, 1)} {
		s := analyseSpans(t, nil, []span{in(compute, 20), call}, []span{in(compute, 20)})
		expectNo(t, s, "time-in-mpi")
		if u := s.Unexplained; u == nil || u.Calls[0].Reason != reason || !slices.Equal(u.Calls[0].CallPath, []string{call.region.Name}) || u.Calls[0].Remedy == "" {
			t.Fatalf("%s: got %+v", reason, u)
		}
		near(t, reason, s.Unexplained.Seconds, 0.08, 1e-9)
		mentions(t, s.Verdict, "may hide what slows the run")
	}
}

func TestSharedCoresNeedEvidence(t *testing.T) {
	waited := func(queued trace.Ticks) []trace.Usage {
		usage := trace.NewUsage(2)
		usage[0].Threads = []trace.ThreadUsage{{Ran: 20 * ms, CPUs: "0-2,8"}}
		usage[1].Threads = []trace.ThreadUsage{{Ran: 20 * ms, Queued: queued, Switches: 7, CPUs: "2-3"}}
		return usage
	}
	for _, c := range []struct {
		usage     []trace.Usage
		says, not string
	}{
		{nil, "one possibility is that they shared cores", "waited"},
		{waited(70 * ms), "rank 1 waited 70.0 ms for one, 70% of the run. 2 threads had 5 CPUs, and lost one 7 times", "ossib"},
		{waited(ms), "Cores were not short", "shared cores"},
	} {
		s := analyseSpans(t, c.usage,
			[]span{in(compute, 20), message(mpiSend, 0, trace.Send, 1)}, []span{in(compute, 20), message(mpiRecv, 80, trace.Receive, 0)})
		all := fmt.Sprint(s.Findings, s.Caveats)
		if mentions(t, all, "time-in-mpi", c.says); strings.Contains(all, c.not) {
			t.Errorf("%q is in %q", c.not, all)
		}
	}
}

func TestStallsHideNoPlainImbalance(t *testing.T) {
	// Rank 3 gets a first message from rank 0 at once, and the second far too late.
	first := []span{in(compute, 1), message(mpiSend, 0, trace.Send, 3), in(compute, 99), message(mpiSend, 0, trace.Send, 3)}
	busy, late := []span{in(compute, 100)}, func(work ...span) []span {
		return slices.Concat([]span{message(mpiRecv, 1, trace.Receive, 0)}, work, []span{message(mpiRecv, 200, trace.Receive, 0)})
	}
	for name, ranks := range map[string][][]span{
		"no work":                     {first, busy, busy, late()},
		"a trace of work among noise": {first, {in(compute, 85)}, {in(compute, 70)}, late(in(compute, 2)), {in(compute, 80)}, {in(compute, 75)}},
		"little work":                 {first, {in(compute, 10)}, {in(compute, 10)}, late(in(compute, 10))},
	} {
		s := analyseSpans(t, nil, ranks...)
		if len(s.Findings) != 2 || !strings.Contains(s.Findings[0].Title, "far longer than their data needs") || s.Findings[1].Kind != "load-imbalance" {
			t.Errorf("%s: got %+v", name, s.Findings)
		}
	}
}

func TestARankWithoutWork(t *testing.T) {
	program := func(busy int, each trace.Ticks) sim.Program {
		return reducing(6, 10, func(r *sim.Rank, i int) {
			if r.ID() < busy {
				work(r, relax, each, i)
			}
		})
	}
	s := analyse(t, program(5, 6*ms))
	expect(t, s, want{"load-imbalance", "relax", []int{0, 1, 2, 3, 4}})
	mentions(t, s.Findings[0].Title, "no work on rank 5")
	gainsAs(t, s, program(6, 5*ms), job.WhatIf{})
}
