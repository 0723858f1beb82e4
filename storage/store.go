// Package storage keeps finished results in Badger.
//
// A store has one database for each job, which is written once, under a
// temporary name. A job exists from the moment that it gets its own name, so no
// shared index can lose it. Keeping jobs apart also means that opening the store
// costs the same whatever it holds, that no compaction ever rewrites a result,
// and that removing a job frees its disk space at once.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.uber.org/zap"

	"longpole/internal/result"
)

// A store touches nothing in its directory but these.
const (
	formatFile = "longpole.format"
	serverFile = "longpole.server"
	jobsDir    = "longpole.jobs"
)

// unfinished starts the name of all in jobsDir that is not yet, or no longer, a job. No id can start so.
const unfinished = ".unfinished-"

// Store is an open store, which no other process can change. It is safe for concurrent use.
type Store struct {
	dir  string
	log  *zap.Logger
	lock *os.File
	// unwritable is nil unless the store is open only for reading, and then says why.
	unwritable error
	// changing maps the id of each job that is being committed or removed to a channel that closes afterwards.
	changing sync.Map

	// mutex guards what follows, and is held while a job's directory is opened or taken away.
	mutex     sync.Mutex
	headlines map[string]*result.Summary
	// recent holds the databases that are kept open, and retires those that leave it.
	recent       *simplelru.LRU[string, *database]
	announcement *os.File
}

// Open opens the store in dir, or starts one there. If another process has it open, Open waits until
// that one closes it or ctx ends; but if that process has called Announce, it returns a *ServedError.
//
// A store that cannot be written is opened for reading. That needs no lock, as a job's files never change.
func Open(ctx context.Context, dir string, log *zap.Logger) (*Store, error) {
	s := &Store{dir: dir, log: log, headlines: map[string]*result.Summary{}}
	s.recent, _ = simplelru.NewLRU(maxKept, func(_ string, db *database) { db.retire() }) // It fails only for a size below 1.
	err := s.open(ctx)
	if isUnwritable(err) && CheckExists(dir) == nil {
		s.unwritable, err = err, s.openForReading()
	}
	if err != nil {
		return nil, s.explain(errors.Join(err, s.Close()))
	}
	return s, nil
}

// CheckExists returns an error unless there is a store in dir.
func CheckExists(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, formatFile)); err != nil {
		return fmt.Errorf("there is no store in %s: %w", dir, errors.Unwrap(err))
	}
	return nil
}

func (s *Store) openForReading() error {
	file, err := os.Open(filepath.Join(s.dir, formatFile))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = readFormat(file)
	return err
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
	if err := os.MkdirAll(s.jobsPath(), 0o700); err != nil {
		return err
	}
	return s.removeLeftovers()
}

// removeLeftovers deletes what a killed commit, removal or service left behind.
func (s *Store) removeLeftovers() error {
	if err := os.Remove(filepath.Join(s.dir, serverFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	entries, err := os.ReadDir(s.jobsPath())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), unfinished) {
			if err := os.RemoveAll(s.jobPath(entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close lets other processes use the store. Reads that are under way may finish their present pages.
func (s *Store) Close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.recent.Purge()
	err := s.withdraw()
	if s.lock != nil {
		_ = s.lock.Close() // has nothing unwritten
	}
	s.headlines = nil
	return s.explain(err)
}

var errClosed = errors.New("it has been closed")

func (s *Store) closed() bool { return s.headlines == nil }

func (s *Store) jobsPath() string { return filepath.Join(s.dir, jobsDir) }

func (s *Store) jobPath(id string) string { return filepath.Join(s.dir, jobsDir, id) }

// exclude waits until nobody else is changing a job, and keeps them out until release is called.
func (s *Store) exclude(ctx context.Context, id string) (release func(), err error) {
	if s.unwritable != nil {
		return nil, s.explain(s.unwritable)
	}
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
