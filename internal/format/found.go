package format

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"longpole/internal/format/kineto"
	"longpole/internal/format/nsight"
	"longpole/internal/format/otf2"
	"longpole/internal/format/sion"
	"longpole/internal/format/split"
	"longpole/internal/source/files"
)

// Content is looked at in every file whose name matches a format's Anchor. Of files with other
// names only so many are, until one is of the format, so that a wrong directory is refused quickly.
const maxGuesses = 32

// A Finding is what a file's content shows, as far as the formats with Confirms go.
type Finding struct {
	// Format is nil for any other file. Instead, unless it is empty, then says what the file is and what to do.
	Format  *Format
	Instead string
	// Container is set for the first SION container of an OTF2 archive.
	Container bool
}

// Glance is Examine for a file for which IsPart is true. It consumes nothing, and returns the reader to go on with.
func Glance(name string, file io.Reader) (Finding, io.Reader) {
	if !strings.HasSuffix(name, otf2.FirstContainer) {
		return Finding{}, file
	}
	buffered := bufio.NewReader(file)
	head, err := buffered.Peek(headSize)
	if err != nil { // Peek has taken the error, which the file may not repeat.
		return Finding{Container: sion.Recognises(head)}, io.MultiReader(bytes.NewReader(head), failing{err})
	}
	return Finding{Container: sion.Recognises(head)}, buffered
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

// Examine reads as much of a file as it takes, and decompresses it if need be. One that cannot be read is of no format.
func Examine(name string, file io.Reader) Finding {
	raw := bufio.NewReader(file)
	head, _ := raw.Peek(headSize)
	content, err := decompress(raw, packingOf(name, head))
	if err != nil {
		return Finding{}
	}
	defer func() { _ = content.Close() }()
	plain := bufio.NewReader(content)
	head, _ = plain.Peek(headSize)
	for _, f := range formats {
		if f.Confirms != nil && f.Recognises(trimHead(head)) {
			return f.confirm(plain)
		}
	}
	return Finding{}
}

func trimHead(head []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(head, []byte(split.ByteOrderMark)), " \t\r\n")
}

func (f *Format) confirm(content io.Reader) Finding {
	is, instead := f.Confirms(content)
	if is {
		return Finding{Format: f}
	}
	return Finding{Instead: instead}
}

func examineFile(system files.System, name string) Finding {
	if mode, err := system.Type(name); err != nil || !mode.IsRegular() {
		return Finding{}
	}
	file, err := system.Open(name)
	if err != nil {
		return Finding{}
	}
	defer func() { _ = file.Close() }()
	return Examine(name, whole(file))
}

func isUsualName(name string) bool {
	return slices.ContainsFunc(formats, func(f *Format) bool { return f.Confirms != nil && matches(f.Anchor, f.plain(path.Base(name))) })
}

// findByContent returns the first of some files that is a trace. Without one, refusal is for the first that is mistaken for one.
func findByContent(system files.System, names []string, guesses int) (anchor string, refusal error) {
	others := slices.DeleteFunc(slices.Clone(names), isUsualName)
	usual := slices.DeleteFunc(names, func(name string) bool { return !isUsualName(name) })
	for _, name := range append(usual, others[:min(guesses, len(others))]...) {
		switch found := examineFile(system, name); {
		case found.Format != nil:
			return name, nil
		case found.Instead != "" && refusal == nil:
			refusal = found.refusal(name)
		}
	}
	return "", refusal
}

func (f Finding) refusal(name string) error {
	return fmt.Errorf("%s is not a trace, but %s", name, f.Instead)
}

// confirmedFiles lists the files of a format in a directory.
func (f *Format) confirmedFiles(ctx context.Context, system files.System, dir string) (paths []string, _ error) {
	entries, err := system.List(dir)
	if err != nil {
		return nil, cannotRead(dir, err)
	}
	for _, name := range filesEnding(dir, entries, "") {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if examineFile(system, name).Format == f {
			paths = append(paths, name)
		} else if matches(f.Anchor, f.plain(path.Base(name))) {
			// A rank must not go missing because its file cannot be read.
			if _, err := files.Head(system, name, 1); err != nil {
				return nil, cannotRead(name, err)
			}
		}
	}
	return paths, nil
}

// Members lists the files of a trace that is found by content: the one that was given, or all in the directory that was.
func (p *Packed) Members(ctx context.Context, system files.System) ([]string, error) {
	if p.Directory == "" {
		return []string{p.Path}, nil
	}
	return p.Format.confirmedFiles(ctx, system, p.Directory)
}

// Parts lists what each task is to split, given an input with Files.
func (p *Packed) Parts(ctx context.Context, in split.Input) (_ []split.Part, err error) {
	if in.Path = p.Path; p.Format.Parts == nil {
		return []split.Part{{Path: p.Path}}, nil
	}
	if p.Format.Confirms != nil {
		if in.Paths, err = p.Members(ctx, in.Files); err != nil {
			return nil, err
		} else if len(in.Paths) == 0 {
			return nil, fmt.Errorf("%s has changed", p.Path)
		}
	}
	return p.Format.Parts(ctx, in)
}

func profilerParts(ctx context.Context, in split.Input) ([]split.Part, error) {
	return kineto.Parts(in.Paths, func(name string) (io.ReadCloser, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		content, _, err := openContent(in.Files, name)
		if err != nil {
			return nil, cannotRead(name, err)
		}
		return content, nil
	})
}

func nsightParts(ctx context.Context, in split.Input) ([]split.Part, error) {
	return nsight.Parts(ctx, in, func(name string) (io.ReadCloser, error) {
		content, _, err := openContent(in.Files, name)
		if err != nil {
			return nil, cannotRead(name, err)
		}
		if content.Packing == "" {
			return content, nil
		}
		return struct {
			io.Reader
			io.Closer
		}{in.Bound(name, content), content}, nil
	})
}

// chooseByContent is Choose among the files that Examine has had something to say of. It returns nothing if none is a trace.
func chooseByContent(archive string, names []string, found map[string]Finding) (members []string, err error) {
	var dirs []string
	for _, name := range names {
		if finding := found[name]; finding.Format != nil {
			members, dirs = append(members, name), append(dirs, files.Dir(name))
		} else if finding.Instead != "" && err == nil {
			err = fmt.Errorf("%s holds no trace: %w", archive, finding.refusal(name))
		}
	}
	switch dirs = slices.Compact(slices.Sorted(slices.Values(dirs))); len(dirs) {
	case 0:
		return nil, err
	case 1:
		return members, nil
	}
	return nil, fmt.Errorf("%s holds %d traces, in %s: pack one alone, or unpack it and give one", archive, len(dirs), listSome(dirs))
}
