package main

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"longpole/internal/testing/testenv"
)

// The other cases, and all that is timed, are for `loadtest apps`.
func TestARealApplication(t *testing.T) {
	testenv.Program(t, "mpirun.openmpi")
	if exec.Command("/usr/bin/python3", "-c", "import h5py, mpi4py").Run() != nil {
		testenv.Missing(t, "Debian's python3-h5py-mpi and python3-mpi4py")
	}
	b := appBench{newBench(options{longpole: testenv.Longpole(t)}, io.Discard)}
	b.work = t.TempDir()
	if err := os.CopyFS(b.work, appFiles); err != nil {
		t.Fatal(err)
	}
	// On a busy machine the first finding may be that the ranks shared cores, and rank 1 may be held up as it passes through the function.
	quick := app{first: ".", has: []string{`"title": "checkpoint \(heat.py:20\), in libz, (runs only )?on rank 0`, `"count": 100,`}}
	r, err := b.record("checkpoint")
	if err != nil {
		t.Fatal(err)
	}
	if wrong := quick.wrong(&r); wrong != "" {
		t.Errorf("%s, in %s", wrong, r.report)
	}
}
