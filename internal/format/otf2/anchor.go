package otf2

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"longpole/internal/source/files"
)

const (
	minChunkSize = 256 << 10
	maxChunkSize = 16 << 20
	// anchorPrefix is more than enough for the fields that are used.
	anchorPrefix = 64 << 10

	newestTraceFormat = 2
	substratePlain    = 1
	substrateSION     = 2
	substrateNone     = 3
	compressionNone   = 1
	compressionZlib   = 2
)

// anchor is what the NAME.otf2 file says of an archive.
type anchor struct {
	major, minor                uint8
	eventChunk, definitionChunk int64
	locations, definitions      uint64
	creator                     string
	// inContainers is set for the SION substrate. If the anchor is lost, its version and its sizes are 0.
	inContainers, lost bool
}

// IsAnchor reports whether a file that starts with these bytes is an OTF2 anchor.
func IsAnchor(head []byte) bool {
	return len(head) >= 2 && head[0] == markChunk && (head[1] == orderLittle || head[1] == orderBig) &&
		bytes.HasPrefix(head[2:], []byte("OTF2\x00"))
}

func readAnchor(system files.System, path string) (anchor, error) {
	if StandsForAnchor(system, path) {
		return lostAnchor, nil
	}
	data, err := files.Head(system, path, anchorPrefix)
	if err != nil {
		return anchor{}, err
	}
	return parseAnchor(path, data)
}

func parseAnchor(path string, data []byte) (anchor, error) {
	var a anchor
	if !IsAnchor(data) {
		return a, fmt.Errorf("%s is not an OTF2 anchor file", path)
	}
	c := cursor{data: data[7:], bigEndian: data[1] == orderBig}
	anchorFormat, traceFormat := c.u8(), c.u8()
	a.major, a.minor = c.u8(), c.u8()
	c.u8() // bugfix version
	a.eventChunk, a.definitionChunk = int64(c.u64()), int64(c.u64())
	substrate, compression := c.u8(), c.u8()
	a.locations, a.definitions = c.u64(), c.u64()
	if c.bad {
		return a, truncated(path, int64(len(data)))
	}
	c.text() // machine name
	a.creator, a.inContainers = string(c.text()), substrate == substrateSION

	switch {
	case anchorFormat == 0 || traceFormat == 0:
		return a, corrupt(path, "it has no format version")
	case traceFormat > newestTraceFormat:
		return a, fmt.Errorf("%s was written by OTF2 %d.%d in trace format %d, and only formats up to %d are supported",
			path, a.major, a.minor, traceFormat, newestTraceFormat)
	case substrate == substrateNone:
		return a, fmt.Errorf("%s holds no events, because its recorder was told to discard them: record again with file output on", path)
	case compression == compressionZlib:
		return a, fmt.Errorf("%s is a zlib-compressed archive, which is not supported: record again without compression", path)
	case substrate != substratePlain && !a.inContainers || compression != compressionNone:
		return a, corrupt(path, "substrate %d with compression %d is unknown", substrate, compression)
	case min(a.eventChunk, a.definitionChunk) < minChunkSize || max(a.eventChunk, a.definitionChunk) > maxChunkSize:
		return a, corrupt(path, "its chunk sizes, %d and %d, are not between 256 KiB and 16 MiB", a.eventChunk, a.definitionChunk)
	}
	return a, nil
}

// format is one short line for people.
func (a *anchor) format() string {
	if a.lost {
		return "OTF2"
	}
	format := fmt.Sprintf("OTF2 %d.%d", a.major, a.minor)
	words := strings.FieldsFunc(a.creator, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if len(words) == 0 {
		return format
	}
	return fmt.Sprintf("%s, %.60s", format, strings.ToValidUTF8(strings.Join(words, " "), "?"))
}
