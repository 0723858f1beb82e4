package source

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"longpole/internal/cluster/scratch"
	"longpole/internal/format"
	"longpole/internal/source/files"
	"longpole/internal/text"
)

const (
	maxPath = 4096
	// maxNameBytes bounds the memory for all the names in an archive.
	maxNameBytes = 128 << 20
	maxLinkDepth = 8
	bufferSize   = 256 << 10
)

// unpack writes up to room bytes of the trace's files, then their index, and returns where that is.
func (o *Opener) unpack(ctx context.Context, system files.System, packed *format.Packed, out io.Writer, room int64) (at scratch.Range, err error) {
	file, err := system.Open(packed.Path)
	if err != nil {
		return at, err
	}
	defer func() { _ = file.Close() }()
	u := &unpacker{
		ctx: ctx, Packed: packed, limits: o.config.Limits, room: room, buffer: make([]byte, bufferSize),
		in: &input{File: file, size: func() int64 { return system.Size(packed.Path) }}, out: bufio.NewWriterSize(out, bufferSize),
		found: map[string]*content{},
	}
	index, err := u.run()
	if err != nil {
		return at, err
	}
	at.Offset = u.written
	if err := errors.Join(gob.NewEncoder(u).Encode(index), u.out.Flush()); err != nil {
		return at, err
	}
	at.Length = u.written - at.Offset
	return at, nil
}

// An unpacker reads one archive.
type unpacker struct {
	ctx context.Context
	*format.Packed
	limits Limits
	in     *input
	buffer []byte

	out           *bufio.Writer
	written, room int64
	writeError    error

	// found holds every file and link by name. A later entry replaces an earlier one.
	found map[string]*content
	// wanted is nil in the first pass. In a second, it holds the files with other names that the trace's are links to.
	wanted map[int]*content
	tally
}

// tally is what a pass has seen so far.
type tally struct {
	entries          int
	bytes, nameBytes int64
}

// content is a file's bytes, which hard links share, or a symbolic link.
type content struct {
	// entry counts from the start of the archive.
	entry        int
	offset, size int64
	copied       bool
	link         string
	// finding is what the file's content shows beyond its name.
	finding format.Finding
}

func (u *unpacker) Write(p []byte) (int, error) {
	n, err := u.out.Write(p)
	u.written, u.writeError = u.written+int64(n), err
	return n, err
}

func (u *unpacker) run() (*index, error) {
	if err := u.pass(); err != nil {
		return nil, err
	}
	anchor, names, err := format.Choose(u.Path, slices.Sorted(maps.Keys(u.found)), u.findings())
	if err != nil {
		return nil, err
	}
	u.wanted = map[int]*content{}
	for _, name := range names {
		c := u.follow(name)
		if c == nil {
			return nil, fmt.Errorf("%s holds %s only as a link to a file that it lacks: pack it again with tar --dereference", u.Path, name)
		}
		if !c.copied {
			u.wanted[c.entry] = c
		}
	}
	if len(u.wanted) > 0 {
		if err := u.pass(); err != nil {
			return nil, err
		}
	}
	index := &index{Archive: u.Path, Anchor: anchor, Members: make([]member, len(names))}
	for i, name := range names {
		c := u.follow(name)
		index.Members[i] = member{Name: name, Offset: c.offset, Size: c.size}
	}
	return index, nil
}

// follow returns nil for a link that leads to no file of the archive.
func (u *unpacker) follow(name string) *content {
	for range maxLinkDepth {
		c := u.found[name]
		if c == nil || c.link == "" {
			return c
		}
		if path.IsAbs(c.link) {
			break
		}
		name = path.Join(path.Dir(name), c.link)
	}
	return nil
}

// pass reads the archive from start to end, and says whose fault a failure is.
func (u *unpacker) pass() error {
	u.tally = tally{}
	read := u.readTar
	if u.Packing == format.Zip {
		read = u.readZip
	}
	switch err := read(); {
	case err == nil:
		return nil
	case u.ctx.Err() != nil:
		return u.ctx.Err()
	case u.writeError != nil:
		return fmt.Errorf("unpacking %s: %w", u.Path, u.writeError)
	case u.in.err != nil:
		return fmt.Errorf("%s cannot be read: %w", u.Path, files.Cause(u.in.err))
	case errors.As(err, new(refusal)):
		return fmt.Errorf("%s %w", u.Path, err)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%s is truncated: it ends before its last file does; copy or pack it again", u.Path)
	default:
		return fmt.Errorf("%s is a damaged %s file (%w): copy or pack it again", u.Path, u.Packing, err)
	}
}

