package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"longpole/internal/trace"
)

// CapFile holds the most bytes that the recording's directory may take, if there is a cap.
const CapFile = "max-size"

const (
	// convertedFile holds the size that the journals had when the trace was made.
	convertedFile = "converted"
	anchorFile    = "traces.otf2"
)

// ErrEmpty is for a recording in which no rank has got through MPI_Init.
var ErrEmpty = errors.New("nothing was recorded")

// Convert writes the recording in dir as an OTF2 archive in dir, unless that is up to date.
// The program may have been killed, or still be running. It returns warnings.
func Convert(ctx context.Context, dir string) ([]string, error) {
	journals := filepath.Join(dir, Subdirectory)
	if isConverted(dir) {
		return nil, nil
	}
	// The tasks of one srun all come here. Where locks are not supported, there is nothing better than to go on.
	lock, err := os.OpenFile(filepath.Join(journals, ExcludeFile), os.O_RDWR, 0)
	if err != nil {
		return nil, fmt.Errorf("%s has yet to be turned into a trace: %w", dir, err)
	}
	defer lock.Close() //nolint:errcheck // Nothing was written.
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	if isConverted(dir) {
		return nil, nil
	}

	size, staging := journalSize(dir), filepath.Join(dir, ".converting")
	defer os.RemoveAll(staging) //nolint:errcheck // The next conversion tries again.
	warnings, err := convertWithin(ctx, dir, staging, readNumber(filepath.Join(journals, CapFile)))
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"traces", "traces.def", anchorFile} {
		if err := errors.Join(os.RemoveAll(filepath.Join(dir, name)), os.Rename(filepath.Join(staging, name), filepath.Join(dir, name))); err != nil {
			return nil, err
		}
	}
	return warnings, os.WriteFile(filepath.Join(journals, convertedFile), strconv.AppendInt(nil, size, 10), 0o666)
}

// UseDebugDirs has the debugging files of the recording in dir looked for in some directories, and its trace written anew.
func UseDebugDirs(dir string, debugDirs []string) error {
	journals := filepath.Join(dir, Subdirectory)
	return errors.Join(os.WriteFile(filepath.Join(journals, debugDirsFile), []byte(strings.Join(debugDirs, "\n")), 0o666),
		os.RemoveAll(filepath.Join(journals, convertedFile)))
}

func isConverted(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, anchorFile))
	return err == nil && journalSize(dir) <= readNumber(filepath.Join(dir, Subdirectory, convertedFile))
}

// readNumber returns 0 for a file that is missing.
func readNumber(path string) int64 {
	data, _ := os.ReadFile(path)
	n, _ := strconv.ParseInt(string(data), 10, 64)
	return n
}

func journalSize(dir string) int64 { return sizeOf(filepath.Join(dir, Subdirectory), Pattern) }

// sizeOf adds up the files under dir whose names match.
func sizeOf(dir, pattern string) (total int64) {
	_ = filepath.WalkDir(dir+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil //nolint:nilerr // What cannot be read is reported when it is needed.
		}
		if matches, _ := filepath.Match(pattern, entry.Name()); matches {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

// convertWithin shortens the trace until it fits the cap. The recorder leaves room, so that is rare.
func convertWithin(ctx context.Context, dir, staging string, maxBytes int64) ([]string, error) {
	const attempts, margin = 6, 0.9
	f, err := rehearse(ctx, localInput(dir))
	if err != nil {
		return nil, err
	}
	f.defs.markHotSpots(f.names.hotSpots())
	f.defs.Caveats = f.names.caveats(func(file string) string { return debugPackage(ctx, file) })
	for attempt := 1; ; attempt++ {
		if err := os.RemoveAll(staging); err != nil {
			return nil, err
		}
		c := &converter{Follower: f, initialised: make([]bool, len(f.journals)), teamIDs: map[uint64]uint64{}}
		if err := c.writeArchive(ctx, staging); err != nil {
			return nil, err
		}
		room, size := maxBytes-journalSize(dir), sizeOf(staging, "*")
		if maxBytes == 0 || size <= room || room <= 0 || attempt == attempts {
			f.warnOfLosses()
			return f.warnings, nil
		}
		f.until, f.cutBy = c.started+trace.Ticks(float64(c.last-c.started)*margin*float64(room)/float64(size)), Capped
	}
}

// rehearse reads a recording to its end and emits nothing. That finds its
// threads, sleep wrappers and hot lines, and the samples for its earliest gaps.
func rehearse(ctx context.Context, in input) (*Follower, error) {
	f, err := readThrough(ctx, in, nil)
	if err != nil {
		return nil, err
	}
	if wrappers := f.names.sleepWrappers(); len(wrappers) > 0 {
		return readThrough(ctx, in, wrappers)
	}
	return f, nil
}

func readThrough(ctx context.Context, in input, hidden []string) (*Follower, error) {
	f, err := in.follow()
	if err != nil {
		return nil, err
	}
	f.final, f.teams.rehearsed, f.names.hidden = true, true, hidden
	if err := f.start(); err != nil {
		return nil, err
	}
	if err := f.survey(); err != nil {
		return nil, err
	}
	return f, f.drain(ctx, func(trace.Rank, int, []trace.Event) {})
}

func (f *Follower) drain(ctx context.Context, emit Emit) error {
	for {
		more, err := f.Poll(trace.MaxTicks, emit)
		if err = errors.Join(err, ctx.Err()); err != nil || !more {
			return err
		}
	}
}
