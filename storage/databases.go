package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dgraph-io/badger/v4"

	"longpole/internal/result"
)

const (
	// maxKept is how many databases stay open between reads, and keptFor how long.
	maxKept = 4
	keptFor = 10 * time.Second
)

// database is a job's database, open for reading. The store's mutex guards its counts.
type database struct {
	*badger.DB
	id       string
	headline *result.Summary
	readers  int
	// mapped counts the bytes read since it was opened.
	mapped int
	// A retired database gets no new readers, and is closed by the last one.
	retired bool
	idle    *time.Timer
}

// read lends a job's database to use, which returns how many bytes it read.
func (s *Store) read(id string, use func(*badger.Txn) (mapped int)) error {
	s.mutex.Lock()
	db, err := s.database(id)
	if err == nil {
		db.readers++
	}
	s.mutex.Unlock()
	if err != nil {
		return err
	}
	mapped := 0
	defer func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		db.readers--
		if db.mapped += mapped; db.retired || db.mapped >= maxMapped {
			s.retire(db)
		}
	}()
	txn := db.NewTransaction(false)
	defer txn.Discard()
	mapped = use(txn)
	return nil
}

// The methods that follow need the mutex.

// database finds or opens a job's database, and makes it the last used.
func (s *Store) database(id string) (*database, error) {
	if s.closed() {
		return nil, s.explain(errClosed)
	}
	db, kept := s.recent.Get(id)
	if !kept {
		err := s.checkStored(id)
		if err != nil {
			return nil, err
		}
		if db, err = s.openDatabase(id); err != nil {
			return nil, s.damaged(id, err)
		}
		s.recent.Add(id, db)
	}
	db.idle.Reset(keptFor)
	return db, nil
}

func (s *Store) retire(db *database) {
	if db.retired {
		db.retire() // Its id may be a newer database's by now.
	} else {
		s.recent.Remove(db.id)
	}
}

func (db *database) retire() {
	db.retired = true
	db.idle.Stop()
	if db.readers == 0 {
		_ = db.Close() // nothing was written, and a second call does nothing
	}
}

func (s *Store) openDatabase(id string) (*database, error) {
	opt := s.options(s.jobPath(id))
	if err := checkTables(opt); err != nil {
		return nil, err
	}
	opened, err := badger.Open(opt)
	if err != nil {
		return nil, err
	}
	db := &database{DB: opened, id: id, headline: new(result.Summary)}
	err = db.View(func(txn *badger.Txn) error {
		item, err := txn.Get(pageKey(ownTable, []byte{sealPage}))
		if err != nil {
			return err
		}
		return item.Value(func(text []byte) error { return json.Unmarshal(text, db.headline) })
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("its last page is lost: %w", err), db.Close())
	}
	db.idle = time.AfterFunc(keptFor, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.retire(db)
	})
	return db, nil
}
