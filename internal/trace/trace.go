// Package trace is the event model that every reader produces. Nothing after a
// reader knows a file format or the name of an MPI call.
package trace

import "slices"

// Ticks is a time since the start of the trace, or a duration, in the trace's
// own resolution.
type Ticks int64

// MaxTicks bounds every timestamp in both directions, so that sums and
// differences of a few cannot overflow. Readers treat a time beyond it as damage.
const MaxTicks Ticks = 1 << 60

// Rank is a process's position in the whole run.
type Rank int64

// NoRank stands for a peer or root that is absent or unknown.
const NoRank Rank = -1

// Unstated is a collective's root for a member that knows only that it is not the root, or not even
// that. The root is then the one member that names itself, or else the one that the times point to.
// If no member of such a collective gives a size, all are taken to move data.
const Unstated Rank = -2

// Limits of the model. Readers refuse a trace beyond them.
const (
	MaxRanks = 1 << 22
	MaxComms = 1 << 22
)

// A Trace is an opened recording. Its methods are safe for concurrent use, and
// two processes that open the same files get the same ids.
type Trace interface {
	// Definitions describes the run. The caller must not change it.
	Definitions() *Definitions
	// Region describes an id that occurs in an event.
	Region(RegionID) Region
	// Size is the number of bytes of events that a rank has, or with thousands of ranks an estimate. It may touch the disk.
	Size(Rank) int64
	// NewReader returns a reader with buffers of its own.
	NewReader() Reader
}

// A Reader streams the events of one thread at a time and allocates nothing per event.
type Reader interface {
	// Open ends the current stream and starts that of a thread, or with a number
	// from Process.Threads on, of one of the process's Auxiliary streams.
	Open(rank Rank, stream int) error
	// Read fills the start of batch, which must hold at least 8 events, and returns how many it
	// filled: 0 at the end. Times never decrease. A missing, cut or corrupt file ends the
	// stream early and shows in Tally; an error means that trying again might go better.
	Read(batch []Event) (int, error)
	// Tally describes the stream that Read has just finished.
	Tally() Tally
	Close() error
}

// Tally is what is known of a stream once it has been read.
type Tally struct {
	// Records counts every event record in the file, also those that yield no Event.
	Records int64
	// Damage is nil for a whole stream.
	Damage *Damage
}

// Damage says why a stream, or a part of the definitions, could not be read in full.
type Damage struct {
	// Kind is a warning kind, such as "truncated-file", "missing-file" or "corrupt-file".
	Kind string
	// Message names the file and the cause.
	Message string
}

// Definitions is everything about a run but its events.
type Definitions struct {
	// Path names the trace as the reader found it, such as the anchor file in a given directory.
	Path string
	// Fingerprint is a hash of the trace's content. Package source sets it.
	Fingerprint string
	// Format names the format and the recorder for people, as in "OTF2 3.0, Score-P 8.4".
	Format         string
	TicksPerSecond int64
	// Command is the one that `longpole record` ran, or nil.
	Command []string
	// Name is the one that `longpole record --name` gave the run, or empty.
	Name string
	// RankWord is what the run's library calls a rank, and Library its name. Both are empty for MPI.
	RankWord, Library string
	// RankNames has the library's own name for each rank, unless that is its number.
	RankNames []string
	// ComeAndGo is set if ranks may start and end at any time, so that one is idle only while it lives.
	ComeAndGo bool
	// Excerpt is set if a profiler recorded only a stretch of the run, which so has no calls that start and end it.
	Excerpt bool
	// StepRegion names the region of which each visit by thread 0 is a step, or is empty.
	StepRegion string
	// OmitsMessages is set if the ranks communicate, or may, but the trace does not say with whom.
	OmitsMessages bool
	// HasWindows is set if the trace records one-sided communication, and not just the time of its calls.
	HasWindows bool
	// CountsPartners is set if a collective's bytes count once for each rank that they go to or come from.
	CountsPartners bool
	// Processes is indexed by Rank.
	Processes []Process
	// Usage is indexed by Rank, or nil if the recorder does not note it.
	Usage []Usage
	// Nodes holds the names of the machines, indexed by Process.Node.
	Nodes []string
	// Comms is indexed by CommID.
	Comms []Comm
	// Groups is indexed by GroupID. No two have the same members in the same order.
	Groups []Group
	// Grids are the run's Cartesian topologies.
	Grids []Grid
	// Counters is indexed by CounterID.
	Counters []Counter
	// Regions lists the regions, if the format defines them ahead. Events may have others.
	Regions []Region
	// Damage lists faults of the definitions that did not prevent reading.
	Damage []Damage
	// Caveats are sentences for the report, on how the reader took the trace.
	Caveats []string
}

