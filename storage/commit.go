package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"longpole/internal/job"
	"longpole/internal/result"
)

const (
	// maxMapped is how many bytes of pages are read before a job's database is closed and opened again.
	// Badger keeps every file mapped, so each page that it has read counts as resident memory until then.
	maxMapped = 16 << 20
	// maxPage is the size of the largest page.
	maxPage = 8 << 20
	// roomStep is how many bytes are written between two looks at the free space.
	roomStep = 1 << 20
	// entryOverhead is more than Badger adds to a page and its key.
	entryOverhead = 128
	// spareRoom is left free for others, such as a service's queue.
	spareRoom = 4 << 20
)

// hasContent is a page's Badger metadata unless the page is empty. Badger gives
// an empty value, and no error, for one that it could not read.
const hasContent = 1

// Commit stores a job whole or not at all. It calls fill to write the tables,
// from one goroutine at a time, and then stores the summary as fill left it. If
// the job is already there, Commit only sets summary to the stored one.
func (s *Store) Commit(ctx context.Context, summary *result.Summary, fill func(result.PageWriter) error) error {
	id := summary.Job
	if err := job.CheckID(id); err != nil {
		return err
	}
	release, err := s.exclude(ctx, id)
	if err != nil {
		return err
	}
	defer release()
	if stored, err := s.Summary(id); err == nil {
		*summary = *stored
		return nil
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}

	w := s.newWriter(ctx, id)
	defer w.discard()
	if err := fill(w); err != nil {
		return err
	}
	if err := w.finish(summary); err != nil {
		return err
	}
	return w.publish()
}

// pageWriter fills the database of one job.
type pageWriter struct {
	ctx   context.Context
	store *Store
	id    string
	// path is the directory's name until it is published.
	path string
	db   *dbWriter
	// room is how many bytes may be written before the next look at the free space.
	room int64
	err  error
}

func (s *Store) newWriter(ctx context.Context, id string) *pageWriter {
	path := s.unfinishedPath()
	return &pageWriter{ctx: ctx, store: s, id: id, path: path, db: &dbWriter{options: s.options(path)}}
}

func pageKey(table string, key []byte) []byte { return append([]byte(table+"\x00"), key...) }

// PutPage implements result.PageWriter.
func (w *pageWriter) PutPage(table string, key, page []byte) error {
	switch {
	case w.err != nil:
	case table == ownTable || strings.HasPrefix(table, "!badger!") || strings.Contains(table, "\x00"):
		w.err = fmt.Errorf("%q cannot name a table", table)
	case len(page) > maxPage:
		w.err = fmt.Errorf("table %s has a page of %d bytes; the limit is %d", table, len(page), maxPage)
	default:
		w.put(table, key, page)
	}
	return w.err
}

func (w *pageWriter) put(table string, key, page []byte) {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	size := int64(len(table) + len(key) + len(page) + entryOverhead)
	if w.room -= size; w.err == nil && w.room < 0 {
		w.room, w.err = roomStep, w.store.explain(w.store.checkRoom(size+spareRoom))
	}
	if w.err == nil {
		w.err = w.store.explain(w.db.put(pageKey(table, key), page))
	}
}

// finish writes the summary and the seal, and syncs.
func (w *pageWriter) finish(summary *result.Summary) error {
	if summary.Job != w.id {
		return fmt.Errorf("job %s became %q while it was stored", w.id, summary.Job)
	}
	if err := w.putSummary(summary); err != nil {
		return err
	}
	seal, err := json.Marshal(headline(summary))
	if err != nil {
		return err
	}
	if w.put(ownTable, []byte{sealPage}, seal); w.err != nil {
		return w.err
	}
	if err := w.db.finish(); err != nil {
		return w.store.explain(err)
	}
	return w.store.explain(os.WriteFile(filepath.Join(w.path, headlineFile), seal, 0o600))
}

// publish gives a finished job its name. Renaming never replaces a directory that has files.
func (w *pageWriter) publish() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	// A store of an older format keeps it until it gets a job that older programs cannot read.
	if err := writeFormat(w.store.lock); err != nil {
		return w.store.explain(err)
	}
	if err := os.Rename(w.path, w.store.jobPath(w.id)); err != nil {
		return w.store.explain(err)
	}
	return w.store.explain(syncDir(w.store.jobsPath()))
}

// discard removes what was not published.
func (w *pageWriter) discard() {
	w.db.abandon()
	_ = os.RemoveAll(w.path) // or else the next Open does
	w.err = errors.New("the commit is over")
}
