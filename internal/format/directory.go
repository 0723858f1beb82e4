package format

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"longpole/internal/format/nsight"
	"longpole/internal/format/otf2"
	"longpole/internal/source/files"
)

// findAnchor returns the one anchor file in a directory.
func findAnchor(system files.System, dir string) (string, error) {
	entries, err := system.List(dir)
	if err != nil {
		return "", cannotRead(dir, err)
	}
	switch anchors := anchorsIn(system, dir, entries); len(anchors) {
	case 0:
		if definitions := files.Join(dir, "traces.def"); has(entries, "traces.def") && otf2.StandsForAnchor(system, definitions) {
			return definitions, nil
		}
		if anchor, refusal := findByContent(system, filesEnding(dir, entries, ""), maxGuesses); anchor != "" || refusal != nil {
			return anchor, refusal
		}
		return "", explainDirectory(system, dir, entries)
	case 1:
		return anchors[0], nil
	default:
		return "", fmt.Errorf("%s holds %d traces: give one of %s", dir, len(anchors), listSome(anchors))
	}
}

func has(entries []files.Entry, name string) bool {
	return slices.ContainsFunc(entries, func(e files.Entry) bool { return e.Name == name })
}

func anchorsIn(system files.System, dir string, entries []files.Entry) []string {
	anchors, _ := anchorsAmong(filesEnding(dir, entries, ""))
	for _, f := range formats {
		if len(anchors) == 0 && f.Below != "" && has(entries, f.Below) {
			below := files.Join(dir, f.Below)
			inner, _ := system.List(below) // Then it holds no trace that can be read.
			anchors, _ = anchorsAmong(filesEnding(below, inner, ""))
		}
	}
	return anchors
}

// filesEnding leaves out the "._NAME" files in which macOS keeps a file's attributes.
func filesEnding(dir string, entries []files.Entry, extension string) []string {
	var paths []string
	for _, entry := range entries {
		if name := entry.Name; !entry.IsDir && strings.HasSuffix(name, extension) && !strings.HasPrefix(name, "._") {
			paths = append(paths, files.Join(dir, name))
		}
	}
	return paths
}

func listSome(paths []string) string {
	const shown = 8
	if len(paths) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:shown], ", "), len(paths)-shown)
	}
	return strings.Join(paths, ", ")
}

// explainDirectory says what a directory without an anchor file holds instead.
func explainDirectory(system files.System, dir string, entries []files.Entry) error {
	if anchor, ok := anchorOf(system, dir); ok {
		return fmt.Errorf("%s holds only the event files of a trace: give its anchor file, %s", dir, anchor)
	}
	if has(entries, "traces") && otf2.HasContainers(system, files.Join(dir, "traces")) || has(entries, "0.evt") && otf2.HasContainers(system, dir) {
		return onlyContainers(dir)
	}
	if reports := nsight.Reports(filesEnding(dir, entries, "")); len(reports) > 0 {
		return fmt.Errorf("%s holds no trace, only reports of Nsight Systems. %s", dir, nsight.ExportAdvice(reports))
	}
	switch below := anchorsBelow(system, dir, entries); {
	case len(below) == 1:
		return fmt.Errorf("%s holds no trace, but there is one a level down: give %s", dir, below[0])
	case len(below) > 1:
		return fmt.Errorf("%s holds no trace, but there are %d a level down: give one of %s", dir, len(below), listSome(below))
	}
	if profiles := filesEnding(dir, entries, ".cubex"); len(profiles) > 0 {
		return fmt.Errorf("%s holds no trace, only the Cube profile %s, %s", dir, filepath.Base(profiles[0]), profileAdvice)
	}
	if slices.ContainsFunc(entries, func(e files.Entry) bool {
		return e.Name == "traces.def" || e.Name == "traces" && e.IsDir && hasEvents(system, files.Join(dir, e.Name))
	}) || len(filesEnding(dir, entries, ".evt")) > 0 {
		return fmt.Errorf("%s holds parts of an OTF2 archive but no anchor file (*.otf2). A recorder writes that last: "+
			"copy the whole archive, or record again and let the run finish", dir)
	}
	return fmt.Errorf("%s holds no trace: %s", dir, whatToGive)
}

func onlyContainers(path string) error {
	return fmt.Errorf("%s holds only SION containers and no anchor file: %s", path, otf2.NothingToRecover)
}

func hasEvents(system files.System, dir string) bool {
	entries, _ := system.List(dir) // It only words a message.
	return len(filesEnding(dir, entries, ".evt")) > 0
}

// anchorOf finds the anchor file of the archive whose files are named after name.
func anchorOf(system files.System, name string) (string, bool) {
	name = strings.TrimRight(name, "/")
	if base := filepath.Base(name); base == "." || base == ".." {
		name, _ = filepath.Abs(name) // If this fails, so does the Stat.
	}
	_, err := system.Type(name + otf2.Extension)
	if _, lack := system.Type(name + ".def"); err != nil && lack == nil && otf2.StandsForAnchor(system, name+".def") {
		return name + ".def", true
	}
	return name + otf2.Extension, err == nil
}

// anchorsBelow looks into a bounded number of subdirectories, so that a wrong path is refused quickly.
func anchorsBelow(system files.System, dir string, entries []files.Entry) []string {
	var anchors []string
	budget := 256
	for _, entry := range entries {
		if entry.IsDir && budget > 0 {
			budget--
			sub := files.Join(dir, entry.Name)
			inner, _ := system.List(sub) // One that cannot be read has nothing to suggest.
			found := anchorsIn(system, sub, inner)
			if usual := slices.DeleteFunc(filesEnding(sub, inner, ""), func(name string) bool { return !isUsualName(name) }); len(found) == 0 {
				const few = 4
				if anchor, _ := findByContent(system, usual[:min(few, len(usual))], 0); anchor != "" {
					found = []string{sub}
				}
			}
			anchors = append(anchors, found...)
		}
	}
	return anchors
}
