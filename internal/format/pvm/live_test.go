package pvm_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "longpole/internal/format/split/splittest" //nolint:revive // The tests read better.
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/testing/testenv"
)

// record follows docs/inputs.md, with a virtual machine of its own on loopback.
func record(t *testing.T, program string) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*time.Minute)
	defer cancel()
	dir, console := t.TempDir(), exec.CommandContext(ctx, testenv.Program(t, "pvm"), "-nlocalhost", "hosts")
	if out, err := exec.Command("cc", "-o", filepath.Join(dir, program), "testdata/"+program+".c", "-lgpvm3", "-lpvm3").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	Must(t, os.WriteFile(filepath.Join(dir, "hosts"), []byte("localhost ep="+dir+":/usr/bin\n"), 0o600))
	console.Dir, console.Env = dir, append(os.Environ(), "PVM_ALLOW_ROOT=1", "PVM_TMP="+dir, "HOME="+dir)
	commands, err := console.StdinPipe()
	Must(t, err)
	answers, err := console.StdoutPipe()
	Must(t, err)
	console.Stderr = console.Stdout
	// Halting also ends the daemon, which killing the console would not.
	halt := func() error { _, err := io.WriteString(commands, "halt\n"); return err }
	console.Cancel, console.WaitDelay = halt, 10*time.Second
	Must(t, console.Start())
	defer func() { _, _ = halt(), console.Wait() }() // The console ends by a signal.
	_, err = io.WriteString(commands, "trace xpvm\ntrace + reduce gather scatter setcontext\nspawn -@run.sddf -> "+program+"\n")
	Must(t, err)
	var said strings.Builder
	for lines := bufio.NewScanner(answers); !strings.Contains(said.String(), "Trace File Complete"); said.WriteString(lines.Text() + "\n") {
		if !lines.Scan() {
			t.Fatalf("the console ended early:\n%s", &said)
		}
	}
	return filepath.Join(dir, "run.sddf")
}

func TestLive(t *testing.T) {
	t.Parallel()
	s := Analyse(t, job.Request{Trace: record(t, "tour")})
	// On a busy machine, the fourth task may be killed before its first call.
	if s.Ranks < 3 || s.Spawned != s.Ranks-1 || s.Messages != 2 || len(s.Warnings) > 0 {
		t.Errorf("%d tasks, %d of them spawned, %d messages, and %v", s.Ranks, s.Spawned, s.Messages, s.Warnings)
	}
	if !slices.ContainsFunc(s.Waits, func(h result.Hotspot) bool { return h.Metric == "early_reduce" && h.CallPath[1] == "pvm_gather" }) {
		t.Errorf("nobody waits in pvm_gather: %v", s.Waits)
	}
	Near(t, "the critical path", s.Totals["critical_path"], s.Runtime, 1e-9)
}
