package sim

import (
	"maps"
	"math"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

// plain has round numbers: a message of 100 bytes arrives 10 + 20 + 100 ticks after its send.
var plain = Network{Overhead: 10, Latency: 20, Bandwidth: 1e9, EagerLimit: 100}

var work = Function("work", "test.c", 1)

// each is a program with one function per rank.
func each(ranks ...func(*Rank)) Program {
	return Program{Ranks: len(ranks), Network: &plain, Main: func(r *Rank) { ranks[r.ID()](r) }}
}

// staggered has rank i work for (i+1) × 100 ticks before a call.
func staggered(call func(*Rank)) Program {
	return Program{Ranks: 3, Network: &plain, Main: func(r *Rank) {
		r.Work(work, trace.Ticks(100*(r.ID()+1)))
		call(r)
	}}
}

func run(t *testing.T, p Program, changes job.WhatIf, dir string) Truth {
	t.Helper()
	truth, err := RunChanged(p, changes, dir)
	if err != nil {
		t.Fatal(err)
	}
	return truth
}

func ticks(seconds float64) int { return int(math.Round(seconds * float64(Second))) }

var lateSend = each(
	func(r *Rank) { r.Work(work, 500); r.Send(Message{Peer: 1, Bytes: 100}) },
	func(r *Rank) { r.Compute(200); r.Recv(Message{Peer: 0}) })

type waits = map[string]int

type truthCase struct {
	program Program
	runtime int
	waits   waits
}

func TestTruthOfSmallPrograms(t *testing.T) {
	lateReceive := func(after trace.Ticks, send func(*Rank)) Program {
		return each(send, func(r *Rank) { r.Compute(after); r.Recv(Message{Peer: 0}) })
	}
	checkTruths(t, map[string]truthCase{
		"late sender": {lateSend, 630, waits{"late_sender": 300, "wait_finalize": 120}},
		"eager send": {lateReceive(500, func(r *Rank) { r.Send(Message{Peer: 1, Bytes: 100}) }),
			510, waits{"wait_finalize": 500}},
		"receive posted during an eager send": {lateReceive(4, func(r *Rank) { r.Send(Message{Peer: 1}) }),
			30, waits{"late_receiver": 4, "wait_finalize": 20}},
		"rendezvous": {lateReceive(500, func(r *Rank) { r.Send(Message{Peer: 1, Bytes: 101}) }),
			631, waits{"late_receiver": 500}},
		"synchronous": {lateReceive(500, func(r *Rank) { r.Ssend(Message{Peer: 1}) }), 530, waits{"late_receiver": 500}},
		"wait for a send": {lateReceive(500, func(r *Rank) { r.Wait(r.Isend(Message{Peer: 1, Bytes: 200})) }),
			730, waits{"late_receiver": 490}},
		"the latest sender hides a later receiver": {each(
			func(r *Rank) {
				r.Irecv(Message{Peer: 1})
				r.Irecv(Message{Peer: 2})
				r.Isend(Message{Peer: 2, Bytes: 200})
				r.Waitall()
			},
			func(r *Rank) { r.Compute(100); r.Send(Message{}) },
			func(r *Rank) { r.Compute(300); r.Send(Message{}); r.Recv(Message{}) }),
			540, waits{"late_sender": 270, "wait_finalize": 430}},
		"a wildcard takes the earliest send": {each(
			func(r *Rank) { r.Recv(Message{Peer: Any}); r.Compute(1000); r.Recv(Message{Peer: Any}) },
			func(r *Rank) { r.Compute(300); r.Send(Message{}) },
			func(r *Rank) { r.Compute(100); r.Send(Message{}) }),
			1140, waits{"late_sender": 100, "wait_finalize": 830 + 1030}},
		"tags overtake": {each(
			func(r *Rank) { r.Send(Message{Peer: 1, Tag: 1}); r.Compute(90); r.Send(Message{Peer: 1, Tag: 2}) },
			func(r *Rank) { r.Recv(Message{Tag: 2}); r.Recv(Message{Tag: 1}) }),
			140, waits{"late_sender": 100, "wait_finalize": 30}},
		"barrier":   {staggered(func(r *Rank) { r.Barrier(World) }), 330, waits{"wait_barrier": 300}},
		"allreduce": {staggered(func(r *Rank) { r.Allreduce(World, 8) }), 338, waits{"wait_nxn": 300}},
		"allgather": {staggered(func(r *Rank) { r.Allgather(World, 8) }), 338, waits{"wait_nxn": 300}},
		"alltoallv": {staggered(func(r *Rank) { r.Alltoallv(World, 8) }), 338, waits{"wait_alltoallv": 300}},
		"broadcast": {staggered(func(r *Rank) { r.Bcast(World, 1, 8) }), 338, waits{"late_broadcast": 100, "wait_finalize": 200}},
		"reduce":    {staggered(func(r *Rank) { r.Reduce(World, 1, 8) }), 338, waits{"early_reduce": 100, "wait_finalize": 200}},
	})
}

func checkTruths(t *testing.T, cases map[string]truthCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			truth := run(t, c.program, job.WhatIf{}, "")
			got := waits{}
			for name, total := range truth.Totals {
				if _, isWait := metric.ByName(name); isWait && total != 0 {
					got[name] = ticks(total)
				}
			}
			if ticks(truth.Runtime) != c.runtime || !maps.Equal(got, c.waits) {
				t.Errorf("got %d and %v, want %d and %v", ticks(truth.Runtime), got, c.runtime, c.waits)
			}
		})
	}
}

