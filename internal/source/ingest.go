package source

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"longpole/internal/cluster/machine"
	"longpole/internal/cluster/scratch"
	"longpole/internal/format"
	"longpole/internal/format/split"
	"longpole/internal/job"
	"longpole/internal/source/files"
	"longpole/internal/table"
	"longpole/internal/text"
	"longpole/internal/trace"
)

// A blobSet is where the blobs of one trace go.
type blobSet interface {
	// put stores what write writes, of which there is room for so many bytes, and returns its name.
	put(write func(out io.Writer, room int64) error) (string, error)
	open(name string) (scratch.Blob, error)
}

// Unpack is a task of an ingest. The first copies the trace in an archive into the job's scratch, and lists the parts of
// one that must be split. It splits a single part itself. Each further task splits the part of its number, and returns only that.
func (o *Opener) Unpack(ctx context.Context, at Location, task int, room split.Limits) (_ Location, err error) {
	to := jobBlobs{o.config.Scratch, at.Job}
	if at.Name == "" {
		if at, err = o.prepare(ctx, at, to, room); err != nil || len(at.Parts) != 1 {
			return at, err
		}
	}
	at.Parts = []Part{at.Parts[task]}
	return at, o.split(ctx, at, &at.Parts[0], to, room)
}

// Reopen opens a job's trace once the job is over, and refuses one that is not what it was. It unpacks or
// splits it into nameless files under room.TempDir, or the system's, which take space until release is called.
func (o *Opener) Reopen(ctx context.Context, ref string, was job.Identity, room split.Limits) (tr trace.Trace, release func(), err error) {
	at, temporary := Location{Ref: ref}, tempBlobs{room.TempDir, map[string]*os.File{}}
	if tr, err = o.Open(ctx, at); IsPacked(err) {
		room.Workers = cmp.Or(room.Workers, machine.Cores())
		at, err = o.prepare(ctx, at, temporary, room)
		for i := 0; i < len(at.Parts) && err == nil; i++ {
			err = o.split(ctx, at, &at.Parts[i], temporary, room)
		}
		if err == nil {
			tr, err = openBlobs(temporary, at)
		}
	}
	if err == nil {
		err = was.Check(tr.Definitions().Path, Identify(tr))
	}
	if err != nil {
		temporary.release()
		return nil, nil, Advise(err)
	}
	return tr, temporary.release, nil
}

// Advise adds what to do to the error for a job's trace that is no longer there.
func Advise(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrGone) || errors.Is(err, ErrForbidden) {
		return fmt.Errorf("%w; %s", err, job.TraceAdvice)
	}
	return err
}

// prepare unpacks an archive, and lists the trace's parts unless it can be opened as it is.
func (o *Opener) prepare(ctx context.Context, at Location, to blobSet, room split.Limits) (Location, error) {
	system, path, err := o.resolve(ctx, at.Ref)
	if err != nil {
		return at, err
	}
	_, at.Anchor, err = format.Identify(system, path)
	packed, ok := errors.AsType[*format.Packed](err)
	if !ok {
		return at, errors.Join(fmt.Errorf("%s is no longer an archive", path), err)
	}
	if at.Name = packed.Name(); packed.Format == nil {
		at.Archive.Blob, err = to.put(func(out io.Writer, free int64) (err error) {
			at.Archive, err = o.unpack(ctx, system, packed, out, free)
			return err
		})
		if err != nil {
			return at, err
		}
		archive, err := readUnpacked(to, at.Archive)
		if err != nil {
			return at, err
		}
		system, at.Anchor = archive, archive.anchor()
		if _, err := format.Find(archive, at.Anchor); !errors.As(err, &packed) || packed.Format == nil {
			return at, nil
		}
		packed.Directory = files.Dir(at.Anchor)
	}
	bound := func(path string, content io.Reader) io.Reader { return o.bound(ctx, path, content) }
	parts, err := packed.Parts(ctx, split.Input{Files: system, OpenProgram: o.openProgram, Room: room, Bound: bound})
	for _, part := range parts {
		at.Parts = append(at.Parts, Part{Part: part})
	}
	return at, err
}

// openProgram keeps a service's jobs to the roots, whatever paths a trace has in it.
func (o *Opener) openProgram(path string) (*os.File, error) {
	if o.config.Anywhere {
		return files.OpenLocal(path)
	}
	return o.dirs.open(filepath.Clean(path))
}

// bound fails once a compressed file has given more than the limit.
func (o *Opener) bound(ctx context.Context, path string, content io.Reader) io.Reader {
	limit := o.config.Limits.UnpackedBytes
	beyond := fmt.Errorf("%s is %w: it unpacks to more than the limit of %s; decompress it yourself", path, ErrTooLarge, text.Bytes(limit))
	return &meter{ctx: ctx, reader: content, limit: limit, beyond: beyond}
}

