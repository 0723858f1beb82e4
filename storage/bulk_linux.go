package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// bypassCache is for a file without other flags.
func bypassCache(file *os.File, bypass bool) error {
	flags := 0
	if bypass {
		flags = unix.O_DIRECT
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, flags)
	return err
}
