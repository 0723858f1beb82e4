// Package journal reads what the recorder writes while a program runs, and turns it into
// events. It follows a recording in progress, and converts one to OTF2 in the same way.
package journal

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// The names in a recording's directory.
const (
	// Subdirectory holds a journal for each rank, and the files below.
	Subdirectory = "journal"
	// ExitedFile is made when the recorded command has ended.
	ExitedFile = "exited"
	// ExcludeFile has a pattern on each line, of functions whose time goes to their callers.
	ExcludeFile = "exclude"
	// debugDirsFile has a directory with debugging files on each line, if any was given.
	debugDirsFile = "debug-dirs"
)

// IsRecording reports whether `longpole record` has made the directory.
func IsRecording(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, Subdirectory, ExcludeFile))
	return err == nil
}

// HasStarted reports whether a rank has made its journal, as it does at the end of MPI_Init.
func HasStarted(dir string) bool {
	journals, err := (&Follower{input: localInput(dir)}).findRun()
	return err == nil && journals != nil
}

// Ending says why a rank has no more events.
type Ending uint8

// The endings.
const (
	Running Ending = iota
	// Finished ranks have called MPI_Finalize, MPI_Abort or exit.
	Finished
	// Capped ranks have used their share of the size cap, and run on unrecorded.
	Capped
	// Broken ranks were killed, could not write, or have a damaged journal.
	Broken
	// Absent ranks have no journal.
	Absent
)

// Rank is what is known of a rank after a poll.
type Rank struct {
	// Complete is the time before which no further event will come. While the rank
	// lives it advances, also inside a call. It stands still if the rank is killed or suspended.
	Complete trace.Ticks
	Ending   Ending
	// Calls has, for each thread, the MPI call that it is in, or was in when the rank broke.
	Calls []Call
}

// Call is an MPI call that has not returned. A loop that mostly polls and sleeps counts as one call.
type Call struct {
	// Open is false for a thread that is outside MPI, and Exited is set once it is no more.
	Open, Exited bool
	// Held is set for a thread outside MPI that only another thread of its rank can let go on.
	Held    bool
	Region  trace.RegionID
	Entered trace.Ticks
	// Path is the functions that the call was made in, from the outermost on.
	Path []trace.RegionID
	// Awaits holds at most MaxAwaits operations. Some of several may have finished already.
	Awaits []Await
}

// MaxAwaits is how many of a call's operations the recorder names.
const MaxAwaits = 64

// Await is an operation that a call waits for.
type Await struct {
	// Kind is trace.Send, trace.Receive (also for a probe) or trace.CollectiveBegin.
	Kind trace.Kind
	Comm trace.CommID
	// Peer is a collective's root, and NoRank for any source or no root.
	Peer trace.Rank
	// Tag is AnyTag for a wildcard.
	Tag        int64
	Collective trace.Collective
	// Request is that of the operation's events, or 0 if it is blocking.
	Request uint64
}

// AnyTag is the tag of a receive that takes any.
const AnyTag = -1

// Emit takes a thread's next events, and must not keep the slice.
type Emit func(rank trace.Rank, thread int, events []trace.Event)

// A Follower reads a recording as it grows. Times are nanoseconds on rank 0's clock since the first
// rank entered MPI_Init. Each thread's events are in order, and are left as they were entered.
// It is not safe for concurrent use.
type Follower struct {
	input
	names    *names
	defs     definitions
	journals []*rankJournal
	teams    teams
	warnings []string
	// final is set if the journals are taken to be whole.
	final bool
	// until is where all ranks are cut off, because one has the ending cutBy.
	until  trace.Ticks
	cutBy  Ending
	emit   Emit
	buffer []byte
	events []trace.Event
}

// input is the directory of a recording's journals, and the way to the programs that they name.
type input struct {
	files       files.System
	dir         string
	openProgram func(path string) (*os.File, error)
}

