package scratch

import (
	"strings"
	"testing"
)

func TestMemoryPassesOnWhatDoesNotFit(t *testing.T) {
	disk, err := NewDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	store := NewMemory(10, disk)
	for _, c := range []struct {
		name   string
		writes []string
		onDisk bool
	}{{"small", []string{"abc", "de"}, false}, {"large", []string{"0123", "456", "789"}, true}, {"last", []string{"vwxyz"}, false}} {
		w, _ := store.Create("job", c.name)
		for _, data := range c.writes {
			if _, err := w.Write([]byte(data)); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Commit(); err != nil {
			t.Fatal(err)
		}
		want := strings.Join(c.writes, "")[1:]
		got := make([]byte, len(want))
		blob, err := store.Open("job", c.name)
		if err != nil {
			t.Fatal(err)
		}
		_, inMemory := blob.(*memoryBlob)
		if _, err := blob.ReadAt(got, 1); err != nil || string(got) != want || inMemory == c.onDisk || blob.Close() != nil {
			t.Errorf("%s reads as %q, %v; in memory: %v", c.name, got, err, inMemory)
		}
	}
	if err := store.Remove("job"); err != nil || store.(*memory).room.Load() != 10 {
		t.Errorf("removing gives %v, and leaves room for %d bytes", err, store.(*memory).room.Load())
	}
}
