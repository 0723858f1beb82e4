package storage

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"go.uber.org/zap"
)

// smallDisk mounts a 16 MiB file system. To do so it runs the test again in a
// mount namespace of its own, and returns "" to the first run.
func smallDisk(t *testing.T) string {
	if dir := os.Getenv("STORAGE_TEST_DISK"); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
			os.Exit(noMounts)
		}
		return dir
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "STORAGE_TEST_DISK="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == noMounts {
		t.Skipf("this test needs user namespaces: %v", err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return ""
}

// noMounts is the exit status of a test process that may not mount.
const noMounts = 77

func TestFullAndReadOnlyDisks(t *testing.T) {
	dir := smallDisk(t)
	if dir == "" {
		return
	}
	s := open(t, dir)
	must(t, s.Commit(t.Context(), summaryOf("small", 0), pages(10, 64<<10)))
	wantError(t, s.Commit(t.Context(), summaryOf("large", 0), pages(400, 64<<10)), dir+" is full", "--store")
	checkPages(t, s, "small", 10, 64<<10)
	must(t, s.Close())

	filler := filepath.Join(dir, "filler")
	wantError(t, os.WriteFile(filler, make([]byte, 16<<20), 0o600), "no space")
	_, err := Open(t.Context(), filepath.Join(dir, "new"), zap.NewNop())
	wantError(t, err, filepath.Join(dir, "new")+" is full")
	s = open(t, dir)
	checkPages(t, s, "small", 10, 64<<10)
	must(t, s.Close())
	must(t, os.Remove(filler))
	s = open(t, dir)
	checkPages(t, s, "small", 10, 64<<10)
	must(t, s.Close())

	must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	_, err = Open(t.Context(), dir, zap.NewNop())
	wantError(t, err, "not writable", "read-only", "--store")
}
