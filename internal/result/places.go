package result

import "longpole/internal/trace"

// Place spells out a call path and finds its source.
func (t CallTree) Place(path int) Place {
	place := Place{CallPath: t.Names(path), Source: t[t.Located(path)].Source()}
	if t[path].IsCall() {
		path = t[path].Parent
	}
	if own := t.Own(path); own != path {
		place.Library, place.OwnDepth = t[path].Library, len(t.Names(own))
	}
	return place
}

// Located is the innermost region of a path that has a source in the program's own code, or else in any. It is 0 if there is none.
func (t CallTree) Located(path int) (located int) {
	for ; path > 0; path = t[path].Parent {
		if t[path].File != "" && (t[path].Library == "" || t[path].CallSite) {
			return path
		} else if t[path].File != "" && located == 0 {
			located = path
		}
	}
	return located
}

// Own is the innermost region of a path that is no library's, or the path itself if all are.
func (t CallTree) Own(path int) int {
	for own := path; own > 0; own = t[own].Parent {
		if t[own].Library == "" {
			return own
		}
	}
	return path
}

// Owners gives each call path the one whose own time it counts as. That is itself, but for a library's function that
// only computes: a user can change its caller. A library that communicates, such as a solver, is a part of the parallel program.
func (t CallTree) Owners() []int {
	communicates, usesFiles := map[string]bool{}, map[string]bool{}
	meets := make([]bool, len(t))
	for path := len(t) - 1; path > 0; path-- {
		node := &t[path]
		meets[path] = meets[path] || node.Traits.Has(trace.Communication) && node.Paradigm != trace.IO || node.Construct == trace.Parallel
		if library := t[node.Parent].Library; node.Traits.Has(trace.Communication) {
			communicates[library], usesFiles[library] = true, usesFiles[library] || node.Paradigm == trace.IO
		}
		meets[node.Parent] = meets[node.Parent] || meets[path]
	}
	owners := make([]int, len(t))
	for path := 1; path < len(t); path++ {
		node := &t[path]
		parallel := meets[path] || communicates[node.Library] && !usesFiles[node.Library]
		if owners[path] = path; node.Library != "" && node.Paradigm == trace.Ordinary && !parallel && node.Parent != 0 && !t[node.Parent].Step {
			owners[path] = owners[node.Parent]
		}
	}
	return owners
}
