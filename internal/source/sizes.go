package source

import (
	"context"
	"strings"
)

// FileSize returns the size of the archive that ref names, or 0 if that cannot be found.
func (o *Opener) FileSize(ctx context.Context, ref string) int64 {
	system, path, err := o.resolve(ctx, ref)
	if err != nil {
		return 0
	}
	return system.Size(path)
}

// IsUploadID reports whether an id that scratch lists is that of an upload.
func IsUploadID(id string) bool { return strings.HasPrefix(id, uploadPrefix) }
