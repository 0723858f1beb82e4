package format

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"longpole/internal/format/kineto"
	"longpole/internal/format/nsight"
	"longpole/internal/format/otf2"
	"longpole/internal/format/paraver"
	"longpole/internal/format/pvm"
	"longpole/internal/format/split"
	"longpole/internal/record/journal"
	"longpole/internal/source/files"
	"longpole/internal/trace"
)

// Format is a row of the table of formats. Content decides which a file has. Names only find the candidates in a directory or an archive.
type Format struct {
	// Name completes "is ...", and Give "give ...".
	Name, Give string
	// Recognises gets the start of a file, decompressed and without leading space.
	Recognises func(head []byte) bool
	// Confirms is for a format whose start and usual name other files share, as with JSON. It reads on, and says whether a file is of
	// the format, or else perhaps what it is. Such a trace is one file, or all in a directory that holds no other trace, whatever their names.
	Confirms func(content io.Reader) (is bool, instead string)
	// Anchor matches the name of the file that a trace starts from. Companions match the
	// paths of its other files, from where the anchor's extension would be.
	Anchor     string
	Companions []string
	// PerRank is set if all the anchors in a directory are one trace. Companions then start at the directory's end.
	// Below is the name of that directory, if users give its parent.
	PerRank bool
	Below   string

	// Open is for a format whose ranks can each be read where they lie. Any other has Split, and
	// its files may be compressed. Parts, if there is more than one, lists what each task is to split.
	Open  func(system files.System, anchor string) (trace.Trace, error)
	Split split.Format
	Parts func(context.Context, split.Input) ([]split.Part, error)
}

var otf2Format = &Format{
	Name: "an OTF2 archive", Give: "an OTF2 anchor file, such as traces.otf2", Recognises: otf2.IsAnchor,
	Anchor: "*" + otf2.Extension, Companions: []string{".def", otf2.RankMapExtension, "/*.def", "/*.evt"}, Open: otf2.OpenIn,
}

var formats = []*Format{
	otf2Format, {
		Name: "a Paraver trace", Give: "a Paraver .prv file", Recognises: paraver.Recognises,
		Anchor: "*" + paraver.Extension, Companions: paraver.Companions, Split: paraver.Split,
	}, {
		Name: "a PVM trace", Give: "a PVM .sddf file", Recognises: pvm.Recognises,
		Anchor: "*" + pvm.Extension, Split: pvm.Split,
	}, {
		Name: "a recording's journal", Give: "the journals of longpole record", Recognises: journal.Recognises,
		Anchor: journal.Pattern, Companions: []string{"/" + journal.ExcludeFile}, PerRank: true, Below: journal.Subdirectory,
		Split: journal.Split, Parts: journal.Parts,
	}, {
		Name: "a PyTorch profiler trace", Give: "the JSON of PyTorch's profiler", Recognises: kineto.Recognises, Confirms: kineto.Confirms,
		Anchor: "*.json", PerRank: true, Split: kineto.Split, Parts: profilerParts,
	}, {
		Name: "an export of Nsight Systems", Give: "the SQLite export of Nsight Systems", Recognises: nsight.Recognises, Confirms: nsight.Confirms,
		Anchor: "*" + nsight.Extension, PerRank: true, Split: nsight.Split, Parts: nsightParts,
	},
}

// whatToGive ends the refusal of what is no trace.
var whatToGive = func() string {
	advice := "give "
	for _, f := range formats {
		advice += f.Give + ", "
	}
	return advice + "or the directory that holds it"
}()

var compressions = []string{".gz", ".zst", ".bz2"}

// plain takes the extension of a compression off a name, if the format allows one.
func (f *Format) plain(name string) string {
	if extension := path.Ext(name); f.Open == nil && slices.Contains(compressions, extension) {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // A test checks the patterns.
	return ok
}

// isAnchor leaves out the "._NAME" files in which macOS keeps a file's attributes.
func (f *Format) isAnchor(name string) bool {
	base := path.Base(name)
	return f.Confirms == nil && matches(f.Anchor, f.plain(base)) && !strings.HasPrefix(base, "._")
}

// stem is what the paths of a trace's files start with.
func (f *Format) stem(anchor string) string {
	if f.PerRank {
		return files.Dir(anchor)
	}
	anchor = f.plain(anchor)
	return strings.TrimSuffix(anchor, path.Ext(anchor))
}

// Holds reports whether a file is one of the trace that starts from anchor.
func (f *Format) Holds(anchor, name string) bool {
	if name == anchor || f.PerRank && files.Dir(name) == files.Dir(anchor) && f.isAnchor(name) {
		return true
	}
	if f.PerRank && files.Dir(name) == "." {
		name = "./" + name
	}
	rest, ok := strings.CutPrefix(f.plain(name), f.stem(anchor))
	return ok && slices.ContainsFunc(f.Companions, func(pattern string) bool { return matches(pattern, rest) })
}

// Files lists those of the trace that starts from anchor, with that one first. For a format with Confirms, see Packed.Members.
func (f *Format) Files(system files.System, anchor string) ([]string, error) {
	if f.Confirms != nil {
		return []string{anchor}, nil
	}
	paths := []string{anchor}
	for _, dir := range slices.Compact([]string{files.Dir(anchor), f.stem(anchor)}) {
		if mode, err := system.Type(dir); err != nil || !mode.IsDir() {
			continue
		}
		entries, err := system.List(dir)
		if err != nil {
			return nil, cannotRead(dir, err)
		}
		paths = append(paths, slices.DeleteFunc(filesEnding(dir, entries, ""), func(name string) bool {
			return path.Clean(name) == path.Clean(anchor) || !f.Holds(path.Clean(anchor), path.Clean(name))
		})...)
	}
	return paths, nil
}

// IsPart reports whether a file of this name may belong to a trace.
func IsPart(name string) bool {
	return slices.ContainsFunc(formats, func(f *Format) bool {
		return f.isAnchor(name) || slices.ContainsFunc(f.Companions, func(pattern string) bool {
			return matches("*"+path.Base(pattern), f.plain(path.Base(name)))
		})
	})
}

// anchorsAmong returns one file for each trace. It prefers a format that
// needs no splitting, as the others beside it are most likely its source or made from it.
func anchorsAmong(names []string) (anchors []string, last *Format) {
	for _, f := range formats {
		seen := map[string]bool{}
		for _, name := range names {
			if f.isAnchor(name) && (!f.PerRank || !seen[files.Dir(name)]) {
				anchors, last, seen[files.Dir(name)] = append(anchors, name), f, true
			}
		}
		if f.Open != nil && len(anchors) > 0 {
			break
		}
	}
	return anchors, last
}
