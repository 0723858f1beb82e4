package scan

import (
	"slices"

	"longpole/internal/analysis"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// MergeTrees unites the shards' call trees, and returns for each where its paths went. The
// result is in depth-first order with children by name, whatever the number and order of the trees.
func MergeTrees(trees []result.CallTree) (result.CallTree, [][]analysis.PathID) {
	type edge struct {
		parent int
		region trace.RegionKey
	}
	united, children, index := result.CallTree{{}}, [][]int{nil}, map[edge]int{}
	moved := make([][]analysis.PathID, len(trees))
	for i, tree := range trees {
		moved[i] = make([]analysis.PathID, len(tree))
		for path := 1; path < len(tree); path++ {
			key := edge{int(moved[i][tree[path].Parent]), tree[path].Key()}
			id, known := index[key]
			if !known {
				id, index[key] = len(united), len(united)
				united, children = append(united, result.CallPath{Parent: key.parent, Region: tree[path].Region}), append(children, nil)
				children[key.parent] = append(children[key.parent], id)
			}
			moved[i][path], united[id].Operates = analysis.PathID(id), united[id].Operates || tree[path].Operates
		}
	}

	ordered, position := make(result.CallTree, 0, len(united)), make([]int, len(united))
	for stack := []int{0}; len(stack) > 0; {
		id := stack[len(stack)-1]
		position[id] = len(ordered)
		ordered = append(ordered, result.CallPath{Parent: position[united[id].Parent], Region: united[id].Region, Operates: united[id].Operates})
		slices.SortFunc(children[id], func(a, b int) int { return united[b].Key().Compare(united[a].Key()) })
		stack = append(stack[:len(stack)-1], children[id]...)
	}
	for _, paths := range moved {
		for i, id := range paths {
			paths[i] = analysis.PathID(position[id])
		}
	}
	return ordered, moved
}
