package result

import (
	"slices"

	"longpole/internal/text"
)

// Where returns p. It lets PlacesOf take whatever embeds a Place.
func (p Place) Where() Place { return p }

// PlacesOf lists the places of some rows.
func PlacesOf[T interface{ Where() Place }](rows []T) []Place {
	places := make([]Place, len(rows))
	for i, row := range rows {
		places[i] = row.Where()
	}
	return places
}

// Same reports whether two places of one job are one call path. Their names alone do not say, as a call may have several sites.
func (p Place) Same(other Place) bool {
	return p.Source == other.Source && slices.Equal(p.CallPath, other.CallPath)
}

// ShortPath is text.CallPathAmong for one row of a list that also shows each row's source.
// It leaves out the functions of a library, unless only those tell two rows apart.
func (p Place) ShortPath(among []Place, depth int) string {
	names := Place.outsideLibrary
	if slices.ContainsFunc(among, func(other Place) bool {
		return other.Source == p.Source && !other.Same(p) && slices.Equal(other.outsideLibrary(), p.outsideLibrary())
	}) {
		names = func(p Place) []string { return p.CallPath }
	}
	rows := make([][]string, len(among))
	for i, other := range among {
		rows[i] = names(other)
	}
	short := text.CallPathAmong(names(p), rows, depth)
	if p.Library != "" && p.OwnDepth == 0 {
		short += ", in " + text.Safe(p.Library)
	}
	return short
}

// outsideLibrary puts a library's name in the place of its functions, but for the last of the path.
func (p Place) outsideLibrary() []string {
	if p.OwnDepth <= 0 || p.OwnDepth >= len(p.CallPath) {
		return p.CallPath
	}
	return slices.Concat(p.CallPath[:p.OwnDepth], []string{p.Library}, p.CallPath[len(p.CallPath)-1:])
}

// ShortPathWithSite is ShortPath for a list that shows no sources. It adds p's if nothing else tells it from another row.
func (p Place) ShortPathWithSite(among []Place, depth int) string {
	otherSite := func(other Place) bool { return other.Source != p.Source && slices.Equal(other.CallPath, p.CallPath) }
	if p.Source != "" && slices.ContainsFunc(among, otherSite) {
		return p.ShortPath(among, depth) + " (" + text.Safe(p.Source) + ")"
	}
	return p.ShortPath(among, depth)
}

// ShortestPath is ShortPathWithSite with one region. A library's function also has its library, and the program's function that leads there.
func (p Place) ShortestPath(among []Place) string {
	if p.OwnDepth > 0 {
		return p.ShortPathWithSite(among, 3)
	}
	return p.ShortPathWithSite(among, 1)
}

// Find looks up a place of the summary by its names, and among call sites by its source.
func (t CallTree) Find(p Place) (path int, found bool) {
	// A summary has been through JSON, which replaces each byte that is not UTF-8.
	alike := func(a, b string) bool { return a == b || string([]rune(a)) == string([]rune(b)) }
	// matched counts the names that lead to a node, and is -1 off the way.
	matched := make([]int, len(t))
	for node := 1; node < len(t); node++ {
		depth := matched[t[node].Parent]
		if matched[node] = -1; depth < 0 || depth == len(p.CallPath) || !alike(t[node].Name, p.CallPath[depth]) {
			continue
		}
		if matched[node] = depth + 1; matched[node] == len(p.CallPath) && (path == 0 || alike(t.Place(node).Source, p.Source)) {
			path = node
		}
	}
	return path, path > 0 || len(p.CallPath) == 0
}
