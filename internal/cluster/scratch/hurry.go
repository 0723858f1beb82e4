package scratch

import (
	"context"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// hurriedRemoval is how long Ctrl-C waits for files to go. Freeing 10 GB takes a file system several seconds.
const hurriedRemoval = 300 * time.Millisecond

// CloseOrHandOver is Close, unless ctx ends and that takes long. Then a process of its own finishes the removal.
func (w *WorkDir) CloseOrHandOver(ctx context.Context) error {
	done := make(chan error, 1)
	go func() { done <- w.Close() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(hurriedRemoval):
		return w.handOver()
	}
}

func (w *WorkDir) handOver() error {
	// As in Close, the lock file outlasts the bulk.
	rm := exec.Command("rm", "-rf", "--", BlobsIn(w.path), w.path)
	rm.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := rm.Start(); err != nil {
		return err
	}
	return rm.Process.Release()
}

// BlobsIn is where a WorkDir keeps its run's blobs.
func BlobsIn(workDir string) string { return filepath.Join(workDir, "blobs") }

// Unswept is a Store whose blobs are left for the removal of their WorkDir.
type Unswept struct{ Store }

// Remove does nothing.
func (Unswept) Remove(string) error { return nil }
