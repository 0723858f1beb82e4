package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"longpole/internal/otf2/otf2write"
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

func journalSize(dir string) int64 { return sizeOf(filepath.Join(dir, Subdirectory), "*-of-*") }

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

// convertWithin starts again in two rare cases: to hide sleep wrappers, which are known only
// at the end, and to shorten a trace that outgrows the room which the recorder has left for it.
func convertWithin(ctx context.Context, dir, staging string, maxBytes int64) ([]string, error) {
	const attempts, margin = 6, 0.9
	until, hidden := trace.MaxTicks, []string(nil)
	for attempt := 1; ; attempt++ {
		if err := os.RemoveAll(staging); err != nil {
			return nil, err
		}
		c, err := convert(ctx, dir, staging, until, hidden)
		if err != nil {
			return nil, err
		}
		if wrappers := c.names.sleepWrappers(); attempt == 1 && len(wrappers) > 0 {
			for _, id := range wrappers {
				hidden = append(hidden, c.Region(id).Name)
			}
			continue
		}
		for _, name := range hidden {
			c.warn("%s only sleeps, so its time is given to its callers", name)
		}
		room, size := maxBytes-journalSize(dir), sizeOf(staging, "*")
		if maxBytes == 0 || size <= room || room <= 0 || attempt == attempts {
			return c.warnings, nil
		}
		until = c.started + trace.Ticks(float64(c.last-c.started)*margin*float64(room)/float64(size))
	}
}

// converter hands a Follower's events and definitions to an archive, under the same ids.
type converter struct {
	*Follower
	archive                *otf2write.Archive
	regions, comms, probes int
	// started is when the last rank left MPI_Init, and last the time of the last event.
	started, last trace.Ticks
	initialised   []bool
}

func convert(ctx context.Context, dir, staging string, until trace.Ticks, hidden []string) (*converter, error) {
	f, err := Follow(dir)
	if err != nil {
		return nil, err
	}
	f.final, f.names.hidden = true, hidden
	if err := f.start(); err != nil {
		return nil, err
	}
	processes, err := f.survey(until)
	if err != nil {
		return nil, err
	}
	c := &converter{Follower: f, initialised: make([]bool, len(processes))}
	// Correcting for drift can move the first events before 0.
	const origin = 1e9
	if c.archive, err = otf2write.Create(staging, otf2write.Options{Processes: processes, Nodes: f.defs.Nodes, Start: origin}); err != nil {
		return nil, err
	}
	for more := true; more; {
		if more, err = f.Poll(c.write); err != nil {
			return nil, err
		}
		if err := errors.Join(ctx.Err(), c.archive.Err()); err != nil {
			return nil, err
		}
	}
	c.define()
	for _, grid := range f.defs.Grids {
		c.archive.AddGrid(grid)
	}
	c.correctDrift(processes)
	f.warnOfStalls()
	return c, c.archive.Close()
}

func (c *converter) define() {
	for _, r := range c.defs.Regions[c.regions:] {
		if r.Traits.Has(trace.Communication) {
			c.archive.AddRegion(otf2write.Call(r.Name))
		} else {
			c.archive.AddRegion(otf2write.Function(r.Name, r.File, r.Line))
		}
	}
	for _, comm := range c.defs.comms[c.comms:] {
		c.archive.AddComm(comm.Comm)
	}
	for _, counter := range c.defs.Counters[c.probes:] {
		c.archive.AddProbe(counter.Name)
	}
	c.regions, c.comms, c.probes = len(c.defs.Regions), len(c.defs.comms), len(c.defs.Counters)
}

func (c *converter) write(rank trace.Rank, thread int, events []trace.Event) {
	c.define()
	stream := c.archive.Stream(rank, thread)
	for i := range events {
		switch e := &events[i]; {
		case e.Kind == trace.Sample:
			stream.WriteProbe(e)
		case e.Kind <= trace.Leave && c.defs.Regions[e.Region].Blind == trace.Unrecorded:
			stream.Measurement(e.Time, e.Kind == trace.Leave)
		default:
			stream.Write(e)
			if !c.initialised[rank] && e.Kind == trace.Leave && c.defs.Regions[e.Region].Traits.Has(trace.Init) {
				c.initialised[rank], c.started = true, max(c.started, e.Time)
			}
		}
	}
	c.last = max(c.last, events[len(events)-1].Time)
}

// correctDrift adds what the clocks have moved between the two measurements. The first is in the times already.
func (c *converter) correctDrift(processes []trace.Process) {
	for _, j := range c.journals {
		readings := c.journals[0].readings[j.header.ClockID]
		if len(readings) != 2 || j.ticks(readings[1].at) <= j.ticks(readings[0].at) {
			continue
		}
		for thread := range processes[j.rank].Threads {
			for _, r := range readings {
				c.archive.Stream(j.rank, thread).ClockOffset(j.ticks(r.at), trace.Ticks(r.offset-readings[0].offset))
			}
		}
	}
}

func (f *Follower) warnOfStalls() {
	const worthTelling = 100e6
	j := slices.MaxFunc(f.journals, func(a, b *rankJournal) int { return int(a.stalled - b.stalled) })
	if j.stalled > worthTelling {
		f.warn("rank %d waited %.1f s for its journal to be written: exclude small functions, or record to a faster file system",
			j.rank, f.defs.Seconds(j.stalled))
	}
}
