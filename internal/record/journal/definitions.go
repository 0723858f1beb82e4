package journal

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"longpole/internal/format/otf2"
	"longpole/internal/format/otf2/otf2write"
	"longpole/internal/trace"
)

// Each rank defines MPI_COMM_WORLD and MPI_COMM_SELF first.
const (
	worldNumber, selfNumber              = 1, 2
	worldID, selfID         trace.CommID = 0, 1
)

// definition is a record of the stream of definitions. Its kind says which fields are set.
type definition struct {
	kind uint64
	// id is the number of a call, a communicator or a Python function, or a clock's id.
	id   uint64
	text []byte

	mapping mapping
	// size is that of a file or of memory.
	size, fileTime int64

	line    int
	blocked blockedRecord

	reading reading

	duration trace.Ticks
	usage    trace.ThreadUsage

	identity      uint64
	call          int
	local, remote []run
	dimensions    []int
}

// A run is ranks at equal distances. first is NoRank for a process outside the run.
type run struct{ first, stride, length int64 }

func readDefinition(c *cursor) (d definition) {
	switch d.kind = c.number(); d.kind {
	case defineCall:
		d.id, d.text = c.number(), c.text()
	case defineModule:
		d.mapping = mapping{bias: c.number(), start: c.number(), end: c.number()}
		d.size, d.fileTime, d.text = int64(c.number()), int64(c.number()), c.text()
	case defineStartUp, defineShutDown:
		d.duration = readDuration(c)
	case definePeakMemory:
		d.size = int64(c.upTo(math.MaxInt64))
	case defineCode:
		d.id, d.line, d.text = c.number(), c.upTo(math.MaxUint32), c.text()
	case defineBlocked:
		d.blocked = readBlocked(c)
	case defineUsage:
		d.usage = readUsage(c)
	case defineClock:
		d.id, d.reading = c.number(), reading{int64(c.number()), int64(c.number())}
	case defineComm:
		d.id, d.identity, d.call = c.number(), c.number(), c.upTo(trace.MaxRanks)
		d.local, d.remote = readRuns(c), readRuns(c)
		for range c.upTo(len(c.data)) {
			d.dimensions = append(d.dimensions, c.upTo(trace.MaxRanks))
		}
	default:
		c.fail()
	}
	return d
}

func readRuns(c *cursor) (runs []run) {
	for range c.upTo(len(c.data)) {
		runs = append(runs, run{int64(c.number()) - 1, int64(c.number()), int64(c.upTo(trace.MaxRanks))})
	}
	return runs
}

// definitions unites what the ranks define.
type definitions struct {
	trace.Definitions
	comms []comm

	nodes      map[string]int
	identities map[uint64]trace.CommID
	groups     map[string]trace.GroupID
	regions    map[trace.RegionKey]trace.RegionID
	counters   map[string]trace.CounterID
	texts      map[string]string
}

type comm struct {
	otf2write.Comm
	local trace.Group
}

func (c *comm) reach(from trace.Rank) []trace.Rank {
	if len(c.Members) == 0 {
		return []trace.Rank{from}
	}
	if _, isLocal := c.local.Position(from); isLocal && len(c.Remote) > 0 {
		return c.Remote
	}
	return c.Members
}

func newDefinitions(path string) definitions {
	return definitions{
		Definitions: trace.Definitions{Path: path, Format: "longpole record", TicksPerSecond: 1e9},
		nodes:       map[string]int{}, identities: map[uint64]trace.CommID{}, groups: map[string]trace.GroupID{},
		regions: map[trace.RegionKey]trace.RegionID{}, counters: map[string]trace.CounterID{}, texts: map[string]string{},
	}
}

// intern returns one copy of a text that every rank defines.
func (d *definitions) intern(text string) string {
	if _, known := d.texts[text]; !known {
		d.texts[text] = text
	}
	return d.texts[text]
}

func (d *definitions) process(host string) trace.Process {
	if host == "" {
		host = "unknown"
	}
	if _, known := d.nodes[host]; !known {
		d.nodes[host] = len(d.Nodes)
		d.Nodes = append(d.Nodes, host)
	}
	return trace.Process{Node: d.nodes[host], Threads: 1}
}

func (d *definitions) addWorld() {
	all := []run{{0, 1, int64(len(d.Processes))}}
	d.appendComm("MPI_COMM_WORLD", all, nil)
	d.appendComm("MPI_COMM_SELF", nil, nil)
}

