package storage

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"longpole/internal/result"
)

// Summary loads the whole summary of a job.
func (s *Store) Summary(id string) (*result.Summary, error) {
	var text []byte
	err := s.Tables(id).Pages(summaryTable, func(_, page []byte) error {
		text = append(text, page...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	summary := new(result.Summary)
	if err := json.Unmarshal(text, summary); err != nil {
		return nil, s.damaged(id, err)
	}
	return summary, nil
}

// Tables reads the tables of a job for as long as the store is open. Reads may overlap and nest.
func (s *Store) Tables(id string) result.PageReader { return pageReader{s, id} }

type pageReader struct {
	store *Store
	id    string
}

// Pages implements result.PageReader.
func (r pageReader) Pages(table string, visit func(key, page []byte) error) error {
	m, err := r.store.marker(r.id)
	if err != nil {
		return err
	}
	if err := r.check(m); err != nil {
		return r.store.damaged(r.id, err)
	}
	prefix := pageKey(table, nil)
	for from := prefix; from != nil; {
		if from, err = r.readSome(prefix, from, visit); err != nil {
			return err
		}
	}
	return nil
}

func (r pageReader) check(m marker) error {
	tables, err := tableFiles(r.store.jobOptions(r.store.jobPath(r.id)))
	if err != nil {
		return err
	}
	if len(tables) != m.Tables {
		return fmt.Errorf("it has %d of its %d table files", len(tables), m.Tables)
	}
	_, err = checkTables(tables)
	return err
}

// readSome visits about maxMapped bytes of pages, and returns the key to go on from, or nil at the end.
func (r pageReader) readSome(prefix, from []byte, visit func(key, page []byte) error) (next []byte, err error) {
	db, err := openBadger(r.store.jobOptions(r.store.jobPath(r.id)).WithReadOnly(true))
	if err != nil {
		return nil, r.store.damaged(r.id, err)
	}
	defer func() { _ = db.Close() }() // nothing was written
	txn := db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()

	var page []byte
	mapped := 0
	for it.Seek(from); it.Valid(); it.Next() {
		item := it.Item()
		if mapped >= maxMapped {
			return item.KeyCopy(nil), nil
		}
		if page, err = item.ValueCopy(page); err == nil && len(page) == 0 && item.UserMeta() == hasContent {
			err = errors.New("a page is missing or fails its checksum")
		}
		if err != nil {
			return nil, r.store.damaged(r.id, err)
		}
		if err := visit(item.Key()[len(prefix):], page); err != nil {
			return nil, err
		}
		mapped += len(page) + entryOverhead
	}
	return nil, nil
}

func (s *Store) damaged(id string, cause error) error {
	return fmt.Errorf("cannot read job %s from %s (%w); if it is damaged, remove it with `longpole rm` and analyse the trace again",
		id, s.jobPath(id), cause)
}
