package web

import (
	"sync"

	"longpole/internal/view/profile"
)

// sums are what the pages derive from all of a run's cells. Each is made when a page first needs it.
type sums struct {
	accounts lazy[*profile.Accounts]
	profile  lazy[*profile.Profile]
	tables   lazy[[]*profile.Table]
}

// lazy is like sync.OnceValues, but tries again after an error, as the store may have been busy.
type lazy[T any] struct {
	mutex sync.Mutex
	made  bool
	value T
}

func (l *lazy[T]) get(build func() (T, error)) (_ T, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.made {
		l.value, err = build()
		l.made = err == nil
	}
	return l.value, err
}

func (r *run) accounts() (*profile.Accounts, error) {
	return r.sums.accounts.get(func() (*profile.Accounts, error) { return profile.NewAccounts(r.Summary, r.tables, r.Tree, r.Queues) })
}

func (r *run) profile() (*profile.Profile, error) {
	return r.sums.profile.get(func() (*profile.Profile, error) { return profile.New(r.Summary, r.tables) })
}
