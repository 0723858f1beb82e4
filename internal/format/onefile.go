package format

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"longpole/internal/format/paraver"
	"longpole/internal/format/pvm"
	"longpole/internal/format/split"
	"longpole/internal/source/files"
)

// OneFile is a format that has all ranks in one text file, which is split before it is read.
type OneFile struct {
	Name  string
	Split split.Format
	// Extension finds the file in a directory or an archive. Companions are those of the files that go with it.
	Extension  string
	Companions []string
	recognises func(head []byte) bool
}

var oneFiles = []*OneFile{
	{"Paraver", paraver.Split, paraver.Extension, paraver.Companions, paraver.Recognises},
	{"PVM", pvm.Split, pvm.Extension, nil, pvm.Recognises},
}

// MaxWindow is the memory for zstd that the zstd command accepts unless it is told otherwise.
const MaxWindow = 128 << 20

// Decompress returns the content of a file, or the file itself if its packing does not compress a stream.
func Decompress(file files.File, packing Packing) (io.ReadCloser, error) {
	raw := bufio.NewReaderSize(io.NewSectionReader(files.ReaderAt{File: file}, 0, math.MaxInt64), 64<<10)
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

// oneFileIn tells the format by the start of a file's content. It is nil for any other file.
func oneFileIn(system files.System, path string, packing Packing) *OneFile {
	// A file that cannot be read is none, and whoever reads it next says why.
	file, err := system.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	content, err := Decompress(file, packing)
	if err != nil {
		return nil
	}
	defer func() { _ = content.Close() }()
	head, _ := io.ReadAll(io.LimitReader(content, headSize))
	head = bytes.TrimLeft(bytes.TrimPrefix(head, []byte(split.ByteOrderMark)), " \t\r\n")
	for _, format := range oneFiles {
		if format.recognises(head) {
			return format
		}
	}
	return nil
}

var compressions = []string{".gz", ".zst", ".bz2"}

// stemOf takes off a file's extension, and before it that of any compression.
func stemOf(name string) (stem, extension string) {
	if compression := filepath.Ext(name); slices.Contains(compressions, compression) {
		name = strings.TrimSuffix(name, compression)
	}
	extension = filepath.Ext(name)
	return strings.TrimSuffix(name, extension), extension
}

// oneFileNamed returns the format of a trace file of this name, or nil.
func oneFileNamed(name string) *OneFile {
	_, extension := stemOf(name)
	for _, format := range oneFiles {
		if extension == format.Extension {
			return format
		}
	}
	return nil
}

// Beside lists the paths that the file with another extension beside a one-file trace may have, the uncompressed first.
func Beside(path, extension string) []string {
	stem, _ := stemOf(path)
	paths := []string{stem + extension}
	for _, compression := range compressions {
		paths = append(paths, stem+extension+compression)
	}
	return paths
}

func openBeside(system files.System, path, extension string) (io.ReadCloser, error) {
	for _, name := range Beside(path, extension) {
		if _, err := system.Type(name); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		head, err := files.Head(system, name, headSize)
		if err != nil {
			return nil, err
		}
		if isUTF16(head) {
			return nil, fmt.Errorf("it is %s: %s", utf16Text, utf16Advice)
		}
		return openContent(system, name, packingOf(name, head))
	}
	return nil, fs.ErrNotExist
}

// Input opens a one-file trace for splitting. Close what it returns.
func (p *Packed) Input(system files.System) (split.Input, io.Closer, error) {
	content, err := openContent(system, p.Path, p.Packing)
	if err != nil {
		return split.Input{}, nil, cannotRead(p.Path, err)
	}
	beside := func(extension string) (io.ReadCloser, error) { return openBeside(system, p.Path, extension) }
	return split.Input{Path: p.Path, Text: content, Beside: beside}, content, nil
}

// content is a file's text. Its errors name the file.
type content struct {
	io.ReadCloser
	file files.File
	path string
}

func openContent(system files.System, path string, packing Packing) (*content, error) {
	file, err := system.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := Decompress(sealed{file}, packing)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &content{text, file, path}, nil
}

func (c *content) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	switch {
	case errors.Is(err, gzip.ErrHeader): // It is padding after the checksum.
		err = io.EOF
	case err != nil && !errors.Is(err, io.EOF):
		err = fmt.Errorf("%s cannot be read: %w", c.path, err)
	}
	return n, err
}

func (c *content) Close() error { return errors.Join(c.ReadCloser.Close(), c.file.Close()) }

// sealed keeps a broken connection from passing for the end of a truncated file.
type sealed struct{ files.File }

func (s sealed) ReadSome(p []byte, offset int64) (int, error) {
	n, err := s.File.ReadSome(p, offset)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New(err.Error())
	}
	return n, err
}
