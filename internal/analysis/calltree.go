package analysis

import (
	"fmt"

	"longpole/internal/result"
	"longpole/internal/trace"
)

// PackedTree is a call tree as it passes between processes. It names the regions by their places in the trace's
// definitions, which each process has. Path 0 is the empty one, and parents come before their children.
type PackedTree struct {
	Paths []PackedPath
	// Others has the regions that the definitions lack.
	Others []trace.Region
}

// PackedPath is a result.CallPath. Its Region counts the defined ones up from 1, and the others down from -1.
type PackedPath struct {
	Parent, Region int32
	Operates       bool
}

// noRegion is that of the empty path.
var noRegion trace.Region

// AddOther returns the number for a region that the definitions lack.
func (t *PackedTree) AddOther(region trace.Region) int32 {
	t.Others = append(t.Others, region)
	return -int32(len(t.Others))
}

// Region is the innermost of a path. The caller must not change it.
func (t *PackedTree) Region(defs *trace.Definitions, path int) *trace.Region {
	switch number := t.Paths[path].Region; {
	case number > 0:
		return &defs.Regions[number-1]
	case number < 0:
		return &t.Others[-number-1]
	}
	return &noRegion
}

// Check fails if the tree was packed with other definitions.
func (t *PackedTree) Check(defs *trace.Definitions) error {
	for _, path := range t.Paths {
		if int(path.Region) > len(defs.Regions) {
			return fmt.Errorf("%s has changed since the job began: it now has fewer regions", defs.Path)
		}
	}
	return nil
}

// Unpack returns the tree, which shares its regions with the definitions. It is nil if there are no paths.
func (t *PackedTree) Unpack(defs *trace.Definitions) result.CallTree {
	if len(t.Paths) == 0 {
		return nil
	}
	tree := make(result.CallTree, len(t.Paths))
	for i, path := range t.Paths {
		tree[i] = result.CallPath{Parent: int(path.Parent), Region: t.Region(defs, i), Operates: path.Operates}
	}
	return tree
}
