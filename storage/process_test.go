package storage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"longpole/internal/result"
)

// TestMain lets the tests run this binary as a second process, which commits a job. With the id "stuck" it stops halfway.
func TestMain(m *testing.M) {
	dir, id := os.Getenv("STORAGE_TEST_DIR"), os.Getenv("STORAGE_TEST_JOB")
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Open(context.Background(), dir, zap.NewNop())
	if err == nil {
		err = errors.Join(s.Commit(context.Background(), summaryOf(id, 0), func(w result.PageWriter) error {
			err := pages(40, 64<<10)(w)
			if id == "stuck" {
				fmt.Println("halfway")
				_, _ = os.Stdin.Read(make([]byte, 1))
			}
			return err
		}), s.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func committer(t *testing.T, dir, id string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "STORAGE_TEST_DIR="+dir, "STORAGE_TEST_JOB="+id)
	cmd.Stderr = os.Stderr
	return cmd
}

func TestProcessesTakeTurnsOnANewStore(t *testing.T) {
	dir := t.TempDir()
	cmds := map[string]*exec.Cmd{}
	for _, id := range []string{"a", "b", "c", "d"} {
		cmds[id] = committer(t, dir, id)
		must(t, cmds[id].Start())
	}
	for _, cmd := range cmds {
		must(t, cmd.Wait())
	}
	s := open(t, dir)
	for id := range cmds {
		checkPages(t, s, id, 40, 64<<10)
	}
}

func TestProcessKilledDuringCommit(t *testing.T) {
	dir := t.TempDir()
	must(t, committer(t, dir, "whole").Run())
	cmd := committer(t, dir, "stuck")
	_, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)

	core, logs := observer.New(zap.InfoLevel)
	ctx, cancel := context.WithTimeout(t.Context(), quietWait+300*time.Millisecond)
	defer cancel()
	_, err = Open(ctx, dir, zap.New(core))
	wantError(t, err, "another process", dir)
	if !errors.Is(err, context.DeadlineExceeded) || logs.Len() != 1 {
		t.Errorf("got %v, and the log %v", err, logs.All())
	}
	partials, _ := filepath.Glob(filepath.Join(dir, jobsDir, unfinished+"*"))
	if len(partials) != 1 || len(files(t, partials[0])) == 0 {
		t.Fatal("the commit has written nothing yet")
	}

	must(t, cmd.Process.Kill())
	wantError(t, cmd.Wait(), "killed")
	s := open(t, dir)
	if _, err := os.Stat(partials[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the half-stored job is still there: %v", err)
	}
	if jobs, err := s.Jobs(); len(jobs) != 1 {
		t.Errorf("the jobs are %v, %v", jobs, err)
	}
	checkPages(t, s, "whole", 40, 64<<10)
}
