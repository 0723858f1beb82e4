package journal

import "longpole/internal/trace"

// A callPath is a node of the tree of all paths, so equal paths are the same pointer.
type callPath struct {
	parent   *callPath
	region   trace.RegionID
	depth    int
	children map[trace.RegionID]*callPath
	// blocked and samples are what all threads have spent with exactly this stack.
	blocked trace.Ticks
	samples int64
	// startsThread is set for a function that a thread was created to run, once it has slept.
	startsThread bool
}

func (p *callPath) child(region trace.RegionID) *callPath {
	c := p.children[region]
	if c == nil {
		if p.children == nil {
			p.children = map[trace.RegionID]*callPath{}
		}
		c = &callPath{parent: p, region: region, depth: p.depth + 1}
		p.children[region] = c
	}
	return c
}

// find returns the longest beginning of the path that ends in a region, or nil.
func (p *callPath) find(region trace.RegionID) *callPath {
	for p != nil && p.region != region {
		p = p.parent
	}
	return p
}

// common returns the longest beginning that two paths share.
func (p *callPath) common(q *callPath) *callPath {
	for p != q {
		if p.depth > q.depth {
			p = p.parent
		} else {
			q = q.parent
		}
	}
	return p
}

// graft appends the part of tail that comes after its beginning from.
func (p *callPath) graft(tail, from *callPath) *callPath {
	if tail == from {
		return p
	}
	return p.graft(tail.parent, from).child(tail.region)
}

func (p *callPath) regions() []trace.RegionID {
	regions := make([]trace.RegionID, p.depth)
	for ; p.depth > 0; p = p.parent {
		regions[p.depth-1] = p.region
	}
	return regions
}