func TestChanges(t *testing.T) {
	barrier := staggered(func(r *Rank) { r.Barrier(World) })
	faster := func(first, last int) job.WhatIf {
		return job.WhatIf{Speedups: []job.Speedup{{Region: "work", Factor: 2, Ranks: []job.RankRange{{First: first, Last: last}}}}}
	}
	for name, c := range map[string]struct {
		program Program
		changes job.WhatIf
		runtime int
	}{
		"all faster":      {barrier, faster(0, 2), 180},
		"slowest faster":  {barrier, faster(2, 2), 230},
		"others faster":   {barrier, faster(0, 1), 330},
		"callee faster":   {barrier, job.WhatIf{Speedups: []job.Speedup{{Region: "main", Factor: 3}}}, 130},
		"balanced":        {barrier, job.WhatIf{Balance: []string{"work"}}, 230},
		"ideal network":   {lateSend, job.WhatIf{IdealNetwork: true}, 500},
		"more latency":    {lateSend, job.WhatIf{Latency: 1e-6}, 1630},
		"other bandwidth": {lateSend, job.WhatIf{Bandwidth: 2e9}, 580},
	} {
		if got := ticks(run(t, c.program, c.changes, "").Runtime); got != c.runtime {
			t.Errorf("%s: got %d, want %d", name, got, c.runtime)
		}
	}
}

func TestWorkersShareTheSameTasks(t *testing.T) {
	p := build(t, "master-worker", Size{Ranks: 31, Events: 100_000})
	useful := func(truth Truth) float64 {
		return truth.Totals[metric.ParallelEfficiency] * truth.Runtime * float64(truth.Ranks)
	}
	all, few := run(t, p, job.WhatIf{}, ""), run(t, p, job.WhatIf{Workers: 3}, "")
	if few.Ranks != 4 || few.Runtime < 3*all.Runtime || math.Abs(useful(few)/useful(all)-1) > 1e-5 {
		t.Errorf("with 30 workers %+v, with 3 %+v", all, few)
	}
}

