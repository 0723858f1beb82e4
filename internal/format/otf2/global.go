package otf2

import (
	"math"

	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// The types of global definition that are used.
const (
	firstDefinition = 5

	defClock          = 5
	defString         = 10
	defAttribute      = 11
	defSystemTreeNode = 12
	defLocationGroup  = 13
	defLocation       = 14
	defRegion         = 15
	defGroup          = 18
	defComm           = 22
	defParameter      = 23
	defWindow         = 24
	defCartDimension  = 30
	defCartTopology   = 31
	defCartCoordinate = 32
	defCallingContext = 34
	defInterComm      = 43
)

const (
	locationCPUThread   = 1
	locationAccelerator = 2

	groupCommLocations = 4
	groupComm          = 5
	groupCommSelf      = 6
	flagGlobalMembers  = 1
)

// globals holds NAME.def as it is written, with the archive's own ids.
type globals struct {
	ticksPerSecond, start, length uint64

	texts          texts
	nodeNames      table[uint32]
	attributeNames table[uint32]
	parameterNames table[uint32]
	locationGroups table[locationGroupDef]
	locations      table[locationDef]
	regions        table[regionDef]
	contextRegions table[uint32]
	handleComms    table[uint32]
	groups         table[groupDef]
	comms          table[commDef]
	windows        table[windowDef]
	dimensionSizes table[uint32]
	topologies     table[topologyDef]
	metrics        metricDefs
	properties     map[uint64][]property
	// points holds the CartCoordinate records by topology: a rank, a count and that many coordinates each.
	points map[uint32][]uint32
	// commLocations lists each paradigm's locations. It is apart from groups,
	// because EZTrace gives a COMM_GROUP the same id.
	commLocations map[uint8][]uint64
	// threadLists has the lengths of OpenMP's lists of locations, which EZTrace uses as the groups of teams.
	threadLists table[uint32]
}

type locationGroupDef struct{ node, creator uint32 }

type locationDef struct {
	name, group uint32
	// events is what the recorder says, and only good for an estimate.
	events float32
	kind   uint8
}

type regionDef struct {
	name, description, file, line uint32
	role, paradigm                uint8
}

type groupDef struct {
	kind, paradigm uint8
	globalMembers  bool
	members        []uint64
}

type commDef struct {
	name, group, otherGroup uint32
	inter                   bool
}

type topologyDef struct {
	comm       uint32
	dimensions []uint32
}

// readGlobals reads a global definition file. Along with an error it returns what came before it.
func readGlobals(system files.System, path string, a *anchor) (*globals, error) {
	g := &globals{properties: map[uint64][]property{}, points: map[uint32][]uint32{}, commLocations: map[uint8][]uint64{}}
	var (
		file    = chunkFile{system: system}
		fields  cursor
		records uint64
	)
	visit := func(kind byte) {
		records++
		if kind != defCallingContext || a.major >= 2 || a.lost { // It had another layout while it was experimental.
			g.define(kind, &fields)
		}
	}
	defer file.close()
	err := file.open(path, a.definitionChunk, false)
	if err == nil {
		err = file.readDefinitions(&fields, visit)
	}
	if err == nil && records < a.definitions {
		err = corrupt(path, "it has %d definitions, but the anchor file says %d", records, a.definitions)
	}
	for _, t := range []interface{ seal() }{
		&g.threadLists, &g.attributeNames, &g.parameterNames, &g.handleComms, &g.windows,
		&g.texts, &g.nodeNames, &g.locationGroups, &g.locations, &g.regions,
		&g.contextRegions, &g.groups, &g.comms, &g.dimensionSizes, &g.topologies, &g.metrics,
	} {
		t.seal()
	}
	return g, err
}

func (g *globals) define(kind byte, c *cursor) {
	switch kind {
	case defClock:
		g.ticksPerSecond, g.start, g.length = c.c64(), c.c64(), c.c64()
	case defString:
		g.texts.define(c)
	case defAttribute:
		g.attributeNames.define(c, uint64(c.c32()), c.c32())
	case defParameter:
		g.parameterNames.define(c, uint64(c.c32()), c.c32())
	case defSystemTreeNode:
		g.nodeNames.define(c, uint64(c.c32()), c.c32())
	case defLocationGroup:
		id, _, _, node, creator := c.c32(), c.c32(), c.u8(), c.c32(), uint32(undefined)
		if c.more() {
			creator = c.c32()
		}
		g.locationGroups.define(c, uint64(id), locationGroupDef{node, creator})
	case defLocation:
		id, name, locationKind, events, group := c.c64(), c.c32(), c.u8(), c.c64(), c.c32()
		g.locations.define(c, id, locationDef{name, group, float32(events), locationKind})
	case defLocationProperty:
		g.defineProperty(c)
	case defRegion:
		g.defineRegion(c)
	case defCallingContext:
		g.contextRegions.define(c, uint64(c.c32()), c.c32())
	case defIOHandle:
		id, _, _, _, _, comm := c.c32(), c.c32(), c.c32(), c.u8(), c.c32(), c.c32()
		g.handleComms.define(c, uint64(id), comm)
	case defMetricMember, defMetricClass, defMetricInstance:
		g.metrics.define(kind, c)
	case defGroup:
		g.defineGroup(c)
	case defComm:
		g.comms.define(c, uint64(c.c32()), commDef{name: c.c32(), group: c.c32()})
	case defWindow:
		g.windows.define(c, uint64(c.c32()), windowDef{name: c.c32(), comm: c.c32()})
	case defInterComm:
		g.comms.define(c, uint64(c.c32()), commDef{name: c.c32(), group: c.c32(), otherGroup: c.c32(), inter: true})
	case defCartDimension:
		id, _, size := c.c32(), c.c32(), c.c32()
		g.dimensionSizes.define(c, uint64(id), size)
	case defCartTopology:
		id, _, comm := c.c32(), c.c32(), c.c32()
		g.topologies.define(c, uint64(id), topologyDef{comm, appendIDs(nil, c, c.u8())})
	case defCartCoordinate:
		topology, rank, n := c.c32(), c.c32(), c.u8()
		if points := appendIDs(append(g.points[topology], rank, uint32(n)), c, n); !c.bad {
			g.points[topology] = points
		}
	}
}

func appendIDs(ids []uint32, c *cursor, n uint8) []uint32 {
	for range c.count(uint64(n)) {
		ids = append(ids, c.c32())
	}
	return ids
}

func (g *globals) defineRegion(c *cursor) {
	id, name, description, oldKind, file, line, _ := c.c32(), c.c32(), c.c32(), c.u8(), c.c32(), c.c32(), c.c32()
	r := regionDef{name: name, description: description, file: file, line: line, paradigm: paradigmOfOldKind(oldKind)}
	if c.more() {
		c.c32() // canonical name
	}
	if c.more() {
		r.role = c.u8()
	}
	if c.more() {
		r.paradigm = c.u8()
	}
	g.regions.define(c, uint64(id), r)
}

// paradigmOfOldKind serves archives from before regions had a paradigm.
func paradigmOfOldKind(kind uint8) uint8 {
	switch {
	case kind >= 22 && kind <= 26:
		return paradigmMPI
	case kind >= 5 && kind <= 21, kind >= 33 && kind <= 35:
		return paradigmOpenMP
	}
	return paradigmUnknown
}

func (g *globals) defineGroup(c *cursor) {
	id, _, oldKind := c.c32(), c.c32(), c.u8()
	group := groupDef{paradigm: paradigmMPI, members: make([]uint64, c.count(uint64(c.c32())))}
	for i := range group.members {
		group.members[i] = c.c64()
	}
	switch oldKind {
	case 4:
		group.kind = groupComm
	case 5:
		group.kind = groupCommSelf
	case 6:
		group.kind = groupCommLocations
	}
	if c.more() {
		group.kind = c.u8()
	}
	if c.more() {
		group.paradigm = c.u8()
	}
	if c.more() {
		group.globalMembers = c.c32()&flagGlobalMembers != 0
	}
	switch {
	case c.bad:
	case group.kind == groupCommLocations:
		g.commLocations[group.paradigm] = group.members
		if group.paradigm == paradigmOpenMP {
			g.threadLists.define(c, uint64(id), uint32(len(group.members)))
		}
	case group.kind == groupComm || group.kind == groupCommSelf:
		g.groups.define(c, uint64(id), group)
	}
}

// check refuses definitions that no analysis can start from.
func (g *globals) check(path string) error {
	switch {
	case g.ticksPerSecond == 0 || g.ticksPerSecond > math.MaxInt64:
		return corrupt(path, "it defines no valid timer resolution")
	case len(g.comms)+len(g.windows) > trace.MaxComms:
		return beyondLimit(path, len(g.comms)+len(g.windows), "communicators", trace.MaxComms)
	}
	return nil
}
