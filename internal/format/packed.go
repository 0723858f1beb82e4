package format

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"longpole/internal/format/otf2"
)

// Packing is a kind of archive. The compressed ones should hold a tar file or a one-file trace.
type Packing string

// The archives that a trace can come in.
const (
	Tar   Packing = "tar"
	Gzip  Packing = "gzip"
	Zstd  Packing = "zstd"
	Bzip2 Packing = "bzip2"
	Zip   Packing = "zip"
)

// Packed is the error for a file that must be unpacked or split before it can be opened.
type Packed struct {
	Path string
	// Packing is empty for a one-file trace that is not compressed.
	Packing Packing
	// OneFile is nil for an archive.
	OneFile *OneFile
}

func (p *Packed) Error() string {
	if p.OneFile != nil {
		return fmt.Sprintf("%s is a %s trace, which must be split before it is read", p.Path, p.OneFile.Name)
	}
	return fmt.Sprintf("%s is not a trace, but a %s file", p.Path, p.Packing)
}

var packings = []struct {
	offset  int
	magic   string
	packing Packing
}{
	{257, "ustar", Tar},
	{0, "\x1f\x8b", Gzip},
	{0, "\x28\xb5\x2f\xfd", Zstd},
	{0, "\x50\x2a\x4d\x18", Zstd}, // pzstd starts with a skippable frame
	{0, "BZh", Bzip2},
	{0, "PK\x03\x04", Zip},
	{0, "PK\x05\x06", Zip}, // empty
}

// packingOf goes by content, since browsers decompress files without renaming them. It is empty for a plain file.
func packingOf(path string, head []byte) Packing {
	extension := filepath.Ext(path)
	if extension == ".cubex" { // It is a tar file, but never one with a trace.
		return ""
	}
	for _, p := range packings {
		if bytes.HasPrefix(head[min(p.offset, len(head)):], []byte(p.magic)) {
			return p.packing
		}
	}
	// The oldest tar format has no mark, only zeros where the mark would be.
	if extension == ".tar" && len(head) == headSize && head[257] == 0 {
		return Tar
	}
	return ""
}

// IsPart reports whether a file of this name may belong to a trace.
func IsPart(name string) bool {
	extension := filepath.Ext(name)
	_, uncompressed := stemOf(name)
	return isAnchor(name) || extension == ".def" || extension == ".evt" ||
		slices.ContainsFunc(oneFiles, func(f *OneFile) bool { return slices.Contains(f.Companions, uncompressed) })
}

// isAnchor reports whether a trace may start from a file of this name.
func isAnchor(name string) bool {
	return filepath.Ext(name) == otf2.Extension || oneFileNamed(name) != nil
}

// Belongs reports whether a file is one of the trace that starts from anchor.
func Belongs(name, anchor string) bool {
	if format := oneFileNamed(anchor); format != nil {
		return name == anchor || slices.ContainsFunc(format.Companions, func(extension string) bool { return slices.Contains(Beside(anchor, extension), name) })
	}
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(anchor, otf2.Extension))
	return ok && (rest == otf2.Extension || rest == ".def" || strings.HasPrefix(rest, "/") && IsPart(rest))
}

// Choose finds the one anchor file among the names of an archive's files, at any depth.
func Choose(archive string, names []string) (string, error) {
	anchors := anchorsAmong(names)
	var profile, part string
	for _, name := range names {
		switch filepath.Ext(name) {
		case ".cubex":
			profile = name
		case ".evt":
			part = name
		}
	}
	switch {
	case len(anchors) == 1:
		return anchors[0], nil
	case len(anchors) > 1:
		return "", fmt.Errorf("%s holds %d traces, %s: pack one alone, or unpack it and give one", archive, len(anchors), listSome(anchors))
	case part != "":
		return "", fmt.Errorf("%s holds parts of an OTF2 archive, such as %s, but no anchor file (*.otf2): "+
			"pack the whole directory of a run that has finished", archive, part)
	case profile != "":
		return "", fmt.Errorf("%s holds no trace, only the Cube profile %s, %s", archive, profile, profileAdvice)
	}
	return "", fmt.Errorf("%s holds no trace: none of its files is an OTF2 anchor file, such as traces.otf2, a .prv file or a .sddf file", archive)
}

// anchorsAmong prefers OTF2, as a one-file trace beside it is most likely made from it.
func anchorsAmong(names []string) []string {
	anchors := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isAnchor(name) })
	if native := slices.DeleteFunc(slices.Clone(anchors), func(name string) bool { return oneFileNamed(name) != nil }); len(native) > 0 {
		return native
	}
	return anchors
}
