package storage

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"longpole/internal/result"
)

// ErrNotFound is matched by the error for a job that is not in the store.
var ErrNotFound = errors.New("no such job")

const (
	markerPrefix = "job/"
	commonKey    = "common"
)

// marker is the catalogue's record of a whole job.
type marker struct {
	// Headline is the part of the summary whose size does not depend on the number of ranks.
	Headline *result.Summary `json:"headline"`
	// Tables counts the table files of the job's database. Badger takes a manifest that was cut short for a shorter one.
	Tables int `json:"tables"`
}

func headline(full *result.Summary) *result.Summary {
	short := *full
	short.Waits, short.Causes, short.CriticalPath, short.NearCritical, short.Stages = nil, nil, nil, nil, nil
	short.Structure.Masters, short.Structure.Stages = nil, nil
	short.Findings = slices.Clone(full.Findings[:min(1, len(full.Findings))])
	for i := range short.Findings {
		short.Findings[i].Ranks = nil
	}
	if full.Prediction != nil {
		prediction := *full.Prediction
		prediction.PredictedPath = nil
		short.Prediction = &prediction
	}
	return &short
}

// Jobs lists the jobs, newest first. The summaries are cut short: they have no
// hotspots, gain curves, stage costs or lists of ranks, and only the first finding.
func (s *Store) Jobs() ([]*result.Summary, error) {
	jobs := []*result.Summary{}
	err := s.scanMarkers("", func(item *badger.Item) error {
		m, err := decodeMarker(item)
		jobs = append(jobs, m.Headline)
		return err
	})
	if err != nil {
		return nil, s.explain(err)
	}
	slices.SortFunc(jobs, func(a, b *result.Summary) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Job, b.Job))
	})
	return jobs, nil
}

// Find returns the id of the job that ref names: an id, the start of only one id, or "last" for the newest job.
func (s *Store) Find(ref string) (string, error) {
	switch ref {
	case "":
		return "", errors.New(`the job is empty; give an id, the start of one, or "last"`)
	case "last":
		return s.newest()
	}
	ids, err := s.ids(ref)
	switch {
	case err != nil:
		return "", s.explain(err)
	case len(ids) == 0:
		return "", s.notFound(ref)
	case len(ids) == 1 || ids[0] == ref:
		return ids[0], nil
	}
	const shown = 5
	count := len(ids)
	if count > shown {
		ids = append(ids[:shown], "...")
	}
	return "", fmt.Errorf("%q is ambiguous: %d jobs start with it (%s)", ref, count, strings.Join(ids, ", "))
}

func (s *Store) newest() (string, error) {
	jobs, err := s.Jobs()
	if err != nil {
		return "", err
	}
	if len(jobs) == 0 {
		return "", fmt.Errorf("%w: the store %s has no jobs yet; `longpole analyze TRACE` makes one", ErrNotFound, s.dir)
	}
	return jobs[0].Job, nil
}

// Remove deletes a job and frees its disk space.
func (s *Store) Remove(id string) error {
	release, err := s.exclude(context.Background(), id)
	if err != nil {
		return err
	}
	defer release()
	if _, err := s.marker(id); err != nil {
		return err
	}
	if err := s.update(func(txn *badger.Txn) error { return txn.Delete([]byte(markerPrefix + id)) }); err != nil {
		return s.explain(err)
	}
	return s.explain(os.RemoveAll(s.jobPath(id)))
}

func (s *Store) notFound(ref string) error {
	return fmt.Errorf("%w %q in the store %s; `longpole jobs` lists them", ErrNotFound, ref, s.dir)
}

func (s *Store) marker(id string) (m marker, err error) {
	err = s.catalog.View(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte(markerPrefix + id))
		if err == nil {
			m, err = decodeMarker(item)
		}
		return err
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		return m, s.notFound(id)
	}
	return m, s.explain(err)
}

func (s *Store) mark(m marker) error {
	value, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return s.update(func(txn *badger.Txn) error { return txn.Set([]byte(markerPrefix+m.Headline.Job), value) })
}

// update changes the catalogue durably. Badger merges only tables whose keys
// overlap, so every change also writes one common key, lest tables pile up.
func (s *Store) update(change func(*badger.Txn) error) error {
	if err := s.checkRoom(catalogRoom); err != nil {
		return err
	}
	return s.catalog.Update(func(txn *badger.Txn) error {
		return errors.Join(txn.Set([]byte(commonKey), nil), change(txn))
	})
}

func decodeMarker(item *badger.Item) (marker, error) {
	m := marker{Headline: new(result.Summary)}
	if err := item.Value(func(value []byte) error { return json.Unmarshal(value, &m) }); err != nil {
		return m, fmt.Errorf("the catalogue entry %s is damaged: %w", item.Key(), err)
	}
	return m, nil
}

// ids lists, in order, the ids that start with prefix.
func (s *Store) ids(prefix string) (ids []string, err error) {
	err = s.scanMarkers(prefix, func(item *badger.Item) error {
		ids = append(ids, string(item.Key()[len(markerPrefix):]))
		return nil
	})
	return ids, err
}

func (s *Store) scanMarkers(prefix string, visit func(*badger.Item) error) error {
	return s.catalog.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(markerPrefix + prefix)})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			if err := visit(it.Item()); err != nil {
				return err
			}
		}
		return nil
	})
}
