package storage

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"longpole/internal/result"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir, zap.NewNop())
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func summaryOf(id string, second int) *result.Summary {
	return &result.Summary{Job: id, Created: time.Unix(int64(second), 0).UTC(), Ranks: 8, Warnings: []result.Warning{}}
}

func testKey(i int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(i)) }

func testPage(i, size int) []byte { return bytes.Repeat(testKey(i), size/8) }

// pages fills the table "t".
func pages(count, size int) func(result.PageWriter) error {
	return func(w result.PageWriter) error {
		for i := range count {
			if err := w.PutPage("t", testKey(i), testPage(i, size)); err != nil {
				return err
			}
		}
		return nil
	}
}

func checkPages(t testing.TB, s *Store, id string, count, size int) {
	t.Helper()
	i := 0
	must(t, s.Tables(id).Pages("t", func(key, page []byte) error {
		if !bytes.Equal(key, testKey(i)) || !bytes.Equal(page, testPage(i, size)) {
			t.Fatalf("page %d has the key %x, or the wrong content", i, key)
		}
		i++
		return nil
	}))
	if i != count {
		t.Fatalf("job %s has %d pages, want %d", id, i, count)
	}
}

// files maps the paths of the files under dir to their sizes.
func files(t testing.TB, dir string) map[string]int64 {
	t.Helper()
	sizes := map[string]int64{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			sizes[path] = info.Size()
		}
		return err
	}))
	return sizes
}
