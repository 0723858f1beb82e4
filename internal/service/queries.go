package service

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/storage"
)

// Filter chooses jobs. Fields that are left out match all.
type Filter struct {
	State       job.State
	Owner, Name string
	Labels      map[string]string
}

func (f *Filter) matches(s *job.Status) bool {
	for key, want := range f.Labels {
		if value, found := s.Labels[key]; !found || value != want {
			return false
		}
	}
	return cmp.Or(f.State, s.State) == s.State && cmp.Or(f.Owner, s.Owner) == s.Owner && cmp.Or(f.Name, s.Name) == s.Name
}

// List returns jobs in every state, newest first.
func (s *Service) List(who job.Principal, filter Filter) ([]job.Status, error) {
	t, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer t.leave()
	jobs := []job.Status{}
	t.mutex.Lock()
	for _, e := range t.jobs {
		if who.Sees(e.Owner) && filter.matches(&e.Status) {
			jobs = append(jobs, e.Status)
		}
	}
	t.mutex.Unlock()
	slices.SortFunc(jobs, func(a, b job.Status) int { return byAge(&b, &a) })
	return jobs, nil
}

// byAge puts the older job first.
func byAge(a, b *job.Status) int {
	return cmp.Or(a.Submitted.Compare(b.Submitted), cmp.Compare(a.ID, b.ID))
}

// find resolves a ref. The caller holds the mutex.
func (t *term) find(who job.Principal, ref string) (*entry, error) {
	if e := t.jobs[ref]; e != nil && who.Sees(e.Owner) {
		return e, nil
	}
	switch ids := t.named(who, ref); {
	case len(ids) == 1:
		return t.jobs[ids[0]], nil
	case len(ids) > 1:
		return nil, refuse(ErrInvalid, "%.80q is ambiguous: %s", ref, job.SharedName(ids))
	}
	var found *entry
	for id, e := range t.jobs {
		switch {
		case !who.Sees(e.Owner):
		case ref == "last":
			if found == nil || byAge(&found.Status, &e.Status) < 0 {
				found = e
			}
		case ref == "" || !strings.HasPrefix(id, ref):
		case found != nil:
			return nil, refuse(ErrInvalid, "%q is ambiguous: several jobs start with it", ref)
		default:
			found = e
		}
	}
	if found == nil {
		return nil, refuse(ErrNotFound, "no such job %.80q", ref)
	}
	return found, nil
}

// named lists the jobs that have a name, newest first. The caller holds the mutex.
func (t *term) named(who job.Principal, name string) (ids []string) {
	for id, e := range t.jobs {
		if e.Name == name && name != "" && name != "last" && who.Sees(e.Owner) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b string) int { return byAge(&t.jobs[b].Status, &t.jobs[a].Status) })
	return ids
}

// look returns a job's status, and a channel that is closed when that changes.
func (t *term) look(who job.Principal, ref string) (job.Status, <-chan struct{}, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	e, err := t.find(who, ref)
	if err != nil {
		return job.Status{}, nil, err
	}
	if e.changed == nil {
		e.changed = make(chan struct{})
	}
	return e.Status, e.changed, nil
}

// Status returns one job.
func (s *Service) Status(who job.Principal, ref string) (job.Status, error) {
	t, err := s.enter()
	if err != nil {
		return job.Status{}, err
	}
	defer t.leave()
	status, _, err := t.look(who, ref)
	return status, err
}

// Watch yields a job's status now and after changes, up to its end or the first error. A slow reader misses all but the latest.
func (s *Service) Watch(ctx context.Context, who job.Principal, ref string) iter.Seq2[job.Status, error] {
	return func(yield func(job.Status, error) bool) {
		t, err := s.enter()
		if err != nil {
			yield(job.Status{}, err)
			return
		}
		t.leave() // A reader that is stuck must not keep the store open.
		for ref := ref; ; {
			status, changed, err := t.look(who, ref)
			if !yield(status, err) || err != nil || status.State.Ended() {
				return
			}
			select {
			case <-changed:
				ref = status.ID
				continue
			case <-ctx.Done():
				yield(status, ctx.Err())
			case <-t.ctx.Done():
				yield(status, ErrNotLeader)
			}
			return
		}
	}
}

// Wait returns a job's status once it has ended, well or not. With an error it returns the latest that it saw.
func (s *Service) Wait(ctx context.Context, who job.Principal, ref string) (status job.Status, err error) {
	for latest, failure := range s.Watch(ctx, who, ref) {
		status, err = latest, failure
	}
	return status, err
}

// done finds a job that has a result.
func (t *term) done(who job.Principal, ref string) (job.Status, error) {
	status, _, err := t.look(who, ref)
	if err == nil && status.State != job.Done {
		err = refuse(ErrWrongState, "job %s has no result: its state is %s", status.ID, status.State)
	}
	return status, err
}

// Summary loads the summary of a job that is done.
func (s *Service) Summary(who job.Principal, ref string) (*result.Summary, error) {
	t, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer t.leave()
	status, err := t.done(who, ref)
	if err != nil {
		return nil, err
	}
	summary, err := t.store.Summary(status.ID)
	return summary, removedMeanwhile(status.ID, err)
}

func removedMeanwhile(id string, err error) error {
	if errors.Is(err, storage.ErrNotFound) {
		return refuse(ErrNotFound, "no such job %q", id)
	}
	return err
}

// Tables reads the tables of a job that is done.
func (s *Service) Tables(who job.Principal, ref string) (result.PageReader, error) {
	t, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer t.leave()
	status, err := t.done(who, ref)
	if err != nil {
		return nil, err
	}
	return tables{s, status.ID}, nil
}

type tables struct {
	service *Service
	id      string
}

func (r tables) read(read func(result.PageReader) error) error {
	t, err := r.service.enter()
	if err != nil {
		return err
	}
	defer t.leave()
	return removedMeanwhile(r.id, read(t.store.Tables(r.id)))
}

func (r tables) Pages(table string, visit func(key, page []byte) error) error {
	return r.read(func(stored result.PageReader) error { return stored.Pages(table, visit) })
}

func (r tables) PagesFrom(table string, key []byte, visit func(key, page []byte) error) error {
	return r.read(func(stored result.PageReader) error { return result.PagesFrom(stored, table, key, visit) })
}

func (r tables) TableNames() (names []string, err error) {
	err = r.read(func(stored result.PageReader) error {
		names, err = stored.(result.Lister).TableNames()
		return err
	})
	return names, err
}
