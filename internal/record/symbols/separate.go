package symbols

import (
	"bytes"
	"debug/elf"
	"encoding/hex"
	"hash/crc32"
	"io"
	"math"
	"path"
)

// SystemDebugDir is where distributions install debugging files.
const SystemDebugDir = "/usr/lib/debug"

// DebugLink is what a file says of its separate debugging file. Either part may be empty.
type DebugLink struct {
	buildID string
	name    string
	crc     uint32
}

func linkOf(image *elf.File) (link DebugLink) {
	link.buildID = buildID(image)
	// The name is padded to whole words, and the checksum is the last.
	if data := sectionData(image, ".gnu_debuglink"); len(data) > 4 {
		name, _, _ := bytes.Cut(data, []byte{0})
		link.name, link.crc = path.Base(string(name)), image.ByteOrder.Uint32(data[len(data)-4:])
	}
	return link
}

func buildID(image *elf.File) string {
	const head = 16 // three words and "GNU\0"
	if note := sectionData(image, ".note.gnu.build-id"); len(note) > head+1 {
		return hex.EncodeToString(note[head:])
	}
	return ""
}

// sectionData is empty for a section that is absent or unreadable.
func sectionData(image *elf.File, name string) []byte {
	section := image.Section(name)
	if section == nil {
		return nil
	}
	data, _ := section.Data()
	return data
}

// Find looks where GDB does, and in each of dirs also for a file of the program's own name. It returns nil if none belongs to the program.
func (l DebugLink) Find(program string, dirs []string, open func(path string) io.ReaderAt) *elf.File {
	home, base := path.Split(program)
	var candidates []string
	for _, dir := range append(dirs[:len(dirs):len(dirs)], SystemDebugDir) {
		if l.buildID != "" {
			candidates = append(candidates, path.Join(dir, ".build-id", l.buildID[:2], l.buildID[2:]+".debug"))
		}
		if l.name != "" {
			candidates = append(candidates, path.Join(dir, home, l.name), path.Join(dir, l.name))
		}
		candidates = append(candidates, path.Join(dir, base+".debug"), path.Join(dir, base))
	}
	if l.name != "" {
		candidates = append(candidates, path.Join(home, l.name), path.Join(home, ".debug", l.name))
	}
	for _, candidate := range candidates {
		if candidate == program {
			continue
		}
		file := open(candidate)
		if image, err := elf.NewFile(file); err == nil && l.matches(image, file) {
			return image
		}
	}
	return nil
}

// matches keeps out the file of another build, whose names would all be wrong.
func (l DebugLink) matches(image *elf.File, file io.ReaderAt) bool {
	if l.buildID != "" {
		return buildID(image) == l.buildID
	}
	sum := crc32.NewIEEE()
	_, err := io.CopyBuffer(sum, io.NewSectionReader(file, 0, math.MaxInt64), make([]byte, 1<<20))
	return l.name != "" && err == nil && sum.Sum32() == l.crc
}
