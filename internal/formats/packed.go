package formats

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"longpole/internal/otf2"
)

// Packing is a kind of archive. The compressed ones should hold a tar file.
type Packing string

// The archives that a trace can come in.
const (
	Tar   Packing = "tar"
	Gzip  Packing = "gzip"
	Zstd  Packing = "zstd"
	Bzip2 Packing = "bzip2"
	Zip   Packing = "zip"
)

// Packed is the error for a file that must be unpacked before it can be opened.
type Packed struct {
	Path    string
	Packing Packing
}

func (p *Packed) Error() string {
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

// packingOf goes by content, since browsers decompress files without renaming them.
func packingOf(path string, head []byte) (Packing, bool) {
	extension := filepath.Ext(path)
	if extension == ".cubex" { // It is a tar file, but never one with a trace.
		return "", false
	}
	for _, p := range packings {
		if bytes.HasPrefix(head[min(p.offset, len(head)):], []byte(p.magic)) {
			return p.packing, true
		}
	}
	// The oldest tar format has no mark, only zeros where the mark would be.
	return Tar, extension == ".tar" && len(head) == headSize && head[257] == 0
}

// IsPart reports whether a file of this name may belong to a trace.
func IsPart(name string) bool {
	extension := filepath.Ext(name)
	return extension == otf2.Extension || extension == ".def" || extension == ".evt"
}

// Belongs reports whether a file is one of the trace that starts from anchor.
func Belongs(name, anchor string) bool {
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(anchor, otf2.Extension))
	return ok && (rest == otf2.Extension || rest == ".def" || strings.HasPrefix(rest, "/") && IsPart(rest))
}

// Choose finds the one anchor file among the names of an archive's files, at any depth.
func Choose(archive string, names []string) (string, error) {
	var anchors []string
	var profile, part string
	for _, name := range names {
		switch filepath.Ext(name) {
		case otf2.Extension:
			anchors = append(anchors, name)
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
	return "", fmt.Errorf("%s holds no trace: none of its files is an OTF2 anchor file, such as traces.otf2", archive)
}
