package profile_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/result"
	"longpole/internal/testing/sim"
	"longpole/internal/testing/testenv"
	"longpole/internal/trace"
	"longpole/internal/view/lanes"
	"longpole/internal/view/profile"
)

// accountsOf also checks that they are whole, and agree with the summary.
func accountsOf(t *testing.T, request job.Request) (*result.Summary, *profile.Accounts) {
	t.Helper()
	s, tables := analyse(t, request)
	tree, err := result.ReadCallTree(tables)
	must(t, err)
	queues, err := lanes.Read(tables, s.Ranks)
	must(t, err)
	a, err := profile.NewAccounts(s, tables, tree, queues)
	must(t, err)

	total := func(m metric.ID) float64 { return s.Totals[m.Name()] }
	equal := func(what string, got, want float64) {
		t.Helper()
		if math.Abs(got-want) > 1e-9*total(metric.Time) {
			t.Errorf("%s is %.9f s, want %.9f s", what, got, want)
		}
	}
	classes := map[string]float64{}
	for _, account := range []profile.Account{a.Threads, a.Streams} {
		var sum float64
		for _, c := range account.Classes {
			for _, p := range c.Parts {
				sum, classes[c.Title] = sum+p.Seconds, classes[c.Title]+p.Seconds
			}
		}
		equal("the sum of the parts", sum, account.Recorded+account.Between)
	}
	equal("the recorded time", a.Threads.Recorded+a.Streams.Recorded, total(metric.Time))
	equal("waiting", classes["waiting"], metric.Waiting(s.Totals))
	if request.Waits != job.ClassicWaits {
		equal("I/O", classes["I/O"], total(metric.IOTime)-total(metric.WaitFile))
	}
	if s.Unexplained != nil {
		equal("unexplained time", classes["unexplained"], s.Unexplained.Seconds)
	}
	if s.Teams == nil {
		equal("the threads' time outside regions", a.Threads.Between, 0)
	}
	return s, a
}

// parts words those of 10 ms or more.
func parts(a profile.Account) string {
	var words []string
	for _, c := range a.Classes {
		for _, p := range c.Parts {
			if p.Seconds >= 0.01 {
				words = append(words, fmt.Sprintf("%s: %s %.2f", c.Title, p.Title, p.Seconds))
			}
		}
	}
	return strings.Join(words, ", ")
}

func TestAccountsOfSimulatedPrograms(t *testing.T) {
	loop := sim.PragmaAt("app.c", 12)
	for name, c := range map[string]struct {
		sim.Program
		want string
	}{
		"messages": {sim.Program{Main: func(r *sim.Rank) {
			r.Work(solve, trace.Ticks(1+2*r.ID())*sim.Second)
			r.Allreduce(sim.World, 8)
		}}, "work: computing 4.00, waiting: all-to-all 2.00"},
		"files": {sim.Program{Main: func(r *sim.Rank) {
			r.Work(solve, sim.Second)
			r.Read(8, trace.Ticks(3*r.ID())*sim.Second)
			r.WriteAll(sim.World, 800, 2*sim.Second)
		}}, "work: computing 2.00, waiting: collective I/O 3.00, I/O: I/O 7.00"},
		"windows": {sim.Program{Main: func(r *sim.Rank) {
			r.Work(solve, trace.Ticks(1+r.ID())*sim.Second)
			r.Fence(sim.World)
		}}, "work: computing 3.00, waiting: fence 1.00"},
		// The master works for 1 s alone, and for 2 s beside a worker that has 5 s.
		"teams": {sim.Program{Threads: 2, Main: func(r *sim.Rank) {
			r.Work(solve, sim.Second)
			r.Parallel(loop, []int{1}, func(r *sim.Rank) { r.Work(descend, trace.Ticks(2+3*r.Thread())*sim.Second) })
			r.Barrier(sim.World)
		}}, "work: computing 16.00, waiting: implicit barrier 6.00, idle: idle threads 2.00"},
	} {
		t.Run(name, func(t *testing.T) {
			c.Ranks = 2
			truth, err := sim.Run(c.Program, t.TempDir())
			must(t, err)
			_, a := accountsOf(t, job.Request{Trace: truth.Trace, Waits: job.AllWaits})
			expect(t, "the parts", parts(a.Threads), c.want)
		})
	}
}

func TestOverheadOfTeamsIsNeitherWorkNorLost(t *testing.T) {
	loop := sim.PragmaAt("app.c", 12)
	truth, err := sim.Run(sim.Program{Ranks: 2, Threads: 3, ThreadOverhead: 100 * sim.Millisecond, Main: func(r *sim.Rank) {
		r.Enter(solve)
		r.Compute(sim.Second)
		r.Parallel(loop, []int{1, 2}, func(r *sim.Rank) { r.Work(descend, sim.Second) })
		r.Leave()
		r.Barrier(sim.World)
	}}, t.TempDir())
	must(t, err)
	s, a := accountsOf(t, job.Request{Trace: truth.Trace, Waits: job.AllWaits})
	expect(t, "the work", fmt.Sprintf("%.2f", a.Threads.Classes[0].Seconds), "8.00")
	expect(t, "the whole", fmt.Sprintf("%.2f", a.Threads.Recorded+a.Threads.Between), fmt.Sprintf("%.2f", 6*s.Runtime))
}

func TestAccountsOfRecordedRuns(t *testing.T) {
	for _, name := range []string{
		"recorded/zoo-8", "recorded/lulesh-omp-8x2", "recorded/rma-8", "pvm/uneven-tail.sddf", "awkward/killed-run",
		"pytorch/sim-needless-sync", "pytorch/gloo-slow-loader", "public/otf2/casita-cuda-streams",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, a := accountsOf(t, job.Request{Trace: testenv.Shared(t, "traces", name), Waits: job.AllWaits})
			if (s.GPUs != nil) != (a.Streams.Recorded > 0) {
				t.Errorf("the GPUs are %+v, and the streams have %v s", s.GPUs, a.Streams.Recorded)
			}
		})
	}
	t.Run("classic", func(t *testing.T) {
		accountsOf(t, job.Request{Trace: testenv.Shared(t, "traces", "recorded", "lulesh-omp-8x2"), Waits: job.ClassicWaits})
	})
}
