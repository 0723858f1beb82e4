package jobfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zip"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/trace"
)

// Limits on what an entry may unpack to. The store has the same for a page.
const (
	maxPage    = 8 << 20
	maxSummary = 256 << 20
	maxLabel   = 64
)

// File is an open job file. It is the job's result.PageReader, Seeker and Lister, and is safe for concurrent use.
type File struct {
	Summary *result.Summary
	file    *os.File
	tables  map[string][]page
}

type page struct {
	key   []byte
	entry *zip.File
}

// Is reports whether a word that names a job means a file: it has the Extension or a directory, which no id has.
func Is(ref string) bool {
	return strings.HasSuffix(strings.ToLower(ref), Extension) || strings.ContainsRune(ref, os.PathSeparator)
}

// Open checks a file's version and list of entries, and reads its summary. Each page is checked when it is read.
func Open(path string) (*File, error) {
	// Opening a pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() {
		return nil, notJobFile(path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, tables: map[string][]page{}}
	if err := f.load(info.Size()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// Close frees the file.
func (f *File) Close() error { return f.file.Close() }

func notJobFile(path string) error {
	return fmt.Errorf("%s is not a job file; `longpole export JOB -o FILE%s` writes one", path, Extension)
}

func (f *File) damaged(cause error) error {
	return fmt.Errorf("%s is damaged or cut short (%w); copy or export it again", f.file.Name(), cause)
}

// startsRight looks for the first entry's name where zip puts it, which tells a cut file from a foreign one.
func (f *File) startsRight() bool {
	const nameOffset = 30
	start := make([]byte, nameOffset+len(versionEntry))
	_, err := f.file.ReadAt(start, 0)
	return err == nil && bytes.HasPrefix(start, []byte("PK")) && string(start[nameOffset:]) == versionEntry
}

func (f *File) load(size int64) error {
	if !f.startsRight() {
		return notJobFile(f.file.Name())
	}
	archive, err := zip.NewReader(f.file, size)
	if err != nil {
		return f.damaged(err)
	}
	found, err := readVersion(archive.File)
	if err != nil {
		return f.damaged(err)
	}
	if found > version {
		return fmt.Errorf("%s was written by a newer longpole: it has version %d, and this one reads up to %d", f.file.Name(), found, version)
	}
	if err := f.index(archive.File); err != nil {
		return f.damaged(err)
	}
	if f.Summary, err = readSummary(archive.File[1]); err != nil {
		return f.damaged(err)
	}
	return nil
}

func readVersion(entries []*zip.File) (uint64, error) {
	if len(entries) == 0 || entries[0].Name != versionEntry {
		return 0, errors.New("it has no version")
	}
	digits, err := read(entries[0], maxLabel, nil)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(digits), 10, 64)
}

func (f *File) index(entries []*zip.File) error {
	last := len(entries) - 1
	if last < 2 || entries[1].Name != summaryEntry || entries[last].Name != checksumEntry {
		return errors.New("its summary or checksum is missing")
	}
	names := sha256.New()
	for _, entry := range entries[:last] {
		addName(names, entry.Name)
	}
	want, err := read(entries[last], maxLabel, nil)
	if err != nil {
		return err
	}
	if string(want) != hex.EncodeToString(names.Sum(nil)) {
		return errors.New("its list of entries fails its checksum")
	}
	for _, entry := range entries[2:last] {
		name, isPage := strings.CutPrefix(entry.Name, tablePrefix)
		mark := strings.LastIndex(name, keyMark)
		if !isPage || mark < 0 {
			return fmt.Errorf("entry %q is not a page", entry.Name)
		}
		key, err := hex.DecodeString(name[mark+len(keyMark):])
		pages := f.tables[name[:mark]]
		if err != nil || len(pages) > 0 && bytes.Compare(pages[len(pages)-1].key, key) >= 0 {
			return fmt.Errorf("entry %q has a bad key", entry.Name)
		}
		f.tables[name[:mark]] = append(pages, page{key, entry})
	}
	return nil
}

func readSummary(entry *zip.File) (*result.Summary, error) {
	encoded, err := read(entry, maxSummary, nil)
	if err != nil {
		return nil, err
	}
	s := new(result.Summary)
	if err := json.Unmarshal(encoded, s); err != nil {
		return nil, fmt.Errorf("%s: %w", summaryEntry, err)
	}
	// Readers size their arrays and loops by these.
	if s.Ranks < 0 || s.Ranks > trace.MaxRanks || s.Shards < 0 || s.Shards > job.MaxShards || s.Threads < 0 || s.TicksPerSecond < 0 {
		return nil, errors.New("its summary has impossible counts")
	}
	if s.Request.WhatIf != nil {
		return nil, errors.New("its summary is not that of an analysis")
	}
	return s, nil
}

// read unpacks an entry into the space of buf, which grows with what is really there and not with what the entry claims.
func read(entry *zip.File, limit uint64, buf []byte) ([]byte, error) {
	if entry.UncompressedSize64 > limit {
		return nil, fmt.Errorf("entry %q claims %d bytes, and the limit is %d", entry.Name, entry.UncompressedSize64, limit)
	}
	content := bytes.NewBuffer(buf[:0])
	r, err := entry.Open()
	if err == nil {
		_, err = io.Copy(content, r)
		err = errors.Join(err, r.Close())
	}
	if err == nil && uint64(content.Len()) != entry.UncompressedSize64 {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("entry %q: %w", entry.Name, err)
	}
	return content.Bytes(), nil
}

// TableNames implements result.Lister.
func (f *File) TableNames() ([]string, error) { return slices.Sorted(maps.Keys(f.tables)), nil }

// Pages implements result.PageReader.
func (f *File) Pages(table string, visit func(key, page []byte) error) error {
	return f.PagesFrom(table, nil, visit)
}

// PagesFrom implements result.Seeker.
func (f *File) PagesFrom(table string, key []byte, visit func(key, page []byte) error) (err error) {
	pages := f.tables[table]
	after := sort.Search(len(pages), func(i int) bool { return bytes.Compare(pages[i].key, key) > 0 })
	var content []byte
	for _, p := range pages[max(0, after-1):] {
		if content, err = read(p.entry, maxPage, content); err != nil {
			return f.damaged(err)
		}
		if err := visit(p.key, content); err != nil {
			return err
		}
	}
	return nil
}
