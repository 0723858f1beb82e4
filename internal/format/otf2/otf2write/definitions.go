package otf2write

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/trace"
)

// The types of global definition.
const (
	definitionClock          = 5
	definitionString         = 10
	definitionTreeNode       = 12
	definitionLocationGroup  = 13
	definitionLocation       = 14
	definitionRegion         = 15
	definitionGroup          = 18
	definitionComm           = 22
	definitionCartDimension  = 30
	definitionCartTopology   = 31
	definitionCartCoordinate = 32
	definitionInterComm      = 43
)

// The kinds of group.
const (
	groupOfLocations byte = 4
	groupOfRanks     byte = 5
	groupSelf        byte = 6
)

const none uint32 = undefined

// fixed is a 64-bit field that is not compressed.
type fixed uint64

// definitionFile builds a file of definitions in memory.
type definitionFile struct {
	encoder
	chunkSize int
	records   uint64
	strings   map[string]int
	groups    int
	payload   encoder
}

func newDefinitionFile(bigEndian bool, chunkSize int) *definitionFile {
	f := &definitionFile{chunkSize: chunkSize, strings: map[string]int{}}
	f.bigEndian, f.payload.bigEndian = bigEndian, bigEndian
	f.header(1)
	return f
}

// define appends a record. Each field's Go type decides its encoding.
func (f *definitionFile) define(kind byte, fields ...any) {
	p := &f.payload
	p.buf = p.buf[:0]
	for _, field := range fields {
		switch v := field.(type) {
		case byte:
			p.byte(v)
		case int:
			p.compressed32(uint32(v))
		case uint32:
			p.compressed32(v)
		case uint64:
			p.compressed64(v)
		case fixed:
			p.fixed64(uint64(v))
		case string:
			p.text(v)
		case []trace.Rank:
			p.compressed32(uint32(len(v)))
			for _, rank := range v {
				p.compressed64(uint64(rank))
			}
		default:
			panic(fmt.Sprintf("no OTF2 encoding for %T", v))
		}
	}
	const longestFraming = 10
	if free := f.chunkSize - len(f.buf)%f.chunkSize; longestFraming+len(p.buf)+endMark > free {
		f.bytes(make([]byte, free)...)
		f.header(1)
	}
	if len(p.buf) < 0xff {
		f.bytes(kind, byte(len(p.buf)))
	} else {
		f.bytes(kind, 0xff)
		f.fixed64(uint64(len(p.buf)))
	}
	f.bytes(p.buf...)
	f.records++
}

// name returns a string's id, and defines it on first use.
func (f *definitionFile) name(s string) int {
	id, ok := f.strings[s]
	if !ok {
		id = len(f.strings)
		f.strings[s] = id
		f.define(definitionString, id, s)
	}
	return id
}

func (f *definitionFile) group(paradigm Paradigm, kind byte, members []trace.Rank) int {
	f.define(definitionGroup, f.groups, f.name(""), byte(0), members, kind, byte(paradigm), 0)
	f.groups++
	return f.groups - 1
}

func (f *definitionFile) finish() []byte {
	f.bytes(endOfFile, 1)
	return f.buf
}

func (a *Archive) globalDefinitions() *definitionFile {
	f := newDefinitionFile(a.options.BigEndian, a.definitionChunk())
	var end trace.Ticks
	for i := range a.streams {
		s := &a.streams[i]
		end = max(end, s.last)
		for _, o := range s.offsets {
			end = max(end, s.last+o.offset)
		}
	}
	f.define(definitionClock, uint64(a.options.TicksPerSecond), a.options.Start, uint64(end), ^uint64(0))
	a.defineMachine(f)
	a.defineUsage(f)
	for id, r := range a.regions {
		name := f.name(r.Name)
		f.define(definitionRegion, id, name, f.name(r.Description), byte(0), f.name(r.File), r.Line, r.Line,
			name, byte(r.Role), byte(r.Paradigm), 0)
	}
	world := a.defineComms(f)
	a.defineGrids(f, world)
	a.defineWindows(f)
	a.defineSeries(f)
	a.defineObjects(f)
	a.defineGPUs(f)
	a.defineHandles(f)
	return f
}

