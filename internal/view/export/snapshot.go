package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"longpole/internal/result"
)

// Snapshot is a copy, in a temporary file, of the tables that an export reads.
// It lets the store be closed before a slow reader has taken the output.
type Snapshot struct {
	file   *os.File
	size   int64
	tables map[string][]pageSpan
}

type pageSpan struct {
	offset        int64
	keySize, size int
}

// NewSnapshot copies a job's tables. The file has no name, so nothing is left behind however the process ends.
func NewSnapshot(ctx context.Context, from result.PageReader, format Format) (*Snapshot, error) {
	file, err := os.CreateTemp("", "longpole-export-")
	if err != nil {
		return nil, temporaryFileError(err)
	}
	s := &Snapshot{file: file, tables: map[string][]pageSpan{}}
	if err := errors.Join(os.Remove(file.Name()), s.fill(cancellable{ctx, from}, format)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Snapshot) fill(from result.PageReader, format Format) error {
	names, err := tableNames(from)
	if err != nil {
		return err
	}
	waits := strings.TrimSuffix(result.WaitTable(0), "0")
	for _, table := range names {
		if format.readsWaits || !strings.HasPrefix(table, waits) {
			if err := from.Pages(table, func(key, page []byte) error { return s.PutPage(table, key, page) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func temporaryFileError(err error) error {
	return fmt.Errorf("export needs a temporary file; set TMPDIR to a directory with room: %w", err)
}

// PutPage adds a page after the others of its table.
func (s *Snapshot) PutPage(table string, key, page []byte) error {
	n, err := s.file.Write(slices.Concat(key, page))
	if err != nil {
		return temporaryFileError(err)
	}
	s.tables[table] = append(s.tables[table], pageSpan{s.size, len(key), n})
	s.size += int64(n)
	return nil
}

// Pages visits a table in key order.
func (s *Snapshot) Pages(table string, visit func(key, page []byte) error) error {
	var buf []byte
	for _, span := range s.tables[table] {
		buf = slices.Grow(buf[:0], span.size)[:span.size]
		if _, err := s.file.ReadAt(buf, span.offset); err != nil {
			return err
		}
		if err := visit(buf[:span.keySize], buf[span.keySize:]); err != nil {
			return err
		}
	}
	return nil
}

// TableNames implements result.Lister.
func (s *Snapshot) TableNames() ([]string, error) { return slices.Sorted(maps.Keys(s.tables)), nil }

// Close frees the copy.
func (s *Snapshot) Close() error { return s.file.Close() }
