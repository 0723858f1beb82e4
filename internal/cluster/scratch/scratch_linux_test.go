package scratch

import (
	"os"
	"strings"
	"testing"

	"longpole/internal/testing/testenv"
)

func TestFullDisk(t *testing.T) {
	path := t.TempDir()
	s, err := NewDir(path)
	must(t, err)
	w := write(t, s, "j", "x", "start").(*fileWriter)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	blob := w.file
	w.file = full
	_, writeErr := w.Write([]byte("more"))
	w.file = blob
	must(t, full.Close())
	for _, err := range []error{writeErr, w.Commit()} {
		if err == nil || !strings.Contains(err.Error(), path+" is full") || !strings.Contains(err.Error(), "--scratch") {
			t.Errorf("got %v", err)
		}
	}
	if text, err := read(s, "j", "x"); err == nil {
		t.Errorf("the blob exists, as %q", text)
	}
}

func TestTempDirAvoidsMemory(t *testing.T) {
	const memory = "/dev/shm"
	disk := "."
	if !inMemory(memory) || inMemory(disk) {
		testenv.Missing(t, "a tmpfs at "+memory+", and the source on a disk")
	}
	for _, c := range [][3]string{{memory, disk, disk}, {disk, "..", disk}, {memory, "missing", memory}, {memory, memory + "/.", memory}} {
		if got := tempDirOnDisk(c[0], c[1]); got != c[2] {
			t.Errorf("of %s and %s, got %s", c[0], c[1], got)
		}
	}
}