// definitionChunk is a chunk size that holds the longest definition. It also checks the names.
func (a *Archive) definitionChunk() int {
	const bytesPerMember, otherFields = 4, 128
	longest := bytesPerMember * len(a.options.Processes)
	if a.hasTeams(OpenMP) || a.hasTeams(Pthread) || a.hasTeams(CUDA) {
		longest = 2 * bytesPerMember * len(a.streams)
	}
	names := slices.Clone(a.options.Nodes)
	for _, r := range a.regions {
		names = append(names, r.Name, r.File)
	}
	for _, c := range a.comms {
		names = append(names, c.name)
	}
	for _, name := range names {
		if strings.IndexByte(name, 0) >= 0 {
			a.fail(fmt.Errorf("the name %q holds a NUL", name))
		}
		longest = max(longest, len(name))
	}
	size := (longest + otherFields + minChunk) / minChunk * minChunk
	if size > maxChunk {
		a.fail(fmt.Errorf("a definition of %d bytes is more than OTF2 can hold", longest))
	}
	return size
}

func (a *Archive) defineMachine(f *definitionFile) {
	const process, cpuThread, accelerator, metric byte = 1, 1, 2, 3
	nodes := slices.Clone(a.options.Nodes)
	for _, p := range a.options.Processes {
		for len(nodes) <= p.Node {
			nodes = append(nodes, "node"+strconv.Itoa(len(nodes)))
		}
	}
	f.define(definitionTreeNode, 0, f.name("machine"), f.name("machine"), none)
	for i, name := range nodes {
		f.define(definitionTreeNode, 1+i, f.name(name), f.name("node"), 0)
	}
	for rank, p := range a.options.Processes {
		f.define(definitionLocationGroup, rank, f.name("MPI Rank "+strconv.Itoa(rank)), process, 1+p.Node, none)
	}
	for i := range a.streams {
		s := &a.streams[i]
		name, kind := "Master thread", cpuThread
		switch {
		case s.auxiliary:
			name, kind = "Stream "+strconv.Itoa(s.index), metric
		case s.queue() != nil:
			name, kind = s.queueName(), accelerator
		case s.index > 0:
			name = "Thread " + strconv.Itoa(s.index)
		}
		f.define(definitionLocation, s.location(), f.name(name), kind, s.events, int(s.rank))
	}
}

// defineComms returns the id of a communicator of all ranks in order, which it adds if a grid needs one.
func (a *Archive) defineComms(f *definitionFile) (world uint32) {
	all := a.allRanks()
	isWorld := func(c communicator) bool { return slices.Equal(c.local.Members, all) }
	if len(a.grids) > 0 && !slices.ContainsFunc(a.comms, isWorld) {
		a.AddWorld()
	}
	// The location of a rank's first thread has the rank's number.
	f.group(MPI, groupOfLocations, all)
	for _, group := range a.windows.groups {
		f.group(MPI, groupOfRanks, group)
	}
	for _, paradigm := range []Paradigm{OpenMP, Pthread, CUDA} {
		if a.hasTeams(paradigm) {
			f.group(paradigm, groupOfLocations, a.locations())
		}
	}
	world, self := none, -1
	for id, c := range a.comms {
		name := f.name(c.name)
		switch {
		case c.team != nil:
			f.define(definitionComm, id, name, f.group(c.paradigm, groupOfRanks, c.team), none, 0)
		case c.isSelf():
			if self < 0 {
				self = f.group(MPI, groupSelf, nil)
			}
			f.define(definitionComm, id, name, self, none, 0)
		case c.isInter():
			f.define(definitionInterComm, id, name,
				f.group(MPI, groupOfRanks, c.local.Members), f.group(MPI, groupOfRanks, c.remote.Members), world, 0)
		default:
			f.define(definitionComm, id, name, f.group(MPI, groupOfRanks, c.local.Members), world, 0)
		}
		if world == none && isWorld(c) {
			world = uint32(id)
		}
	}
	return world
}

func (a *Archive) defineGrids(f *definitionFile, world uint32) {
	const notPeriodic byte = 0
	dimensions := 0
	for id, grid := range a.grids {
		topology := []any{id, f.name("grid"), world, byte(len(grid.Sizes))}
		for _, size := range grid.Sizes {
			f.define(definitionCartDimension, dimensions, f.name(""), size, notPeriodic)
			topology = append(topology, dimensions)
			dimensions++
		}
		f.define(definitionCartTopology, topology...)
		for point, rank := range grid.Ranks {
			if rank == trace.NoRank {
				continue
			}
			fields := append([]any{id, int(rank), byte(len(grid.Sizes))}, make([]any, len(grid.Sizes))...)
			for d, size := range slices.Backward(grid.Sizes) {
				fields[3+d], point = point%size, point/size
			}
			f.define(definitionCartCoordinate, fields...)
		}
	}
}
