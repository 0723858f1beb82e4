package source

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"math"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"longpole/internal/format"
	"longpole/internal/source/files"
	"longpole/internal/text"
)

const (
	tarBlock = 512
	// An entry may take this much room for its headers, on average, in a tar file and in a zip file's directory.
	tarOverhead, zipOverhead = 8 * tarBlock, 256
	// slack is room for what an archive has only once.
	slack = 1 << 20
)

func (u *unpacker) readTar() error {
	plain, err := format.Decompress(u.in, u.Packing)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	limit := min(u.limits.UnpackedBytes, math.MaxInt64/2) + tarOverhead*int64(min(u.limits.Entries, math.MaxInt32)) + slack
	stream := &meter{ctx: u.ctx, reader: plain, limit: limit, beyond: u.tooManyBytes()}
	switch err = u.readEntries(stream); {
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return refuse("takes more than %s of memory to unpack: pack it again without zstd --long", text.Bytes(format.MaxWindow))
	case u.entries == 0 && u.Packing != format.Tar && (errors.Is(err, tar.ErrHeader) || err != nil && endsWell(plain)):
		return refuse("is a %s file, but not of a tar file: pack the directory that holds the trace", u.Packing)
	case err != nil:
		return err
	}
	// The checksum comes last. What follows it may be padding.
	if _, err := io.Copy(io.Discard, stream); err != nil && !errors.Is(err, gzip.ErrHeader) && !errors.Is(err, zstd.ErrMagicMismatch) {
		return err
	}
	return nil
}

func endsWell(r io.Reader) bool {
	_, err := r.Read(make([]byte, 1))
	return errors.Is(err, io.EOF)
}

func (u *unpacker) readEntries(stream *meter) error {
	archive := tar.NewReader(stream)
	for {
		start := (stream.count + tarBlock - 1) / tarBlock * tarBlock
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && stream.count <= start:
			// The library takes a cut between two entries for the end.
			return io.ErrUnexpectedEOF
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		}
		e := entry{name: header.Name, size: header.Size}
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
			e.open = func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
		case tar.TypeLink:
			e.hardLink = header.Linkname
		case tar.TypeSymlink:
			e.symlink = header.Linkname
		}
		if err := u.take(&e); err != nil {
			return err
		}
		// The holes of a sparse file take no reading of the stream, so they need a meter of their own.
		if _, err := io.Copy(io.Discard, &meter{ctx: u.ctx, reader: archive, limit: math.MaxInt64}); err != nil {
			return err
		}
	}
}

// limitedReader fails once it has read its share.
type limitedReader struct {
	io.ReaderAt
	left   int64
	beyond error
}

func (r *limitedReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, r.beyond
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func (u *unpacker) readZip() error {
	// The library loads the whole directory before it can be counted.
	in := &limitedReader{files.ReaderAt{File: u.in}, zipOverhead*int64(min(u.limits.Entries, math.MaxInt32)) + slack, u.tooManyEntries()}
	archive, err := zip.NewReader(in, u.in.size())
	if errors.Is(err, zip.ErrFormat) {
		return refuse("is truncated or damaged: it lacks the directory that ends a zip file; copy or pack it again")
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	in.left = math.MaxInt64
	archive.RegisterDecompressor(zip.Deflate, reusedInflater())
	// The directory has all the sizes, so a refusal need not wait for any unpacking.
	for _, file := range archive.File {
		if err := u.count(&entry{name: file.Name, size: int64(file.UncompressedSize64)}); err != nil {
			return err
		}
	}
	u.tally = tally{}
	for _, file := range archive.File {
		e, err := zipEntry(file)
		if err == nil {
			err = u.take(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reusedInflater serves files that are read one after the other.
func reusedInflater() zip.Decompressor {
	buffered := bufio.NewReaderSize(nil, bufferSize/4)
	inflater := flate.NewReader(buffered)
	return func(r io.Reader) io.ReadCloser {
		buffered.Reset(r)
		_ = inflater.(flate.Resetter).Reset(buffered, nil) //nolint:forcetypeassert // NewReader promises it, and it cannot fail.
		return inflater
	}
}

func zipEntry(file *zip.File) (*entry, error) {
	const encrypted = 1
	open := func() (io.ReadCloser, error) {
		switch {
		case file.Flags&encrypted != 0:
			return nil, refuse("is encrypted: pack it again without a password")
		case file.Method != zip.Store && file.Method != zip.Deflate:
			return nil, refuse("uses zip's compression method %d, and only deflate is supported: pack it again with zip or tar", file.Method)
		}
		return file.Open()
	}
	e := &entry{name: file.Name, size: int64(file.UncompressedSize64)}
	switch file.Mode().Type() {
	case 0:
		e.open = open
	case fs.ModeSymlink:
		data, err := open()
		if err != nil {
			return nil, err
		}
		target, err := io.ReadAll(io.LimitReader(data, maxPath))
		e.symlink = string(target)
		return e, errors.Join(err, data.Close())
	}
	return e, nil
}
