package source

import (
	"math"
	"slices"
	"strings"
)

// DefaultKeptUploads is how many bytes of uploads are kept with their finished jobs.
const DefaultKeptUploads = DefaultUploadBytes

// UploadSize is 0 for any other trace.
func UploadSize(ref string) int64 {
	u, _ := parseUpload(ref)
	return u.size
}

// IsViewUploadID reports whether an id that scratch lists is that of an upload to a user's own store, which no queue knows of.
func IsViewUploadID(id string) bool { return strings.HasPrefix(id, uploadPrefix+viewKey) }

// Surplus chooses which of some uploads, given oldest first, must go for the rest to take at most limit, and
// no more than then stays free. So they give way step by step as a disk fills, whatever its size.
// The oldest go first, except that none goes for one that would not fit alone.
func Surplus(refs []string, limit, free int64) (surplus []string) {
	space := min(free, math.MaxInt64/2)
	for _, ref := range refs {
		space += UploadSize(ref)
	}
	room, total := min(limit, space/2), int64(0)
	for _, ref := range slices.Backward(refs) {
		size := UploadSize(ref)
		if size <= room {
			total += size
		}
		if size > room || total > room {
			surplus = append(surplus, ref)
		}
	}
	return surplus
}
