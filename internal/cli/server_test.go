package cli

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"longpole/internal/testing/testenv"
)

// The tokens that the scripts know as $ADA, $BOB and $OPS.
const adaToken, bobToken, opsToken = "ada-0123456789abcdef", "bob-0123456789abcdef", "ops-0123456789abcdef"

// serveUsers runs a service until the test ends, and returns its URL.
func (u user) serveUsers(flags ...string) string {
	tokens := filepath.Join(u.t.TempDir(), "tokens")
	check(u.t, os.WriteFile(tokens, []byte("ada "+adaToken+"\nbob "+bobToken+"\nops "+opsToken+" admin\n"), 0o600))
	cmd := exec.Command("longpole", append([]string{"serve", "--listen=127.0.0.1:0", "--tokens", tokens, "--store", u.store}, flags...)...)
	cmd.Env = []string{"TMPDIR=" + u.tmp}
	out, err := cmd.StdoutPipe()
	check(u.t, err)
	check(u.t, cmd.Start())
	u.t.Cleanup(func() {
		check(u.t, cmd.Process.Signal(syscall.SIGTERM))
		check(u.t, cmd.Wait())
	})
	return strings.Fields(readUntil(u.t, bufio.NewReader(out), "\n"))[1]
}

// same ARGS... wants the same output from longpole through the server, and on the store called copy.
func sameOnCopy(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("longpole", args...))
	served := ts.ReadFile("stdout")
	ts.Check(ts.Exec("longpole", append(args, "--store=copy")...))
	if stored := ts.ReadFile("stdout"); served != stored || served == "" {
		ts.Fatalf("the server gives %d bytes, and the store %d that differ", len(served), len(stored))
	}
}

// runOnServer runs the scripts in testdata/server/DIR as ada, on a service of their own.
func runOnServer(t *testing.T, dir string, host user, flag string, variables ...string) {
	t.Parallel()
	url := host.serveUsers("--trace-root", example(t), flag)
	runScripts(t, filepath.Join("server", dir), append(variables, "EXAMPLE="+example(t), "SERVED="+host.store,
		"LONGPOLE_SERVER="+url, "LONGPOLE_TOKEN="+adaToken, "ADA="+adaToken, "BOB="+bobToken, "OPS="+opsToken)...)
}

func TestEveryCommandThroughAServer(t *testing.T) {
	runOnServer(t, "commands", newUser(t), "--workers=2")
}

func TestCancelThroughAServer(t *testing.T) { runOnServer(t, "no-workers", newUser(t), "--workers=0") }

func TestUploadsThroughAServer(t *testing.T) {
	runOnServer(t, "uploads", newUser(t), "--max-upload=8MiB")
}

func TestParaverThroughAServer(t *testing.T) {
	runOnServer(t, "paraver", newUser(t), "--scratch=jetstream", "PARAVER="+testenv.Shared(t, "traces", "public", "paraver", "epoch"))
}

func TestStoreOfFormat1ThroughAServer(t *testing.T) {
	host, fixture := newUser(t), filepath.Join(testenv.Root(t), "storage", "testdata", "format-1")
	check(t, os.CopyFS(host.store, os.DirFS(filepath.Join(fixture, "store"))))
	runOnServer(t, "format-1", host, "--workers=0", "FIXTURE="+fixture)
}

func TestTasksOfAStepSubmitOneJob(t *testing.T) {
	u := newUser(t)
	at := []string{"--server", newUser(t).serveUsers("--trace-root", example(t)), "--token", adaToken}
	tasks, reports := u.step(3, append(at, "analyze", example(t))...), 0
	u.start(tasks)
	for _, task := range tasks {
		check(t, task.Wait())
		reports += strings.Count(task.stdout.String(), "Stored as job")
	}
	if listed := u.output(append(at, "jobs")...); reports != 1 || strings.Count(listed, " ada ") != 1 {
		t.Errorf("%d tasks printed a report, and the jobs are\n%s", reports, listed)
	}
}
