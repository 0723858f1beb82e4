package scan

import (
	"hash/maphash"
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/table/flatmap"
	"longpole/internal/trace"
)

// MergeTrees unites the shards' call trees, and returns for each where its paths went. The
// result is in depth-first order with children by name, whatever the number and order of the trees.
func MergeTrees(defs *trace.Definitions, trees []analysis.PackedTree) (analysis.PackedTree, [][]analysis.PathID) {
	u := union{defs: defs, seed: maphash.MakeSeed(), others: map[trace.Region]int32{}}
	u.Paths = append(u.Paths, analysis.PackedPath{})
	moved := make([][]analysis.PathID, len(trees))
	var distinct [][]analysis.PathID
	for i := range trees {
		// Most shards of most programs have the same tree.
		if i > 0 && slices.Equal(trees[i].Paths, trees[i-1].Paths) && slices.Equal(trees[i].Others, trees[i-1].Others) {
			moved[i] = moved[i-1]
			continue
		}
		moved[i] = u.add(&trees[i])
		distinct = append(distinct, moved[i])
	}
	position := u.order()
	for _, paths := range distinct {
		for i, id := range paths {
			paths[i] = analysis.PathID(position[id])
		}
	}
	return u.PackedTree, moved
}

type union struct {
	analysis.PackedTree
	defs *trace.Definitions
	// index numbers the paths from 1 on.
	index  flatmap.Index
	seed   maphash.Seed
	others map[trace.Region]int32
}

func (u *union) add(tree *analysis.PackedTree) []analysis.PathID {
	moved := make([]analysis.PathID, len(tree.Paths))
	u.Paths = slices.Grow(u.Paths, max(0, len(tree.Paths)-len(u.Paths)))
	for path := 1; path < len(tree.Paths); path++ {
		own, region := tree.Paths[path], tree.Region(u.defs, path)
		own.Parent = int32(moved[own.Parent])
		key := region.Key()
		hash := maphash.Comparable(u.seed, key) + uint64(own.Parent)
		id := 1 + u.index.Find(hash, func(n int) bool { return u.Paths[1+n].Parent == own.Parent && u.Region(u.defs, 1+n).Key() == key })
		if id == 0 {
			if own.Region < 0 {
				if u.others[*region] == 0 {
					u.others[*region] = u.AddOther(*region)
				}
				own.Region = u.others[*region]
			}
			id, u.Paths = 1+u.index.Add(hash), append(u.Paths, own)
		}
		moved[path], u.Paths[id].Operates = analysis.PathID(id), u.Paths[id].Operates || own.Operates
	}
	return moved
}

// order sorts the paths, and returns where each went.
func (u *union) order() (position []int32) {
	// The children of a path lie in children from its entry in starts to the next.
	starts, children := make([]int32, len(u.Paths)+1), make([]int32, len(u.Paths)-1)
	for _, path := range u.Paths[1:] {
		starts[path.Parent]++
	}
	for id := range u.Paths {
		starts[id+1] += starts[id]
	}
	for id := len(u.Paths) - 1; id > 0; id-- {
		start := &starts[u.Paths[id].Parent]
		*start--
		children[*start] = int32(id)
	}
	ordered, position := make([]analysis.PackedPath, 0, len(u.Paths)), make([]int32, len(u.Paths))
	for stack := []int32{0}; len(stack) > 0; {
		id := stack[len(stack)-1]
		path, own := u.Paths[id], children[starts[id]:starts[id+1]]
		position[id], path.Parent = int32(len(ordered)), position[path.Parent]
		ordered = append(ordered, path)
		slices.SortFunc(own, func(a, b int32) int { return u.Region(u.defs, int(b)).Key().Compare(u.Region(u.defs, int(a)).Key()) })
		stack = append(stack[:len(stack)-1], own...)
	}
	u.Paths = ordered
	return position
}
