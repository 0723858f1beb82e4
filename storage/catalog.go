package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
)

// ErrNotFound is matched by the error for a job that is not in the store.
var ErrNotFound = errors.New("no such job")

// ErrAmbiguous is matched by the error for a name, or the start of an id, that several jobs have.
var ErrAmbiguous = errors.New("ambiguous")

// headlineFile is a copy of a job's seal, which spares a list from opening every database.
const headlineFile = "headline.json"

// Jobs lists the jobs, newest first. The summaries are cut short: they have no hotspots, gain curves, stage
// costs or lists of ranks, and only the first finding. An unreadable job has just a warning of kind "damaged".
func (s *Store) Jobs() ([]*result.Summary, error) {
	ids, err := s.ids("")
	if err != nil {
		return nil, err
	}
	jobs := make([]*result.Summary, 0, len(ids))
	for _, id := range ids {
		short, err := s.headline(id)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			short = &result.Summary{Job: id, Warnings: []result.Warning{{Kind: "damaged", Count: 1, Message: err.Error()}}}
			// A job with no date would be the first that retention removes.
			if info, err := os.Stat(s.jobPath(id)); err == nil {
				short.Created = info.ModTime().UTC()
			}
		}
		jobs = append(jobs, new(*short))
	}
	slices.SortFunc(jobs, func(a, b *result.Summary) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Job, b.Job))
	})
	return jobs, nil
}

func (s *Store) headline(id string) (*result.Summary, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed() {
		return nil, s.explain(errClosed)
	}
	if short := s.headlines[id]; short != nil {
		return short, nil
	}
	short := new(result.Summary)
	text, err := os.ReadFile(filepath.Join(s.jobPath(id), headlineFile))
	if err != nil || json.Unmarshal(text, short) != nil || short.Job != id {
		db, err := s.database(id)
		if err != nil {
			return nil, err
		}
		short = db.headline
	}
	s.headlines[id] = short
	return short, nil
}

// Find returns the id of the job that ref names: an id, "last" for the newest job, the name of only one job, or the start of only one id.
func (s *Store) Find(ref string) (string, error) {
	switch ref {
	case "":
		return "", errors.New(`the job is empty; give a name, an id, the start of one, or "last"`)
	case "last":
		return s.newest()
	}
	if s.checkStored(ref) == nil {
		return ref, nil
	}
	if id, err := s.named(ref); id != "" || err != nil {
		return id, err
	}
	ids, err := s.ids(ref)
	switch {
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", s.notFound(ref)
	case len(ids) == 1:
		return ids[0], nil
	}
	const shown = 5
	count := len(ids)
	if count > shown {
		ids = append(ids[:shown], "...")
	}
	return "", fmt.Errorf("%q is %w: %d jobs start with it (%s)", ref, ErrAmbiguous, count, strings.Join(ids, ", "))
}

// named returns the id of the one job that has a name, or nothing if none has.
func (s *Store) named(name string) (string, error) {
	jobs, err := s.Jobs()
	var ids []string
	for _, short := range jobs {
		if short.GivenName() == name {
			ids = append(ids, short.Job)
		}
	}
	if len(ids) > 1 {
		return "", fmt.Errorf("%.80q is %w: %s", name, ErrAmbiguous, job.SharedName(ids))
	}
	return cmp.Or(ids...), err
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

// Size sums the bytes of a job's files.
func (s *Store) Size(id string) (size int64, err error) {
	if err := s.checkStored(id); err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(s.jobPath(id))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size, s.explain(err)
}

// Remove deletes a job and frees its disk space.
func (s *Store) Remove(id string) error {
	release, err := s.exclude(context.Background(), id)
	if err != nil {
		return err
	}
	defer release()
	if err := s.checkStored(id); err != nil {
		return err
	}
	doomed := s.unfinishedPath()
	if err := s.takeAway(id, doomed); err != nil {
		return s.explain(err)
	}
	// No file may go before the name has, or a crash would leave a damaged job.
	if err := syncDir(s.jobsPath()); err != nil {
		return s.explain(err)
	}
	return s.explain(os.RemoveAll(doomed))
}

func (s *Store) takeAway(id, to string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed() {
		return errClosed
	}
	s.recent.Remove(id)
	delete(s.headlines, id)
	return os.Rename(s.jobPath(id), to)
}

func (s *Store) unfinishedPath() string { return s.jobPath(unfinished + rand.Text()) }

func (s *Store) checkStored(id string) error {
	if job.CheckID(id) != nil {
		return s.notFound(id)
	}
	_, err := os.Stat(s.jobPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return s.notFound(id)
	}
	return s.explain(err)
}

func (s *Store) notFound(ref string) error {
	return fmt.Errorf("%w %q in the store %s; `longpole jobs` lists them", ErrNotFound, ref, s.dir)
}

// ids lists, in order, the ids that start with prefix.
func (s *Store) ids(prefix string) (ids []string, err error) {
	entries, err := os.ReadDir(s.jobsPath())
	for _, entry := range entries {
		if id := entry.Name(); entry.IsDir() && strings.HasPrefix(id, prefix) && job.CheckID(id) == nil {
			ids = append(ids, id)
		}
	}
	return ids, s.explain(err)
}