func localInput(dir string) input {
	return input{files.Local{}, filepath.Join(dir, Subdirectory), files.OpenLocal}
}

// Follow starts at the beginning of the recording in dir, whose program need not have started.
func Follow(dir string) (*Follower, error) { return localInput(dir).follow() }

func (in input) follow() (*Follower, error) {
	patterns, err := files.Head(in.files, files.Join(in.dir, ExcludeFile), math.MaxInt32)
	if err != nil {
		return nil, fmt.Errorf("%s is not a directory that longpole record has made: %w", files.Dir(in.dir), err)
	}
	f := &Follower{input: in, until: trace.MaxTicks}
	f.defs = newDefinitions(files.Dir(in.dir))
	debugDirs, _ := files.Head(in.files, files.Join(in.dir, debugDirsFile), math.MaxInt32)
	f.names = newNames(f, linesOf(patterns), linesOf(debugDirs))
	f.readAbout()
	return f, nil
}

func linesOf(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Poll emits the events that have been written since the last poll, rank by rank, and leaves a rank
// alone once it is complete up to a time. It reads a bounded amount of each journal, and reports whether
// another poll would find more at once. Until all ranks have left MPI_Init it may do nothing, and Ranks is empty.
func (f *Follower) Poll(upTo trace.Ticks, emit Emit) (more bool, err error) {
	if !f.final {
		_, err := f.files.Type(files.Join(f.dir, ExitedFile))
		f.final = err == nil
	}
	if f.journals == nil {
		if err := f.start(); err != nil {
			return false, err
		}
	}
	f.emit = emit
	for _, j := range f.journals {
		behind, err := j.read(upTo)
		if err != nil {
			return false, err
		}
		more = more || behind
	}
	return more, nil
}

// Horizon is the time before which all events have been emitted. It is the last if the run has ended,
// or if a rank's recording broke off there. If `record` itself was killed, that is never known.
func (f *Follower) Horizon() (horizon trace.Ticks, last bool) {
	if f.journals == nil {
		return 0, f.final
	}
	running, cut, latest := trace.MaxTicks, trace.MaxTicks, trace.Ticks(0)
	for _, j := range f.journals {
		complete := j.complete()
		switch latest = max(latest, j.latest()); {
		case j.ending == Running:
			running = min(running, complete)
		case j.ending == Capped:
			cut = min(cut, complete)
		case j.ending == Broken && len(j.threads) > 0:
			cut = min(cut, complete+grace)
		}
	}
	if running < cut {
		return running, false
	}
	return min(cut, latest+1), true
}

// Ranks describes each rank as of the last poll.
func (f *Follower) Ranks() []Rank {
	ranks := make([]Rank, len(f.journals))
	for i, j := range f.journals {
		ranks[i] = Rank{Complete: j.complete(), Ending: j.ending}
		for _, t := range j.threads {
			ranks[i].Calls = append(ranks[i].Calls, t.waiting())
		}
	}
	return ranks
}

// Definitions describes all that the events so far refer to, even during a poll. Regions is indexed
// by id. Its lists only grow, as do the ranks' threads, and the pointer stays the same.
func (f *Follower) Definitions() *trace.Definitions { return &f.defs.Definitions }

// Region describes an id that occurs in an event.
func (f *Follower) Region(id trace.RegionID) trace.Region { return f.defs.Regions[id] }

// Reach lists the ranks that a member of a communicator can send to and receive from.
func (f *Follower) Reach(comm trace.CommID, from trace.Rank) []trace.Rank {
	if comm == trace.NoComm {
		return nil
	}
	return f.defs.comms[comm].reach(from)
}

// Warnings lists what a user should know of the recording so far. It only grows.
func (f *Follower) Warnings() []string { return f.warnings }

func (f *Follower) warn(format string, args ...any) {
	const most = 20
	if message := fmt.Sprintf(format, args...); len(f.warnings) < most && !slices.Contains(f.warnings, message) {
		f.warnings = append(f.warnings, message)
	}
}
