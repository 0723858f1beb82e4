package hybrid

import (
	"strings"
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
	"longpole/internal/text"
	"longpole/internal/view/report"
)

// documented is the example in docs/openmp.md.
var documented = []string{
	"0 +main +MPI_Init 10 -MPI_Init +setup 30 -setup +solve fork 32 begin=0,1 +par 52 +ibar 74 -ibar -par end 75 join -solve " +
		"+MPI_Barrier 90 synced -MPI_Barrier +MPI_Finalize 99 -MPI_Finalize -main",
	"36 begin=0,1 +par 72 +ibar 74 -ibar -par end",
}

func TestDocumentedExample(t *testing.T) {
	o := run(t, job.Request{Trace: write(t, documented)})
	o.expect(t, map[metric.ID]cells{
		metric.WaitImplicitBarrier: {"main/solve/par/ibar@0.0": 20},
		metric.IdleThreads:         {"main/setup@0.1": 20, "main/MPI_Barrier@0.1": 15},
		metric.ThreadOverhead:      {"main/solve@0.0": 3, "main/solve@0.1": 7, "main/solve/par/ibar@0.0": 2, "main/solve/par/ibar@0.1": 2},
		metric.ThreadImbalance:     {"main/solve/par/ibar@0.1": 8},
	})
	o.expectTotals(t, map[string]float64{
		metric.ParallelEfficiency: 65.0 / 80, metric.HybridEfficiency: 76.0 / 160, metric.ThreadEfficiency: 76.0 / 130,
		metric.ThreadSerialEfficiency: 110.0 / 130, metric.ThreadLoadBalance: 90.0 / 110, metric.ThreadOverheadEfficiency: 76.0 / 90,
	})
	if len(o.NotAnalysed) > 0 {
		t.Errorf("not analysed: %v", o.NotAnalysed)
	}
	page := strings.Join(strings.Fields(report.Brief(o.Summary, text.Style{})), " ")
	for _, words := range []string{"efficiency 48%", "idle threads", "implicit barrier"} {
		if !strings.Contains(page, words) {
			t.Errorf("the report lacks %q:\n%s", words, page)
		}
	}
}

func TestWindowAndPhase(t *testing.T) {
	path := write(t, documented)
	run(t, job.Request{Trace: path, Window: &job.Window{From: 25, To: 60}}).expect(t, map[metric.ID]cells{
		metric.WaitImplicitBarrier: {"main/solve/par/ibar@0.0": 8},
		metric.IdleThreads:         {"main/setup@0.1": 5},
		metric.ThreadOverhead:      {"main/solve@0.0": 2, "main/solve@0.1": 6},
	})
	// The worker's own call paths do not pass through the phase, but its team's does.
	run(t, job.Request{Trace: path, Phase: "solve"}).expectTotals(t, map[string]float64{
		metric.IdleThreads.Name(): 0, metric.ThreadOverhead.Name(): 14, metric.HybridEfficiency: 56.0 / 90, metric.ThreadSerialEfficiency: 1,
	})
}

