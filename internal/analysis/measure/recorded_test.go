package measure_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"longpole/internal/job"
	"longpole/internal/testing/testenv"
)

func TestProbesOfARecordedProgram(t *testing.T) {
	dir, root, mpicc := t.TempDir(), testenv.Root(t), testenv.Program(t, "mpicc.mpich")
	program, recording := filepath.Join(dir, "probes"), filepath.Join(dir, "run")
	for _, command := range [][]string{
		{mpicc, "-I", filepath.Join(root, "internal/record"), "-o", program, "testdata/probes.c"},
		{
			testenv.Longpole(t), "record", "--no-analyze", "--cc", mpicc, "--cache", filepath.Join(dir, "cache"), "-o", recording,
			"--", testenv.Program(t, "mpiexec.mpich"), "-n", "2", program,
		},
	} {
		if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	example, err := os.ReadFile(filepath.Join(root, "examples", "metrics", "bytes-per-iteration.metrics"))
	if err != nil {
		t.Fatal(err)
	}
	summary := analyse(t, job.Request{Trace: recording, Shards: 2, Metrics: string(example) + `
per time_step
last_residual = probe("residual").on(1)
per run
delayed = at("received").on(1) - at("sent").on(0) > 0.004`}, 0)
	var got string
	for _, m := range summary.Metrics {
		got += m.Name
		for _, p := range m.Steps {
			got += fmt.Sprintf(" %d:%v", p.First, p.Value)
		}
		got += "\n"
	}
	const want = `bytes_per_iteration 0:100 1:200 2:300 3:400 4:500 5:600
last_residual 1:0.5 2:0.125 3:0.03125
delayed 0:1 1:1 2:1 3:1 4:1 5:1
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
