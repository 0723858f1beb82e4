// Package source opens the trace that a job names: a path, s3://BUCKET/KEY or an
// upload, any of which may be an archive. It keeps a service's jobs to the
// directories and buckets that its operator allows.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"longpole/internal/cluster/scratch"
	"longpole/internal/format"
	"longpole/internal/format/split"
	"longpole/internal/source/files"
	"longpole/internal/source/s3"
	"longpole/internal/trace"
)

// Errors that a caller may answer in a way of their own. Match them with errors.Is.
var (
	// ErrForbidden is for a trace that is not under the roots. It says nothing of what is there.
	ErrForbidden error = forbidden{}
	// ErrTooLarge is for input beyond the Limits.
	ErrTooLarge = errors.New("too large")
	// ErrGone is for an upload that is no longer in scratch.
	ErrGone = errors.New("it is no longer kept")
)

// Limits bound what a job can make the service store. Zero stands for the default.
type Limits struct {
	// UploadBytes is the size of an upload.
	UploadBytes int64
	// UnpackedBytes and Entries count all that an archive holds, in the trace or beside it.
	UnpackedBytes int64
	Entries       int
}

// The default Limits.
const (
	DefaultUploadBytes   = 16 << 30
	DefaultUnpackedBytes = 256 << 30
	DefaultEntries       = 1_000_000
)

// Config is what an Opener needs.
type Config struct {
	// Roots are the directories and the s3://BUCKET/PREFIX under which traces may lie.
	// With none, only uploads can be opened.
	Roots []string
	// Anywhere lifts that restriction, for a user's own process.
	Anywhere bool
	S3       s3.Settings
	Limits   Limits
	// Scratch holds uploads and unpacked archives.
	Scratch scratch.Store
	// Store is the directory of a user's own store. Uploads are then looked for in its UploadDir, and not in Scratch.
	Store string
}

// Location is where a job's tasks find its trace.
type Location struct {
	Job string
	// Ref is the trace as a request names it.
	Ref string
	// Name is that of the user's file, and Anchor the path that the trace starts from. Both are set by the first task of an ingest.
	Name, Anchor string
	// Archive is the index of an archive that has been unpacked into the job's scratch, and Parts are those of a trace that is split there.
	Archive scratch.Range
	Parts   []Part
	// Fingerprint is set once the trace's is known, which spares each worker from taking it again.
	Fingerprint string
}

// Part is a piece of a trace, with its index in scratch and the hash of its file once a task has split it.
type Part struct {
	split.Part
	Index scratch.Range
	Hash  string
}

// Unsplit is the number of parts that await their tasks.
func (at Location) Unsplit() int {
	if len(at.Parts) == 0 || at.Parts[0].Index.Blob != "" {
		return 0
	}
	return len(at.Parts)
}

// OpenFunc is Opener.Open.
type OpenFunc func(context.Context, Location) (trace.Trace, error)

// UnpackFunc is Opener.Unpack.
type UnpackFunc func(context.Context, Location, int, split.Limits) (Location, error)

// An Opener is safe for concurrent use.
type Opener struct {
	config  Config
	uploads scratch.Store
	dirs    confined
	buckets []s3.Path
	client  func() (*s3.Client, error)
}

// New opens the roots, which must exist.
func New(config Config) (*Opener, error) {
	l := config.Limits
	config.Limits = Limits{cmp.Or(l.UploadBytes, DefaultUploadBytes), cmp.Or(l.UnpackedBytes, DefaultUnpackedBytes), cmp.Or(l.Entries, DefaultEntries)}
	o := &Opener{config: config, uploads: config.Scratch, client: sync.OnceValues(func() (*s3.Client, error) { return s3.New(config.S3) })}
	if config.Store != "" {
		o.uploads = scratch.LazyDir(UploadDir(config.Store))
	}
	for _, root := range config.Roots {
		if err := o.addRoot(root); err != nil {
			o.Close()
			return nil, fmt.Errorf("%s cannot be a trace root: %w", root, files.Cause(err))
		}
	}
	return o, nil
}

func (o *Opener) addRoot(name string) error {
	if !isURL(name) {
		return o.dirs.add(name)
	}
	prefix, err := s3.Parse(name)
	if err == nil {
		o.buckets = append(o.buckets, prefix)
		_, err = o.client()
	}
	return err
}

// Close lets go of the roots. Traces that were opened under them can then no longer be read.
func (o *Opener) Close() { o.dirs.close() }

// Limits returns the limits in force.
func (o *Opener) Limits() Limits { return o.config.Limits }

// Ref turns a command's argument into what a request names: a path becomes absolute.
func Ref(argument string) (string, error) {
	if isURL(argument) || IsUpload(argument) {
		return argument, nil
	}
	return filepath.Abs(argument)
}

func isURL(ref string) bool {
	scheme, _, ok := strings.Cut(ref, "://")
	return ok && !strings.Contains(scheme, "/")
}

// IsPacked reports whether Open has failed only because the trace is not yet unpacked or split.
func IsPacked(err error) bool { return errors.As(err, new(*format.Packed)) }

// Check says whether a job may name ref, and whether that looks like a trace or an archive. It reads only a few bytes.
func (o *Opener) Check(ctx context.Context, ref string) error {
	system, path, err := o.resolve(ctx, ref)
	if err == nil {
		_, err = format.Find(system, path)
	}
	if IsPacked(err) {
		return nil
	}
	return err
}

// Open opens a job's trace, which stays readable after ctx has ended. See IsPacked.
func (o *Opener) Open(ctx context.Context, at Location) (trace.Trace, error) {
	if at.Name != "" {
		return openBlobs(jobBlobs{o.config.Scratch, at.Job}, at)
	}
	reading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	system, path, err := o.resolve(reading, at.Ref)
	if err != nil {
		return nil, err
	}
	return openArchive(system, path, at.Fingerprint)
}

// resolve finds the file system that ref is in, and its path there.
func (o *Opener) resolve(ctx context.Context, ref string) (files.System, string, error) {
	switch {
	case IsUpload(ref):
		return o.openUpload(ref)
	case strings.HasPrefix(ref, s3.Scheme):
		return o.openBucket(ctx, ref)
	case isURL(ref):
		return nil, "", fmt.Errorf("%s is a URL, but a trace must be a path or s3://BUCKET/KEY", ref)
	case o.config.Anywhere:
		return files.Local{}, ref, nil
	case !filepath.IsAbs(ref):
		return nil, "", fmt.Errorf("the trace %q is not an absolute path", ref)
	}
	ref = filepath.Clean(ref)
	if _, err := o.dirs.Type(ref); errors.Is(err, ErrForbidden) {
		return nil, "", o.refuse(ref)
	}
	return o.dirs, ref, nil
}

func (o *Opener) refuse(ref string) error {
	if len(o.config.Roots) == 0 {
		return fmt.Errorf("%s cannot be read: %w, of which it has none; upload the trace, or have the operator add a --trace-root", ref, ErrForbidden)
	}
	return fmt.Errorf("%s cannot be read: %w, %s; move the trace there or upload it", ref, ErrForbidden, strings.Join(o.config.Roots, ", "))
}