func (d *definitions) addComm(def *definition, creator string) trace.CommID {
	switch def.id {
	case worldNumber:
		return worldID
	case selfNumber:
		return selfID
	}
	id, known := d.identities[def.identity]
	if !known {
		id = d.appendComm(fmt.Sprint(creator, " ", len(d.comms)-1), def.local, def.remote)
		d.identities[def.identity] = id
		if id != trace.NoComm {
			d.addGrid(def.dimensions, d.comms[id].Members)
		}
	}
	return id
}

// addGrid keeps the first topology that holds all ranks.
func (d *definitions) addGrid(sizes []int, members []trace.Rank) {
	points := 1
	for _, size := range sizes {
		points = min(points*size, trace.MaxRanks+1)
	}
	if len(sizes) > 0 && len(d.Grids) == 0 && points == len(members) && points == len(d.Processes) {
		d.Grids = append(d.Grids, trace.Grid{Sizes: sizes, Ranks: members})
	}
}

// appendComm returns NoComm for a communicator that reaches outside the run.
func (d *definitions) appendComm(name string, local, remote []run) trace.CommID {
	group, ok := d.group(local)
	other, otherOK := d.group(remote)
	if !ok || !otherOK || len(d.comms) == trace.MaxComms {
		return trace.NoComm
	}
	c := comm{Comm: otf2write.Comm{Name: name}}
	if group != trace.NoGroup {
		c.local, c.Members = d.Groups[group], d.Groups[group].Members
	}
	if other != trace.NoGroup {
		c.Remote = d.Groups[other].Members
	}
	if len(c.Members) < 2 || len(c.Remote) > 0 {
		group = trace.NoGroup
	}
	def := trace.Comm{Name: name, Group: group}
	if len(c.Members) > 0 && len(c.Remote) > 0 {
		if both, disjoint := d.group(slices.Concat(local, remote)); disjoint {
			def.Both, def.FirstSize = both, len(c.Members)
		}
	}
	d.comms, d.Comms = append(d.comms, c), append(d.Comms, def)
	return trace.CommID(len(d.comms) - 1)
}

func (d *definitions) group(runs []run) (trace.GroupID, bool) {
	if len(runs) == 0 {
		return trace.NoGroup, true
	}
	key := fmt.Sprint(runs)
	if id, known := d.groups[key]; known {
		return id, true
	}
	var members []trace.Rank
	for _, r := range runs {
		for i := range r.length {
			rank := r.first + i*r.stride
			if rank < 0 || rank >= int64(len(d.Processes)) || len(members) == len(d.Processes) {
				return trace.NoGroup, false
			}
			members = append(members, trace.Rank(rank))
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(members)))) < len(members) {
		return trace.NoGroup, false
	}
	d.groups[key] = trace.GroupID(len(d.Groups))
	d.Groups = append(d.Groups, trace.NewGroup(members))
	return d.groups[key], true
}

// printable keeps out the one byte that OTF2 cannot hold.
func printable(name string) string { return strings.ReplaceAll(name, "\x00", "?") }

// region returns the id for a key. The first source that is known for it holds.
func (d *definitions) region(r trace.Region) trace.RegionID {
	id, known := d.regions[r.Key()]
	if !known {
		id = trace.RegionID(len(d.Regions))
		d.regions[r.Key()] = id
		r.Name, r.File = printable(r.Name), printable(r.File)
		d.Regions = append(d.Regions, r)
	} else if old := &d.Regions[id]; old.File == "" && old.Traits == 0 {
		old.File, old.Line = printable(r.File), r.Line
	}
	return id
}

// calledAt is the region of a call from one place, which may be nil.
func (d *definitions) calledAt(call trace.Region, at *place) trace.RegionID {
	if at != nil {
		call.CallSite, call.File, call.Line, call.Lines = true, at.File, at.Line, ""
	}
	return d.region(call)
}

func (d *definitions) unrecorded() trace.RegionID { return d.region(otf2.Unrecorded()) }

// named is a region of longpole.h. It may share its name with a function, whose visits it then gives.
func (d *definitions) named(name []byte) trace.RegionID {
	id := d.region(trace.Region{Name: string(name)})
	d.Regions[id].Sampled = false
	return id
}

func (d *definitions) counter(c trace.Counter) trace.CounterID {
	id, known := d.counters[c.Name]
	if !known {
		id = trace.CounterID(len(d.Counters))
		d.counters[c.Name], c.Name = id, printable(c.Name)
		d.Counters = append(d.Counters, c)
	}
	return id
}
