package storage

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"longpole/internal/result"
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

	leaveUnclean(t, s)
	must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	wantReadOnly(t, dir, "read-only")
	_, err = Open(t.Context(), filepath.Join(dir, "other"), zap.NewNop())
	wantError(t, err, "not writable", "read-only", "--store")
}

// Another program takes the room just after the commit has found it free.
func TestDiskThatFillsDuringACommit(t *testing.T) {
	dir := smallDisk(t)
	if dir == "" {
		return
	}
	s, filler := open(t, dir), filepath.Join(dir, "filler")
	for _, room := range []int64{0, 4 << 10, 8 << 10, 12 << 10} {
		err := s.Commit(t.Context(), summaryOf("job", 0), func(w result.PageWriter) error {
			must(t, w.PutPage("table", nil, []byte("page")))
			wantError(t, os.WriteFile(filler, make([]byte, 16<<20), 0o600), "no space")
			info, err := os.Stat(filler)
			must(t, err)
			return os.Truncate(filler, info.Size()-room)
		})
		wantError(t, err, dir+" is full")
		must(t, os.Remove(filler))
	}
	must(t, s.Commit(t.Context(), summaryOf("job", 0), pages(10, 64<<10)))
	checkPages(t, s, "job", 10, 64<<10)
}

// leaveUnclean adds what a service leaves that is killed during a commit.
func leaveUnclean(t *testing.T, s *Store) {
	must(t, os.WriteFile(filepath.Join(s.dir, serverFile), []byte(`{"url": "http://gone.invalid"}`), 0o600))
	must(t, os.CopyFS(s.unfinishedPath(), os.DirFS(s.jobPath("small"))))
}

func wantReadOnly(t *testing.T, dir, cause string) {
	before := files(t, dir)
	s := open(t, dir)
	checkPages(t, s, "small", 10, 64<<10)
	backup := backupOf(t, s)
	if contents, err := CheckBackup(bytes.NewReader(backup)); err != nil || !slices.Equal(contents.Jobs, []string{"small"}) {
		t.Errorf("backed up %v: %v", contents, err)
	}
	_, err := s.Restore(t.Context(), bytes.NewReader(backup))
	for _, err := range []error{err, s.Remove("small"), s.Commit(t.Context(), summaryOf("new", 0), pages(1, 8))} {
		wantError(t, err, "not writable", cause, "--store")
	}
	if after := files(t, dir); !maps.Equal(before, after) {
		t.Errorf("the files were %v, and are %v", before, after)
	}
}

func TestStoreWithoutWritePermission(t *testing.T) {
	// The thread ends with the test, and until then does not override permissions, even as root.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
	for _, only := range [][]string{{}, {"-type", "d"}} {
		dir := t.TempDir()
		s := open(t, dir)
		must(t, s.Commit(t.Context(), summaryOf("small", 0), pages(10, 64<<10)))
		must(t, s.Close())
		leaveUnclean(t, s)
		must(t, exec.Command("find", slices.Concat([]string{dir}, only, []string{"-exec", "chmod", "a-w", "{}", "+"})...).Run())
		t.Cleanup(func() { must(t, exec.Command("chmod", "-R", "u+w", dir).Run()) })
		wantReadOnly(t, dir, "permission denied")
	}
}
