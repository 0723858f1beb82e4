package scratch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the tests run this binary as a second run, which holds a WorkDir until it is killed.
func TestMain(m *testing.M) {
	parent := os.Getenv("SCRATCH_TEST_PARENT")
	if parent == "" {
		os.Exit(m.Run())
	}
	w, err := NewWorkDir(parent)
	if err != nil {
		panic(err)
	}
	fmt.Println(w.Path())
	_, _ = os.Stdin.Read(make([]byte, 1))
	_ = w.Close()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func write(t *testing.T, s Store, job, name, text string) Writer {
	t.Helper()
	w, err := s.Create(job, name)
	must(t, err)
	_, err = io.WriteString(w, text)
	must(t, err)
	return w
}

func read(s Store, job, name string) (string, error) {
	blob, err := s.Open(job, name)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(io.NewSectionReader(blob, 0, 1<<20))
	return string(text), errors.Join(err, blob.Close())
}

func TestBlobIsWholeOrAbsent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new")
	s, err := NewDir(path)
	must(t, err)
	kept, dropped := write(t, s, "j", "scan-1.a", "kept"), write(t, s, "j", "scan-1.a", "dropped")
	if _, err := read(s, "j", "scan-1.a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before Commit: %v", err)
	}
	must(t, kept.Commit())
	kept.Abort()
	dropped.Abort()
	if text, err := read(s, "j", "scan-1.a"); text != "kept" {
		t.Errorf("got %q, %v", text, err)
	}
	if entries, err := os.ReadDir(dir{path}.jobPath("j")); len(entries) != 1 {
		t.Errorf("the job's files are %v, %v", entries, err)
	}
}

func TestRemoveTakesOnlyItsJob(t *testing.T) {
	path := t.TempDir()
	must(t, os.Mkdir(filepath.Join(path, "a"), 0o700))
	s, err := NewDir(path)
	must(t, err)
	must(t, errors.Join(write(t, s, "a", "x", "1").Commit(), write(t, s, "ab", "x", "2").Commit()))
	late := write(t, s, "a", "late", "3")
	must(t, errors.Join(s.Remove("a"), s.Remove("a")))
	if late.Commit() == nil || exists(dir{path}.jobPath("a")) {
		t.Error("the removed job has blobs")
	}
	if text, err := read(s, "ab", "x"); text != "2" || !exists(filepath.Join(path, "a")) {
		t.Errorf("something else was removed: %v", err)
	}
}

func TestBadNames(t *testing.T) {
	s, err := NewDir(t.TempDir())
	must(t, err)
	for _, bad := range []string{"", ".", "..", "../x", "a/b", ".hidden", "a\n", "a\x00", strings.Repeat("a", 201)} {
		_, createJob := s.Create(bad, "x")
		_, createName := s.Create("j", bad)
		_, openJob := s.Open(bad, "x")
		_, openName := s.Open("j", bad)
		for i, err := range []error{createJob, createName, openJob, openName, s.Remove(bad)} {
			if err == nil || !strings.Contains(err.Error(), " is not ") {
				t.Errorf("call %d with %q: %v", i, bad, err)
			}
		}
	}
	must(t, write(t, s, "j", strings.Repeat("a", maxNameLength), "").Commit())
}

func TestOnlyAbandonedWorkDirsAreRemoved(t *testing.T) {
	parent := t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "SCRATCH_TEST_PARENT="+parent)
	_, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	theirs := strings.TrimSpace(line)
	must(t, os.WriteFile(filepath.Join(theirs, "blob"), nil, 0o600))

	prefix, err := workDirPrefix()
	must(t, err)
	otherHost, justMade := filepath.Join(parent, "longpole-run-0123456789abcdef-1"), filepath.Join(parent, prefix+"new")
	link := filepath.Join(parent, prefix+"link")
	must(t, errors.Join(os.Mkdir(otherHost, 0o700), os.WriteFile(filepath.Join(otherHost, lockName), nil, 0o600),
		os.Mkdir(justMade, 0o700), os.Symlink(otherHost, link)))

	first, err := NewWorkDir(parent)
	must(t, err)
	if !exists(filepath.Join(theirs, "blob")) {
		t.Fatal("a live run lost its directory")
	}
	must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	second, err := NewWorkDir(parent)
	must(t, err)
	if exists(theirs) {
		t.Error("a killed run's directory is still there")
	}
	for _, path := range []string{first.Path(), filepath.Join(otherHost, lockName), justMade, link} {
		if !exists(path) {
			t.Errorf("%s was removed", path)
		}
	}
	for _, w := range []*WorkDir{first, second} {
		if info, err := os.Stat(w.Path()); err != nil || info.Mode().Perm() != 0o700 {
			t.Errorf("%s is not private: %v", w.Path(), err)
		}
		must(t, os.MkdirAll(filepath.Join(w.Path(), "a", "b"), 0o700))
		if must(t, w.Close()); exists(w.Path()) {
			t.Errorf("Close left %s", w.Path())
		}
	}
}
