package scratch

import (
	"errors"
	"fmt"
	"hash/crc64"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	runPrefix = "longpole-run-"
	// lockName is the file that a run keeps locked for as long as it lives.
	lockName = ".lock"
	// writeAndSearch is a mode of access(2).
	writeAndSearch = 3
)

// WorkDir is the private directory of one local run.
type WorkDir struct {
	path string
	lock *os.File
}

// NewWorkDir makes a directory under parent, or under a temporary directory on
// disk if parent is empty. It also removes those that this user's killed runs
// on this host have left there.
func NewWorkDir(parent string) (*WorkDir, error) {
	prefix, err := workDirPrefix()
	if err != nil {
		return nil, err
	}
	if parent, err = makeParent(parent); err != nil {
		return nil, err
	}
	removeAbandoned(parent, prefix)
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, unusable(parent, err)
	}
	lock, err := claim(path)
	if err != nil {
		return nil, unusable(parent, errors.Join(err, os.RemoveAll(path)))
	}
	return &WorkDir{path: path, lock: lock}, nil
}

func makeParent(parent string) (string, error) {
	if parent == "" {
		parent = tempDirOnDisk(os.TempDir(), "/var/tmp")
	}
	err := os.MkdirAll(parent, 0o700)
	if err == nil {
		err = syscall.Access(parent, writeAndSearch)
	}
	if err != nil {
		return "", unusable(parent, err)
	}
	return parent, nil
}

// WorkDirs lists this user's directories under parent, from any host. It also returns
// the parent's full path, and fails where NewWorkDir would.
func WorkDirs(parent string) (full string, dirs []string, err error) {
	if parent, err = makeParent(parent); err != nil {
		return "", nil, err
	}
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), runPrefix) && isOwnDir(entry) {
			dirs = append(dirs, filepath.Join(parent, entry.Name()))
		}
	}
	return absolute(parent), dirs, err
}

// absolute is for messages.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// RemoveAbandoned cleans up under parent as NewWorkDir does.
func RemoveAbandoned(parent string) {
	parent, unusable := makeParent(parent)
	if prefix, err := workDirPrefix(); err == nil && unusable == nil {
		removeAbandoned(parent, prefix)
	}
}

// Parent is the full path of the directory that it is in.
func (w *WorkDir) Parent() string { return absolute(filepath.Dir(w.path)) }

// Path is where the directory is.
func (w *WorkDir) Path() string { return w.path }

// Close removes the directory and all that it holds.
func (w *WorkDir) Close() error {
	// The lock file goes last, so that a later run finishes a removal that is cut short.
	entries, _ := os.ReadDir(w.path)
	for _, entry := range entries {
		if entry.Name() != lockName {
			_ = os.RemoveAll(filepath.Join(w.path, entry.Name())) // tried again below
		}
	}
	_ = w.lock.Close() // NFS cannot remove a directory with an open file
	return os.RemoveAll(w.path)
}

// workDirPrefix names the host, because a shared file system may not show one host's locks to another.
func workDirPrefix() (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("naming the scratch directory: %w", err)
	}
	return fmt.Sprintf("%s%016x-", runPrefix, crc64.Checksum([]byte(host), crc64.MakeTable(crc64.ISO))), nil
}

// claim gives the lock file its name only once it is locked. So a directory is
// never taken for abandoned while it is new, nor where locks are refused.
func claim(path string) (*os.File, error) {
	lock, err := os.CreateTemp(path, lockName)
	if err != nil {
		return nil, err
	}
	if tryLock(lock) {
		if err := os.Rename(lock.Name(), filepath.Join(path, lockName)); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return lock, nil
}

func tryLock(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// removeAbandoned does what it can: another run's litter is no reason to fail this one.
func removeAbandoned(parent, prefix string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) || !isOwnDir(entry) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		lock, err := os.OpenFile(filepath.Join(path, lockName), os.O_RDWR, 0)
		if err != nil {
			continue
		}
		if tryLock(lock) {
			_ = (&WorkDir{path: path, lock: lock}).Close()
		} else {
			_ = lock.Close()
		}
	}
}

func isOwnDir(entry os.DirEntry) bool {
	info, err := entry.Info()
	if err != nil || !info.IsDir() {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// tempDirOnDisk avoids a tmpfs, where scratch data would count as memory.
func tempDirOnDisk(usual, other string) string {
	if inMemory(usual) && !inMemory(other) && syscall.Access(other, writeAndSearch) == nil {
		return other
	}
	return usual
}

func inMemory(path string) bool {
	const tmpfsMagic = 0x01021994
	var fs syscall.Statfs_t
	return syscall.Statfs(path, &fs) == nil && fs.Type == tmpfsMagic
}
