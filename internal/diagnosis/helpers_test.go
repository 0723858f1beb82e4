package diagnosis_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"longpole/internal/cluster/local"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/trace"
)

const (
	us = sim.Microsecond
	ms = sim.Millisecond
)

var (
	step    = sim.Function("step", "main.c", 20)
	relax   = sim.Function("relax", "solver.c", 40)
	refine  = sim.Function("refine", "solver.c", 88)
	smooth  = sim.Function("smooth", "solver.c", 120)
	output  = sim.Function("output", "io.c", 9)
	prepare = sim.Function("prepare", "master.c", 30)
	process = sim.Function("process", "worker.c", 12)
)

func try(t *testing.T, request job.Request) (*result.Summary, error) {
	t.Helper()
	return local.Run(t.Context(), local.Options{Store: t.TempDir(), Scratch: t.TempDir(), Workers: 2, Memory: 256 << 20}, request)
}

func run(t *testing.T, request job.Request) *result.Summary {
	t.Helper()
	s, err := try(t, request)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s. %s %s", s.Structure.Description, s.Verdict, s.Caveats)
	for _, f := range s.Findings {
		t.Logf("%s %.1f%%: %s. %s %s. %s", f.Kind, 100*f.Gain/s.Runtime, f.Title, f.Evidence, f.Fix, f.Advice)
	}
	return s
}

func record(t *testing.T, p sim.Program) string {
	t.Helper()
	truth, err := sim.Run(p, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return truth.Trace
}

func analyse(t *testing.T, p sim.Program) *result.Summary {
	t.Helper()
	return run(t, job.Request{Trace: record(t, p)})
}

// runtimeOf simulates a program, perhaps changed, without a trace.
func runtimeOf(t *testing.T, p sim.Program, changes job.WhatIf) float64 {
	t.Helper()
	truth, err := sim.RunChanged(p, changes, "")
	if err != nil {
		t.Fatal(err)
	}
	return truth.Runtime
}

// steps is a program whose ranks repeat a body.
func steps(ranks, count int, body func(r *sim.Rank, i int)) sim.Program {
	return sim.Program{Ranks: ranks, Seed: 7, Instrumentation: 20, Main: func(r *sim.Rank) {
		for i := range count {
			r.Enter(step)
			body(r, i)
			r.Leave()
		}
	}}
}

// reducing is steps with an allreduce after each.
func reducing(ranks, count int, body func(r *sim.Rank, i int)) sim.Program {
	return steps(ranks, count, func(r *sim.Rank, i int) {
		body(r, i)
		r.Allreduce(sim.World, 8)
	})
}

// work is for a time with 1% of noise.
func work(r *sim.Rank, f *sim.Func, d trace.Ticks, i int) { r.Work(f, r.Jitter(d, 0.01, i, int(d))) }

func pick(condition bool, then, otherwise trace.Ticks) trace.Ticks {
	if condition {
		return then
	}
	return otherwise
}

func swap(r *sim.Rank, bytes int64, peers ...int) {
	for _, peer := range peers {
		r.Irecv(sim.Message{Peer: peer})
	}
	for _, peer := range peers {
		r.Isend(sim.Message{Peer: peer, Bytes: bytes})
	}
	r.Waitall()
}

func ring(r *sim.Rank) []int {
	return []int{(r.ID() + 1) % r.Size(), (r.ID() + r.Size() - 1) % r.Size()}
}

// want is a finding. Nil ranks match any.
type want struct {
	kind, function string
	ranks          []int
}

// expect demands these findings in this order, and no others but hot spots.
func expect(t *testing.T, s *result.Summary, wants ...want) {
	t.Helper()
	if len(s.Faults()) != len(wants) {
		t.Errorf("got %d findings, want %v", len(s.Faults()), wants)
	}
	expectFirst(t, s, wants...)
}

func expectFirst(t *testing.T, s *result.Summary, wants ...want) {
	t.Helper()
	if len(s.Findings) < len(wants) {
		t.Fatalf("got %d findings, want %v", len(s.Findings), wants)
	}
	for i, w := range wants {
		f := s.Findings[i]
		if f.Kind != w.kind || f.CallPath[len(f.CallPath)-1] != w.function || w.ranks != nil && !slices.Equal(f.Ranks, w.ranks) {
			t.Errorf("finding %d is %s in %v on %v, want %v", i+1, f.Kind, f.CallPath, f.Ranks, w)
		}
		if f.Title == "" || f.Evidence == "" || f.Advice == "" || f.Fix == "" || f.Source == "" || f.Gain < 0.02*s.Runtime || f.Gain > s.Runtime {
			t.Errorf("finding %d is incomplete: %+v", i+1, f)
		}
	}
}

func expectNo(t *testing.T, s *result.Summary, kind string) {
	t.Helper()
	if slices.ContainsFunc(s.Findings, func(f result.Finding) bool { return f.Kind == kind }) {
		t.Errorf("there is a finding of kind %s", kind)
	}
}

// near allows an error of a share of the right value.
func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*math.Abs(want)) {
		t.Errorf("%s is %.6g, want %.6g within %g%%", what, got, want, 100*share)
	}
}

// gainsAs compares the first finding's gain with that of a simulation in which the fix is made.
func gainsAs(t *testing.T, s *result.Summary, fixed sim.Program, changes job.WhatIf) {
	t.Helper()
	near(t, "the gain", s.Findings[0].Gain, s.Runtime-runtimeOf(t, fixed, changes), 0.05)
}

func mentions(t *testing.T, words string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(words, part) {
			t.Errorf("%q does not mention %q", words, part)
		}
	}
}

const allClear = "nothing worth fixing"

func expectAllClear(t *testing.T, s *result.Summary) {
	t.Helper()
	expect(t, s)
	mentions(t, s.Verdict, allClear)
}