func TestWorkedExamples(t *testing.T) {
	const start, finish = "0 +main fork begin=0,1 +par ", " -par end join -main"
	for name, c := range map[string]struct {
		threads []string
		want    map[metric.ID]cells
		blind   float64
	}{
		"barriers that cancel out, reached through different functions": {
			threads: []string{start + "2 +bar 10 -bar 18 +ibar -ibar" + finish, "0 begin=0,1 +par 10 +f +bar -bar -f 12 +ibar 18 -ibar -par end"},
			want: map[metric.ID]cells{
				metric.WaitExplicitBarrier: {"main/par/bar@0.0": 8}, metric.WaitImplicitBarrier: {"main/par/ibar@0.1": 6},
				metric.ThreadImbalance: {"main/par/f/bar@0.1": 4, "main/par/ibar@0.0": 3},
			},
		},
		"a critical section, which is no imbalance": {
			threads: []string{start + "2 +crit 9 get=5,2 14 free=5,2 -crit +ibar -ibar" + finish, "0 begin=0,1 +par +crit 1 get=5,1 8 free=5,1 -crit +ibar 14 -ibar -par end"},
			want: map[metric.ID]cells{
				metric.WaitCritical: {"main/par/crit@0.0": 6}, metric.WaitImplicitBarrier: {"main/par/ibar@0.1": 6},
				metric.ThreadOverhead: {"main/par/crit@0.0": 1, "main/par/crit@0.1": 1},
			},
		},
		"a nested lock, another lock and a test": {
			threads: []string{
				start + "+omp_set_lock get=1,1 -omp_set_lock 1 +omp_set_lock get=1,1 -omp_set_lock 3 free=1,1 7 free=1,1 8 +omp_test_lock 10 get=1,3 -omp_test_lock +ibar -ibar" + finish,
				"0 begin=0,1 +par +omp_set_lock 1 get=2,2 -omp_set_lock 2 +omp_set_lock 7 get=1,2 -omp_set_lock 9 free=1,2 10 +ibar -ibar -par end",
			},
			want: map[metric.ID]cells{
				metric.WaitLock:       {"main/par/omp_set_lock@0.1": 5},
				metric.ThreadOverhead: {"main/par/omp_set_lock@0.1": 1, "main/par/omp_test_lock@0.0": 2},
			},
		},
		"a critical section without records of its lock": {
			threads: []string{start + "+crit 4 -crit +ibar -ibar" + finish, "0 begin=0,1 +par 4 +ibar -ibar -par end"},
			want:    map[metric.ID]cells{},
			blind:   4,
		},
		"tasks in a barrier": {
			threads: []string{start + "+taskwait 1 -taskwait 9 +ibar 12 -ibar" + finish, "0 begin=0,1 +par +ibar 2 +task 10 -task 12 -ibar -par end"},
			want: map[metric.ID]cells{
				metric.WaitImplicitBarrier: {"main/par/ibar@0.0": 1}, metric.ThreadOverhead: {"main/par/ibar@0.0": 2, "main/par/ibar@0.1": 2},
			},
			blind: 1 + 2,
		},
		"a member that never arrives": {
			threads: []string{start + "1 +ibar 5 -ibar" + finish, "0 begin=0,1 +par 5 +f"},
			want:    map[metric.ID]cells{},
			blind:   4 + 5,
		},
		"no records of barriers": {
			threads: []string{start + "3" + finish, "0 begin=0,1 +par 3 -par end"},
			want:    map[metric.ID]cells{},
			blind:   6,
		},
		"a team of one, and a thread of no team": {
			threads: []string{start + "2 +ibar -ibar -par end join fork begin=0 +par2 +ibar -ibar 9 -par2 end join -main", "0 begin=0,1 +par 2 +ibar -ibar -par end", "0 +listen 9 -listen"},
			want:    map[metric.ID]cells{metric.LimitedParallelism: {"main@0.1": 7}},
		},
		"a nested team": {
			threads: []string{
				start + "10 +ibar -ibar" + finish,
				"0 begin=0,1 +par 4 +f fork begin=1,2 +par2 10 +ibar2 -ibar2 -par2 end join -f +ibar -ibar -par end",
				"4 begin=1,2 +par2 6 +ibar2 10 -ibar2 -par2 end",
			},
			want: map[metric.ID]cells{
				metric.WaitImplicitBarrier: {"main/par/f/par2/ibar2@0.2": 4}, metric.ThreadImbalance: {"main/par/f/par2/ibar2@0.1": 2},
				metric.LimitedParallelism: {"main@0.2": 4},
			},
		},
		"no records of teams": {threads: []string{"0 +par 1 +ibar 3 -ibar -par", "0 +par 3 +ibar -ibar -par"}, blind: 6},
		"one thread":          {threads: []string{"0 fork begin=0 +par 1 +ibar 3 -ibar +taskwait 4 -taskwait -par end join"}, blind: 1},
	} {
		t.Run(name, func(t *testing.T) {
			o := run(t, job.Request{Trace: write(t, c.threads)})
			o.expect(t, c.want)
			if o.blind() != c.blind || (o.Teams != nil) != (c.want != nil) || metric.HasTeams(o.Totals) != (c.want != nil) {
				t.Errorf("%v s are not analysed, want %v; the teams are %v", o.blind(), c.blind, o.Teams)
			}
		})
	}
}
