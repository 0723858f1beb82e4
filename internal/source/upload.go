package source

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"longpole/internal/cluster/scratch"
	"longpole/internal/format"
	"longpole/internal/job"
	"longpole/internal/source/files"
	"longpole/internal/text"
)

// An upload is named upload:KEY/SIZE/NAME. Only who is told the random key can name it. It lies
// in scratch under an id of its own, so that it outlasts the attempts at its job.
const (
	uploadScheme = "upload:"
	uploadPrefix = "upload-"
	uploadBlob   = "archive"
	// viewKey starts the key of an upload to a user's own store.
	viewKey = "view-"
	// maxUploadName is in bytes.
	maxUploadName = 255
)

// UploadDir is where view, and by default serve, keep the uploads of a store's jobs.
func UploadDir(store string) string { return filepath.Join(store, "longpole.queue", "scratch") }

// IsUpload reports whether a request's trace is an upload.
func IsUpload(ref string) bool { return strings.HasPrefix(ref, uploadScheme) }

// Name is what to call a request's trace: an upload goes by the name of the user's file.
func Name(ref string) string {
	if u, ok := parseUpload(ref); ok {
		return u.name
	}
	return ref
}

// UploadID returns the id under which scratch lists an upload. A sweep must spare it for as long as a job needs it.
func UploadID(ref string) (id string, ok bool) {
	u, ok := parseUpload(ref)
	return u.id, ok
}

// SaveUpload stores an archive, and returns what a request names it by. name is the user's
// name for it, for messages. Call RemoveUpload when no job needs it any more.
func (o *Opener) SaveUpload(ctx context.Context, name string, content io.Reader) (ref string, err error) {
	if name = path.Base(strings.ReplaceAll(name, `\`, "/")); name == "." || name == "/" || len(name) > maxUploadName {
		name = "upload"
	}
	name, key := strings.ToValidUTF8(name, "?"), strings.ToLower(rand.Text())
	if o.config.Store != "" {
		key = viewKey + key
	}
	blob, err := o.uploads.Create(uploadPrefix+key, uploadBlob)
	if err != nil {
		return "", err
	}
	defer func() {
		if blob.Abort(); err != nil {
			_ = o.uploads.Remove(uploadPrefix + key) // or else a sweep does
			ref = ""
		}
	}()
	limit := o.config.Limits.UploadBytes
	size, err := io.Copy(blob, &meter{ctx: ctx, reader: content, limit: limit, beyond: fmt.Errorf("it is %w: the limit is %s", ErrTooLarge, text.Bytes(limit))})
	if err == nil && size == 0 {
		err = errors.New("it is empty")
	}
	if err == nil {
		err = blob.Commit()
	}
	if err != nil {
		return "", fmt.Errorf("the upload %s was not saved: %w", name, err)
	}
	ref = fmt.Sprintf("%s%s/%d/%s", uploadScheme, key, size, name)
	return ref, o.Check(ctx, ref)
}

// RemoveUpload deletes an upload. It does nothing for any other trace.
func (o *Opener) RemoveUpload(ref string) error {
	if id, ok := UploadID(ref); ok {
		return o.uploads.Remove(id)
	}
	return nil
}

// upload is a file system of one file.
type upload struct {
	store    scratch.Store
	id, name string
	size     int64
}

func parseUpload(ref string) (upload, bool) {
	rest, ok := strings.CutPrefix(ref, uploadScheme)
	parts := strings.Split(rest, "/")
	if !ok || len(parts) != 3 {
		return upload{}, false
	}
	size, err := strconv.ParseInt(parts[1], 10, 64)
	u := upload{id: uploadPrefix + parts[0], size: size, name: parts[2]}
	return u, err == nil && size >= 0 && u.name != "" && job.CheckID(u.id) == nil
}

func (o *Opener) openUpload(ref string) (files.System, string, error) {
	u, ok := parseUpload(ref)
	if !ok {
		return nil, "", fmt.Errorf("%q is not the name that an upload was given", ref)
	}
	gone := fmt.Errorf("%s was uploaded, and %w", u.name, ErrGone)
	if u.store = o.uploads; u.store == nil {
		return nil, "", gone
	}
	switch _, err := files.Head(u, u.name, 1); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "", gone
	case err != nil:
		return nil, "", err
	}
	if _, err := format.Find(u, u.name); !IsPacked(err) {
		return nil, "", fmt.Errorf("the upload %s is not a .tar, .tar.gz, .tar.zst or .zip file, nor a trace that is one file: pack the directory that holds the trace", u.name)
	}
	return u, u.name, nil
}

func (u upload) Open(name string) (files.File, error) {
	if _, err := u.Type(name); err != nil {
		return nil, err
	}
	blob, err := u.store.Open(u.id, uploadBlob)
	if err != nil {
		return nil, err
	}
	return files.From(blob, blob), nil
}

func (u upload) Type(name string) (fs.FileMode, error) {
	if name != u.name {
		return 0, fs.ErrNotExist
	}
	return 0, nil
}

func (u upload) Size(string) int64 { return u.size }

func (upload) List(string) ([]files.Entry, error) { return nil, fs.ErrNotExist }

// A meter counts what is read, and fails past a limit or when ctx ends.
type meter struct {
	ctx          context.Context
	reader       io.Reader
	count, limit int64
	beyond       error
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.reader.Read(p)
	if m.count += int64(n); m.count > m.limit {
		return 0, m.beyond
	}
	return n, err
}