// FlawedCommunicator is the kind of Damage for members that the run does not have. It costs no event.
const FlawedCommunicator = "flawed-communicator"

// Seconds converts ticks for display.
func (d *Definitions) Seconds(t Ticks) float64 { return float64(t) / float64(d.TicksPerSecond) }

// RegionNames lists the names of Regions.
func (d *Definitions) RegionNames() []string {
	names := make([]string, len(d.Regions))
	for i := range d.Regions {
		names[i] = d.Regions[i].Name
	}
	return names
}

// Process describes one rank.
type Process struct {
	Node int
	// Threads is at least 1, and counts all lanes. The last are the Queues, and thread 0 is none of those.
	Threads int
	Queues  []Queue
	// Auxiliary counts streams, such as a counter's, whose records are counted but not analysed.
	Auxiliary int
	// Recorded is for an Excerpt: from the start of thread 0's first step to the end of its last, or without
	// steps from the rank's first record to thread 0's last. It is zero for a rank without records.
	Recorded Span
	// Spawned is set if Parent, a lower rank, started this one during the run.
	Spawned bool
	Parent  Rank
}

// CommID names a communicator: a space in which messages and collectives match.
type CommID int32

// NoComm stands for a communicator that the definitions lack.
const NoComm CommID = -1

// GroupID names a list of ranks.
type GroupID int32

// NoGroup is the group of a communicator that joins two groups, or that has fewer than two members.
const NoGroup GroupID = -1

// Comm describes a communicator.
type Comm struct {
	Name  string
	Group GroupID
	// An inter-communicator has its two groups, one after the other, in Both. The first has FirstSize members, which is 0 for any other.
	Both      GroupID
	FirstSize int
	// StandIn is set if the reader has made it up, for messages whose communicator the trace does not name.
	StandIn bool
	// Numbered is set if its collectives are all blocking and say which they are, by a number below 2^36 that no rank gives twice.
	Numbered bool
}

// IsInter reports whether the communicator joins two groups.
func (c *Comm) IsInter() bool { return c.FirstSize > 0 }

// Everyone is the group of all who take part in the communicator's collectives, or NoGroup.
func (c *Comm) Everyone() GroupID {
	if c.IsInter() {
		return c.Both
	}
	return c.Group
}

// Group is an ordered list of distinct ranks.
type Group struct {
	Members []Rank
	// byRank holds positions in the order of their ranks. It is nil if Members ascends.
	byRank []int32
}

// NewGroup indexes members, and keeps the slice.
func NewGroup(members []Rank) Group {
	g := Group{Members: members}
	if slices.IsSorted(members) {
		return g
	}
	g.byRank = make([]int32, len(members))
	for i := range g.byRank {
		g.byRank[i] = int32(i)
	}
	slices.SortFunc(g.byRank, func(a, b int32) int { return int(members[a] - members[b]) })
	return g
}

// Position finds a rank in the group.
func (g *Group) Position(r Rank) (int, bool) {
	if r >= 0 && int(r) < len(g.Members) && g.Members[r] == r {
		return int(r), true
	}
	if g.byRank == nil {
		return slices.BinarySearch(g.Members, r)
	}
	i, ok := slices.BinarySearchFunc(g.byRank, r, func(at int32, r Rank) int { return int(g.Members[at] - r) })
	if !ok {
		return 0, false
	}
	return int(g.byRank[i]), true
}

// Grid is a Cartesian topology.
type Grid struct {
	Sizes []int
	// Ranks holds the rank at each point, or NoRank, with the last dimension varying fastest.
	Ranks []Rank
}
