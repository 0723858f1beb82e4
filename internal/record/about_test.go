package record_test

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"testing"
)

func TestARecordingKeepsItsNameAndCommandButNoSecret(t *testing.T) {
	t.Parallel()
	command := openMPI.launch(t, 1, openMPI.compile(t, "testdata/usage.c", "-O2", "-pthread"), "--token=hunter2")
	s := recordRun(t, openMPI, command, "--name", "baseline")
	want := append(slices.Clone(command[:len(command)-1]), "--token=***")
	if summary := s.analyze(s.dir); summary.Name != "baseline" || !slices.Equal(summary.Command, want) {
		t.Errorf("the job is called %q, and has the command %q", summary.Name, summary.Command)
	}
	recording := os.DirFS(s.dir)
	check(t, fs.WalkDir(recording, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(recording, path)
		if bytes.Contains(content, []byte("hunter2")) {
			t.Errorf("%s has the secret", path)
		}
		return err
	}))
}
