//go:build !linux

package storage

import (
	"errors"
	"os"
)

func bypassCache(*os.File, bool) error { return errors.ErrUnsupported }
