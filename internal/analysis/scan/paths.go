package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Paths numbers call paths twice: for the shard, and densely for the rank at hand. A program may have
// millions, so each takes few bytes, and what only some need lies apart.
type Paths struct {
	trace trace.Trace
	defs  *trace.Definitions
	// phase is the job's.
	phase string

	// tree and shared are indexed by the shard's numbers, and children has those from 1 on.
	tree     analysis.PackedTree
	shared   []shardPath
	children flatmap.Index
	// others has the tree's number, negated, for each region that the definitions lack.
	others flatmap.Map

	nodes []pathNode
	// transfers has an entry for each node that has moved data on the current lane.
	transfers []transfers
	// recent spares most calls of child the search. An entry's path is 0 if it is empty.
	recent [1 << recentBits]recentChild
}

const recentBits = 10

type recentChild struct {
	key  uint64
	path analysis.LocalPath
}

type shardPath struct {
	region trace.RegionID
	// local is the path's node if that has this path, and else left from an earlier rank.
	local   int32
	inPhase bool
}

// pathNode is a call path of the rank at hand, with the current lane's profile.
type pathNode struct {
	time      trace.Ticks
	visits    int64
	shardPath int32
	// transfers counts from 1, and is 0 for none.
	transfers int32
	traits    trace.Traits
	// communicates is set inside a communication call too.
	communicates bool
	use          analysis.Use
	// operates is set once a call has had records.
	operates bool
	// fileDepth counts up to 2 of the calls on files that the path passes through, as when MPI-IO calls write.
	fileDepth uint8
}

// transfers is a call path's bytes in messages and in files, and its operations on those.
type transfers struct{ sent, received, read, written, fileOperations int64 }

func newPaths(tr trace.Trace, phase string) *Paths {
	p := &Paths{trace: tr, defs: tr.Definitions(), phase: phase, shared: []shardPath{{inPhase: phase == ""}}}
	p.tree.Paths = append(p.tree.Paths, analysis.PackedPath{})
	return p
}

func (p *Paths) startRank() {
	p.nodes, p.transfers = append(p.nodes[:0], pathNode{}), p.transfers[:0]
	clear(p.recent[:])
}

func childKey(parent int64, region trace.RegionID) uint64 { return uint64(parent<<32 | int64(region)) }

func (p *Paths) child(parent analysis.LocalPath, region trace.RegionID) analysis.LocalPath {
	key := childKey(int64(parent), region)
	recent := &p.recent[flatmap.Scatter(key)>>(64-recentBits)]
	if recent.key != key || recent.path == 0 {
		*recent = recentChild{key, p.findChild(&p.nodes[parent], region)}
	}
	return recent.path
}

func (p *Paths) findChild(parent *pathNode, region trace.RegionID) analysis.LocalPath {
	key := childKey(int64(parent.shardPath), region)
	id := 1 + p.children.Find(key, func(n int) bool {
		return p.shared[1+n].region == region && p.tree.Paths[1+n].Parent == parent.shardPath
	})
	if id == 0 {
		id = 1 + p.children.Add(key)
		p.tree.Paths = append(withRoom(p.tree.Paths), analysis.PackedPath{Parent: parent.shardPath, Region: p.pack(region)})
		inPhase := p.shared[parent.shardPath].inPhase || text.Means(p.phase, p.tree.Region(p.defs, id).Name)
		p.shared = append(withRoom(p.shared), shardPath{region: region, inPhase: inPhase})
	}
	local := &p.shared[id].local
	if int(*local) < len(p.nodes) && int(p.nodes[*local].shardPath) == id {
		return analysis.LocalPath(*local)
	}
	r := p.tree.Region(p.defs, id)
	node := pathNode{
		shardPath: int32(id), traits: r.Traits, use: analysis.UseOf(r, parent.use), fileDepth: parent.fileDepth,
		communicates: parent.communicates || r.Traits.Has(trace.Communication|trace.Overhead),
	}
	if r.Paradigm == trace.IO {
		node.fileDepth = min(node.fileDepth+1, 2)
	}
	*local, p.nodes = int32(len(p.nodes)), append(withRoom(p.nodes), node)
	return analysis.LocalPath(*local)
}

// withRoom grows a full list by half, which leaves the collector far less to do than append's quarter.
func withRoom[T any](list []T) []T {
	if len(list) < cap(list) {
		return list
	}
	return append(make([]T, 0, len(list)+len(list)/2+16), list...)
}

// pack returns the tree's number for a region.
func (p *Paths) pack(id trace.RegionID) int32 {
	region := p.trace.Region(id)
	region.Step = p.defs.StepRegion != "" && region.Name == p.defs.StepRegion
	if uint(id) < uint(len(p.defs.Regions)) && p.defs.Regions[id] == region {
		return int32(id) + 1
	}
	if p.others.Get(int64(id)) < 0 {
		p.others.Put(int64(id), -int64(p.tree.AddOther(region)))
	}
	return -int32(p.others.Get(int64(id)))
}

// transfersOf returns an entry that is valid until the next call.
func (p *Paths) transfersOf(path analysis.LocalPath) *transfers {
	node := &p.nodes[path]
	if node.transfers == 0 {
		p.transfers = append(p.transfers, transfers{})
		node.transfers = int32(len(p.transfers))
	}
	return &p.transfers[node.transfers-1]
}

// elapsed adds up the current lane's time in scope so far, and its part outside communication.
func (p *Paths) elapsed() (active trace.Ticks, spent analysis.Spent) {
	for i := range p.nodes {
		if node := &p.nodes[i]; p.shared[node.shardPath].inPhase {
			active += node.time
			if !node.communicates {
				spent[node.use] += node.time
			}
		}
	}
	return active, spent
}

// ID is a call path's number in the shard.
func (p *Paths) ID(path analysis.LocalPath) analysis.PathID {
	return analysis.PathID(p.nodes[path].shardPath)
}

// Region is the innermost of a call path.
func (p *Paths) Region(path analysis.LocalPath) *trace.Region {
	return p.tree.Region(p.defs, int(p.ID(path)))
}

// Parent is the call path around one.
func (p *Paths) Parent(path analysis.LocalPath) analysis.LocalPath {
	return analysis.LocalPath(p.shared[p.tree.Paths[p.ID(path)].Parent].local)
}

// InPhase reports whether a call path lies in the job's phase.
func (p *Paths) InPhase(path analysis.LocalPath) bool { return p.shared[p.ID(path)].inPhase }

// Use says what a call path's time goes to, unless it communicates.
func (p *Paths) Use(path analysis.LocalPath) analysis.Use { return p.nodes[path].use }

// Communicates reports whether a call path's time is no useful work, as in a communication call.
func (p *Paths) Communicates(path analysis.LocalPath) bool { return p.nodes[path].communicates }
