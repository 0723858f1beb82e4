package storage

import (
	"errors"
	"os"
	"syscall"
)

// checkQuota reserves size bytes in dir and gives them back, since a quota does not show in the free space.
func checkQuota(dir string, size int64) error {
	file, err := os.CreateTemp(dir, unfinished)
	if err != nil {
		return err
	}
	err = os.Remove(file.Name())
	// Any other error only means that the file system cannot reserve space.
	if full := syscall.Fallocate(int(file.Fd()), 0, 0, size); errors.Is(full, syscall.EDQUOT) || errors.Is(full, syscall.ENOSPC) {
		err = full
	}
	return errors.Join(err, file.Close())
}
