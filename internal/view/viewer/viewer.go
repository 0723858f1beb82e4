// Package viewer puts a store or a job file behind the pages, without a service.
package viewer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"longpole/internal/cluster/local"
	"longpole/internal/cluster/scratch"
	"longpole/internal/job"
	"longpole/internal/result"
	"longpole/internal/result/jobfile"
	"longpole/internal/service"
	"longpole/internal/source"
	"longpole/internal/view/web"
	"longpole/storage"
)

// Viewer is the web.Backend of one user. It runs that user's new jobs in this process, one at a time.
type Viewer struct {
	// Locate turns a path that a user has typed into what a request names. Set it before Handler.
	Locate func(ctx context.Context, path string) (string, error)

	options local.Options
	file    *jobfile.File
	store   *onDemandStore
	opener  *source.Opener
	traces  traces
	// moved says, by job, where a trace is now.
	moved map[string]string
	work  *scratch.WorkDir

	life    context.Context //nolint:containedctx // Tables and jobs outlive their requests.
	end     context.CancelFunc
	running sync.WaitGroup
	turn    chan struct{}

	mutex sync.Mutex
	// started holds the jobs that were asked for here, newest first.
	started []*started
}

// New shows the store in the options, and the job file if there is one. To only look at that makes no store. If the store
// cannot take jobs, a job file is shown alone, and Notify hears that new jobs last only until Close.
func New(ctx context.Context, o local.Options, file *jobfile.File) (*Viewer, error) {
	dir := o.Scratch
	if scratch.IsRemote(dir) {
		dir = ""
	}
	work, err := scratch.NewWorkDir(dir)
	if err != nil {
		return nil, err
	}
	if file != nil {
		if err := checkWritable(ctx, o); err != nil {
			o.Notify(fmt.Sprintf("%v\npredictions made here end with this command; to keep them, name another store with --store", err))
			o.Store = filepath.Join(work.Path(), "store")
		}
	}
	opener, err := source.New(source.Config{Anywhere: true, Store: o.Store})
	if err != nil {
		return nil, errors.Join(err, work.Close())
	}
	v := &Viewer{options: o, file: file, opener: opener, moved: map[string]string{}, work: work, turn: make(chan struct{}, 1)}
	v.life, v.end = context.WithCancel(context.WithoutCancel(ctx))
	v.store, v.traces.tempDir = &onDemandStore{dir: o.Store, log: o.Log}, work.Path()
	return v, nil
}

// Close stops the jobs that are running, and removes all temporary files.
func (v *Viewer) Close() error {
	v.end()
	v.running.Wait()
	v.traces.close()
	return errors.Join(v.store.close(), v.work.Close())
}

// Handler serves the pages and their uploads. code, the traced program's source, may be nil.
func (v *Viewer) Handler(code *os.Root) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", web.New(web.Options{Backend: func(*http.Request) web.Backend { return v }, Source: code}))
	mux.HandleFunc("POST "+web.UploadPath, v.upload)
	return mux
}

// List implements web.Backend.
func (v *Viewer) List(ctx context.Context) ([]job.Status, error) {
	all := v.unfinished()
	var err error
	if v.hasStore() {
		err = v.store.use(ctx, func(store *storage.Store) error {
			summaries, err := store.Jobs()
			for _, s := range summaries {
				if !v.isFile(s.Job) {
					all = append(all, service.StatusOf(s))
				}
			}
			return err
		})
	}
	if v.file != nil {
		all = append(all, service.StatusOf(v.file.Summary))
	}
	slices.SortStableFunc(all, func(a, b job.Status) int { return b.Submitted.Compare(a.Submitted) })
	return all, err
}

// Status implements web.Backend. A job that was started here gets another id once it is stored.
func (v *Viewer) Status(ctx context.Context, ref string) (status job.Status, err error) {
	if own, found := v.find(ref); found && own.storedAs == "" {
		return own.Status, nil
	} else if found {
		ref = own.storedAs
	}
	if v.file != nil && (ref == "last" || strings.HasPrefix(v.file.Summary.Job, ref)) {
		return service.StatusOf(v.file.Summary), nil
	}
	if !v.hasStore() {
		return status, fmt.Errorf("%w %.80q", service.ErrNotFound, ref)
	}
	err = v.store.use(ctx, func(store *storage.Store) error {
		id, err := store.Find(ref)
		if err != nil {
			return err
		}
		summary, err := store.Summary(id)
		if err == nil {
			status = service.StatusOf(summary)
		}
		return err
	})
	return status, err
}

// hasStore is false while there is only a job file, and nothing has been stored.
func (v *Viewer) hasStore() bool { return v.file == nil || storage.CheckExists(v.options.Store) == nil }

func (v *Viewer) isFile(id string) bool { return v.file != nil && id == v.file.Summary.Job }

// Result implements web.Backend.
func (v *Viewer) Result(ctx context.Context, id string) (summary *result.Summary, _ result.PageReader, err error) {
	if v.isFile(id) {
		return v.file.Summary, v.file, nil
	}
	err = v.store.use(ctx, func(store *storage.Store) (err error) {
		summary, err = store.Summary(id)
		return err
	})
	return summary, onDemandTables{v, id}, err
}

// Remove implements web.Backend.
func (v *Viewer) Remove(ctx context.Context, ref string) error {
	status, err := v.Status(ctx, ref)
	switch {
	case err != nil:
		return err
	case v.isFile(status.ID):
		return web.Conflict("this job is a file, which longpole does not delete")
	case !status.State.Ended():
		return web.Conflict("the job has not ended; cancel it first")
	case status.State != job.Done:
		v.mutex.Lock()
		defer v.mutex.Unlock()
		v.started = slices.DeleteFunc(v.started, func(s *started) bool { return s.ID == status.ID })
		return nil
	}
	return v.store.use(ctx, func(store *storage.Store) error { return local.RemoveJob(store, v.options.Store, status.ID) })
}
