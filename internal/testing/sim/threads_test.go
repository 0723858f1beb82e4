package sim

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
)

var (
	outer, inner = PragmaAt("test.c", 10), PragmaAt("test.c", 20)
	caller       = Function("caller", "test.c", 2)
)

// threaded gives a program's ranks four threads, whose runtime takes one tick for everything.
func threaded(ranks ...func(*Rank)) Program {
	p := each(ranks...)
	p.Threads, p.ThreadOverhead = 4, 1
	return p
}

// inTeam has thread i of three work for (i+1) × unit before the rest of a parallel region.
func inTeam(unit trace.Ticks, rest func(*Rank)) func(*Rank) {
	return func(r *Rank) {
		r.Enter(caller)
		r.Parallel(outer, []int{1, 2}, func(r *Rank) {
			r.Work(work, unit*trace.Ticks(r.Thread()+1))
			rest(r)
		})
		r.Leave()
	}
}

func nothing(*Rank) {}

var threadedPrograms = map[string]truthCase{
	"fork and join": {threaded(inTeam(100, nothing)), 303, waits{"omp_wait_implicit_barrier": 300}},
	"barrier":       {threaded(inTeam(100, func(r *Rank) { r.TeamBarrier(inner) })), 304, waits{"omp_wait_explicit_barrier": 300}},
	"loop": {threaded(inTeam(0, func(r *Rank) { r.For(inner, func() { r.Compute(trace.Ticks(10 * r.Thread())) }) })),
		24, waits{"omp_wait_implicit_barrier": 30}},
	// The threads ask at 11, 21 and 31, and release at 112, 213 and 314.
	"critical section": {threaded(inTeam(10, func(r *Rank) { r.Critical(inner, func() { r.Compute(100) }) })),
		316, waits{"omp_wait_critical": 91 + 182, "omp_wait_implicit_barrier": 202 + 101}},
	// They ask at 101, 51 and 1, and release at 184, 123 and 62.
	"a lock goes to who asks first": {threaded(inTeam(0, func(r *Rank) {
		r.Compute(trace.Ticks(100 - 50*r.Thread()))
		r.SetLock(7)
		r.Compute(60)
		r.UnsetLock(7)
	})), 186, waits{"omp_wait_lock": 11 + 22, "omp_wait_implicit_barrier": 61 + 122}},
	// The inner team begins at 202, and is joined at 504.
	"nested": {threaded(inTeam(100, func(r *Rank) {
		if r.Thread() == 1 {
			r.Parallel(inner, []int{3}, func(r *Rank) { r.Compute(trace.Ticks(100 * r.Thread())) })
		}
	})), 506, waits{"omp_wait_implicit_barrier": 200 + 403 + 203}},
	// Thread 1 sends from 201 to 211.
	"a worker sends": {threaded(inTeam(100, func(r *Rank) {
		if r.Thread() == 1 {
			r.Send(Message{Peer: 1})
		}
	}), func(r *Rank) { r.Recv(Message{}) }), 303, waits{"late_sender": 201, "omp_wait_implicit_barrier": 200 + 90, "wait_finalize": 72}},
	"a helper receives": {threaded(func(r *Rank) {
		r.Compute(50)
		r.Spawn(3, caller, func(r *Rank) { r.Recv(Message{Peer: Any}); r.Send(Message{Tag: 1}) })
		r.Recv(Message{Tag: 1})
	}, func(r *Rank) { r.Compute(200); r.Send(Message{}) }), 260, waits{"late_sender": 149 + 180, "wait_finalize": 50}},
}

func TestTruthOfThreads(t *testing.T) { checkTruths(t, threadedPrograms) }

func TestChangesReachThreads(t *testing.T) {
	p := threaded(inTeam(100, nothing), inTeam(300, nothing))
	for name, c := range map[string]struct {
		changes job.WhatIf
		runtime int
	}{
		"none":            {job.WhatIf{}, 903},
		"faster":          {job.WhatIf{Speedups: []job.Speedup{{Region: "work", Factor: 2}}}, 453},
		"caller faster":   {job.WhatIf{Speedups: []job.Speedup{{Region: "caller", Factor: 2}}}, 453},
		"balanced":        {job.WhatIf{Balance: []string{"work"}}, 603},
		"caller balanced": {job.WhatIf{Balance: []string{"caller"}}, 603},
	} {
		if got := ticks(run(t, p, c.changes, "").Runtime); got != c.runtime {
			t.Errorf("%s: got %d, want %d", name, got, c.runtime)
		}
	}
}

func TestFaultyThreadsFail(t *testing.T) {
	for want, main := range map[string]func(*Rank){
		"outside a parallel region":      func(r *Rank) { r.TeamBarrier(outer) },
		"starts thread 2, which is not":  inTeam(1, func(r *Rank) { r.Parallel(inner, []int{2}, nothing) }),
		"deadlock: rank 0 is stuck in a": inTeam(1, func(r *Rank) { r.SetLock(1) }),
		"releases a lock":                inTeam(1, func(r *Rank) { r.UnsetLock(1) }),
	} {
		if _, err := Run(threaded(main), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOfficialReaderAcceptsThreads(t *testing.T) {
	printer := testenv.Program(t, "otf2-print")
	for name, c := range threadedPrograms {
		truth := run(t, c.program, job.WhatIf{}, t.TempDir())
		out, err := exec.Command(printer, "-Werror", truth.Trace).CombinedOutput()
		if events := len(regexp.MustCompile(`(?m)^(`+eventKinds+`) `).FindAllIndex(out, -1)); err != nil || int64(events) != truth.Events {
			t.Errorf("%s: %d of %d events, and %v\n%.2000s", name, events, truth.Events, err, out)
		}
	}
}
