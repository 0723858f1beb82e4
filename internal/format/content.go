package format

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"longpole/internal/format/split"
	"longpole/internal/source/files"
)

// MaxWindow is the memory for zstd that the zstd command accepts unless it is told otherwise.
const MaxWindow = 128 << 20

// Decompress returns the content of a file, or the file itself if its packing does not compress a stream.
func Decompress(file files.File, packing Packing) (io.ReadCloser, error) {
	return decompress(bufio.NewReaderSize(whole(file), 64<<10), packing)
}

func whole(file files.File) io.Reader {
	return io.NewSectionReader(files.ReaderAt{File: file}, 0, math.MaxInt64)
}

func decompress(raw *bufio.Reader, packing Packing) (io.ReadCloser, error) {
	switch packing {
	case Gzip:
		return gzip.NewReader(raw)
	case Bzip2:
		return io.NopCloser(bzip2.NewReader(raw)), nil
	case Zstd:
		decoder, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxWindow), zstd.WithDecoderMaxMemory(MaxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(raw), nil
	}
}

// formatOf tells the format by the start of a file's content. It is nil for any other file.
func formatOf(system files.System, path string, packing Packing, head []byte) *Format {
	if packing != "" {
		// A file that cannot be read is none, and whoever reads it next says why.
		content, _, err := openContent(system, path)
		if err != nil {
			return nil
		}
		defer func() { _ = content.Close() }()
		head, _ = io.ReadAll(io.LimitReader(content, headSize))
	}
	head = trimHead(head)
	for _, f := range formats {
		if f.Recognises(head) && (packing == "" || f.Open == nil) {
			return f
		}
	}
	return nil
}

// openBeside opens a file of names or, failing that, a compressed copy of it.
func openBeside(system files.System, path string) (io.ReadCloser, error) {
	for _, compression := range append([]string{""}, compressions...) {
		if _, err := system.Type(path + compression); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		content, head, err := openContent(system, path+compression)
		if err != nil {
			return nil, err
		}
		if isUTF16(head) {
			return nil, errors.Join(fmt.Errorf("it is %s: %s", utf16Text, utf16Advice), content.Close())
		}
		return content, nil
	}
	return nil, fs.ErrNotExist
}

// Input opens a part of a trace for splitting. Close the Content.
func (f *Format) Input(system files.System, part split.Part) (split.Input, *Content, error) {
	content, _, err := openContent(system, part.Path)
	if err != nil {
		return split.Input{}, nil, cannotRead(part.Path, err)
	}
	beside := func(extension string) (io.ReadCloser, error) { return openBeside(system, f.stem(part.Path)+extension) }
	return split.Input{Path: part.Path, Text: content, Beside: beside, Files: system, Plan: part.Plan}, content, nil
}

// Content is a file's text. Its errors name the file.
type Content struct {
	io.ReadCloser
	Packing Packing
	file    files.File
	path    string
}

// openContent also returns the first bytes of the file itself.
func openContent(system files.System, path string) (*Content, []byte, error) {
	file, err := system.Open(path)
	if err != nil {
		return nil, nil, err
	}
	c := &Content{file: file, path: path}
	head, err := io.ReadAll(io.NewSectionReader(files.ReaderAt{File: file}, 0, headSize))
	if c.Packing = packingOf(path, head); err == nil {
		c.ReadCloser, err = Decompress(sealed{file}, c.Packing)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return c, head, nil
}

func (c *Content) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	switch {
	case errors.Is(err, gzip.ErrHeader): // It is padding after the checksum.
		err = io.EOF
	case err != nil && !errors.Is(err, io.EOF):
		err = fmt.Errorf("%s cannot be read: %w", c.path, err)
	}
	return n, err
}

// Close closes the file too.
func (c *Content) Close() error { return errors.Join(c.ReadCloser.Close(), c.file.Close()) }

// sealed keeps a broken connection from passing for the end of a truncated file.
type sealed struct{ files.File }

func (s sealed) ReadSome(p []byte, offset int64) (int, error) {
	n, err := s.File.ReadSome(p, offset)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New(err.Error())
	}
	return n, err
}
