package otf2

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"longpole/internal/format/sion"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// The kinds of trace.Damage.
const (
	missingFile    = "missing-file"
	truncatedFile  = "truncated-file"
	corruptFile    = "corrupt-file"
	unknownRecords = "unknown-records"
	unpairedWork   = "unpaired-gpu-work"
)

// A fault is an error in a file itself, which no second attempt will mend.
type fault struct {
	trace.Damage
	// absent is set if the file does not exist.
	absent bool
}

func newFault(kind, message string) *fault {
	return &fault{Damage: trace.Damage{Kind: kind, Message: message}}
}

func (f *fault) Error() string { return f.Message }

// asFault returns nil for no error, and for an error that may pass.
func asFault(err error) *fault {
	f, _ := errors.AsType[*fault](err)
	return f
}

// with adds what follows from the fault to its message.
func (f *fault) with(consequence string) *fault {
	return newFault(f.Kind, f.Message+"; "+consequence)
}

func corrupt(path, format string, args ...any) *fault {
	return newFault(corruptFile, path+" is corrupt: "+fmt.Sprintf(format, args...))
}

func truncated(path string, size int64) *fault {
	if size == 0 {
		return newFault(truncatedFile, path+" is truncated: it is empty")
	}
	return newFault(truncatedFile, fmt.Sprintf("%s is truncated: it has no end mark, and nothing past byte %d", path, size))
}

// systemError tells what is wrong with a file from what is wrong with the machine.
func systemError(op, path string, err error) error {
	damage, damaged := errors.AsType[*sion.Damage](err)
	switch err = files.Cause(err); {
	case damaged && damage.Truncated:
		return newFault(truncatedFile, path+" is truncated: "+damage.Reason)
	case damaged:
		return corrupt(path, "%s", damage.Reason)
	case isAny(err, fs.ErrNotExist, syscall.ENOTDIR):
		f := newFault(missingFile, path+" is missing")
		f.absent = true
		return f
	case isAny(err, fs.ErrPermission, syscall.ELOOP, syscall.ENAMETOOLONG):
		return newFault(missingFile, fmt.Sprintf("%s cannot be read: %v", path, err))
	case isAny(err, syscall.EISDIR, syscall.ESPIPE, syscall.ENXIO):
		return newFault(corruptFile, path+" is not a regular file")
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
