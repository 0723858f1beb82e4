// Package storage keeps finished results in Badger.
//
// A store is a small catalogue with one marker for each job, and beside it one
// database for each job, which is written once. A job exists from the moment
// that its marker does. Keeping jobs apart means that opening the store costs
// the same whatever it holds, that no compaction ever rewrites a result, and
// that removing a job frees its disk space at once.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"go.uber.org/zap"
)

// A store touches nothing in its directory but these.
const (
	formatFile = "longpole.format"
	catalogDir = "longpole.catalog"
	jobsDir    = "longpole.jobs"
)

// maxCatalogTables is how many tables the catalogue may have before closing it merges them.
const maxCatalogTables = 8

// Store is an open store, which no other process can use. It is safe for concurrent use.
type Store struct {
	dir     string
	log     *zap.Logger
	lock    *os.File
	catalog *badger.DB
	// changing maps the id of each job that is being committed or removed to a channel that closes afterwards.
	changing sync.Map
}

// Open opens the store in dir, or starts one there. If another process has it
// open, Open waits until that one closes it or ctx ends.
func Open(ctx context.Context, dir string, log *zap.Logger) (*Store, error) {
	s := &Store{dir: dir, log: log}
	if err := s.open(ctx); err != nil {
		return nil, s.explain(errors.Join(err, s.Close()))
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.lock, err = os.OpenFile(filepath.Join(s.dir, formatFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if err := s.waitForLock(ctx); err != nil {
		return err
	}
	if err := checkFormat(s.lock); err != nil {
		return err
	}
	if err := checkMapping(s.lock); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(s.dir, jobsDir), 0o700); err != nil {
		return err
	}
	present, err := os.ReadDir(filepath.Join(s.dir, jobsDir))
	if err != nil {
		return err
	}
	if err := s.openCatalog(len(present) > 0); err != nil {
		return err
	}
	return s.removeUnmarked(present)
}

func (s *Store) openCatalog(hasJobs bool) error {
	opt := s.options(filepath.Join(s.dir, catalogDir))
	// With a new, empty catalogue, every job would be removed as unfinished.
	if _, err := os.Stat(filepath.Join(opt.Dir, badger.ManifestFilename)); hasJobs && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it has jobs, but its catalogue %s is missing or damaged", opt.Dir)
	}
	tables, err := tableFiles(opt)
	if err != nil {
		return err
	}
	size, err := checkTables(tables)
	if err != nil {
		return err
	}
	if err := s.checkRoom(catalogRoom + size); err != nil {
		return err
	}
	// Each session that writes adds a table, and is over before Badger's compactors wake.
	s.catalog, err = openBadger(opt.
		WithSyncWrites(true).
		WithValueThreshold(64 << 10).
		WithNumCompactors(2).
		WithCompactL0OnClose(len(tables) >= maxCatalogTables))
	return err
}

// removeUnmarked deletes what a killed commit or removal left behind.
func (s *Store) removeUnmarked(present []os.DirEntry) error {
	ids, err := s.ids("")
	if err != nil {
		return err
	}
	marked := make(map[string]bool, len(ids))
	for _, id := range ids {
		marked[id] = true
	}
	for _, entry := range present {
		if entry.IsDir() && !marked[entry.Name()] {
			if err := os.RemoveAll(s.jobPath(entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close lets other processes use the store.
func (s *Store) Close() error {
	var err error
	if s.catalog != nil {
		err = s.catalog.Close()
	}
	if s.lock != nil {
		_ = s.lock.Close() // has nothing unwritten
	}
	return s.explain(err)
}

func (s *Store) jobPath(id string) string { return filepath.Join(s.dir, jobsDir, id) }

// exclude waits until nobody else is changing a job, and keeps them out until release is called.
func (s *Store) exclude(ctx context.Context, id string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := s.changing.LoadOrStore(id, mine)
		if !taken {
			return func() { s.changing.Delete(id); close(mine) }, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
