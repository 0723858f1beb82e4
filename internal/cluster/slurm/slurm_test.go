package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"longpole/internal/cluster/scratch"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stepWith sets only the given variables, whose names lack SLURM_.
func stepWith(t *testing.T, settings string) *Step {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SLURM") {
			t.Setenv(name, "")
		}
	}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("SLURM_"+name, value)
	}
	return FromEnvironment()
}

const fourTasks = "JOB_ID=7 STEP_ID=0 PROCID=0 NTASKS=4 STEP_NUM_TASKS=4 STEP_NUM_NODES=1 "

func TestOnlyAStepOfSeveralTasksFormsACluster(t *testing.T) {
	for where, settings := range map[string]string{
		"outside Slurm":          "",
		"in a batch script":      "JOB_ID=7 PROCID=0 NTASKS=4",
		"in the shell of salloc": "JOB_ID=7 PROCID=0 NTASKS=4 STEP_ID=4294967290",
		"in a step of one task":  fourTasks + "STEP_NUM_TASKS=1",
	} {
		if step := stepWith(t, settings); step != nil {
			t.Errorf("%s: %+v", where, step)
		}
	}
	if s := stepWith(t, fourTasks); !s.Leads() || s.ListenAddress() != "127.0.0.1" || s.DefaultScratch() != "" {
		t.Errorf("on one node: %+v", s)
	}
	t.Setenv("SCRATCH", "/shared")
	if s := stepWith(t, fourTasks+"PROCID=3 STEP_NUM_NODES=2"); s.Leads() || s.ListenAddress() != "0.0.0.0" || s.DefaultScratch() != "/shared" {
		t.Errorf("on two nodes: %+v", s)
	}
}

func TestShareOfTheAllocation(t *testing.T) {
	const uneven = "STEP_NUM_TASKS=14 STEP_NUM_NODES=4 STEP_TASKS_PER_NODE=4(x3),2 CPUS_ON_NODE=8 MEM_PER_NODE=3200 "
	for settings, want := range map[string]struct{ cores, mebibytes int }{
		"CPUS_ON_NODE=4":                   {1, 512},
		"CPUS_ON_NODE=64":                  {16, 1536},
		"CPUS_ON_NODE=2":                   {1, 512},
		"CPUS_ON_NODE=4 MEM_PER_CPU=100":   {1, 256},
		"CPUS_PER_TASK=2 MEM_PER_CPU=400":  {2, 600},
		"CPUS_PER_TASK=40 MEM_PER_NODE=0":  {32, 1536},
		uneven + "NODEID=2":                {2, 600},
		uneven + "NODEID=3":                {4, 1200},
		uneven + "STEP_TASKS_PER_NODE=odd": {2, 600},
	} {
		s := stepWith(t, fourTasks+settings)
		cores := s.cores(32)
		if memory := s.memory(cores, 8<<30, 0) >> 20; cores != want.cores || int(memory) != want.mebibytes {
			t.Errorf("%s: %d cores and %d MiB, want %v", settings, cores, memory, want)
		}
	}
}

func task(t *testing.T, number int, settings string) *Step {
	s := stepWith(t, fmt.Sprintf("%s %s PROCID=%d", fourTasks, settings, number))
	s.Patience = time.Second
	return s
}

func lead(t *testing.T, parent, settings string) *Leader {
	dir, err := scratch.NewWorkDir(parent)
	check(t, err)
	t.Cleanup(func() { check(t, dir.Close()) })
	leader, err := task(t, 0, settings).Lead(dir.Path(), zap.NewNop())
	check(t, err)
	t.Cleanup(leader.Close)
	return leader
}

func follow(t *testing.T, s *Step, parent string, offer Offer) <-chan error {
	ended := make(chan error, 1)
	go func() {
		f, err := s.Follow(t.Context(), parent, offer)
		if err == nil {
			err = f.Serve(t.Context(), func(ctx context.Context) error { <-ctx.Done(); return nil })
		}
		ended <- err
	}()
	return ended
}

func TestGathering(t *testing.T) {
	shared, private := t.TempDir(), t.TempDir()
	// An earlier run of the same step, whose server has since got another secret, and another step's.
	stale, other := lead(t, shared, ""), lead(t, shared, "STEP_ID=1")
	stale.secret = "old"
	for _, l := range []*Leader{stale, other} {
		path := filepath.Join(l.dir, l.step.invitationName())
		check(t, l.invite(path))
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("the invitation is not private: %v, %v", info, err)
		}
	}
	leader := lead(t, shared, "")
	joined := follow(t, task(t, 1, ""), shared, Offer{"a", 3, 50})
	differs := follow(t, task(t, 2, ""), shared, Offer{"b", 3, 10})
	blind := follow(t, task(t, 3, ""), private, Offer{"a", 3, 10})

	all, absent, err := leader.Gather(t.Context(), Offer{"a", 2, 100})
	if err != nil || all != (Offer{"a", 5, 50}) || !slices.Equal(absent, []int{3}) {
		t.Errorf("gathered %v without %v: %v", all, absent, err)
	}
	if _, err := nats.Connect(fmt.Sprint("127.0.0.1:", leader.host.Port())); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("connecting without the secret: %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(leader.dir, "step-*")); len(left) > 0 {
		t.Errorf("the secret is still in %v", left)
	}
	if err := <-differs; !errors.Is(err, ErrOtherWork) {
		t.Errorf("the task with other work: %v", err)
	}
	if err := <-blind; err == nil || !strings.Contains(err.Error(), "no sign of task 0 in "+private) {
		t.Errorf("the task that does not share the directory: %v", err)
	}
	leader.Close()
	check(t, <-joined)
}
