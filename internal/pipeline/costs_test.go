package pipeline

import (
	"context"
	"runtime"
	"testing"
	"time"

	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/result"
)

// slowWorkers claim that task i took i+1 seconds.
type slowWorkers struct{ Workers }

func (slowWorkers) Run(_ context.Context, tasks []Assignment, done func(Outcome) error) error {
	reply, err := encode(&answer[None]{})
	for i := 0; i < len(tasks) && err == nil; i++ {
		err = done(Outcome{Index: i, Answer: reply, CPU: time.Duration(i+1) * time.Second})
	}
	return err
}

func TestEachMomentOfTheCoordinatorCountsOnce(t *testing.T) {
	const spell = 10 * time.Millisecond
	spin := func() {
		for began := machine.ThreadCPU(); machine.ThreadCPU()-began < spell; {
			runtime.Gosched()
		}
	}
	j := &Job{TaskEnv: TaskEnv{Scratch: scratch.NewMemory(1<<20, nil)}, ID: "job", Workers: slowWorkers{}, Settings: Settings{Shards: 3}}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := machine.ThreadCPU()
	err := j.Metered(func() error {
		spin() // counts for the first stage
		_ = j.Timed(&Plan, func() error { return nil })
		if _, err := Tally.Run(t.Context(), j, None{}); err != nil {
			return err
		}
		spin() // a merge of the tally's answers
		return j.Timed(&Diagnose, func() error {
			_, err := Tally.Run(t.Context(), j, None{})
			spin()
			return err
		})
	})()
	costs, spent := j.Costs(), (machine.ThreadCPU() - began).Seconds()
	if err != nil || len(costs) != 3 {
		t.Fatal(costs, err)
	}
	var own float64
	for i, tasks := range []result.StageCost{{Stage: "plan", Tasks: 1}, {Stage: "tally", Tasks: 3, CPU: 12, Longest: 6, Rounds: 2}, {Stage: "diagnose", Tasks: 1}} {
		got := costs[i]
		cpu, longest := got.CPU-tasks.CPU, got.Longest-tasks.Longest
		if got.Stage != tasks.Stage || got.Tasks != tasks.Tasks || got.Rounds != tasks.Rounds || cpu < spell.Seconds() || max(cpu-longest, longest-cpu) > 1e-9 {
			t.Errorf("got %+v, want %+v and %v of the coordinator's", got, tasks, spell)
		}
		own += cpu
	}
	if own > spent {
		t.Errorf("the stages have %g s of the coordinator's %g s", own, spent)
	}
}
