package storage

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"longpole/internal/result"
)

// Tables reads the tables of a job for as long as the store is open. Reads may overlap and nest.
// The reader is also a result.Seeker and a result.Lister.
func (s *Store) Tables(id string) result.PageReader { return pageReader{s, id} }

type pageReader struct {
	store *Store
	id    string
}

// Pages implements result.PageReader.
func (r pageReader) Pages(table string, visit func(key, page []byte) error) error {
	return r.PagesFrom(table, nil, visit)
}

// PagesFrom implements result.Seeker.
func (r pageReader) PagesFrom(table string, key []byte, visit func(key, page []byte) error) error {
	prefix := pageKey(table, nil)
	var err error
	for from := pageKey(table, key); from != nil && err == nil; {
		unreadable := r.store.read(r.id, func(txn *badger.Txn) (mapped int) {
			from, mapped, err = r.readSome(txn, prefix, pageHolding(txn, prefix, from), visit)
			return mapped
		})
		if unreadable != nil {
			return unreadable
		}
	}
	return err
}

// pageHolding finds the last key with the prefix that is not greater than key. If there is none, it returns key.
func pageHolding(txn *badger.Txn, prefix, key []byte) []byte {
	if len(key) == len(prefix) {
		return key
	}
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix, Reverse: true})
	defer it.Close()
	if it.Seek(key); it.Valid() {
		return it.Item().KeyCopy(nil)
	}
	return key
}

// readSome visits about maxMapped bytes of pages, and returns the key to go on from, or nil at the end.
func (r pageReader) readSome(txn *badger.Txn, prefix, from []byte, visit func(key, page []byte) error) (next []byte, mapped int, err error) {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	var page []byte
	for it.Seek(from); it.Valid(); it.Next() {
		item := it.Item()
		if mapped >= maxMapped {
			return item.KeyCopy(nil), mapped, nil
		}
		if page, err = item.ValueCopy(page); err == nil && len(page) == 0 && item.UserMeta() == hasContent {
			err = errors.New("a page is missing or fails its checksum")
		}
		if err != nil {
			return nil, mapped, r.store.damaged(r.id, err)
		}
		mapped += len(page) + entryOverhead
		if err := visit(item.Key()[len(prefix):], page); err != nil {
			return nil, mapped, err
		}
	}
	return nil, mapped, nil
}

// TableNames implements result.Lister.
func (r pageReader) TableNames() ([]string, error) {
	names := []string{}
	err := r.store.read(r.id, func(txn *badger.Txn) int {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for name := ownTable; ; names = append(names, name) {
			if it.Seek([]byte(name + "\x01")); !it.Valid() {
				return 0
			}
			table, _, _ := bytes.Cut(it.Item().Key(), []byte{0})
			name = string(table)
		}
	})
	return names, err
}

func (s *Store) damaged(id string, cause error) error {
	return fmt.Errorf("cannot read job %s from %s (%w); if it is damaged, `longpole restore` a backup, or remove it with `longpole rm` and analyse the trace again",
		id, s.jobPath(id), cause)
}
