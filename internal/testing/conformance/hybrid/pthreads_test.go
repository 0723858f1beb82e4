package hybrid

import (
	"testing"

	"longpole/internal/job"
	"longpole/internal/metric"
)

func TestWorkedExamplesOfPOSIXThreads(t *testing.T) {
	const team, teamEnd = "0 +main fork begin=0,1 +par ", " -par end join -main"
	for name, c := range map[string]struct {
		threads []string
		want    map[metric.ID]cells
		blind   float64
	}{
		"a thread goes on from its creator's path, and the join is idle": {
			threads: []string{
				"0 +main +setup 2 +pthread_create create=1 3 -pthread_create -setup +pthread_join 10 wait=1 -pthread_join -main",
				"4 start=1 +work 9 -work stop=1",
			},
			want: map[metric.ID]cells{
				metric.ThreadIdle: {"main/pthread_join@0.0": 7},
				metric.CriticalPath: {
					"main/setup@0.0": 2, "@0.1": 2, "main/setup/work@0.1": 5, "main/pthread_join@0.0": 1,
				},
			},
		},
		"only the same mutex counts": {
			threads: []string{
				"0 +main 1 +pthread_mutex_lock 8 lock=1 -pthread_mutex_lock -main",
				"0 +hold 5 -hold +pthread_mutex_unlock unlock=1 -pthread_mutex_unlock",
				"0 +other 7 -other +pthread_mutex_unlock unlock=2 -pthread_mutex_unlock",
			},
			want: map[metric.ID]cells{metric.WaitMutex: {"main/pthread_mutex_lock@0.0": 4}, metric.DelayShortTerm: {"hold@0.1": 4}},
		},
		"without ids, two threads could be the cause": {
			threads: []string{
				"0 +main 1 +pthread_mutex_lock 8 -pthread_mutex_lock -main",
				"0 +hold 5 -hold +pthread_mutex_unlock -pthread_mutex_unlock",
				"0 +other 7 -other +pthread_mutex_unlock -pthread_mutex_unlock",
			},
			want:  map[metric.ID]cells{metric.WaitMutex: {}},
			blind: 7,
		},
		"a wait that times out and goes on is one, and ends at the unlock after the signal": {
			threads: []string{
				"0 +main +pthread_cond_timedwait unlock=1 3 lock=1 -pthread_cond_timedwait +pthread_cond_timedwait unlock=1 7 lock=1 -pthread_cond_timedwait -main",
				"0 +make 4 -make +pthread_mutex_lock lock=1 -pthread_mutex_lock +pthread_cond_signal -pthread_cond_signal +log 6 -log " +
					"+pthread_mutex_unlock unlock=1 -pthread_mutex_unlock",
			},
			want: map[metric.ID]cells{
				metric.ThreadIdle:   {"main/pthread_cond_timedwait@0.0": 7},
				metric.CriticalPath: {"make@0.1": 4, "log@0.1": 2, "main/pthread_cond_timedwait@0.0": 1},
			},
		},
		"with no signal, a pool's thread is idle and the main one's time is not explained": {
			threads: []string{
				"0 +main +pthread_cond_wait unlock=1 3 lock=1 -pthread_cond_wait -main",
				"0 +pthread_cond_wait unlock=2 2 lock=2 -pthread_cond_wait",
			},
			want:  map[metric.ID]cells{metric.ThreadIdle: {"pthread_cond_wait@0.1": 2}},
			blind: 3,
		},
		"a task waits for its creation, and taskwait for its end": {
			threads: []string{
				team + "+plan 2 -plan +create -create 3 +taskwait 9 -taskwait +ibar -ibar" + teamEnd,
				"0 begin=0,1 +par +ibar 2 +task 9 -task -ibar -par end",
			},
			want: map[metric.ID]cells{
				metric.WaitTasks:    {"main/par/ibar@0.1": 2, "main/par/taskwait@0.0": 6},
				metric.CriticalPath: {"main/par/plan@0.0": 2, "main/par/ibar/task@0.1": 7},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := run(t, job.Request{Trace: write(t, c.threads)})
			for id, want := range c.want {
				o.expectCells(t, id, want)
			}
			if o.blind() != c.blind {
				t.Errorf("%v s are not analysed, want %v", o.blind(), c.blind)
			}
		})
	}
}

// The trace is that of testdata/hands.c, and the times are those that otf2-print shows.
func TestPOSIXThreadsOfEZTrace(t *testing.T) {
	o := run(t, job.Request{Trace: "testdata/eztrace-pthread"})
	o.expectCells(t, metric.WaitThreadBarrier, cells{"Working/pthread_barrier_wait@0.1": (22304196 - 17857119) / 1e9})
	o.expectCells(t, metric.ThreadIdle, cells{
		"Working/pthread_cond_wait@0.0": (22291757 - 331173) / 1e9,
		"Working/sem_wait@0.0":          (25538099 - 22333490) / 1e9,
		"Working/pthread_join@0.0":      (30543164 - 25549486) / 1e9,
	})
}