func TestFaultyProgramsFail(t *testing.T) {
	idle := func(*Rank) {}
	for want, p := range map[string]Program{
		"deadlock: rank 1 is stuck in MPI_Recv":       each(idle, func(r *Rank) { r.Recv(Message{}) }),
		"rank 0 never receives a message from rank 1": each(idle, func(r *Rank) { r.Send(Message{}) }),
		"rank 0 addresses rank 5 of 2":                each(func(r *Rank) { r.Send(Message{Peer: 5}) }, idle),
		"1 requests open":                             each(idle, func(r *Rank) { r.Irecv(Message{}) }),
		"where another calls":                         each(idle, func(r *Rank) { r.Barrier(World) }),
	} {
		if _, err := Run(p, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := RunChanged(lateSend, job.WhatIf{Balance: []string{"absent"}}, ""); err == nil {
		t.Error("balanced a function that does not exist")
	}
}

func TestSenderDoesNotRunAway(t *testing.T) {
	const messages = 10000
	longest := 0
	run(t, each(
		func(r *Rank) {
			for range messages {
				r.Compute(100)
				r.Send(Message{Peer: 1})
			}
		},
		func(r *Rank) {
			for range messages {
				r.Recv(Message{Peer: Any})
				longest = max(longest, len(r.inbox))
			}
		}), job.WhatIf{}, "")
	if longest > 100 {
		t.Errorf("%d messages were held at once", longest)
	}
}

func TestBlockCrossing(t *testing.T) {
	ring := Program{Ranks: 8, Main: func(r *Rank) {
		r.Send(Message{Peer: (r.ID() + 1) % 8})
		r.Recv(Message{Peer: Any})
	}}
	got := run(t, ring, job.WhatIf{}, "").BlockCrossing
	if got[2] != 0.25 || got[4] != 0.5 || got[8] != 1 || got[1024] != 1 {
		t.Errorf("got %v", got)
	}
}

func build(t testing.TB, pattern string, size Size) Program {
	t.Helper()
	p, err := Build(pattern, size)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPatternsHaveTheirSizeAndAFixWorthMaking(t *testing.T) {
	for _, pattern := range Patterns {
		for _, ranks := range []int{2, 7, 64, 500} {
			size := Size{Ranks: ranks, Events: 1500 * int64(ranks), Seed: uint64(ranks)}
			p := build(t, pattern.Name, size)
			truth := run(t, p, job.WhatIf{}, "")
			if off := float64(truth.Events)/float64(size.Events) - 1; math.Abs(off) > 0.15 {
				t.Errorf("%s %+v has %d events", pattern.Name, size, truth.Events)
			}
			if gain := 1 - run(t, p, p.Culprit.Fix, "").Runtime/truth.Runtime; gain < 0.1 {
				t.Errorf("%s %+v: the fix gains %.2f", pattern.Name, size, gain)
			}
		}
	}
}

// eventKinds matches what otf2-print calls the events that are written.
const eventKinds = `ENTER|LEAVE|MPI_\w+|THREAD_\w+`

func TestOfficialReaderAcceptsPatterns(t *testing.T) {
	printer := testenv.Program(t, "otf2-print")
	count := func(out []byte, kinds string) int64 {
		return int64(len(regexp.MustCompile(`(?m)^(`+kinds+`) `).FindAllIndex(out, -1)))
	}
	for _, pattern := range Patterns {
		p := build(t, pattern.Name, Size{Ranks: 12, Events: 5000, Seed: 1})
		truth := run(t, p, job.WhatIf{}, t.TempDir())
		out, err := exec.Command(printer, "-Werror", truth.Trace).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%.2000s", pattern.Name, err, out)
		}
		if events, sends := count(out, eventKinds), count(out, "MPI_I?SEND"); events != truth.Events || sends != truth.Messages {
			t.Errorf("%s: %d events and %d sends, but the truth is %+v", pattern.Name, events, sends, truth)
		}
		truth.Trace = ""
		if again := run(t, p, job.WhatIf{}, ""); !reflect.DeepEqual(truth, again) {
			t.Errorf("%s: first %+v, then %+v", pattern.Name, truth, again)
		}
	}
}

func BenchmarkPatterns(b *testing.B) {
	for _, pattern := range Patterns {
		b.Run(pattern.Name, func(b *testing.B) {
			p := build(b, pattern.Name, Size{Ranks: 64, Events: 2e6})
			var events int64
			for b.Loop() {
				truth, err := Run(p, b.TempDir())
				if err != nil {
					b.Fatal(err)
				}
				events += truth.Events
			}
			b.ReportMetric(float64(events)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