// A refusal is a sentence about the archive that lacks only its name.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func (u *unpacker) tooManyBytes() error {
	return refuse("is %w: it unpacks to more than the limit of %s; unpack it yourself, and give the directory", ErrTooLarge, text.Bytes(u.limits.UnpackedBytes))
}

func (u *unpacker) tooManyEntries() error {
	return refuse("is %w: it has more than the limit of %s entries; unpack it yourself, and give the directory", ErrTooLarge, text.Count(u.limits.Entries))
}

// An entry is what tar and zip files have in common. One with none of the last three is of no interest.
type entry struct {
	name string
	size int64

	open              func() (io.ReadCloser, error)
	hardLink, symlink string
}

// count holds an entry against the limits before any of it is read.
func (u *unpacker) count(e *entry) error {
	u.entries++
	u.nameBytes += int64(len(e.name) + len(e.symlink))
	switch {
	case u.entries > u.limits.Entries:
		return u.tooManyEntries()
	case e.size < 0 || e.size > u.limits.UnpackedBytes-u.bytes:
		return u.tooManyBytes()
	case len(e.name) > maxPath || u.nameBytes > maxNameBytes:
		return refuse("is %w: a name may have %d bytes, and all of them %s", ErrTooLarge, maxPath, text.Bytes(maxNameBytes))
	}
	u.bytes += e.size
	return u.ctx.Err()
}

func (u *unpacker) take(e *entry) error {
	if err := u.count(e); err != nil {
		return err
	}
	if u.wanted != nil {
		if c := u.wanted[u.entries]; c != nil && e.open != nil {
			return u.copy(e, c)
		}
		return nil
	}
	switch name := cleanName(e.name); {
	case isLitter(name):
	case e.hardLink != "":
		u.found[name] = u.found[cleanName(e.hardLink)]
	case e.symlink != "":
		u.found[name] = &content{link: e.symlink}
	case e.open != nil:
		c := &content{entry: u.entries}
		if u.found[name] = c; format.IsPart(name) {
			return u.copy(e, c)
		}
		// One that cannot be opened, as for its encryption, is passed over like any other that is no trace's.
		if data, err := e.open(); err == nil {
			c.finding = format.Examine(name, data)
			_ = data.Close()
		}
	}
	return nil
}

func (u *unpacker) findings() map[string]format.Finding {
	findings := map[string]format.Finding{}
	for name := range u.found {
		if c := u.follow(name); c != nil && c.finding != (format.Finding{}) {
			findings[name] = c.finding
		}
	}
	return findings
}

func (u *unpacker) copy(e *entry, into *content) error {
	if e.size > u.room-u.written {
		return refuse("unpacks to more than the %s of scratch space that are free: name a larger disk with --scratch", text.Bytes(u.room))
	}
	data, err := e.open()
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	into.offset, into.copied = u.written, true
	var rest io.Reader = data
	if u.wanted == nil {
		into.finding, rest = format.Glance(cleanName(e.name), data)
	}
	into.size, err = io.CopyBuffer(u, &meter{ctx: u.ctx, reader: rest, limit: e.size, beyond: u.tooManyBytes()}, u.buffer)
	return err
}

// cleanName undoes "./", a leading slash or "..", and the backslashes of some Windows programs.
func cleanName(name string) string { return path.Clean("/" + strings.ReplaceAll(name, `\`, "/"))[1:] }

// isLitter knows the files in which macOS, and tar programs that do not know pax, keep other files' attributes.
func isLitter(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "__MACOSX" || strings.HasPrefix(part, "._") || strings.HasPrefix(part, "PaxHeader") {
			return true
		}
	}
	return false
}

// input remembers a failure to read, which a decompressor would report as its own.
type input struct {
	files.File
	size func() int64
	err  error
}

func (in *input) ReadSome(p []byte, offset int64) (int, error) {
	n, err := in.File.ReadSome(p, offset)
	if err != nil {
		in.err = err
	}
	return n, err
}
