package otf2

import (
	"strings"

	"longpole/internal/format/sion"
	"longpole/internal/source/files"
)

// Score-P closes its SION containers, then writes the definitions, and only then the anchor. A run that is killed
// before the last step has lost nothing but the sizes of OTF2's chunks, and the files show those.

// FirstContainer follows an archive's name in the path of the one container that every SION archive has.
const FirstContainer = "/0.evt"

// NothingToRecover says why containers alone are no trace.
const NothingToRecover = "the run was killed before it wrote its definitions (traces.def), or they were not copied. " +
	"Only they say which ranks, functions and clock the events mean, so nothing can be recovered without them"

// HasContainers reports whether a directory is that of an archive's events, on the SION substrate.
func HasContainers(system files.System, dir string) bool {
	head, _ := files.Head(system, dir+FirstContainer, 4) // One that cannot be read is none.
	return sion.Recognises(head)
}

// StandsForAnchor reports whether path is the NAME.def of a SION archive that has no anchor. OpenIn then takes it instead.
func StandsForAnchor(system files.System, path string) bool {
	name, ok := strings.CutSuffix(path, ".def")
	if !ok {
		return false
	}
	_, err := system.Type(name + Extension)
	return err != nil && HasContainers(system, name)
}

// Stem returns what the paths of an archive's files start with, given its anchor or what stands for that.
func Stem(anchor string) string {
	if name, ok := strings.CutSuffix(anchor, ".def"); ok {
		return name
	}
	return strings.TrimSuffix(anchor, Extension)
}

// lostAnchor is what is assumed in its place. No other recorder is known to write containers.
var lostAnchor = anchor{lost: true, inContainers: true, creator: "Score-P"}

// findChunkEnd learns the size of a file's chunks at the end of the first, from where its padding stops.
func (f *chunkFile) findChunkEnd() error {
	for ; f.offset() < f.chunkEnd; f.pos++ {
		if err := f.need(1); err != nil {
			return err
		}
		if f.buf[f.pos] != markChunkEnd {
			break
		}
	}
	if f.offset() < minChunkSize {
		return corrupt(f.path, "its first chunk ends at byte %d", f.offset())
	}
	f.chunkSize, f.chunkEnd, f.sizeUnknown = f.offset(), f.offset(), false
	return nil
}
