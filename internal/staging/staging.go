// Package staging makes files and directories in which output is prepared before it is renamed into place.
// What a killed process leaves is removed when the next one stages something in the same directory.
package staging

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	prefix = ".longpole-staging-"
	// abandonedAfter is how long an entry must lie untouched if its lock tells nothing:
	// a shared file system may have no locks, or not show one host's to another.
	abandonedAfter = 24 * time.Hour
)

// File is a file that has yet to get its name.
type File struct {
	*os.File
	dir string
	// path is empty while the file has no name at all.
	path string
}

// Create starts a file for dir. Where the file system allows it has no name, and so vanishes with its process.
func Create(dir string, perm fs.FileMode) (*File, error) {
	removeAbandoned(dir)
	if file, err := createUnnamed(dir, perm); err == nil {
		lock(file, syscall.LOCK_EX)
		return &File{File: file, dir: dir}, nil
	}
	return createNamed(dir, perm)
}

func createNamed(dir string, perm fs.FileMode) (*File, error) {
	file, err := claim(dir, func(path string) (*os.File, error) { return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm) })
	if err != nil {
		return nil, err
	}
	return &File{File: file, dir: dir, path: file.Name()}, nil
}

// Commit syncs the file and names it, in place of any file at path, whose permissions it takes over.
func (f *File) Commit(path string) error {
	if old, err := os.Stat(path); err == nil {
		if err := f.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if f.path == "" {
		f.path = newPath(f.dir)
		if err := link(f.File, f.path); err != nil {
			return err
		}
	}
	return os.Rename(f.path, path)
}

// Close discards the file unless it was committed.
func (f *File) Close() error {
	err := f.File.Close()
	if f.path != "" {
		_ = os.Remove(f.path) // It has been renamed, or else the next Create tries again.
	}
	return err
}

// Mkdir makes a private directory in parent. Call remove when it has served.
func Mkdir(parent string) (path string, remove func(), err error) {
	removeAbandoned(parent)
	dir, err := claim(parent, func(path string) (*os.File, error) {
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		dir, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			err = errSwept
		}
		return dir, err
	})
	if err != nil {
		return "", nil, err
	}
	return dir.Name(), func() { _, _ = os.RemoveAll(dir.Name()), dir.Close() }, nil
}

var errSwept = errors.New("another process took it for abandoned before it was locked")

// claim creates an entry with a new name, and locks it until it is closed.
func claim(dir string, create func(path string) (*os.File, error)) (*os.File, error) {
	for {
		file, err := create(newPath(dir))
		if errors.Is(err, errSwept) {
			continue
		} else if err != nil {
			return nil, err
		}
		lock(file, syscall.LOCK_EX)
		if _, err := os.Stat(file.Name()); !errors.Is(err, fs.ErrNotExist) {
			return file, nil
		}
		_ = file.Close()
	}
}

func lock(file *os.File, how int) (locked, busy bool) {
	err := syscall.Flock(int(file.Fd()), how)
	return err == nil, errors.Is(err, syscall.EWOULDBLOCK)
}

func hostPrefix() string {
	host, _ := os.Hostname() // Machines that have none cannot be told apart.
	return fmt.Sprintf("%s%08x-", prefix, crc32.ChecksumIEEE([]byte(host)))
}

func newPath(dir string) string { return filepath.Join(dir, hostPrefix()+rand.Text()) }

// removeAbandoned does what it can: another process's litter is no reason to fail this one.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(dir, entry.Name()), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		locked, busy := lock(file, syscall.LOCK_SH|syscall.LOCK_NB)
		info, err := file.Stat()
		old := err == nil && time.Since(info.ModTime()) > abandonedAfter
		if (locked && strings.HasPrefix(entry.Name(), hostPrefix())) || (old && !busy) {
			_ = os.RemoveAll(file.Name())
		}
		_ = file.Close()
	}
}
