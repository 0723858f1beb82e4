package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"longpole/internal/cluster/machine"
)

const (
	formatVersion = 2
	formatLine    = "longpole store format %d\n"

	lockPoll = 10 * time.Millisecond
	// quietWait is how long a wait for the lock goes unmentioned. Most are over by then.
	quietWait = 500 * time.Millisecond
)

func (s *Store) waitForLock(ctx context.Context) error {
	mention := time.After(quietWait)
	for {
		err := syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, syscall.EINTR) {
			return refused("file locks", err)
		}
		if served := Served(s.dir); served != nil {
			return served
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another process has it open: %w", ctx.Err())
		case <-mention:
			s.log.Warn("waiting for another longpole process to close the store", zap.String("store", s.dir))
		case <-time.After(lockPoll):
		}
	}
}

// checkFormat reads the format version, or writes it if the store is new.
func checkFormat(file *os.File) error {
	if found, err := readFormat(file); found || err != nil {
		return err
	}
	return writeFormat(file)
}

func writeFormat(file *os.File) error {
	if _, err := file.WriteAt(fmt.Appendf(nil, formatLine, formatVersion), 0); err != nil {
		return err
	}
	return file.Sync()
}

func readFormat(file *os.File) (found bool, err error) {
	text, err := io.ReadAll(io.LimitReader(file, 256))
	if err != nil || len(text) == 0 {
		return false, err
	}
	var version int
	if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version < 1 {
		return true, fmt.Errorf("%s does not hold a format version: it is damaged, or not longpole's", file.Name())
	}
	if version > formatVersion {
		return true, fmt.Errorf("it has format %d, and this longpole reads only up to %d; use a newer longpole, or another --store",
			version, formatVersion)
	}
	return true, nil
}

// checkMapping tries the kind of mapping that Badger needs. Badger's own errors lose the cause.
func checkMapping(file *os.File) error {
	data, err := syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return refused("shared memory mappings", err)
	}
	return syscall.Munmap(data)
}

func refused(what string, cause error) error {
	return fmt.Errorf("its file system refuses %s (%s); use --store to name a directory on a local disk", what, cause.Error())
}

func (s *Store) checkRoom(size int64) error {
	free, err := machine.FreeDisk(s.dir)
	if err != nil {
		return err
	}
	if free < size {
		return fmt.Errorf("%w: %s free, %s needed", syscall.ENOSPC, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(size)))
	}
	return nil
}

// explain names the store in an error and says what can be done. It passes nil on.
func (s *Store) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("the store %s is full (%w); free some space, or use --store to name another directory", s.dir, err)
	case isUnwritable(err):
		return fmt.Errorf("the store %s is not writable (%w); use --store to name another directory", s.dir, err)
	}
	return fmt.Errorf("cannot use the store %s: %w", s.dir, err)
}

func isUnwritable(err error) bool {
	return errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission)
}

// syncDir makes the names in a directory durable.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
