package format

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"longpole/internal/text"
)

// maxGroups bounds the work of Group, and the jobs that a wrong folder can start.
const maxGroups = 1000

// archiveExtensions are the usual ends of an archive's name.
var archiveExtensions = []string{".tar", ".zip", ".tgz", ".tzst", ".tbz2", ".tar.gz", ".tar.zst", ".tar.bz2"}

// FileGroup is the files of one trace.
type FileGroup struct {
	// Path is that of its main file, or of its directory if that says more.
	Path  string
	Files []string
}

// Group sorts the relative paths of some files into traces, by name alone, and returns the other files too.
// If no name is a trace's, all the files are one group, in which Choose may yet find a trace by content.
func Group(names []string) (groups []FileGroup, others []string, err error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	names = slices.DeleteFunc(names, isHidden)
	dirs := map[string][]string{}
	for _, name := range names {
		dirs[path.Dir(name)] = append(dirs[path.Dir(name)], name)
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if groups = append(groups, groupsIn(dir, dirs)...); len(groups) > maxGroups {
			return nil, nil, fmt.Errorf("these files hold more than %s traces: take fewer at a time", text.Count(maxGroups))
		}
	}
	if len(groups) == 0 && len(names) > 0 {
		top, _, _ := strings.Cut(names[0], "/")
		return []FileGroup{{top, names}}, nil, nil
	}
	taken := map[string]bool{}
	for _, group := range groups {
		for _, name := range group.Files {
			taken[name] = true
		}
	}
	return groups, slices.DeleteFunc(names, func(name string) bool { return taken[name] }), nil
}

// isHidden knows the files that a file manager does not show, and macOS's litter.
func isHidden(name string) bool {
	return strings.Contains("/"+name, "/.") || strings.Contains("/"+name, "/__MACOSX/")
}

// groupsIn finds the traces that start in one directory. It stops early once they are too many.
func groupsIn(dir string, dirs map[string][]string) (groups []FileGroup) {
	anchors, _ := anchorsAmong(dirs[dir])
	for _, anchor := range anchors[:min(len(anchors), maxGroups+1)] {
		f := formats[slices.IndexFunc(formats, func(f *Format) bool { return f.isAnchor(anchor) })]
		group, stem := FileGroup{Path: anchor, Files: slices.Clone(dirs[dir])}, f.stem(anchor)
		if !f.PerRank {
			group.Files = append(group.Files, dirs[stem]...)
		}
		group.Files = slices.DeleteFunc(group.Files, func(name string) bool { return !f.Holds(anchor, name) })
		switch {
		case path.Base(dir) == f.Below:
			if made, _ := anchorsAmong(dirs[path.Dir(dir)]); len(made) > 0 {
				continue // The trace above was made from these files.
			}
			group.Path = nameOr(path.Dir(dir), dir)
		case f.PerRank || path.Base(stem) == "traces":
			group.Path = nameOr(dir, anchor)
		}
		groups = append(groups, group)
	}
	// As in a directory on disk, such files count only where no other trace is.
	if usual := slices.DeleteFunc(slices.Clone(dirs[dir]), func(name string) bool { return !isUsualName(name) }); len(anchors) == 0 && len(usual) == 1 {
		groups = append(groups, FileGroup{usual[0], usual})
	} else if len(anchors) == 0 && len(usual) > 1 {
		groups = append(groups, FileGroup{nameOr(dir, fmt.Sprintf("%s and %d more", usual[0], len(usual)-1)), usual})
	}
	for _, name := range dirs[dir] {
		if slices.ContainsFunc(archiveExtensions, func(extension string) bool { return strings.HasSuffix(strings.ToLower(name), extension) }) {
			groups = append(groups, FileGroup{name, []string{name}})
		}
	}
	return groups
}

// nameOr gives the top directory, which has no name, another.
func nameOr(dir, other string) string {
	if dir == "." {
		return other
	}
	return dir
}