// split sets the part's index and hash.
func (o *Opener) split(ctx context.Context, at Location, part *Part, to blobSet, room split.Limits) (err error) {
	var system files.System
	if at.Archive.Blob != "" {
		system, err = readUnpacked(to, at.Archive)
	} else {
		system, _, err = o.resolve(ctx, at.Ref)
	}
	if err != nil {
		return err
	}
	f, _, err := format.Identify(system, at.Anchor)
	if f == nil || f.Split == nil {
		return errors.Join(fmt.Errorf("%s has changed", at.Anchor), err)
	}
	in, content, err := f.Input(system, part.Part)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if content.Packing != "" {
		in.Text = o.bound(ctx, in.Path, in.Text)
	}
	whole := xxhash.New()
	in.Text, in.OpenProgram = io.TeeReader(in.Text, whole), o.openProgram
	part.Index.Blob, err = to.put(func(out io.Writer, free int64) (err error) {
		buffered := bufio.NewWriterSize(&limitedWriter{out, in.Path, free, free}, bufferSize)
		if part.Index.Offset, part.Index.Length, err = split.Run(ctx, f.Split, in, room, buffered); err != nil {
			return err
		}
		// The hash must not depend on where a parser stops. What fails here has shown as damage, or is of no use to it.
		_, _ = io.Copy(io.Discard, in.Text)
		return buffered.Flush()
	})
	part.Hash, part.Plan = formatHash(whole.Sum64()), nil
	return err
}

// limitedWriter fails before the disk is full.
type limitedWriter struct {
	io.Writer
	path       string
	free, left int64
}

func (r *limitedWriter) Write(p []byte) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, fmt.Errorf("splitting %s takes more than the %s of scratch space that are free: name a larger disk with --scratch", r.path, text.Bytes(r.free))
	}
	return r.Writer.Write(p)
}

// openBlobs opens what ingest has left.
func openBlobs(from blobSet, at Location) (tr trace.Trace, err error) {
	if len(at.Parts) > 0 {
		tr, err = openParts(from, at.Parts)
	} else if archive, unreadable := readUnpacked(from, at.Archive); unreadable != nil {
		err = unreadable
	} else {
		tr, err = openArchive(archive, at.Anchor, at.Fingerprint)
	}
	if err != nil {
		return nil, err
	}
	tr.Definitions().Path = at.Name
	return tr, nil
}

func openParts(from blobSet, parts []Part) (whole trace.Trace, err error) {
	opened, fingerprint := make([]trace.Trace, len(parts)), parts[0].Hash
	for i, part := range parts {
		open := func() (table.Blob, error) { return from.open(part.Index.Blob) }
		if opened[i], err = split.Open(open, part.Index.Offset, part.Index.Length); err != nil {
			return nil, err
		}
		if i > 0 {
			fingerprint = formatHash(xxhash.Sum64String(fingerprint + part.Hash))
		}
	}
	if whole, err = split.Join(opened); err == nil {
		whole.Definitions().Fingerprint = fingerprint
	}
	return whole, err
}

type jobBlobs struct {
	store scratch.Store
	job   string
}

func (s jobBlobs) put(write func(io.Writer, int64) error) (string, error) {
	name := "ingest-" + rand.Text()[:8]
	room, err := s.store.Free()
	if err != nil {
		return "", err
	}
	blob, err := s.store.Create(s.job, name)
	if err != nil {
		return "", err
	}
	defer blob.Abort()
	if err := write(blob, room); err != nil {
		return "", err
	}
	return name, blob.Commit()
}

func (s jobBlobs) open(name string) (scratch.Blob, error) { return s.store.Open(s.job, name) }

type tempBlobs struct {
	dir   string
	files map[string]*os.File
}

func (s tempBlobs) put(write func(io.Writer, int64) error) (string, error) {
	file, err := os.CreateTemp(s.dir, "longpole-unpacked-")
	if err != nil {
		return "", err
	}
	s.files[file.Name()] = file
	room, err := machine.FreeDisk(file.Name())
	if err = errors.Join(err, os.Remove(file.Name())); err != nil {
		return "", err
	}
	return file.Name(), write(file, room)
}

func (s tempBlobs) open(name string) (scratch.Blob, error) { return keptOpen{s.files[name]}, nil }

func (s tempBlobs) release() {
	for _, file := range s.files {
		_ = file.Close()
	}
}

type keptOpen struct{ io.ReaderAt }

func (keptOpen) Close() error { return nil }
