package hybrid

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/result"
)

// program repeats a serial section, a parallel loop and a barrier of all ranks.
type program struct {
	ranks, threads, steps int
	serial                func(rank int) int
	// late is how long after the fork a thread starts.
	work, late func(rank, thread int) int
}

func uniform(time int) func(int, int) int { return func(int, int) int { return time } }

func balanced() program {
	return program{ranks: 3, threads: 4, steps: 5, serial: func(int) int { return 0 }, work: uniform(1000), late: uniform(0)}
}

// simulate returns the scripts of a run and its length.
func (p program) simulate() (scripts [][]string, now int) {
	words := make([][]strings.Builder, p.ranks)
	var members []string
	for thread := range p.threads {
		members = append(members, fmt.Sprint(thread))
	}
	for rank := range words {
		words[rank] = make([]strings.Builder, p.threads)
		words[rank][0].WriteString("0 +main ")
	}
	for range p.steps {
		last := now
		for rank, threads := range words {
			fork, join := now+p.serial(rank), 0
			fmt.Fprintf(&threads[0], "+assemble +insert %d -insert %d -assemble fork ", now+p.serial(rank)*2/5, fork)
			for i := range threads {
				join = max(join, fork+p.late(rank, i)+p.work(rank, i))
			}
			for i := range threads {
				begin := fork + p.late(rank, i)
				fmt.Fprintf(&threads[i], "%d begin=%s +par +for %d +ibar %d -ibar -for -par end ", begin, strings.Join(members, ","), begin+p.work(rank, i), join)
			}
			threads[0].WriteString("join +MPI_Barrier ")
			last = max(last, join)
		}
		now = last + 1
		for rank := range words {
			fmt.Fprintf(&words[rank][0], "%d synced -MPI_Barrier ", now)
		}
	}
	for _, threads := range words {
		scripts = append(scripts, nil)
		for i := range threads {
			scripts[len(scripts)-1] = append(scripts[len(scripts)-1], threads[i].String())
		}
	}
	return scripts, now
}

func (p program) analyse(t *testing.T) outcome {
	t.Helper()
	scripts, _ := p.simulate()
	return run(t, job.Request{Trace: write(t, scripts...)})
}

// expectFinding compares a finding's gain with a second simulation, of the program with the fix made.
func expectFinding(t *testing.T, p, fixed program, kind, place string, ranks ...int) result.Finding {
	t.Helper()
	o := p.analyse(t)
	at := slices.IndexFunc(o.Findings, func(f result.Finding) bool { return f.Kind == kind })
	if at < 0 {
		t.Fatalf("no %s among %+v", kind, o.Findings)
	}
	_, after := fixed.simulate()
	f, gain := o.Findings[at], o.Runtime-float64(after)
	if strings.Join(f.CallPath, "/") != place || !slices.Equal(f.Ranks, ranks) || math.Abs(f.Gain-gain) > 1e-3*gain {
		t.Errorf("got %+v, want a gain of %v at %s on %v", f, gain, place, ranks)
	}
	return f
}

func TestThreadImbalance(t *testing.T) {
	for _, ranks := range [][]int{{0}, {0, 1, 2}} {
		p, fixed := balanced(), balanced()
		p.ranks, fixed.ranks = len(ranks), len(ranks)
		p.work = func(rank, thread int) int { return 1000 + []int{-200, -200, 600, -200}[thread]*(2+rank)/2 }
		if f := expectFinding(t, p, fixed, "thread-imbalance", "main/par/for", ranks...); !strings.Contains(f.Evidence, "Thread 2 has the most") {
			t.Errorf("the evidence is %q", f.Evidence)
		}
	}
}

func TestGainEndsWhereAnotherRankTakesOver(t *testing.T) {
	p, fixed := balanced(), balanced()
	fixed.work = func(rank, _ int) int { return []int{1000, 1400, 1000}[rank] }
	p.work = func(rank, thread int) int {
		if rank == 0 {
			return []int{800, 800, 1600, 800}[thread]
		}
		return fixed.work(rank, thread)
	}
	expectFinding(t, p, fixed, "thread-imbalance", "main/par/for", 0)
}

func TestSerialSection(t *testing.T) {
	p, fixed := balanced(), balanced()
	p.serial, fixed.serial = func(int) int { return 800 }, func(int) int { return 800 / 4 }
	if f := expectFinding(t, p, fixed, "serial-section", "main/assemble", 0, 1, 2); !f.UpperBound || f.Cost != 800*5*3*3 {
		t.Errorf("got %+v", f)
	}
}

func TestBalancedTeamsGetTheAllClear(t *testing.T) {
	if o := balanced().analyse(t); len(o.Faults())+len(o.Caveats) > 0 || !strings.Contains(o.Verdict, "nothing worth fixing") {
		t.Errorf("got %+v, %q and %q", o.Findings, o.Verdict, o.Caveats)
	}
}

func TestLateStartIsNoImbalance(t *testing.T) {
	p := balanced()
	p.late = func(_, thread int) int { return 400 * thread }
	o := p.analyse(t)
	if len(o.Faults()) > 0 || !strings.Contains(o.Verdict, "not used well") || len(o.Caveats) != 1 || !strings.Contains(o.Caveats[0], "overhead") {
		t.Errorf("got %+v, %q and %q", o.Findings, o.Verdict, o.Caveats)
	}
}
