package web

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"longpole/internal/text"
	"longpole/internal/view/profile"
)

const (
	maxSourceBytes = 4 << 20
	// maxSearched is how many entries of the source directory are searched for a file that has moved.
	maxSearched = 200_000
)

// sourceURL is empty if there are no lines to show.
func (r *request) sourceURL(of *run, callPath int) string {
	callPath = of.Tree.Located(callPath)
	return r.lineURL(of, callPath, of.Tree[callPath].Line)
}

// lineURL is that of a line in a call path's own file, or likewise empty.
func (r *request) lineURL(of *run, callPath, line int) string {
	if r.Source == nil || of.Tree[callPath].File == "" {
		return ""
	}
	return fmt.Sprintf("%s/%d#L%d", of.URL("source"), callPath, line)
}

type sourcePage struct {
	File, Function string
	Line           int
	Hot, CallSite  bool
	Lines          []sourceLine
	// Longest has the lines with the most time. Missing is the first line that the trace names and the file lacks, or 0.
	Longest []sourceLine
	Missing int
	// Time is the mean rank's in the whole program.
	Time float64
}

type sourceLine struct {
	Number   int
	Text, Of string
	Seconds  float64
}

// source shows the file of a call path. A request cannot name a file, and the root keeps the trace's names inside it.
func (r *request) source(of *run) error {
	callPath, err := strconv.Atoi(r.PathValue("path"))
	if err != nil || callPath < 0 || callPath >= len(of.Tree) || of.Tree[callPath].File == "" {
		return refuse(http.StatusNotFound, "the trace names no source file for that call path")
	}
	if r.Source == nil {
		return refuse(http.StatusNotFound, "source files are shown only with --source DIR")
	}
	region, files := of.Tree[callPath], r.Source.FS()
	name := findSource(files, region.File)
	if name == "" {
		return refuse(http.StatusNotFound, "the source directory has no file %s of up to %s", path.Base(region.File), text.Bytes(maxSourceBytes))
	}
	content, err := fs.ReadFile(files, name)
	if err != nil {
		return err
	}
	p, err := of.profile()
	if err != nil {
		return err
	}
	body := sourcePage{File: text.Safe(name), Function: of.name(callPath), Line: region.Line, Hot: region.Lines != "", CallSite: region.CallSite, Time: p.Time}
	body.list(string(content), p.ByLine(region.File))
	return r.render(http.StatusOK, page{Template: "source", Title: body.File, Run: of, Body: body})
}

func (p *sourcePage) list(content string, times map[int]profile.LineTime) {
	const longest = 5
	for words := range strings.Lines(content) {
		number := len(p.Lines) + 1
		words = strings.ReplaceAll(strings.TrimRight(words, "\r\n"), "\t", "    ")
		line := sourceLine{number, text.Safe(words), strings.Join(times[number].Of, "; "), times[number].Seconds}
		if p.Lines = append(p.Lines, line); line.Seconds > 0 {
			p.Longest = append(p.Longest, line)
		}
	}
	slices.SortStableFunc(p.Longest, func(a, b sourceLine) int { return cmp.Compare(b.Seconds, a.Seconds) })
	p.Longest = p.Longest[:min(len(p.Longest), longest)]
	for _, number := range append(slices.Collect(maps.Keys(times)), p.Line) {
		if number > len(p.Lines) && (p.Missing == 0 || number < p.Missing) {
			p.Missing = number
		}
	}
}

// findSource finds the file whose path ends most like the recorded one, which is that of the machine that built the program.
func findSource(files fs.FS, recorded string) string {
	parts := strings.Split(path.Clean(recorded), "/")
	showable := func(name string) bool {
		info, err := fs.Stat(files, name)
		return err == nil && info.Mode().IsRegular() && info.Size() <= maxSourceBytes
	}
	for i := range parts {
		if name := strings.Join(parts[i:], "/"); showable(name) {
			return name
		}
	}
	best, most, searched := "", 0, 0
	_ = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch searched++; {
		case searched > maxSearched:
			return fs.SkipAll
		case err != nil:
			return nil //nolint:nilerr // What cannot be read is not searched.
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		}
		own, alike := strings.Split(name, "/"), 0
		for alike < min(len(own), len(parts)) && own[len(own)-1-alike] == parts[len(parts)-1-alike] {
			alike++
		}
		if alike > most && showable(name) {
			best, most = name, alike
		}
		return nil
	}) // The function returns no error.
	return best
}
