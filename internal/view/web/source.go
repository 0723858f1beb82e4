package web

import (
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"

	"longpole/internal/text"
)

const (
	maxSourceBytes = 4 << 20
	// maxSearched is how many entries of the source directory are searched for a file that has moved.
	maxSearched = 200_000
)

// sourceURL is empty if there are no lines to show.
func (r *request) sourceURL(of *run, callPath int) string {
	if callPath = of.Tree.Located(callPath); r.Source == nil || callPath == 0 {
		return ""
	}
	return fmt.Sprintf("%s/%d#L%d", of.URL("source"), callPath, of.Tree[callPath].Line)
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
	type line struct {
		Number int
		Text   string
		// Share is of the function's own time, for a hot line.
		Share float64
	}
	body := struct {
		File, Function string
		Line           int
		Hot, CallSite  bool
		Lines          []line
	}{File: text.Safe(name), Function: of.name(callPath), Line: region.Line, Hot: region.Lines != "", CallSite: region.CallSite}
	for words := range strings.Lines(string(content)) {
		words = strings.ReplaceAll(strings.TrimRight(words, "\r\n"), "\t", "    ")
		body.Lines = append(body.Lines, line{Number: len(body.Lines) + 1, Text: text.Safe(words)})
	}
	for _, hot := range region.Lines.All() {
		if hot.Line <= len(body.Lines) {
			body.Lines[hot.Line-1].Share = hot.Share
		}
	}
	return r.render(http.StatusOK, page{Template: "source", Title: body.File, Run: of, Body: body})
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
