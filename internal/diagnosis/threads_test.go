package diagnosis_test

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/sim"
)

var (
	parallel = sim.PragmaAt("solver.c", 30)
	critical = sim.PragmaAt("solver.c", 60)
)

// inTeams has each of three ranks run a body on four threads, in every step.
func inTeams(body func(r *sim.Rank, i int)) sim.Program {
	p := reducing(3, 20, func(r *sim.Rank, i int) {
		r.Parallel(parallel, []int{1, 2, 3}, func(thread *sim.Rank) {
			work(thread, relax, 10*ms, i)
			body(thread, i)
		})
	})
	p.Threads = 4
	return p
}

func TestAFunctionOnOneWorker(t *testing.T) {
	for name, c := range map[string]struct {
		runs  func(rank int) bool
		ranks []int
	}{
		"of every rank": {func(int) bool { return true }, []int{0, 1, 2}},
		"of one rank":   {func(rank int) bool { return rank == 1 }, []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := analyse(t, inTeams(func(r *sim.Rank, i int) {
				if r.Thread() == 2 && c.runs(r.ID()) {
					work(r, refine, 20*ms, i)
				}
			}))
			expect(t, s, want{"thread-imbalance", "refine", c.ranks})
			mentions(t, s.Findings[0].Evidence, "only on thread 2", "would make that region")
			near(t, "the gain", s.Findings[0].Gain, 20*0.015, 0.05)
		})
	}
}

func TestASlowThreadThatChangesIsNoFaultOfTheRanks(t *testing.T) {
	expect(t, analyse(t, inTeams(func(r *sim.Rank, i int) {
		work(r, refine, pick(r.Thread() == i%4, 20*ms, ms), i)
	})), want{"thread-imbalance", "refine", []int{0, 1, 2}})
}

func TestARankWhoseThreadsAreAllSlow(t *testing.T) {
	p := inTeams(func(r *sim.Rank, i int) { work(r, refine, pick(r.ID() == 2, 20*ms, 5*ms), i) })
	s := analyse(t, p)
	expect(t, s, want{"load-imbalance", "refine", []int{2}})
	gainsAs(t, s, p, job.WhatIf{Balance: []string{"refine"}})
}

func TestThreadsTakeTurnsAtALock(t *testing.T) {
	for name, guard := range map[string]func(r *sim.Rank, body func()){
		"critical section": func(r *sim.Rank, body func()) { r.Critical(critical, body) },
		"lock": func(r *sim.Rank, body func()) {
			r.SetLock(1)
			body()
			r.UnsetLock(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := inTeams(func(r *sim.Rank, i int) { guard(r, func() { work(r, smooth, pick(r.ID() == 1, 4*ms, ms/10), i) }) })
			s := analyse(t, p)
			expect(t, s, want{"lock-contention", "smooth", []int{1}})
			gainsAs(t, s, p, job.WhatIf{Speedups: []job.Speedup{{Region: "smooth", Factor: 4}}})
		})
	}
}

func TestOneRanksWorkerStandsOutAmongMany(t *testing.T) {
	p := inTeams(func(r *sim.Rank, i int) {
		if r.Thread() == 2 {
			work(r, refine, pick(r.ID() == 1, 20*ms, 2*ms), i)
		}
	})
	for _, p.Ranks = range []int{4, 16} {
		expect(t, analyse(t, p), want{"thread-imbalance", "refine", []int{1}})
	}
}
