package format

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"longpole/internal/format/nsight"
	"longpole/internal/format/otf2"
	"longpole/internal/source/files"
)

// Packing is a kind of archive. The compressed ones should hold a tar file or a trace that is split.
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
	// Packing is empty for a trace that is not compressed.
	Packing Packing
	// Format is nil for an archive.
	Format *Format
	// Directory is the one that was given, if it was not Path itself.
	Directory string
}

// Name is what users call the trace: its file, or the directory that has one for each rank.
func (p *Packed) Name() string {
	if p.Format != nil && p.Format.PerRank && (p.Format.Confirms == nil || p.Directory != "") {
		return files.Dir(p.Path)
	}
	return p.Path
}

func (p *Packed) Error() string {
	if p.Format != nil {
		return fmt.Sprintf("%s is %s, which must be split before it is read", p.Path, p.Format.Name)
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

// Choose finds the one trace among the names of an archive's files, at any depth, and returns the names of its files.
// found has what Examine says of those for which IsPart is false, and Glance of the others.
func Choose(archive string, names []string, found map[string]Finding) (anchor string, members []string, err error) {
	anchors, format := anchorsAmong(names)
	if len(anchors) == 0 {
		if members, err = chooseByContent(archive, names, found); err != nil {
			return "", nil, err
		} else if members != nil {
			return members[0], members, nil
		}
	}
	hasContainers := false
	if len(anchors) == 0 {
		for _, name := range names {
			if !found[name].Container {
				continue
			}
			hasContainers = true
			if definitions := strings.TrimSuffix(name, otf2.FirstContainer) + ".def"; slices.Contains(names, definitions) {
				anchors, format = append(anchors, definitions), otf2Format
			}
		}
	}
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
		return anchors[0], slices.DeleteFunc(names, func(name string) bool { return !format.Holds(anchors[0], name) }), nil
	case len(anchors) > 1:
		return "", nil, fmt.Errorf("%s holds %d traces, %s: pack one alone, or unpack it and give one", archive, len(anchors), listSome(anchors))
	case hasContainers:
		return "", nil, onlyContainers(archive)
	case part != "":
		return "", nil, fmt.Errorf("%s holds parts of an OTF2 archive, such as %s, but no anchor file (*.otf2): "+
			"pack the whole directory of a run that has finished", archive, part)
	case slices.ContainsFunc(names, nsight.IsReport):
		return "", nil, fmt.Errorf("%s holds no trace, only reports of Nsight Systems. Unpack it first. %s", archive, nsight.ExportAdvice(nsight.Reports(names)))
	case profile != "":
		return "", nil, fmt.Errorf("%s holds no trace, only the Cube profile %s, %s", archive, profile, profileAdvice)
	}
	return "", nil, fmt.Errorf("%s holds no trace: %s", archive, whatToGive)
}
