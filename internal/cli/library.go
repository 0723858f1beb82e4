package cli

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"longpole/internal/cluster/local"
	"longpole/internal/result"
	"longpole/storage"
)

// library is where commands find jobs: the local store, or a server. A job that it lacks gives storage.ErrNotFound.
type library interface {
	// Find turns a name, an id, the start of one, or "last" into an id.
	Find(ref string) (id string, err error)
	Summary(id string) (*result.Summary, error)
	// Tables is also a result.Seeker and a result.Lister.
	Tables(id string) result.PageReader
	Remove(id string) error
}

// withLibrary may hold the store's lock while use runs, so use must print no results.
func (a *app) withLibrary(ctx context.Context, use func(library) error) error {
	client, err := a.connect()
	if err != nil {
		return err
	}
	if client != nil {
		return use(remoteLibrary{ctx, client})
	}
	return a.withStore(ctx, func(store *storage.Store) error { return use(localLibrary{store, a.store}) })
}

type localLibrary struct {
	*storage.Store
	dir string
}

func (l localLibrary) Remove(id string) error { return local.RemoveJob(l.Store, l.dir, id) }

// withStore opens the local store, whatever --server says.
func (a *app) withStore(ctx context.Context, use func(*storage.Store) error) error {
	store, err := storage.Open(ctx, a.store, a.logger(zap.WarnLevel))
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}
