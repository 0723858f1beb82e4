package trace

import (
	"slices"
	"strings"
)

// fileCalls lists the C library's calls on files, without the suffixes that FileCall takes off.
var fileCalls = strings.Fields(`
	open openat creat close read write pread pwrite readv writev preadv pwritev preadv2 pwritev2 lseek
	fsync fdatasync sync syncfs ftruncate truncate posix_fallocate flock lockf unlink rename remove
	fopen fdopen freopen fclose fflush fread fwrite fgets fputs fgetc fputc getline getdelim fseek fseeko
	fprintf vfprintf fscanf vfscanf`)

// FileCall describes the C library's call on files with a name, if there is one.
func FileCall(name string) (Region, bool) {
	plain := strings.TrimSuffix(strings.TrimSuffix(name, "_unlocked"), "64")
	return Region{Name: name, Paradigm: IO}, slices.Contains(fileCalls, plain)
}

// A FileReader is a Reader whose format records the use of files.
type FileReader interface {
	// YieldFiles makes the streams that are opened from now on yield FileRead, FileWrite and the collectives of files too.
	YieldFiles()
}

// WithFiles asks a reader for the events of files, if it has any, and returns it.
func WithFiles(r Reader) Reader {
	if f, ok := r.(FileReader); ok {
		f.YieldFiles()
	}
	return r
}

func (r *shiftedReader) YieldFiles() { WithFiles(r.Reader) }

// UsesFile reports whether the event is a read, a write or a part of a collective one.
func (e *Event) UsesFile() bool {
	return e.Kind == FileRead || e.Kind == FileWrite ||
		e.Collective == FileAccess && (e.Kind == CollectiveEnd || e.Kind == CollectiveStart || e.Kind == CollectiveDone)
}

// FileBytes is what an event that UsesFile reads and writes.
func (e *Event) FileBytes() (read, written int64) {
	switch e.Kind {
	case FileRead:
		return e.Bytes, 0
	case FileWrite:
		return 0, e.Bytes
	}
	return e.Received, e.Bytes
}
