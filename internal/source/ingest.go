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

// A shelf is where the blobs of one trace go.
type shelf interface {
	// put stores what write writes, of which there is room for so many bytes, and returns its name.
	put(write func(out io.Writer, room int64) error) (string, error)
	open(name string) (scratch.Blob, error)
}

// Unpack copies the trace in an archive into the job's scratch, and splits one that has all ranks
// in one file. It returns where Open then finds the trace.
func (o *Opener) Unpack(ctx context.Context, at Location, room split.Room) (Location, error) {
	return o.ingest(ctx, at, jobShelf{o.config.Scratch, at.Job}, room)
}

// Reopen opens a job's trace once the job is over, and refuses one that is not what it was. It unpacks or
// splits it into nameless files under room.TempDir, or the system's, which take space until release is called.
func (o *Opener) Reopen(ctx context.Context, ref string, was job.Identity, room split.Room) (tr trace.Trace, release func(), err error) {
	at, temporary := Location{Ref: ref}, tempShelf{room.TempDir, map[string]*os.File{}}
	if tr, err = o.Open(ctx, at); IsPacked(err) {
		room.Workers = cmp.Or(room.Workers, machine.Cores())
		if at, err = o.ingest(ctx, at, temporary, room); err == nil {
			tr, err = openShelved(temporary, at)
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

func (o *Opener) ingest(ctx context.Context, at Location, to shelf, room split.Room) (Location, error) {
	system, path, err := o.resolve(ctx, at.Ref)
	if err != nil {
		return at, err
	}
	_, err = format.Find(system, path)
	packed, ok := errors.AsType[*format.Packed](err)
	if !ok {
		return at, errors.Join(fmt.Errorf("%s is no longer an archive", path), err)
	}
	if at.Name = packed.Path; packed.OneFile == nil {
		at.Index.Blob, err = to.put(func(out io.Writer, free int64) (err error) {
			at.Index, err = o.unpack(ctx, system, packed, out, free)
			return err
		})
		if err != nil {
			return at, err
		}
		archive, err := readUnpacked(to, at.Index)
		if err != nil {
			return at, err
		}
		_, err = format.Find(archive, archive.anchor())
		if system = archive; !errors.As(err, &packed) || packed.OneFile == nil {
			return at, nil
		}
	}
	at.Split = true
	at.Index.Blob, err = to.put(func(out io.Writer, free int64) error {
		return o.split(ctx, &at, system, packed, room, &rationedWriter{out, packed.Path, free, free})
	})
	return at, err
}

// split sets the range of the index and the fingerprint in at.
func (o *Opener) split(ctx context.Context, at *Location, system files.System, packed *format.Packed, room split.Room, out io.Writer) error {
	in, file, err := packed.Input(system)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if limit := o.config.Limits.UnpackedBytes; packed.Packing != "" {
		beyond := fmt.Errorf("%s is %w: it unpacks to more than the limit of %s; decompress it yourself", packed.Path, ErrTooLarge, text.Bytes(limit))
		in.Text = &meter{ctx: ctx, reader: in.Text, limit: limit, beyond: beyond}
	}
	whole := xxhash.New()
	in.Text = io.TeeReader(in.Text, whole)
	buffered := bufio.NewWriterSize(out, bufferSize)
	if at.Index.Offset, at.Index.Length, err = split.Run(ctx, packed.OneFile.Split, in, room, buffered); err != nil {
		return err
	}
	// The hash must not depend on where a parser stops. What fails here has shown as damage, or is of no use to it.
	_, _ = io.Copy(io.Discard, in.Text)
	at.Fingerprint = formatHash(whole.Sum64())
	return buffered.Flush()
}

// rationedWriter fails before the disk is full.
type rationedWriter struct {
	io.Writer
	path       string
	free, left int64
}

func (r *rationedWriter) Write(p []byte) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, fmt.Errorf("splitting %s takes more than the %s of scratch space that are free: name a larger disk with --scratch", r.path, text.Bytes(r.free))
	}
	return r.Writer.Write(p)
}

// openShelved opens what ingest has left.
func openShelved(from shelf, at Location) (tr trace.Trace, err error) {
	if at.Split {
		tr, err = split.Open(func() (table.Blob, error) { return from.open(at.Index.Blob) }, at.Index.Offset, at.Index.Length)
	} else if archive, unreadable := readUnpacked(from, at.Index); unreadable != nil {
		err = unreadable
	} else {
		tr, err = openArchive(archive, archive.anchor(), at.Fingerprint)
	}
	if err != nil {
		return nil, err
	}
	defs := tr.Definitions()
	defs.Path, defs.Fingerprint = at.Name, cmp.Or(defs.Fingerprint, at.Fingerprint)
	return tr, nil
}

type jobShelf struct {
	store scratch.Store
	job   string
}

func (s jobShelf) put(write func(io.Writer, int64) error) (string, error) {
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

func (s jobShelf) open(name string) (scratch.Blob, error) { return s.store.Open(s.job, name) }

type tempShelf struct {
	dir   string
	files map[string]*os.File
}

func (s tempShelf) put(write func(io.Writer, int64) error) (string, error) {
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

func (s tempShelf) open(name string) (scratch.Blob, error) { return keptOpen{s.files[name]}, nil }

func (s tempShelf) release() {
	for _, file := range s.files {
		_ = file.Close()
	}
}

type keptOpen struct{ io.ReaderAt }

func (keptOpen) Close() error { return nil }
