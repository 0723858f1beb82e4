package viewer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"longpole/internal/cluster/local"
	"longpole/internal/result"
	"longpole/storage"
)

// linger spans the reads of one page, but not the gap between two refreshes of a list.
const linger = 200 * time.Millisecond

// onDemandStore holds the store's lock only while pages are being made, so that other commands can use the store meanwhile.
type onDemandStore struct {
	dir string
	log *zap.Logger

	mutex sync.Mutex
	store *storage.Store
	users int
	idle  *time.Timer
}

func (l *onDemandStore) use(ctx context.Context, use func(*storage.Store) error) error {
	store, err := l.take(ctx)
	if err != nil {
		return err
	}
	defer l.giveBack()
	return use(store)
}

func (l *onDemandStore) take(ctx context.Context) (_ *storage.Store, err error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.idle != nil {
		l.idle.Stop()
	}
	if l.store == nil {
		if l.store, err = storage.Open(ctx, l.dir, l.log); err != nil {
			return nil, err
		}
	}
	l.users++
	return l.store, nil
}

func (l *onDemandStore) giveBack() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.users--; l.users == 0 {
		l.idle = time.AfterFunc(linger, func() {
			if err := l.close(); err != nil {
				l.log.Warn("cannot close the store", zap.Error(err))
			}
		})
	}
}

// close does nothing while the store is in use.
func (l *onDemandStore) close() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.store == nil || l.users > 0 {
		return nil
	}
	store := l.store
	l.store = nil
	return store.Close()
}

// checkWritable says why jobs cannot be added to a store. It makes none.
func checkWritable(ctx context.Context, o local.Options) error {
	if storage.CheckExists(o.Store) == nil {
		store, err := storage.Open(ctx, o.Store, o.Log)
		if err != nil {
			return err
		}
		if err := store.Close(); err != nil {
			return err
		}
	}
	for dir := o.Store; ; dir = filepath.Dir(dir) {
		switch err := unix.Access(dir, unix.W_OK); {
		case err == nil:
			return nil
		case !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir):
			return fmt.Errorf("cannot write the store %s: %w", o.Store, err)
		}
	}
}

// onDemandTables is a job's tables, whether the store is open at the moment or not.
type onDemandTables struct {
	*Viewer
	id string
}

func (t onDemandTables) Pages(table string, visit func(key, page []byte) error) error {
	return t.store.use(t.life, func(s *storage.Store) error { return s.Tables(t.id).Pages(table, visit) })
}

func (t onDemandTables) PagesFrom(table string, key []byte, visit func(key, page []byte) error) error {
	return t.store.use(t.life, func(s *storage.Store) error { return result.PagesFrom(s.Tables(t.id), table, key, visit) })
}
