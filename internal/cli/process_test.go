package cli

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"go.uber.org/zap"

	"longpole/internal/text"
	"longpole/storage"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// user runs commands with a store and a temporary directory of their own.
type user struct {
	t          *testing.T
	store, tmp string
}

func newUser(t *testing.T) user { return user{t, t.TempDir(), t.TempDir()} }

// command is killed if it hangs.
func (u user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), time.Minute)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "longpole", args...)
	cmd.Env = []string{"LONGPOLE_STORE=" + u.store, "TMPDIR=" + u.tmp, "TERM=xterm"}
	return cmd
}

func (u user) output(args ...string) string {
	u.t.Helper()
	out, err := u.command(args...).Output()
	check(u.t, err)
	return string(out)
}

// lockStore keeps an analysis from ending until the store is closed.
func (u user) lockStore() *storage.Store {
	store, err := storage.Open(u.t.Context(), u.store, zap.NewNop())
	check(u.t, err)
	return store
}

func (u user) temporaryFiles() []os.DirEntry {
	list, err := os.ReadDir(u.tmp)
	check(u.t, err)
	return list
}

func (u user) interrupt(cmd *exec.Cmd, signal os.Signal) {
	u.t.Helper()
	check(u.t, cmd.Process.Signal(signal))
	_ = cmd.Process.Signal(signal) // As timeout(1) does. The process may be gone already.
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitFailed {
		u.t.Errorf("after %v: %v, want exit status %d", signal, err, exitFailed)
	}
	if left := u.temporaryFiles(); len(left) > 0 {
		u.t.Errorf("after %v, left behind: %v", signal, left)
	}
}

func readUntil(t *testing.T, r *bufio.Reader, wanted string) string {
	t.Helper()
	var seen []byte
	for !bytes.HasSuffix(seen, []byte(wanted)) {
		b, err := r.ReadByte()
		if err != nil {
			t.Fatalf("no %q in %q: %v", wanted, seen, err)
		}
		seen = append(seen, b)
	}
	return string(seen)
}

func TestSignalLeavesNoScratchAndNoJob(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		u := newUser(t)
		store := u.lockStore()
		var stdout, stderr bytes.Buffer
		cmd := u.command("analyze", example(t))
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		check(t, cmd.Start())
		for deadline := time.Now().Add(time.Minute); len(u.temporaryFiles()) == 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the analysis made no scratch directory")
			}
		}
		u.interrupt(cmd, signal)
		check(t, store.Close())
		if stdout.Len() > 0 || stderr.String() != "longpole: interrupted\n" {
			t.Errorf("after %v: output %q, errors %q", signal, &stdout, &stderr)
		}
		if jobs := u.output("jobs"); jobs != "" {
			t.Errorf("after %v the store has:\n%s", signal, jobs)
		}
	}
}

func TestStalledReaderHoldsNeitherStoreNorSignal(t *testing.T) {
	u := newUser(t)
	u.output("analyze", example(t))
	for _, name := range []string{"export", "report"} {
		reader, full, err := os.Pipe()
		check(t, err)
		// On a busy machine the deadline can pass before the write begins.
		for written := 0; written == 0; {
			check(t, full.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
			if written, err = full.Write(make([]byte, 4<<20)); !os.IsTimeout(err) {
				t.Fatalf("the pipe did not fill: %v", err)
			}
		}
		store := u.lockStore()
		cmd := u.command(name, "last")
		cmd.Stdout = full
		stderr, err := cmd.StderrPipe()
		check(t, err)
		check(t, cmd.Start())
		readUntil(t, bufio.NewReader(stderr), "waiting for another longpole process")
		check(t, store.Close())
		time.Sleep(200 * time.Millisecond) // Lets the command take the lock before jobs asks for it.
		if jobs := u.output("jobs"); !strings.Contains(jobs, "hidden-cause-8") {
			t.Errorf("beside a stalled %s, jobs printed %q", name, jobs)
		}
		u.interrupt(cmd, os.Interrupt)
		check(t, full.Close())
		check(t, reader.Close())
	}
}

func TestOnATerminal(t *testing.T) {
	const columns = 72
	u := newUser(t)
	store := u.lockStore()
	cmd := u.command("analyze", example(t))
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: columns})
	check(t, err)
	screen := bufio.NewReader(terminal)
	bar := readUntil(t, screen, "[####")
	check(t, store.Close())
	rest, _ := io.ReadAll(screen) // Linux ends a terminal's output with an error.
	check(t, cmd.Wait())
	check(t, terminal.Close())

	bar, report, _ := strings.Cut(bar+string(rest), "\x1b[1mhidden-cause-8\x1b[0m")
	if !regexp.MustCompile(`^(\r\[[# ]+\] +\d+% [^\r\n]+)+\r +\r$`).MatchString(bar) {
		t.Errorf("want a bar that is redrawn and then wiped, got %q", bar)
	}
	if !strings.Contains(report, "Stored as job") {
		t.Errorf("no report in %q", rest)
	}
	for _, line := range strings.FieldsFunc(regexp.MustCompile("\x1b\\[[01]m").ReplaceAllString(bar+report, ""), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if text.Width(line) > columns {
			t.Errorf("wider than the terminal: %q", line)
		}
	}
}
