// Package otf2write writes OTF2 archives from the event model, for recordings,
// tests and benchmarks. However many ranks there are, it buffers a bounded number of
// bytes and has at most two files open.
package otf2write

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"longpole/internal/format/sion"
	"longpole/internal/trace"
)

const (
	archiveName = "traces"
	// The format allows chunks between these sizes.
	minChunk, maxChunk = 256 << 10, 16 << 20
	// bufferBudget is shared by all streams, each of which gets between the two sizes below.
	bufferBudget         = 512 << 20
	minBuffer, maxBuffer = 1 << 10, 64 << 10
)

// Options describes the machine that a run had, and how to encode it.
type Options struct {
	// Processes is indexed by rank. A count of 0 threads means 1.
	Processes []trace.Process
	// Nodes names the machines. One that it lacks is named after its number.
	Nodes []string
	// TicksPerSecond is 1e9 if 0.
	TicksPerSecond int64
	// Start is the timestamp in the files of time 0. Negative times need room below it.
	Start     uint64
	BigEndian bool
	// RanksPerContainer, unless it is 0, puts up to so many ranks into each SION container, instead of giving each stream two files.
	RanksPerContainer int
}

// Comm is a communicator. With neither list of ranks it is MPI_COMM_SELF.
type Comm struct {
	Name    string
	Members []trace.Rank
	// Remote makes it an inter-communicator between Members and these.
	Remote []trace.Rank
}

// communicator is a Comm indexed for turning ranks into positions.
type communicator struct {
	name          string
	local, remote trace.Group
	// team is set instead for a team of threads. It holds positions among all streams.
	team     []trace.Rank
	paradigm Paradigm
}

func (c *communicator) isSelf() bool  { return len(c.local.Members) == 0 }
func (c *communicator) isInter() bool { return len(c.remote.Members) > 0 }

// position is the number by which one rank addresses another.
func (c *communicator) position(from, peer trace.Rank) (int, bool) {
	if c.isSelf() {
		return 0, peer == from
	}
	if c.isInter() {
		if _, isLocal := c.local.Position(from); isLocal {
			return c.remote.Position(peer)
		}
	}
	return c.local.Position(peer)
}

// An Archive is a trace being written. It is not safe for concurrent use. The
// first error ends all writing, and Err and Close return it.
type Archive struct {
	handles   []ioHandle
	handleIDs map[ioHandle]uint32

	dir     string
	options Options
	regions []Region
	comms   []communicator
	grids   []trace.Grid
	series  []trace.Counter
	usage   []trace.Usage
	notes   [][2]string
	// streams holds every rank's threads and then its auxiliary streams, from firstStream[rank] on.
	streams     []Stream
	firstStream []int
	bufferSize  int
	// contingents has the communicator of each rank's POSIX threads, and hasObjects is set once a call has named its object.
	contingents map[trace.Rank]uint64
	hasObjects  bool
	// memories has the window that each rank's copies use.
	memories map[trace.Rank]uint32
	windows  windows
	// spread has no Containers for plain files. pieces is a buffer for their spools.
	spread sion.Spread
	pieces []byte
	err    error
}

