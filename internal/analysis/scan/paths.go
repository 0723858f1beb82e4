package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// pathIndex numbers call paths twice: for the shard, and densely for the rank at hand.
type pathIndex struct {
	trace trace.Trace
	phase string

	tree     result.CallTree
	inPhase  []bool
	children flatmap.Map

	nodes         []pathNode
	localChildren flatmap.Map
}

// pathNode is a call path of the rank at hand, with the current thread's profile.
type pathNode struct {
	time      trace.Ticks
	visits    int64
	shardPath analysis.PathID
	traits    trace.Traits
	// communicates is set inside a communication call too.
	communicates bool
}

func newPathIndex(tr trace.Trace, phase string) *pathIndex {
	return &pathIndex{trace: tr, phase: phase, tree: result.CallTree{{}}, inPhase: []bool{phase == ""}}
}

func (p *pathIndex) startRank() {
	p.nodes = append(p.nodes[:0], pathNode{})
	p.localChildren.Clear()
}

func childKey(parent int64, region trace.RegionID) int64 { return parent<<32 | int64(region) }

func (p *pathIndex) child(parent analysis.LocalPath, region trace.RegionID) analysis.LocalPath {
	if child := p.localChildren.Get(childKey(int64(parent), region)); child >= 0 {
		return analysis.LocalPath(child)
	}
	return p.addChild(parent, region)
}

func (p *pathIndex) addChild(parent analysis.LocalPath, region trace.RegionID) analysis.LocalPath {
	shardParent := int64(p.nodes[parent].shardPath)
	id := p.children.Get(childKey(shardParent, region))
	if id < 0 {
		id = int64(len(p.tree))
		p.children.Put(childKey(shardParent, region), id)
		p.tree = append(p.tree, result.CallPath{Parent: int(shardParent), Region: p.trace.Region(region)})
		p.inPhase = append(p.inPhase, p.inPhase[shardParent] || analysis.Names(p.phase, p.tree[id].Name))
	}
	traits := p.tree[id].Traits
	p.localChildren.Put(childKey(int64(parent), region), int64(len(p.nodes)))
	p.nodes = append(p.nodes, pathNode{
		shardPath: analysis.PathID(id), traits: traits,
		communicates: p.nodes[parent].communicates || traits.Has(trace.Communication|trace.Overhead),
	})
	return analysis.LocalPath(len(p.nodes) - 1)
}

// elapsed adds up the current thread's time in scope so far, and its part outside communication.
func (p *pathIndex) elapsed() (active, useful trace.Ticks) {
	for i := range p.nodes {
		if node := &p.nodes[i]; p.inPhase[node.shardPath] {
			active += node.time
			if !node.communicates {
				useful += node.time
			}
		}
	}
	return active, useful
}
