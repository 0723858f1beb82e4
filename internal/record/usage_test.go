package record_test

import (
	"testing"
	"time"
)

func TestStartUpShutDownAndCores(t *testing.T) {
	t.Parallel()
	command := openMPI.launch(t, 1, openMPI.compile(t, "testdata/usage.c", "-O2", "-pthread"))
	began := time.Now()
	s := recordRun(t, openMPI, command)
	whole := time.Since(began).Seconds()
	s.load()
	summary := s.analyze(s.dir)
	if summary.StartUp == nil || summary.ShutDown == nil || summary.Cores == nil {
		t.Fatalf("got %+v and %+v", summary.Outside, summary.Cores)
	}
	if up, down := *summary.StartUp, *summary.ShutDown; up < 0.29 || down < 0.2 || up+summary.Runtime+summary.InitAndFinalize+down > whole {
		t.Errorf("start-up takes %v s and shut-down %v s of %v s", up, down, whole)
	}
	if c := *summary.Cores; c.Threads != 2 || c.CPUs != 1 || c.CPUTime < 0.19 || c.CPUTime > 1.1*summary.Runtime || c.Waited < 0.05 || c.Switches == 0 {
		t.Errorf("got %+v in a run of %v s", c, summary.Runtime)
	}
}
