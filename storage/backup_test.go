package storage

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

func backupOf(t *testing.T, s *Store) []byte {
	var backup bytes.Buffer
	must(t, s.Backup(t.Context(), &backup))
	return backup.Bytes()
}

func TestRestoreAddsAndKeepsSoundJobs(t *testing.T) {
	from, to := open(t, t.TempDir()), open(t, t.TempDir())
	must(t, from.Commit(t.Context(), summaryOf("both", 1), pages(3, 800)))
	must(t, from.Commit(t.Context(), summaryOf("new", 2), pages(40, 64<<10)))
	must(t, to.Commit(t.Context(), summaryOf("both", 3), pages(5, 80)))
	must(t, to.Commit(t.Context(), summaryOf("own", 4), pages(1, 8)))
	for _, want := range []int{1, 0} {
		done, err := to.Restore(t.Context(), bytes.NewReader(backupOf(t, from)))
		if err != nil || done.Written != want || !slices.Equal(done.Jobs, []string{"both", "new"}) {
			t.Fatalf("restored %v: %v", done, err)
		}
	}
	checkPages(t, to, "both", 5, 80)
	checkPages(t, to, "own", 1, 8)
	checkPages(t, to, "new", 40, 64<<10)
	if got, err := to.Summary("new"); !reflect.DeepEqual(got, summaryOf("new", 2)) {
		t.Errorf("the summary is %v, %v", got, err)
	}
}

func TestSpoiltBackupAddsNothing(t *testing.T) {
	from, to := open(t, t.TempDir()), open(t, t.TempDir())
	must(t, from.Commit(t.Context(), summaryOf("a", 1), pages(30, 64<<10)))
	must(t, from.Commit(t.Context(), summaryOf("b", 2), pages(3, 800)))
	backup, before := backupOf(t, from), files(t, to.dir)
	for size := 0; size < len(backup); size += 1 + min(size, len(backup)-size)/2 {
		if _, err := CheckBackup(bytes.NewReader(backup[:size])); err == nil {
			t.Fatalf("%d of %d bytes pass for a backup", size, len(backup))
		}
	}
	flipped := slices.Clone(backup)
	flipped[len(flipped)-1] ^= 1
	for want, spoilt := range map[string][]byte{
		"cut short":             backup[:len(backup)-1],
		"damaged":               flipped,
		"its end is wrong":      slices.Concat(backup, []byte("and more")),
		"not a longpole backup": []byte("notes"),
		"use a newer longpole":  bytes.Replace(backup, []byte("format 2"), []byte("format 3"), 1),
	} {
		_, err := to.Restore(t.Context(), bytes.NewReader(spoilt))
		wantError(t, err, want)
		if after := files(t, to.dir); !maps.Equal(before, after) {
			t.Errorf("%s: the files are %v", want, after)
		}
	}
}

func flipMiddle(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
}

func TestRestoreRepairsADamagedJob(t *testing.T) {
	for _, name := range []string{"000001.vlog", "000001.sst", "MANIFEST"} {
		dir := t.TempDir()
		s := open(t, dir)
		must(t, s.Commit(t.Context(), summaryOf("a", 0), pages(200, 800)))
		backup := backupOf(t, s)
		must(t, s.Close())
		flipMiddle(t, filepath.Join(s.jobPath("a"), name))
		s = open(t, dir)
		if done, err := s.Restore(t.Context(), bytes.NewReader(backup)); err != nil || !slices.Equal(done.Repaired, []string{"a"}) {
			t.Fatalf("with a damaged %s, restored %v: %v", name, done, err)
		}
		checkPages(t, s, "a", 200, 800)
	}
}

// meddler does something before its first write.
type meddler struct {
	io.Writer
	first func()
}

func (m *meddler) Write(p []byte) (int, error) {
	if m.first != nil {
		m.first()
		m.first = nil
	}
	return m.Writer.Write(p)
}

func TestBackupPassesDamagedAndRemovedJobs(t *testing.T) {
	from, to := open(t, t.TempDir()), open(t, t.TempDir())
	for _, id := range []string{"damaged", "removed", "whole"} {
		must(t, from.Commit(t.Context(), summaryOf(id, 0), pages(200, 800)))
	}
	flipMiddle(t, filepath.Join(from.jobPath("damaged"), "000001.vlog"))

	var backup bytes.Buffer
	must(t, from.Backup(t.Context(), &meddler{&backup, func() { must(t, from.Remove("removed")) }}))
	contents, err := to.Restore(t.Context(), &backup)
	must(t, err)
	if entries, _ := os.ReadDir(to.jobsPath()); len(entries) != 1 || len(contents.Lost) != 1 {
		t.Errorf("restored %v from %v", entries, contents)
	}
	checkPages(t, to, "whole", 200, 800)
}

func FuzzCheckBackup(f *testing.F) {
	s := open(f, f.TempDir())
	must(f, s.Commit(f.Context(), summaryOf("a", 1), pages(2, 8)))
	var seed bytes.Buffer
	must(f, s.Backup(f.Context(), &seed))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		// The checksum lets through other spellings of the seed, but no other content.
		if contents, err := CheckBackup(bytes.NewReader(data)); err == nil && !slices.Equal(contents.Jobs, []string{"a"}) {
			t.Errorf("read %v", contents)
		}
	})
}
