package staging

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEntries(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the directory holds %q, want %q", got, want)
	}
}

func TestOnlyACommitReplacesAFile(t *testing.T) {
	for _, create := range []func(string, fs.FileMode) (*File, error){Create, createNamed} {
		dir := t.TempDir()
		path := filepath.Join(dir, "out")
		must(t, os.WriteFile(path, []byte("old"), 0o600))
		for _, want := range []string{"old", "new"} {
			f, err := create(dir, 0o666)
			must(t, err)
			_, err = f.WriteString("new")
			must(t, err)
			if want == "new" {
				must(t, f.Commit(path))
			}
			must(t, f.Close())
			wantEntries(t, dir, path)
			got, err := os.ReadFile(path)
			must(t, err)
			if info, _ := os.Stat(path); string(got) != want || info.Mode() != 0o600 {
				t.Errorf("the file holds %q with mode %s, want %q", got, info.Mode(), want)
			}
		}
	}
}

func TestOnlyAbandonedEntriesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	live, err := createNamed(dir, 0o600)
	must(t, err)
	liveDir, remove, err := Mkdir(dir)
	must(t, err)
	killed, err := createNamed(dir, 0o600)
	must(t, err)
	must(t, killed.File.Close())
	must(t, os.MkdirAll(filepath.Join(newPath(dir), "of a killed build"), 0o700))
	foreign, oldForeign, other := filepath.Join(dir, prefix+"x"), filepath.Join(dir, prefix+"y"), filepath.Join(dir, ".other")
	for _, path := range []string{foreign, oldForeign, other} {
		must(t, os.WriteFile(path, nil, 0o600))
	}
	for _, path := range []string{oldForeign, other, live.path} {
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*abandonedAfter)))
	}

	next, err := Create(dir, 0o600)
	must(t, err)
	must(t, next.Close())
	wantEntries(t, dir, live.path, liveDir, foreign, other)
	remove()
	must(t, live.Close())
	wantEntries(t, dir, foreign, other)
}
