package scratch

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestHandedOverDirectoryGoes(t *testing.T) {
	dir, err := NewWorkDir(filepath.Join(t.TempDir(), "-a b"))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(filepath.Join(BlobsIn(dir.Path()), "job"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := dir.handOver(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if left, err := os.ReadDir(dir.Parent()); err == nil && len(left) == 0 {
			return
		}
	}
	t.Errorf("%s is still there", dir.Path())
}
