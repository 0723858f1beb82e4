package source

import (
	"encoding/gob"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"longpole/internal/cluster/scratch"
	"longpole/internal/source/files"
)

// An unpacked archive is one blob: the contents of the trace's files, and then their index.
// No name from the archive ever reaches a real file system.
type index struct {
	// Archive is the user's name for it. Each file appears at Archive/Name.
	Archive string
	Anchor  string
	// Members is sorted by name.
	Members []member
}

type member struct {
	Name         string
	Offset, Size int64
}

// unpacked is the file system of an unpacked archive.
type unpacked struct {
	index
	open func() (scratch.Blob, error)
}

func readUnpacked(from blobSet, at scratch.Range) (*unpacked, error) {
	u := &unpacked{open: func() (scratch.Blob, error) { return from.open(at.Blob) }}
	blob, err := u.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = blob.Close() }()
	if err := gob.NewDecoder(io.NewSectionReader(blob, at.Offset, at.Length)).Decode(&u.index); err != nil {
		return nil, fmt.Errorf("reading the index of an unpacked trace: %w", err)
	}
	return u, nil
}

func (u *unpacked) anchor() string { return u.Archive + "/" + u.Anchor }

// find returns the first member whose path is not before path, and its name in the archive.
func (u *unpacked) find(path string) (next member, name string) {
	name = strings.TrimPrefix(path[min(len(u.Archive), len(path)):], "/")
	i, _ := slices.BinarySearchFunc(u.Members, name, func(m member, name string) int { return strings.Compare(m.Name, name) })
	if i < len(u.Members) {
		next = u.Members[i]
	}
	return next, name
}

func (u *unpacked) Open(path string) (files.File, error) {
	m, name := u.find(path)
	if m.Name != name {
		return nil, fs.ErrNotExist
	}
	blob, err := u.open()
	if err != nil {
		return nil, lost(err)
	}
	return memberFile{blob, m}, nil
}

func (u *unpacked) Type(path string) (fs.FileMode, error) {
	if m, name := u.find(path); m.Name == name {
		return 0, nil
	}
	if m, dir := u.find(path + "/"); strings.HasPrefix(m.Name, dir) {
		return fs.ModeDir, nil
	}
	return 0, fs.ErrNotExist
}

func (u *unpacked) Size(path string) int64 {
	if m, name := u.find(path); m.Name == name {
		return m.Size
	}
	return 0
}

// List leaves out directories.
func (u *unpacked) List(dir string) (entries []files.Entry, _ error) {
	for _, m := range u.Members {
		if parent, name := path.Split(u.Archive + "/" + m.Name); parent == dir+"/" {
			entries = append(entries, files.Entry{Name: name})
		}
	}
	return entries, nil
}

type memberFile struct {
	scratch.Blob
	member
}

func (f memberFile) ReadSome(p []byte, offset int64) (int, error) {
	p = p[:max(0, min(int64(len(p)), f.Size-offset))]
	if n, err := f.ReadAt(p, f.Offset+offset); n < len(p) {
		return 0, lost(err)
	}
	return len(p), nil
}

// lost makes trouble with scratch fail the job, instead of passing for a damaged trace.
func lost(err error) error {
	return fmt.Errorf("its unpacked copy cannot be read: %w", files.Passing(err))
}