// Create starts an archive in dir, which is made if need be and must not hold one already.
func Create(dir string, options Options) (*Archive, error) {
	if len(options.Processes) == 0 {
		return nil, errors.New("an OTF2 archive needs at least one rank")
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if err := os.Mkdir(filepath.Join(dir, archiveName), 0o777); err != nil {
		return nil, err
	}
	options.TicksPerSecond = cmp.Or(options.TicksPerSecond, 1e9)
	a := &Archive{dir: dir, options: options, contingents: map[trace.Rank]uint64{}, memories: map[trace.Rank]uint32{}}
	if ranks := len(options.Processes); options.RanksPerContainer > 0 {
		a.spread = sion.Spread{Tasks: ranks, Containers: 1 + (ranks-1)/options.RanksPerContainer}
	}
	for rank, process := range options.Processes {
		a.firstStream = append(a.firstStream, len(a.streams))
		threads := max(process.Threads, 1)
		for i := range threads + process.Auxiliary {
			a.streams = append(a.streams, Stream{
				archive: a, rank: trace.Rank(rank), index: i, auxiliary: i >= threads,
				encoder: encoder{bigEndian: options.BigEndian},
			})
		}
	}
	a.firstStream = append(a.firstStream, len(a.streams))
	a.bufferSize = min(max(bufferBudget/len(a.streams), minBuffer), maxBuffer)
	return a, nil
}

// Anchor is the path of the file that names the archive to a reader.
func (a *Archive) Anchor() string { return filepath.Join(a.dir, archiveName+".otf2") }

// AddRegion defines a region. Ids count from 0.
func (a *Archive) AddRegion(r Region) trace.RegionID {
	a.regions = append(a.regions, r)
	return trace.RegionID(len(a.regions) - 1)
}

// AddComm defines a communicator, and keeps its slices. Ids count from 0.
// Scalasca expects the first to be MPI_COMM_WORLD.
func (a *Archive) AddComm(c Comm) trace.CommID {
	a.comms = append(a.comms, communicator{name: c.Name, local: trace.NewGroup(c.Members), remote: trace.NewGroup(c.Remote)})
	return trace.CommID(len(a.comms) - 1)
}

// AddWorld defines MPI_COMM_WORLD.
func (a *Archive) AddWorld() trace.CommID {
	return a.AddComm(Comm{Name: "MPI_COMM_WORLD", Members: a.allRanks()})
}

// AddGrid defines a Cartesian topology.
func (a *Archive) AddGrid(g trace.Grid) { a.grids = append(a.grids, g) }

func (a *Archive) allRanks() []trace.Rank {
	ranks := make([]trace.Rank, len(a.options.Processes))
	for i := range ranks {
		ranks[i] = trace.Rank(i)
	}
	return ranks
}

// Stream returns a rank's thread, or with a number from its count of threads on, an auxiliary stream.
func (a *Archive) Stream(rank trace.Rank, index int) *Stream {
	return &a.streams[a.firstStream[rank]:a.firstStream[rank+1]][index]
}

// Err returns the first error so far.
func (a *Archive) Err() error { return a.err }

func (a *Archive) fail(err error) {
	if a.err == nil && err != nil {
		a.err = fmt.Errorf("writing %s: %w", a.Anchor(), err)
	}
}

// Close writes what remains. The anchor comes last, so a failed archive has none.
func (a *Archive) Close() error {
	definitions := a.globalDefinitions()
	if a.spread.Containers > 0 {
		for number := 0; number < a.spread.Containers && a.err == nil; number++ {
			a.closeContainer(number, definitions.chunkSize)
		}
		a.writeFile(filepath.Join(a.dir, archiveName+".srm"), a.rankMap())
	} else {
		for i := 0; i < len(a.streams) && a.err == nil; i++ {
			s := &a.streams[i]
			a.writeFile(s.path(".def"), s.close(definitions.chunkSize))
		}
	}
	a.writeFile(filepath.Join(a.dir, archiveName+".def"), definitions.finish())
	a.writeFile(a.Anchor(), a.anchor(definitions))
	return a.err
}

func (a *Archive) writeFile(path string, data []byte) {
	if a.err == nil {
		a.fail(os.WriteFile(path, data, 0o666))
	}
}

func (a *Archive) anchor(definitions *definitionFile) []byte {
	const anchorFormat, traceFormat, plainFiles, containers, uncompressed = 3, 2, 1, 2, 1
	e := encoder{bigEndian: a.options.BigEndian}
	e.byteOrder()
	e.text("OTF2")
	e.bytes(anchorFormat, traceFormat, 3, 0, 2)
	e.fixed64(eventChunk)
	e.fixed64(uint64(definitions.chunkSize))
	if a.spread.Containers > 0 {
		e.bytes(containers, uncompressed)
	} else {
		e.bytes(plainFiles, uncompressed)
	}
	e.fixed64(uint64(len(a.streams)))
	e.fixed64(definitions.records)
	e.text("")
	e.text("longpole")
	e.text("")
	// Scalasca refuses an archive that does not promise these.
	promises := []string{"MPI_COMMUNICATION", "THREAD_FORK_JOIN_EVENT", "THREAD_CREATE_WAIT_EVENT", "THREAD_LOCK_EVENT"}
	e.fixed32(uint32(len(promises)))
	for _, promise := range promises {
		e.text("OTF2::" + promise + "_COMPLETE")
		e.text("true")
	}
	e.fixed64(1) // trace id
	e.fixed32(0) // snapshots
	e.fixed32(0) // thumbnails
	e.bytes(endOfFile, 1, 0)
	return e.buf
}
