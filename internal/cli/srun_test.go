package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"longpole/internal/result"
)

// stepTask is a process with the variables that srun sets.
type stepTask struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func (u user) step(count int, args ...string) []*stepTask {
	tasks := make([]*stepTask, count)
	for i := range tasks {
		task := &stepTask{Cmd: u.command(args...)}
		task.Env = append(task.Env, strings.Fields(fmt.Sprintf("SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=%d SLURM_NODEID=0 SLURM_STEP_NUM_NODES=1 "+
			"SLURM_NTASKS=%[2]d SLURM_STEP_NUM_TASKS=%[2]d SLURM_STEP_TASKS_PER_NODE=%[2]d SLURM_CPUS_ON_NODE=%[2]d", i, count))...)
		task.Stdout, task.Stderr, tasks[i] = &task.stdout, &task.stderr, task
	}
	return tasks
}

func (u user) start(tasks []*stepTask) {
	for _, task := range slices.Backward(tasks) {
		check(u.t, task.Start())
	}
}

// await checks the exit statuses, that a task which succeeds beside the first is silent, and that nothing is left.
func (u user) await(tasks []*stepTask, statuses ...int) {
	u.t.Helper()
	for i, task := range tasks {
		_ = task.Wait()
		if got := task.ProcessState.ExitCode(); got != statuses[i] || i > 0 && got == exitDone && task.stdout.Len()+task.stderr.Len() > 0 {
			u.t.Errorf("task %d ended with %d, want %d; it printed %q and %q", i, got, statuses[i], &task.stdout, &task.stderr)
		}
	}
	if left := u.temporaryFiles(); len(left) > 0 {
		u.t.Errorf("left behind: %v", left)
	}
}

func TestTasksOfAStepShareOneJob(t *testing.T) {
	u := newUser(t)
	tasks := u.step(3, "analyze", example(t), "--json")
	u.start(tasks)
	u.await(tasks, exitDone, exitDone, exitDone)
	var together, alone result.Summary
	var jobs []any
	check(t, json.Unmarshal(tasks[0].stdout.Bytes(), &together))
	check(t, json.Unmarshal([]byte(u.output("jobs", "--json")), &jobs))

	batch := u.command("analyze", example(t), "--json", "--shards", "3")
	batch.Env = append(batch.Env, "SLURM_JOB_ID=7", "SLURM_NTASKS=3", "SLURM_PROCID=0")
	out, err := batch.Output()
	check(t, err)
	check(t, json.Unmarshal(out, &alone))
	if len(jobs) != 1 || together.Shards != 3 || !reflect.DeepEqual(together.Totals, alone.Totals) {
		t.Errorf("%d jobs, %d shards, and totals %v; a batch script alone gets %v", len(jobs), together.Shards, together.Totals, alone.Totals)
	}
}

// The tasks inherit SLURM_PTY_PORT in each case, and no process has the test's own terminal.
func TestStepsAndShellsOfAnInteractiveAllocation(t *testing.T) {
	for name, c := range map[string]struct {
		terminal bool
		script   string
		tasks    int
	}{
		"srun typed in the shell":     {false, `export SLURM_TASK_PID=$$; "$0" "$@"; exit`, 2},
		"longpole typed in the shell": {true, `export SLURM_TASK_PID=$$; "$0" "$@" </dev/null; exit`, 1},
		"srun --pty longpole":         {true, `export SLURM_TASK_PID=$$; exec "$0" "$@"`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			tasks := u.step(2, "analyze", example(t))[:c.tasks]
			for _, task := range tasks {
				task.Path, task.Args = "/bin/sh", append([]string{"sh", "-c", c.script, task.Path}, task.Args[1:]...)
				task.Env, task.SysProcAttr = append(task.Env, "SLURM_PTY_PORT=40000"), &syscall.SysProcAttr{Setsid: true}
			}
			if c.terminal {
				master, terminal, err := pty.Open()
				check(t, err)
				defer func() { check(t, errors.Join(master.Close(), terminal.Close())) }()
				tasks[0].Stdin, tasks[0].SysProcAttr.Setctty = terminal, true
			}
			u.start(tasks)
			u.await(tasks, exitDone, exitDone)
			var jobs []any
			if check(t, json.Unmarshal([]byte(u.output("jobs", "--json")), &jobs)); len(jobs) != 1 {
				t.Errorf("%d jobs", len(jobs))
			}
		})
	}
}

func TestOnlyTheFirstTaskReportsAFailure(t *testing.T) {
	u := newUser(t)
	tasks := u.step(2, "analyze", "/no/such/trace")
	u.start(tasks)
	u.await(tasks, exitFailed, exitDone)
	if said := tasks[0].stderr.String(); !strings.Contains(said, "/no/such/trace: file does not exist") {
		t.Errorf("task 0 said %q", said)
	}
}

func TestSignalsInAStep(t *testing.T) {
	for _, c := range []struct {
		task     int
		signal   syscall.Signal
		statuses []int
	}{
		{0, syscall.SIGKILL, []int{-1, exitFailed}},
		{0, syscall.SIGTERM, []int{exitFailed, exitDone}},
		{1, syscall.SIGKILL, []int{exitDone, -1}},
	} {
		u := newUser(t)
		store, tasks := u.lockStore(), u.step(2, "analyze", example(t), "--verbose")
		tasks[1].Args, tasks[0].Stderr = tasks[1].Args[:3], nil
		log, err := tasks[0].StderrPipe()
		check(t, err)
		u.start(tasks)
		readUntil(t, bufio.NewReader(log), "waiting for another longpole process")
		check(t, tasks[c.task].Process.Signal(c.signal))
		if c.task > 0 {
			check(t, store.Close())
		}
		u.await(tasks, c.statuses...)
		if c.task == 0 {
			check(t, store.Close())
		}
		if said := tasks[1].stderr.String(); c.statuses[1] == exitFailed && !strings.Contains(said, "task 0 was killed") {
			t.Errorf("task 1 said %q", said)
		}
	}
}
