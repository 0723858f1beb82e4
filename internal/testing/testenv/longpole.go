package testenv

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var built struct {
	once sync.Once
	err  error
}

// Longpole builds the command and returns its path. All packages' tests share that
// path, so the go command links it only when the source has changed.
func Longpole(t testing.TB) string {
	t.Helper()
	root := Root(t)
	path := filepath.Join(root, "build", "longpole")
	built.once.Do(func() {
		build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/longpole")
		build.Dir = root
		if output, err := build.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w\n%s", err, output)
		}
	})
	if built.err != nil {
		t.Fatalf("building longpole: %v", built.err)
	}
	return path
}
