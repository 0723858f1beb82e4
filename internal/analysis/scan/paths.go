package scan

import (
	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/table/flatmap"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// Paths numbers call paths twice: for the shard, and densely for the rank at hand.
type Paths struct {
	trace trace.Trace
	// phase is the job's, and step the trace's StepRegion.
	phase, step string

	tree     result.CallTree
	inPhase  []bool
	children flatmap.Map

	nodes         []pathNode
	localChildren flatmap.Map
}

// pathNode is a call path of the rank at hand, with the current lane's profile.
type pathNode struct {
	time                   trace.Ticks
	visits, sent, received int64
	shardPath              analysis.PathID
	region                 trace.RegionID
	traits                 trace.Traits
	// communicates is set inside a communication call too.
	communicates bool
	use          analysis.Use
	// operates is set once a call has had records.
	operates bool
	files    fileUse
}

func newPaths(tr trace.Trace, phase string) *Paths {
	return &Paths{trace: tr, phase: phase, step: tr.Definitions().StepRegion, tree: result.CallTree{{}}, inPhase: []bool{phase == ""}}
}

func (p *Paths) startRank() {
	p.nodes = append(p.nodes[:0], pathNode{})
	p.localChildren.Clear()
}

func childKey(parent int64, region trace.RegionID) int64 { return parent<<32 | int64(region) }

func (p *Paths) child(parent analysis.LocalPath, region trace.RegionID) analysis.LocalPath {
	if child := p.localChildren.Get(childKey(int64(parent), region)); child >= 0 {
		return analysis.LocalPath(child)
	}
	return p.addChild(parent, region)
}

func (p *Paths) addChild(parent analysis.LocalPath, region trace.RegionID) analysis.LocalPath {
	shardParent := int64(p.nodes[parent].shardPath)
	id := p.children.Get(childKey(shardParent, region))
	if id < 0 {
		id = int64(len(p.tree))
		p.children.Put(childKey(shardParent, region), id)
		p.tree = append(p.tree, result.CallPath{Parent: int(shardParent), Region: p.trace.Region(region)})
		p.tree[id].Step = p.step != "" && p.tree[id].Name == p.step
		p.inPhase = append(p.inPhase, p.inPhase[shardParent] || text.Means(p.phase, p.tree[id].Name))
	}
	traits := p.tree[id].Traits
	p.localChildren.Put(childKey(int64(parent), region), int64(len(p.nodes)))
	p.nodes = append(p.nodes, pathNode{
		shardPath: analysis.PathID(id), region: region, traits: traits, use: analysis.UseOf(&p.tree[id].Region, p.nodes[parent].use),
		communicates: p.nodes[parent].communicates || traits.Has(trace.Communication|trace.Overhead),
	})
	use := &p.nodes[len(p.nodes)-1].files
	if use.depth = p.nodes[parent].files.depth; p.tree[id].Paradigm == trace.IO {
		use.depth++
	}
	return analysis.LocalPath(len(p.nodes) - 1)
}

// elapsed adds up the current lane's time in scope so far, and its part outside communication.
func (p *Paths) elapsed() (active trace.Ticks, spent analysis.Spent) {
	for i := range p.nodes {
		if node := &p.nodes[i]; p.inPhase[node.shardPath] {
			active += node.time
			if !node.communicates {
				spent[node.use] += node.time
			}
		}
	}
	return active, spent
}

// ID is a call path's number in the shard.
func (p *Paths) ID(path analysis.LocalPath) analysis.PathID { return p.nodes[path].shardPath }

// Region is the innermost of a call path.
func (p *Paths) Region(path analysis.LocalPath) *trace.Region { return &p.tree[p.ID(path)].Region }

// InPhase reports whether a call path lies in the job's phase.
func (p *Paths) InPhase(path analysis.LocalPath) bool { return p.inPhase[p.ID(path)] }

// Use says what a call path's time goes to, unless it communicates.
func (p *Paths) Use(path analysis.LocalPath) analysis.Use { return p.nodes[path].use }

// Communicates reports whether a call path's time is no useful work, as in a communication call.
func (p *Paths) Communicates(path analysis.LocalPath) bool { return p.nodes[path].communicates }
